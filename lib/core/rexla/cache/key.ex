defmodule Rexla.Cache.Key do
  @moduledoc false
  # A key too large for ETS, which would hash and compare all the weights that a closure captures
  # on each call, without yielding.
  #
  # It is the term's external form in pieces, among which large binaries are shared and not copied.
  # A fingerprint of samples finds the candidates. A candidate matches only if each of its pieces
  # is the same memory or has the same bytes.

  alias Rexla.Native

  @enforce_keys [:term, :fingerprint, :pieces]
  defstruct @enforce_keys

  @type large :: %__MODULE__{term: term, fingerprint: integer, pieces: [binary]}

  @typedoc "A small term is its own key."
  @type t :: large | term

  # ETS takes about half a millisecond over this many bytes.
  @largest_plain 1_000_000

  @hashes 2 ** 32
  @samples 16
  @sample_bytes 32

  @spec new(term) :: t
  def new(term) do
    if :erlang.external_size(term) <= @largest_plain do
      term
    else
      binaries = :erlang.term_to_iovec(term)

      %__MODULE__{
        term: term,
        fingerprint: Enum.reduce(binaries, 0, &:erlang.phash2({&2, sample(&1)}, @hashes)),
        pieces: binaries
      }
    end
  rescue
    # The external form has no room for a binary of 4 GiB.
    SystemLimitError -> term
  end

  defp sample(binary) when byte_size(binary) <= 2 * @samples * @sample_bytes, do: binary

  defp sample(binary) do
    last = byte_size(binary) - @sample_bytes

    [
      last
      | for(n <- 0..@samples, do: binary_part(binary, div(n * last, @samples), @sample_bytes))
    ]
  end

  @spec hash(t) :: integer
  def hash(%__MODULE__{fingerprint: fingerprint}), do: fingerprint
  def hash(term), do: :erlang.phash2(term, @hashes)

  @doc "The name of the candidate that has the pieces of `key`."
  @spec find(large, [{name, [binary]}]) :: name | nil when name: term
  def find(%__MODULE__{pieces: pieces}, candidates) do
    # One that is the same memory goes first, so that the others are not read.
    Enum.find_value([&Native.same_bytes_briefly/2, &Native.same_bytes?/2], fn compare ->
      Enum.find_value(candidates, fn {name, theirs} -> same?(pieces, theirs, compare) && name end)
    end)
  end

  defp same?([a | ours], [b | theirs], compare),
    do: compare.(a, b) && same?(ours, theirs, compare)

  defp same?(ours, theirs, _compare), do: ours == [] and theirs == []
end

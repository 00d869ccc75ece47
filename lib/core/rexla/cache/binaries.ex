defmodule Rexla.Cache.Binaries do
  @moduledoc false
  # Measures and compares large binaries without holding a scheduler. The VM reads every byte to
  # compare a binary even with itself, and does not yield meanwhile.

  @typedoc "Sizes by address."
  @type allocations :: %{integer => non_neg_integer}

  # About 10 µs of comparing.
  @chunk 131_072
  @reductions_per_chunk 200

  # A smaller binary is compared sooner than its address is found.
  @smallest_identified 32_768

  # The engine's results are slices, with room to align them.
  @most_slack 4096
  @probe 256

  @doc "The bytes of a copy of `term`, and the allocations that the copy shares with it."
  @spec measure(term) :: {non_neg_integer, allocations}
  def measure(term) do
    table = :ets.new(__MODULE__, [:private])
    empty = :ets.info(table, :memory)
    :ets.insert(table, {:term, term})
    words = :ets.info(table, :memory) - empty
    binaries = :ets.info(table, :binary)
    :ets.delete(table)

    {words * :erlang.system_info(:wordsize),
     Map.new(binaries, fn {address, size, _references} -> {address, size} end)}
  end

  @doc """
  A term that two live binaries share only if they are the same memory, or `nil`.

  The VM gives an allocation's address, but not where in it a slice starts. Two slices of one size
  are at most the allocation's slack apart, so if they are apart at all and agree on a probe, the
  probe repeats itself at that distance. One that does not repeat therefore settles the start.
  """
  @spec identity(binary) :: term | nil
  def identity(binary) when byte_size(binary) < @smallest_identified, do: nil

  def identity(binary) do
    slack = :binary.referenced_byte_size(binary) - byte_size(binary)

    with true <- slack in 0..@most_slack,
         probe = binary_part(binary, div(byte_size(binary), 2), @probe + slack),
         :nomatch <- :binary.match(binary_slice(probe, 1..-1//1), binary_part(probe, 0, @probe)),
         [address] <- Map.keys(elem(measure(binary), 1)) do
      {address, byte_size(binary), probe}
    else
      _unsettled -> nil
    end
  end

  @doc "Compares every byte, and yields between chunks."
  @spec equal?(binary, binary) :: boolean
  def equal?(<<a::binary-size(@chunk), as::binary>>, <<b::binary-size(@chunk), bs::binary>>) do
    :erlang.bump_reductions(@reductions_per_chunk)
    a == b and equal?(as, bs)
  end

  def equal?(a, b) do
    :erlang.bump_reductions(1 + div(min(byte_size(a), @chunk) * @reductions_per_chunk, @chunk))
    a == b
  end
end

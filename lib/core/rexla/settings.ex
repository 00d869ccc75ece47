defmodule Rexla.Settings do
  @moduledoc false
  # What `config :rexla` holds, checked. A setting that is `nil` has its default.

  @most_by_default 512_000_000
  @positive 1..(2 ** 64 - 1)

  @spec threads() :: pos_integer | nil
  def threads, do: fetch!(:threads, 1..4096, "1 to 4096")

  @spec memory_limit() :: pos_integer | nil
  def memory_limit, do: bytes!(:memory_limit)

  @spec cache_size() :: pos_integer
  def cache_size, do: fetch!(:cache_size, @positive, "positive") || 2048

  @spec cache_bytes() :: pos_integer
  def cache_bytes,
    do: bytes!(:cache_bytes) || min(@most_by_default, div(Rexla.Native.memory().limit + 1, 2))

  @doc "How many compilations of one function earn a warning."
  @spec check_recompilation() :: pos_integer | nil
  def check_recompilation do
    unless Application.get_env(:rexla, :check_recompilation) in [:infinity, false],
      do: fetch!(:check_recompilation, @positive, "a positive integer or :infinity")
  end

  defp bytes!(key), do: fetch!(key, @positive, "a positive number of bytes")

  defp fetch!(key, range, expected) do
    value = Application.get_env(:rexla, key)

    if value != nil and value not in range,
      do:
        raise(ArgumentError, "expected #{inspect(key)} to be #{expected}, got: #{inspect(value)}")

    value
  end
end

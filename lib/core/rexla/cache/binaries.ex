defmodule Rexla.Cache.Binaries do
  @moduledoc false
  # Finds the binaries that a term keeps alive.

  @typedoc "Sizes by address."
  @type allocations :: %{integer => non_neg_integer}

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
end

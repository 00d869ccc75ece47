defmodule Rexla.Cache.Eviction do
  @moduledoc false
  # Chooses what a full table drops: the least frequently used, and of those the oldest. Each time
  # a table's worth has been dropped all counts are halved, so what was once busy goes in the end.
  #
  # The new entry always stays. So may one entry that alone passes the bound. It is left out of the
  # sum, or a large model and the small functions around it would evict each other on every call.

  alias Rexla.Cache.Entry

  # `bytes` is at least what the table holds. `turnover` is the share dropped since the last halving.
  defstruct bytes: 0, turnover: 0

  @type t :: %__MODULE__{bytes: non_neg_integer, turnover: number}
  @type limits :: %{count: pos_integer, bytes: non_neg_integer}

  @doc "The ids to drop from a table of `count` entries, `new` included, which `list` gives."
  @spec admit(t, Entry.t(), pos_integer, limits, (-> [Entry.t()])) :: {[integer], t}
  def admit(%__MODULE__{} = eviction, new, count, limits, list) do
    bytes = eviction.bytes + Entry.bytes(new)

    if count <= limits.count and bytes <= limits.bytes do
      {[], %{eviction | bytes: bytes}}
    else
      # Dropping an eighth at once spares the next misses a sort.
      most = if count > limits.count, do: limits.count - div(limits.count, 8), else: count
      others = Enum.reject(list.(), &(&1.id == new.id))
      ranked = [new | Enum.sort_by(others, &{Entry.uses(&1), &1.id}, :desc)]
      %{kept: kept, dropped: dropped} = choose(ranked, %{limits | count: most})

      {Enum.map(dropped, & &1.id),
       %__MODULE__{
         bytes: Entry.total(kept),
         turnover: age(kept, eviction.turnover + share(dropped, limits))
       }}
    end
  end

  defp choose(ranked, limits) do
    empty = %{kept: [], dropped: [], shared: %{}, count: 0, bytes: 0, oversized?: false}

    Enum.reduce(ranked, empty, fn entry, table ->
      bytes = Entry.bytes(entry, table.shared)

      cond do
        table.count == limits.count ->
          drop(table, entry)

        table.bytes + bytes <= limits.bytes ->
          keep(%{table | bytes: table.bytes + bytes}, entry)

        # It stays only until something more used has to go.
        bytes > limits.bytes and not table.oversized? and table.dropped == [] ->
          keep(%{table | oversized?: true}, entry)

        true ->
          drop(table, entry)
      end
    end)
  end

  defp keep(table, entry) do
    shared = Map.merge(table.shared, entry.binaries)
    %{table | kept: [entry | table.kept], count: table.count + 1, shared: shared}
  end

  defp drop(table, entry), do: %{table | dropped: [entry | table.dropped]}

  defp share(dropped, limits),
    do: max(length(dropped) / limits.count, Entry.total(dropped) / max(limits.bytes, 1))

  defp age(_kept, turnover) when turnover < 1, do: turnover

  defp age(kept, _turnover) do
    Enum.each(kept, &Entry.halve_uses/1)
    0
  end
end

defmodule Rexla.Cache do
  @moduledoc false
  # Compiled programs. Eager ops have a table of their own, so that they never push a model out.
  # A hit writes nothing; a full table drops its older half.

  use Agent

  @type table :: :rexla_functions | :rexla_eager_ops

  @spec start_link(term) :: Agent.on_start()
  def start_link(_options) do
    Agent.start_link(fn ->
      for table <- [:rexla_functions, :rexla_eager_ops] do
        :ets.new(table, [:named_table, :public, read_concurrency: true])
      end
    end)
  end

  @spec get(table, term) :: term | nil
  def get(table, key), do: :ets.lookup_element(table, key, 2, nil)

  @spec put(table, term, value) :: value when value: term
  def put(table, key, value) do
    if :ets.info(table, :size) >= capacity(), do: drop_older_half(table)
    :ets.insert(table, {key, value, System.unique_integer([:monotonic])})
    value
  end

  defp capacity do
    case Application.fetch_env!(:rexla, :cache_size) do
      size when is_integer(size) and size > 0 -> size
      other -> raise ArgumentError, "expected :cache_size to be positive, got: #{inspect(other)}"
    end
  end

  defp drop_older_half(table) do
    newest_first = table |> :ets.select([{{:_, :_, :"$1"}, [], [:"$1"]}]) |> Enum.sort(:desc)

    if cutoff = Enum.at(newest_first, div(capacity(), 2)) do
      :ets.select_delete(table, [{{:_, :_, :"$1"}, [{:"=<", :"$1", cutoff}], [true]}])
    end
  end
end

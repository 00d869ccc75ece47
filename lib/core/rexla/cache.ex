defmodule Rexla.Cache do
  @moduledoc false
  # Compiled programs. Eager ops have a table of their own, so that they never push a model out.
  # A hit writes nothing; a full table drops its older half.

  use GenServer

  @type table :: :rexla_functions | :rexla_eager_ops

  @spec start_link(term) :: GenServer.on_start()
  def start_link(_options), do: GenServer.start_link(__MODULE__, [], name: __MODULE__)

  @spec get(table, term) :: term | nil
  def get(table, key), do: :ets.lookup_element(table, key, 2, nil)

  @doc "The keys whose values match an ETS pattern. It reads the whole table."
  @spec keys_of(table, term) :: [term]
  def keys_of(table, pattern), do: :ets.select(table, [{{:"$1", pattern, :_}, [], [:"$1"]}])

  @doc "One field of each value."
  @spec fields(table, atom) :: [term]
  def fields(table, field), do: :ets.select(table, [{{:_, %{field => :"$1"}, :_}, [], [:"$1"]}])

  @spec put(table, term, value) :: value when value: term
  def put(table, key, value) do
    if :ets.info(table, :size) >= capacity(), do: drop_older_half(table)
    :ets.insert(table, {key, value, System.unique_integer([:monotonic])})
    value
  end

  @doc "Makes a missing value in the calling process, while others that want it wait."
  @spec put_once(table, term, (-> value)) :: value when value: term
  def put_once(table, key, make) do
    turn = GenServer.call(__MODULE__, {:wait, :erlang.phash2(key, 2 ** 32)}, :infinity)

    try do
      get(table, key) || put(table, key, make.())
    after
      GenServer.cast(__MODULE__, {:done, turn})
    end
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

  # The server keeps a queue of turns for each key. A turn is a monitor of the process, so one
  # that dies gives way like one that is done.

  @impl true
  @spec init([]) :: {:ok, map}
  def init([]) do
    for table <- [:rexla_functions, :rexla_eager_ops] do
      :ets.new(table, [:named_table, :public, read_concurrency: true])
    end

    {:ok, %{}}
  end

  @impl true
  @spec handle_call({:wait, integer}, GenServer.from(), map) ::
          {:noreply, map} | {:reply, term, map}
  def handle_call({:wait, hash}, {pid, _tag} = from, queues) do
    case Map.get(queues, hash, []) do
      # A trace may compile another function, and must not wait for itself.
      [{_monitor, {^pid, _tag}} | _rest] ->
        {:reply, :nested, queues}

      queue ->
        monitor = :erlang.monitor(:process, pid, tag: hash)
        if queue == [], do: GenServer.reply(from, {hash, monitor})
        {:noreply, Map.put(queues, hash, queue ++ [{monitor, from}])}
    end
  end

  @impl true
  @spec handle_cast({:done, term}, map) :: {:noreply, map}
  def handle_cast({:done, :nested}, queues), do: {:noreply, queues}
  def handle_cast({:done, {hash, monitor}}, queues), do: {:noreply, leave(queues, hash, monitor)}

  @impl true
  @spec handle_info(term, map) :: {:noreply, map}
  def handle_info({hash, monitor, :process, _pid, _reason}, queues),
    do: {:noreply, leave(queues, hash, monitor)}

  defp leave(queues, hash, monitor) do
    Process.demonitor(monitor, [:flush])

    case Map.get(queues, hash, []) do
      [{^monitor, _from}] ->
        Map.delete(queues, hash)

      [{^monitor, _from} | [{next, from} | _] = rest] ->
        GenServer.reply(from, {hash, next})
        Map.put(queues, hash, rest)

      queue ->
        Map.replace(queues, hash, List.keydelete(queue, monitor, 0))
    end
  end
end

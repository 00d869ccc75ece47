defmodule Rexla.Cache.Lock do
  @moduledoc false
  # Lets one process at a time compile for a key. The server keeps a queue of monitors for each
  # hash, so a process that dies gives way like one that is done.

  use GenServer

  @spec start_link(term) :: GenServer.on_start()
  def start_link(_options), do: GenServer.start_link(__MODULE__, [], name: __MODULE__)

  @spec hold(integer, (-> result)) :: result when result: term
  def hold(hash, fun) do
    held = GenServer.call(__MODULE__, {:wait, hash}, :infinity)

    try do
      fun.()
    after
      GenServer.cast(__MODULE__, {:done, held})
    end
  end

  @impl true
  @spec init([]) :: {:ok, map}
  def init([]), do: {:ok, %{}}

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

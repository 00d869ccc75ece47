defmodule Rexla.Feeds do
  @moduledoc false
  # The infeed and the outfeed of each device. Each is a queue of offers and a queue of takers,
  # of which one is empty. A process that dies while it waits leaves its queue.

  use GenServer

  alias Rexla.Shape

  @type feed :: {:infeed | :outfeed, device_id :: non_neg_integer}

  @spec start_link(term) :: GenServer.on_start()
  def start_link(_options), do: GenServer.start_link(__MODULE__, [], name: __MODULE__)

  @doc "Queues arrays for runs to take."
  @spec queue(feed, [{binary, Shape.t()}]) :: :ok
  def queue(feed, arrays), do: GenServer.call(__MODULE__, {:queue, feed, arrays}, :infinity)

  @doc "Waits until an array is taken."
  @spec offer(feed, binary, Shape.t()) :: :ok
  def offer(feed, data, shape),
    do: GenServer.call(__MODULE__, {:offer, feed, data, shape}, :infinity)

  @doc "Waits for an array, and raises if it has another shape."
  @spec take(feed, Shape.t()) :: binary
  def take({name, device_id} = feed, shape) do
    case GenServer.call(__MODULE__, {:take, feed, shape}, :infinity) do
      {:ok, data} -> data
      {:error, got} -> raise "expected #{shape} on the #{name} of device #{device_id}, got #{got}"
    end
  end

  @impl true
  @spec init([]) :: {:ok, map}
  def init([]), do: {:ok, %{}}

  @impl true
  @spec handle_call(tuple, GenServer.from(), map) :: {:noreply, map} | {:reply, :ok, map}
  def handle_call({:queue, feed, arrays}, _from, feeds) do
    add = fn {data, shape}, offers -> :queue.in({nil, shape, data}, offers) end
    {:reply, :ok, update(feeds, feed, &%{&1 | offers: Enum.reduce(arrays, &1.offers, add)})}
  end

  def handle_call({:offer, feed, data, shape}, from, feeds) do
    offer = {waiter(feed, from), shape, data}
    {:noreply, update(feeds, feed, &%{&1 | offers: :queue.in(offer, &1.offers)})}
  end

  def handle_call({:take, feed, shape}, from, feeds) do
    taker = {waiter(feed, from), shape}
    {:noreply, update(feeds, feed, &%{&1 | takers: :queue.in(taker, &1.takers)})}
  end

  @impl true
  @spec handle_info(term, map) :: {:noreply, map}
  def handle_info({feed, monitor, :process, _pid, _reason}, feeds) do
    leave = fn queue -> :queue.delete_with(&match?({^monitor, _from}, elem(&1, 0)), queue) end
    {:noreply, update(feeds, feed, &%{offers: leave.(&1.offers), takers: leave.(&1.takers)})}
  end

  defp waiter(feed, {pid, _tag} = from), do: {:erlang.monitor(:process, pid, tag: feed), from}

  defp update(feeds, feed, change) do
    queues = Map.get(feeds, feed, %{offers: :queue.new(), takers: :queue.new()})
    Map.put(feeds, feed, pair_up(change.(queues)))
  end

  defp pair_up(queues) do
    with {{:value, {giver, shape, data}}, offers} <- :queue.out(queues.offers),
         {{:value, {taker, wanted}}, takers} <- :queue.out(queues.takers) do
      # After a mismatch a waiting run keeps its offer. Queued input goes, or no run could pass it.
      stays? = shape != wanted and giver != nil
      reply(taker, if(shape == wanted, do: {:ok, data}, else: {:error, shape}))
      if giver && not stays?, do: reply(giver, :ok)
      pair_up(%{offers: if(stays?, do: queues.offers, else: offers), takers: takers})
    else
      {:empty, _queue} -> queues
    end
  end

  defp reply({monitor, from}, answer) do
    Process.demonitor(monitor, [:flush])
    GenServer.reply(from, answer)
  end
end

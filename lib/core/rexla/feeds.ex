defmodule Rexla.Feeds do
  @moduledoc false
  # The infeed and the outfeed of each device. Each is a queue of offers and a queue of takers,
  # of which one is empty. A process that dies or times out while it waits leaves its queue.

  use GenServer

  alias Rexla.{Deadline, Shape}

  @type feed :: {:infeed | :outfeed, device_id :: non_neg_integer}

  @spec start_link(term) :: GenServer.on_start()
  def start_link(_options), do: GenServer.start_link(__MODULE__, [], name: __MODULE__)

  @doc "Queues arrays for runs to take."
  @spec queue(feed, [{binary, Shape.t()}]) :: :ok
  def queue(feed, arrays) do
    Rexla.Application.ensure_started()
    GenServer.call(__MODULE__, {:queue, feed, arrays}, :infinity)
  end

  @doc "Waits until an array is taken."
  @spec offer(feed, binary, Shape.t(), Deadline.t()) :: :ok
  def offer(feed, data, shape, deadline), do: wait(feed, {:offer, feed, data, shape}, deadline)

  @doc "Waits for an array, and raises if it has another shape."
  @spec take(feed, Shape.t(), Deadline.t()) :: binary
  def take({name, device_id} = feed, shape, deadline \\ :infinity) do
    case wait(feed, {:take, feed, shape}, deadline) do
      {:ok, data} -> data
      {:error, got} -> raise "expected #{shape} on the #{name} of device #{device_id}, got #{got}"
    end
  end

  # The server answers even a request that is withdrawn, so that no array is lost in between.
  defp wait(feed, message, deadline) do
    Rexla.Application.ensure_started()
    request = :gen_server.send_request(__MODULE__, message)

    response =
      with :timeout <- :gen_server.wait_response(request, Deadline.remaining(deadline)) do
        GenServer.cast(__MODULE__, {:withdraw, feed, self()})
        :gen_server.wait_response(request, :infinity)
      end

    case response do
      {:reply, :withdrawn} -> Deadline.expire!(deadline)
      {:reply, answer} -> answer
      {:error, {reason, _server}} -> exit(reason)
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
  @spec handle_cast({:withdraw, feed, pid}, map) :: {:noreply, map}
  def handle_cast({:withdraw, feed, pid}, feeds), do: {:noreply, withdraw(feeds, feed, pid)}

  @impl true
  @spec handle_info(term, map) :: {:noreply, map}
  def handle_info({feed, _monitor, :process, pid, _reason}, feeds),
    do: {:noreply, withdraw(feeds, feed, pid)}

  defp withdraw(feeds, feed, pid) do
    leave = fn queue ->
      {own, others} =
        Enum.split_with(:queue.to_list(queue), &match?({_monitor, {^pid, _tag}}, elem(&1, 0)))

      Enum.each(own, &reply(elem(&1, 0), :withdrawn))
      :queue.from_list(others)
    end

    update(feeds, feed, &%{offers: leave.(&1.offers), takers: leave.(&1.takers)})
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

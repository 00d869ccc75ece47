defmodule Rexla.BacktraceDepth do
  @moduledoc false
  # Deepens stack traces while anyone needs it. The setting is the whole VM's, so it is put back
  # when the last of them is done or dead.

  use GenServer

  # The most that the VM allows. Nx's own frames fill the default 8.
  @depth 64

  @typep state :: {holders :: [reference], usual :: non_neg_integer | nil}

  @spec start_link(term) :: GenServer.on_start()
  def start_link(_options), do: GenServer.start_link(__MODULE__, [], name: __MODULE__)

  @spec deepened((-> result)) :: result when result: term
  def deepened(fun) do
    monitor = GenServer.call(__MODULE__, :hold, :infinity)

    try do
      fun.()
    after
      GenServer.call(__MODULE__, {:release, monitor}, :infinity)
    end
  end

  @impl true
  @spec init([]) :: {:ok, state}
  def init([]), do: {:ok, {[], nil}}

  @impl true
  @spec handle_call(:hold | {:release, reference}, GenServer.from(), state) ::
          {:reply, term, state}
  def handle_call(:hold, {pid, _tag}, {holders, usual}) do
    monitor = Process.monitor(pid)

    {:reply, monitor,
     {[monitor | holders], usual || :erlang.system_flag(:backtrace_depth, @depth)}}
  end

  def handle_call({:release, monitor}, _from, state), do: {:reply, :ok, release(state, monitor)}

  @impl true
  @spec handle_info(term, state) :: {:noreply, state}
  def handle_info({:DOWN, monitor, :process, _pid, _reason}, state),
    do: {:noreply, release(state, monitor)}

  defp release({holders, usual}, monitor) do
    Process.demonitor(monitor, [:flush])
    if holders == [monitor], do: :erlang.system_flag(:backtrace_depth, usual)
    {holders -- [monitor], if(holders != [monitor], do: usual)}
  end
end

defmodule Bench.Sweep do
  @moduledoc "Draws a program from a family, checks Rexla's results against XLA's, and times both."

  import Bench.Timing
  alias Bench.{Peer, Programs}
  alias Bench.Timing.Pace

  defmodule Row do
    @moduledoc """
    One program's times, in seconds. Its outcome is one of:

      * `:agreed`
      * `:cut_off`: Rexla's time is the timeout, and its results were not checked
      * `:failed`: Rexla has no times, and `problem` says why
    """
    defstruct ~w(name group field drawn outcome problem xla rexla xla_compile rexla_compile)a
  end

  # Over a hundred programs average out more noise than longer timing of each would.
  @runs %Pace{
    rounds: String.to_integer(System.get_env("ROUNDS", "7")),
    fewest: 3,
    patience: 1,
    batch: 0.02
  }
  @compiles %Pace{rounds: 3, fewest: 1, patience: 0.3}

  @timeout_seconds 5
  @slow_seconds 0.5

  @doc "The families whose group, field or name matches, as rows still to be measured."
  def families(xla, pattern) do
    for [name, group, field] <- Peer.call(xla, :families),
        Enum.any?([name, group, field], &(&1 =~ pattern)),
        do: %Row{name: name, group: group, field: field}
  end

  def measure(xla, %Row{} = row, seed) do
    {drawn, files} = Peer.call_for_files(xla, :load_family, [row.name, seed])
    row = %{row | drawn: drawn}

    case attempt(fn -> Programs.stablehlo(files, timeout: 1000 * @timeout_seconds) end) do
      {:ok, {compile, run}} ->
        compiles = [fn -> side(compile).(1) end, fn -> Peer.call(xla, :compile) end]
        [ours, theirs] = alternate(compiles, @compiles)
        measure_runs(xla, %{row | rexla_compile: ours, xla_compile: theirs}, run)

      {:error, error} ->
        fail(xla, %{row | xla_compile: Peer.call(xla, :compile)}, Exception.message(error))
    end
  end

  defp measure_runs(xla, row, run) do
    with {:ok, {microseconds, results}} <- attempt(fn -> :timer.tc(run) end),
         :null <- Peer.call_with_arrays(xla, :disagreement, results) do
      [ours, theirs] = times(xla, run, microseconds / 1.0e6)
      %{row | outcome: :agreed, rexla: ours, xla: theirs}
    else
      {:error, %Rexla.TimeoutError{}} ->
        await_idle()
        %{row | outcome: :cut_off, rexla: @timeout_seconds / 1, xla: xla_alone(xla)}

      {:error, error} ->
        fail(xla, row, Exception.message(error))

      disagreement when is_binary(disagreement) ->
        fail(xla, row, disagreement)
    end
  end

  defp times(xla, _run, first) when first > @slow_seconds, do: [first, xla_alone(xla)]
  defp times(xla, run, _first), do: batches([in_new_process(run), xla_side(xla)], @runs)

  defp fail(xla, row, problem),
    do: %{row | outcome: :failed, problem: problem, rexla_compile: nil, xla: xla_alone(xla)}

  defp xla_alone(xla), do: hd(batches([xla_side(xla)], @runs))
  defp xla_side(xla), do: &Peer.call(xla, :run, [&1])

  defp attempt(fun) do
    {:ok, fun.()}
  rescue
    error -> {:error, error}
  end

  # A stopped run may finish a factorisation in the background, which would slow the next program.
  defp await_idle do
    :erlang.statistics(:runtime)
    Process.sleep(100)
    {_total, busy_milliseconds} = :erlang.statistics(:runtime)
    if busy_milliseconds > 10, do: await_idle()
  end
end

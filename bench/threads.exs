defmodule Bench.Threads do
  @moduledoc "What more threads gain: those of this host, and more of them in simulation."

  import Bench.Timing
  alias Bench.{Comparison, Generation, Kernels, Language, Models}
  alias Rexla.Native

  @kernels ~r/^matmul 1024|^convolution 3|^attention|^f64 exp/
  @simulated [16, 64]
  @too_many 64
  @turns %Bench.Timing.Pace{rounds: 15, patience: 60}

  def report(xla, only) do
    {_instruction_set, usual} = Native.host()
    kernels = for {name, load} <- Kernels.workloads(), name =~ @kernels, do: {name, load}
    kernels = for {name, load} <- kernels, do: {name, fn -> elem(load.(xla), 1) end}
    chosen = &for({name, _load} = own <- &1, "threads #{&2} #{name}" =~ only, do: own)
    measured(chosen.(kernels ++ models(), "measured"), usual)
    simulated(chosen.([large_matmul() | models()] ++ language(), "simulated"))
    Native.set_threads(usual)
  end

  defp models do
    if Code.ensure_loaded?(Bumblebee) do
      for {name, make} <- Models.all(), name =~ ~r/ResNet|MiniLM, 8/ do
        {name, fn -> with({fun, args} <- make.(), do: elem(Comparison.defn(fun, args), 1)) end}
      end
    else
      []
    end
  end

  defp large_matmul do
    {"matmul 4096³",
     fn ->
       [a, b] = for axis <- 0..1, do: Nx.sin(Nx.iota({4096, 4096}, axis: axis, type: :f32))
       elem(Comparison.defn(&Nx.dot/2, [a, b]), 1)
     end}
  end

  defp language do
    for {name, part} <- [{"prefill of 128", :prefill}, {"decoding", :decoding}],
        Language.available?(),
        do: {"1.2B Q8_0, #{name}", fn -> Generation.part(Language.larger_model(), part) end}
  end

  defp measured([], _usual), do: :ok

  defp measured(workloads, usual) do
    doubling = Enum.take_while(Stream.iterate(2, &(2 * &1)), &(&1 < usual))
    counts = Enum.uniq(doubling ++ [max(usual, 2), max(@too_many, 2 * usual)])
    columns = ["#{usual} runs at once" | Enum.map(counts, &"#{&1} threads")]
    heading(["Gain over one thread", "One thread" | columns])

    for {name, load} <- workloads do
      run = load.()
      settle(run)
      shared = for threads <- counts, do: on(threads, in_new_process(run))
      sides = [on(1, in_new_process(run)), on(usual, at_once(usual, run)) | shared]
      [one | others] = in_turns(Enum.map(sides, &batch(&1, @turns)), @turns)

      # A shared host changes its speed every few seconds, so each round is compared within itself.
      gains = for times <- others, do: median(Enum.zip_with(one, times, &//2))
      row([name, format(median(one)) | Enum.map(gains, &digits/1)])
    end
  end

  # Weights that stay in use are moved to huge pages between runs, and a run may wait for one page.
  defp settle(run) do
    until = System.monotonic_time(:millisecond) + 500
    is_over = fn _result -> System.monotonic_time(:millisecond) >= until end
    run |> Stream.repeatedly() |> Stream.drop(3) |> Enum.find(is_over)
    Process.sleep(1000)
  end

  defp on(threads, side) do
    fn calls ->
      # New threads have yet to touch their stacks and scratch memory.
      Native.set_threads(threads)
      side.(2)
      side.(calls)
    end
  end

  # Each run has a core to itself, so this is what the host's cores gain when nothing is shared.
  defp at_once(count, run) do
    fn calls ->
      tasks = for _ <- 1..count, do: Task.async(fn -> side(run).(calls) end)
      1 / Enum.sum(for time <- Task.await_many(tasks, :infinity), do: 1 / time)
    end
  end

  defp simulated([]), do: :ok

  defp simulated(workloads) do
    Native.set_threads(2)
    {wake, call, join, leave, steal} = costs = Native.scheduler_costs()

    IO.puts(
      "\nWaking a worker takes #{format(wake)}, and #{format(call)} of its waker. " <>
        "An idle one joins in #{format(join)}, takes a task in #{format(steal)}, " <>
        "and leaves in #{format(leave)}."
    )

    checks = ["One thread", "Simulated over real, on 1", "On 2"]
    heading(["Simulated gain" | checks] ++ Enum.map(@simulated, &"#{&1} threads"))

    for {name, load} <- workloads do
      around = with run when is_function(run, 0) <- load.(), do: & &1.(run)
      real = for threads <- [1, 2], do: fn -> on_part(threads, around, &side(&1).(1)) end

      counts = [1, 2 | @simulated]
      recorded = for n <- counts, do: fn -> record(around, n) end
      settle(hd(real))
      {times, runs} = Enum.split(in_turns(real ++ recorded, @turns), 2)
      [one, two] = Enum.map(times, &median/1)

      [as_one, as_two | more] =
        Enum.zip_with(runs, counts, &Native.replay_tasks(&1, &2, costs))

      row([
        name,
        format(one)
        | Enum.map([as_one / one, as_two / two] ++ Enum.map(more, &(as_one / &1)), &digits/1)
      ])
    end
  end

  # `around` prepares a run, and gives what `measure` makes of it. New threads get one to warm up.
  defp on_part(threads, around, measure) do
    if threads != elem(Native.host(), 1) do
      Native.set_threads(threads)
      around.(& &1.())
    end

    around.(measure)
  end

  # One thread runs all the tasks, and a second core lets the caller attend, as it would with more.
  # Tasks for many threads have scratch memory of their own, which each of the two workers must fault in.
  defp record(around, threads) do
    once = fn -> on_part(min(threads, 2), around, &timings(&1, threads)) end
    for _ <- 1..2, threads in @simulated, do: once.()
    once.()
  end

  defp timings(run, threads) do
    recording = Native.record_tasks(threads)
    run.()
    Native.finish_tasks(recording)
  end

  defp heading(cells) do
    IO.puts("")
    row(cells)
    IO.puts("|---" <> String.duplicate("|--:", length(cells) - 1) <> "|")
  end

  defp row(cells), do: IO.puts("| #{Enum.join(cells, " | ")} |")
end

defmodule Bench.Comparison do
  @moduledoc """
  Runs and compiles on both sides, and prints XLA's time over Rexla's.

  A workload is a name and a function. That loads XLA's side, and gives Rexla's: a function that
  compiles, and one that runs and gives tensors or buffers.
  """

  import Bench.Timing
  alias Bench.Peer

  @greatest_run_ratio 10

  @doc "Gives each workload's name, its ratio of run times, Rexla's time, and one run's profile."
  def report(title, workloads, xla) do
    IO.puts("\n| #{title} | Rexla | XLA | Ratio | Rexla compile | XLA compile | Ratio |")
    IO.puts("|---|--:|--:|--:|--:|--:|--:|")
    rows = Enum.map(workloads, &row(&1, xla))
    run = rows |> Enum.map(& &1.ratio) |> mean_run_ratio() |> digits()
    compile = rows |> Enum.map(& &1.compile_ratio) |> geometric_mean() |> digits()
    IO.puts("| **Geometric mean** | | | **#{run}** | | | **#{compile}** |")
    IO.puts("\nAt 1.0 or more: #{Enum.count(rows, &(&1.ratio >= 1))} of #{length(rows)}.")
    rows
  end

  @doc "Rexla's side of a numerical function."
  def defn(fun, args) do
    traced = Nx.Defn.debug_expr_apply(fun, args)
    compiled = Rexla.compile(fun, args)
    {fn -> Rexla.Defn.compile(traced) end, fn -> apply(compiled, args) end}
  end

  @doc "The geometric mean, in which no one workload can count for too much."
  def mean_run_ratio(ratios),
    do: ratios |> Enum.map(&min(&1, @greatest_run_ratio)) |> geometric_mean()

  def geometric_mean(ratios),
    do: :math.exp(Enum.sum(Enum.map(ratios, &:math.log/1)) / length(ratios))

  @doc "What the two sides are."
  def heading(xla) do
    {instruction_set, threads} = Rexla.Native.host()
    version = Peer.call(xla, :version)
    "Rexla on #{threads} threads with #{instruction_set}, XLA from jaxlib #{version}"
  end

  defp row({name, load}, xla) do
    {compile, run} = load.(xla)
    compile = alternate([fn -> side(compile).(1) end, fn -> Peer.call(xla, :compile) end])
    check_agreement!(xla, name, run.())
    times = batches([in_new_process(run), &Peer.call(xla, :run, [&1])])

    cells =
      for [ours, theirs] <- [times, compile],
          do: [format(ours), format(theirs), digits(theirs / ours)]

    IO.puts("| #{Enum.join([name | List.flatten(cells)], " | ")} |")
    {_results, profile} = Rexla.profile(run)
    if System.get_env("PROFILE"), do: IO.inspect(profile)

    %{
      name: name,
      ratio: ratio(times),
      compile_ratio: ratio(compile),
      time: hd(times),
      profile: profile
    }
  end

  defp check_agreement!(xla, name, results) do
    results = if is_list(results), do: results, else: Nx.Defn.Composite.flatten_list([results])

    with problem when is_binary(problem) <- Peer.call_with_arrays(xla, :disagreement, results),
         do: raise("#{name}: #{problem}")
  end

  defp ratio([ours, theirs]), do: theirs / ours
end

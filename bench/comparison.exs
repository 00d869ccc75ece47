defmodule Bench.Comparison do
  @moduledoc """
  Runs and compiles on both sides, and prints XLA's time over Rexla's.

  A workload is a name and a function. That loads XLA's side, and gives Rexla's: a function that
  compiles, and one that runs and gives tensors or buffers.
  """

  import Bench.Timing
  alias Bench.XLA

  @greatest_run_ratio 10

  @doc "Gives each workload's name and ratio of run times."
  def report(_title, [], _xla), do: []

  def report(title, workloads, xla) do
    IO.puts("\n| #{title} | Rexla | XLA | Ratio | Rexla compile | XLA compile | Ratio |")
    IO.puts("|---|--:|--:|--:|--:|--:|--:|")
    {runs, compiles} = workloads |> Enum.map(&row(&1, xla)) |> Enum.unzip()
    run = runs |> Enum.map(&min(&1, @greatest_run_ratio)) |> geometric_mean()
    IO.puts("| **Geometric mean** | | | **#{run}** | | | **#{geometric_mean(compiles)}** |")
    Enum.zip_with(workloads, runs, &{elem(&1, 0), &2})
  end

  @doc "Rexla's side of a numerical function."
  def defn(fun, args) do
    traced = Nx.Defn.debug_expr_apply(fun, args)
    compiled = Rexla.compile(fun, args)
    {fn -> Rexla.Defn.compile(traced) end, fn -> apply(compiled, args) end}
  end

  defp row({name, load}, xla) do
    {compile, run} = load.(xla)
    compile = alternate([fn -> side(compile).(1) end, fn -> XLA.call(xla, :compile) end])
    check_agreement!(xla, name, run.())
    times = batches([in_new_process(run), &XLA.call(xla, :run, [&1])])

    cells =
      for [ours, theirs] <- [times, compile],
          do: [format(ours), format(theirs), digits(theirs / ours)]

    IO.puts("| #{Enum.join([name | List.flatten(cells)], " | ")} |")
    if System.get_env("PROFILE"), do: IO.inspect(elem(Rexla.profile(run), 1))
    {ratio(times), ratio(compile)}
  end

  # As a request handler would be, with no garbage from earlier workloads on its heap.
  defp in_new_process(fun),
    do: fn calls -> Task.await(Task.async(fn -> side(fun).(calls) end), :infinity) end

  defp check_agreement!(xla, name, results) do
    results = if is_list(results), do: results, else: Nx.Defn.Composite.flatten_list([results])

    with problem when is_binary(problem) <- XLA.call_with_arrays(xla, :disagreement, results),
         do: raise("#{name}: #{problem}")
  end

  defp ratio([ours, theirs]), do: theirs / ours
  defp geometric_mean(ratios), do: digits(Enum.product(ratios) ** (1 / length(ratios)))
end

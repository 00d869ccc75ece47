defmodule Bench.Kernels do
  @moduledoc "Runs and compiles each workload on both sides, and prints XLA's time over Rexla's."

  import Bench.Timing
  alias Bench.XLA

  @tolerance %{f32: 1.0e-3, f64: 1.0e-11}
  @greatest_run_ratio 10

  def report(workloads, xla) do
    IO.puts("| Workload | Rexla | XLA | Ratio | Rexla compile | XLA compile | Ratio |")
    IO.puts("|---|--:|--:|--:|--:|--:|--:|")
    {runs, compiles} = workloads |> Enum.map(&row(&1, xla)) |> Enum.unzip()
    run = runs |> Enum.map(&min(&1, @greatest_run_ratio)) |> geometric_mean()
    IO.puts("| **Geometric mean** | | | **#{run}** | | | **#{geometric_mean(compiles)}** |")
  end

  @doc "Times one compilation, from traced expressions to an executable."
  def compiler(fun, args) do
    traced = Nx.Defn.debug_expr_apply(fun, args)
    fn -> side(fn -> Rexla.Defn.compile(traced) end).(1) end
  end

  defp row({name, function, type, shapes}, xla) do
    inputs = inputs(xla, function, type, shapes)
    fun = Function.capture(Bench.Workloads, function, length(inputs))
    compile = alternate([compiler(fun, inputs), fn -> XLA.call(xla, :compile) end])

    compiled = Rexla.compile(fun, inputs)
    check_agreement!(xla, name, apply(compiled, inputs), @tolerance[type])
    run = batches([in_new_process(fn -> apply(compiled, inputs) end), &XLA.call(xla, :run, [&1])])

    cells =
      for [ours, theirs] <- [run, compile],
          do: [format(ours), format(theirs), digits(theirs / ours)]

    IO.puts("| #{Enum.join([name | List.flatten(cells)], " | ")} |")
    {ratio(run), ratio(compile)}
  end

  # As a request handler would be, with no garbage from earlier workloads on its heap.
  defp in_new_process(fun),
    do: fn calls -> Task.await(Task.async(fn -> side(fun).(calls) end), :infinity) end

  defp inputs(xla, function, type, shapes) do
    with_files(length(shapes), fn paths ->
      dtype = %{f32: "float32", f64: "float64"}[type]
      XLA.call(xla, :load, [function, dtype, Enum.map(shapes, &Tuple.to_list/1), paths])

      Enum.zip_with(paths, shapes, fn path, shape ->
        path |> File.read!() |> Nx.from_binary(type, backend: Rexla.Backend) |> Nx.reshape(shape)
      end)
    end)
  end

  defp check_agreement!(xla, name, results, tolerance) do
    results = Nx.Defn.Composite.flatten_list([results])

    difference =
      with_files(length(results), fn paths ->
        Enum.zip_with(paths, results, &File.write!(&1, Nx.to_binary(&2)))
        XLA.call(xla, :difference, [paths])
      end)

    if difference > tolerance, do: raise("#{name}: the two sides differ by #{difference}")
  end

  defp with_files(count, fun) do
    folder = Path.join(System.tmp_dir!(), "rexla-bench-#{System.pid()}")
    File.mkdir!(folder)

    try do
      fun.(Enum.map(1..count, &Path.join(folder, "#{&1}")))
    after
      File.rm_rf!(folder)
    end
  end

  defp ratio([ours, theirs]), do: theirs / ours
  defp geometric_mean(ratios), do: digits(Enum.product(ratios) ** (1 / length(ratios)))
end

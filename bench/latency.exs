defmodule Bench.Latency do
  @moduledoc "Figures that have no XLA side: tiny calls, and the cost of profiling."

  import Bench.Timing

  def eager do
    IO.puts("\n| Small work | Eager | Compiled | `Nx.BinaryBackend` |\n|---|--:|--:|--:|")

    for {name, shape, fun} <- [
          {"`add` of 4 floats", {4}, &Nx.add/2},
          {"`add` of 100 floats", {100}, &Nx.add/2},
          {"`dot` of 8×8", {8, 8}, &Nx.dot/2}
        ] do
      [x, plain] =
        for backend <- [Rexla.Backend, Nx.BinaryBackend],
            do: Nx.iota(shape, type: :f32, backend: backend)

      compiled = Rexla.compile(fun, [x, x])
      calls = [fn -> fun.(x, x) end, fn -> compiled.(x, x) end, fn -> fun.(plain, plain) end]
      times = calls |> Enum.map(&in_new_process/1) |> batches()
      IO.puts("| #{name} | #{Enum.map_join(times, " | ", &format/1)} |")
    end
  end

  def profiler do
    {fun, args} = Bench.Models.mini_lm(1)
    plain = side(elem(Bench.Comparison.defn(fun, args), 1))
    [run, profiled] = batches([plain, &elem(Rexla.profile(fn -> plain.(&1) end), 0)])
    IO.puts("\nMiniLM on 128 tokens: #{format(run)}, and #{format(profiled)} while profiled")
  end
end

defmodule Bench.Latency do
  @moduledoc "Figures that have no XLA side: tiny calls, and the cost of profiling."

  import Bench.Timing

  def eager_add do
    [x, plain] =
      for backend <- [Rexla.Backend, Nx.BinaryBackend],
          do: Nx.iota({4}, type: :f32, backend: backend)

    add = Rexla.compile(&Nx.add/2, [x, x])
    calls = [fn -> Nx.add(x, x) end, fn -> add.(x, x) end, fn -> Nx.add(plain, plain) end]
    [eager, compiled, theirs] = calls |> Enum.map(&side/1) |> batches() |> Enum.map(&format/1)

    IO.puts(
      "- `Nx.add` of four floats: #{eager} eager, #{compiled} compiled, #{theirs} on `Nx.BinaryBackend`"
    )
  end

  def profiler do
    {fun, args} = Bench.Models.mini_lm(1)
    plain = side(elem(Bench.Comparison.defn(fun, args), 1))
    [run, profiled] = batches([plain, &elem(Rexla.profile(fn -> plain.(&1) end), 0)])
    IO.puts("- MiniLM on 128 tokens: #{format(run)}, and #{format(profiled)} while profiled")
  end
end

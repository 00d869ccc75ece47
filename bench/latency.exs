defmodule Bench.Latency do
  @moduledoc "Figures that have no XLA side: a tiny eager op, and a whole model."

  import Bench.Timing

  @compile {:no_warn_undefined, [Axon, Bumblebee]}

  def eager_add do
    [ours, theirs] =
      batches(
        for backend <- [Rexla.Backend, Nx.BinaryBackend] do
          x = Nx.tensor([1.0, 2.0, 3.0, 4.0], backend: backend)
          side(fn -> Nx.add(x, x) end)
        end
      )

    IO.puts(
      "- Eager `Nx.add` of four floats: #{format(ours)}, which is #{digits(ours / theirs)} times " <>
        "the #{format(theirs)} of `Nx.BinaryBackend`"
    )
  end

  def mini_lm do
    if Code.ensure_loaded?(Bumblebee) do
      repository = Examples.Models.repository("sentence-transformers/all-MiniLM-L6-v2")
      {:ok, %{model: model, params: params}} = Bumblebee.load_model(repository)
      {_init, predict} = Axon.build(model)

      Enum.each(
        [1, 8],
        &mini_lm(fn params, inputs -> predict.(params, inputs).hidden_state end, params, &1)
      )
    else
      IO.puts("- MiniLM was not measured: Bumblebee is not installed")
    end
  end

  defp mini_lm(fun, params, batch) do
    ids = Nx.iota({batch, 128}, type: :u32, backend: Rexla.Backend)
    inputs = %{"input_ids" => ids, "attention_mask" => Nx.greater_equal(ids, 0)}
    [compile] = alternate([Bench.Kernels.compiler(fun, [params, inputs])])
    compiled = Rexla.compile(fun, [params, inputs])
    plain = side(fn -> compiled.(params, inputs) end)
    [run, profiled] = batches([plain, &elem(Rexla.profile(fn -> plain.(&1) end), 0)])

    IO.puts(
      "- MiniLM on #{batch} × 128 tokens: compiles in #{format(compile)}, runs in #{format(run)}, " <>
        "and in #{format(profiled)} while profiled"
    )
  end
end

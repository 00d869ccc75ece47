defmodule Bench.Precision do
  @moduledoc "A transformer's training step in f32 and in mixed precision, and Winograd's error."

  import Bench.Timing
  alias Bench.Models

  @compile {:no_warn_undefined, [Axon, Axon.MixedPrecision, Bumblebee.Layers.Transformer]}

  def report do
    mixed_precision()
    winograd()
  end

  defp mixed_precision do
    encoded =
      Bumblebee.Layers.Transformer.blocks(Models.sequence(128, 256),
        num_blocks: 4,
        num_attention_heads: 4,
        hidden_size: 256,
        ffn: [intermediate_size: 1024, activation: :gelu],
        name: "encoder"
      )

    model = encoded.hidden_state |> Axon.nx(& &1[[.., 0]]) |> Models.classifier()
    policy = Axon.MixedPrecision.create_policy(compute: {:bf, 16}, output: {:bf, 16})

    runs =
      for model <- [model, Axon.MixedPrecision.apply_policy(model, policy)] do
        {step, args} = Models.training_step(model, {16, 128, 256})
        compiled = Rexla.compile(step, args)
        fn -> apply(compiled, args) end
      end

    IO.puts("\n| Training step | Time | Peak memory |\n|---|--:|--:|")

    for {name, run, time} <-
          Enum.zip([~w(f32 bf16), runs, batches(Enum.map(runs, &in_new_process/1))]) do
      {_result, %{modules: [module]}} = Rexla.profile(run)
      IO.puts("| #{name} | #{format(time)} | #{digits(module.peak_memory / 1.0e6)} MB |")
    end
  end

  defp winograd do
    IO.puts(
      "\n| Channels | Error over the largest result | With `precision: :highest` |\n|--:|--:|--:|"
    )

    for channels <- [32, 128, 512, 2048] do
      args =
        for shape <- [{1, channels, 28, 28}, {128, channels, 3, 3}],
            do: Nx.Random.normal_split(Nx.Random.key(channels), 0.0, 1.0, shape: shape)

      convolve = &Nx.conv(Nx.max(&1, 0), &2, padding: :same)
      exact = Rexla.jit_apply(convolve, Enum.map(args, &Nx.as_type(&1, :f64)))
      largest = &Nx.to_number(Nx.reduce_max(Nx.abs(&1)))

      errors =
        for precision <- [:default, :highest] do
          error =
            largest.(Nx.subtract(Rexla.jit_apply(convolve, args, precision: precision), exact))

          :erlang.float_to_binary(error / largest.(exact), scientific: 1)
        end

      IO.puts("| #{channels} | #{Enum.join(errors, " | ")} |")
    end
  end
end

defmodule Bench.Engines do
  @moduledoc "Models beside PyTorch, ONNX Runtime and OpenVINO, which engines.py runs."

  import Bench.Timing
  alias Bench.{Comparison, Models, Peer}

  def report do
    case System.get_env("ENGINES_PYTHON") do
      nil -> IO.puts("\nENGINES_PYTHON is not set, so the other engines are left out.")
      # With this folder on its path, transformers would take kernels.py for a package it knows.
      python -> compare(Peer.start(python, "engines.py", PYTHONSAFEPATH: 1))
    end
  end

  defp compare(peer) do
    engines = Peer.call(peer, :versions)
    headings = for [engine, version] <- engines, do: "#{engine} #{version} | Ratio"
    IO.puts("\n| Model | Rexla | #{Enum.join(headings, " | ")} |")
    IO.puts("|---|--:|" <> String.duplicate("--:|--:|", length(engines)))

    in_int8 =
      for {name, model, make} <- [
            {"MiniLM, 1 × 16 tokens", :mini_lm, fn -> Models.mini_lm(1, 16) end},
            {"MiniLM, 1 × 128 tokens", :mini_lm, fn -> Models.mini_lm(1) end},
            {"MiniLM, 8 × 128 tokens", :mini_lm, fn -> Models.mini_lm(8) end},
            {"ResNet-50", :resnet, fn -> Models.image_classifier(:resnet) end},
            {"ViT-base", :vit, fn -> Models.image_classifier(:vit) end}
          ] do
        {fun, [_params, inputs] = args} = make.()
        {_compile, run} = Comparison.defn(fun, args)
        input = inputs["input_ids"] || inputs["pixel_values"]
        {:local, folder} = Examples.Models.repository(Models.repository_name(model))
        arguments = [model, folder, Tuple.to_list(input.shape)]

        with problem when is_binary(problem) <-
               Peer.call_with_arrays(peer, :load, [input, run.()], arguments),
             do: raise("#{name}: #{problem}")

        sides = for [engine, _version] <- engines, do: &Peer.call(peer, :run, [engine, &1])
        [ours | theirs] = batches([in_new_process(run) | sides])
        cells = for time <- theirs, do: "#{format(time)} | #{digits(time / ours)}"
        IO.puts("| #{name} | #{format(ours)} | #{Enum.join(cells, " | ")} |")
        if model == :mini_lm, do: in_int8(peer, name, input, run.())
      end

    IO.puts(
      "\n| In int8 | Rexla | ONNX Runtime | Ratio | Least cosine to f32 |\n|---|--:|--:|--:|--:|"
    )

    IO.write(Enum.reject(in_int8, &is_nil/1))
    Port.close(peer)
  end

  defp in_int8(peer, name, %{shape: {batch, length}}, exact) do
    {fun, args} = Models.mini_lm(batch, length, &Rexla.Quantization.quantize/1)
    {_compile, run} = Comparison.defn(fun, args)
    [ours, theirs] = batches([in_new_process(run), &Peer.call(peer, :run, ["int8", &1])])

    [a, b] =
      for states <- [run.(), exact] do
        embeddings = Nx.mean(states, axes: [1])
        Nx.divide(embeddings, Nx.new_axis(Nx.LinAlg.norm(embeddings, axes: [1]), 1))
      end

    cosine = a |> Nx.multiply(b) |> Nx.sum(axes: [1]) |> Nx.reduce_min() |> Nx.to_number()

    "| #{name} | #{format(ours)} | #{format(theirs)} | #{digits(theirs / ours)} | #{Float.round(cosine, 4)} |\n"
  end
end

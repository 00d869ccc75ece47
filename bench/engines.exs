defmodule Bench.Engines do
  @moduledoc "MiniLM and ResNet-50 beside PyTorch and ONNX Runtime, which engines.py runs."

  import Bench.Timing
  alias Bench.{Comparison, Models, Peer}

  def report do
    case System.get_env("ENGINES_PYTHON") do
      nil -> IO.puts("\nENGINES_PYTHON is not set, so PyTorch and ONNX Runtime are left out.")
      # With this folder on its path, transformers would take kernels.py for a package it knows.
      python -> compare(Peer.start(python, "engines.py", PYTHONSAFEPATH: 1))
    end
  end

  defp compare(peer) do
    [torch, onnx] = Peer.call(peer, :versions)
    IO.puts("\n| Model | Rexla | PyTorch #{torch} | Ratio | ONNX Runtime #{onnx} | Ratio |")
    IO.puts("|---|--:|--:|--:|--:|--:|")

    for {name, model, make} <- [
          {"MiniLM, 1 × 128 tokens", :mini_lm, fn -> Models.mini_lm(1) end},
          {"MiniLM, 8 × 128 tokens", :mini_lm, fn -> Models.mini_lm(8) end},
          {"ResNet-50", :resnet, &Models.resnet/0}
        ] do
      {fun, [_params, inputs] = args} = make.()
      {_compile, run} = Comparison.defn(fun, args)
      input = inputs["input_ids"] || inputs["pixel_values"]
      {:local, folder} = Examples.Models.repository(Models.repository_name(model))
      arguments = [model, folder, Tuple.to_list(input.shape)]

      with problem when is_binary(problem) <-
             Peer.call_with_arrays(peer, :load, [input, run.()], arguments),
           do: raise("#{name}: #{problem}")

      sides = for engine <- [:torch, :onnx], do: &Peer.call(peer, :run, [engine, &1])
      [ours | theirs] = batches([in_new_process(run) | sides])
      cells = for time <- theirs, do: "#{format(time)} | #{digits(time / ours)}"
      IO.puts("| #{name} | #{format(ours)} | #{Enum.join(cells, " | ")} |")
    end

    Port.close(peer)
  end
end

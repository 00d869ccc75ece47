# Outside a Mix project, the libraries come from Hex.
unless Code.ensure_loaded?(Rexla) do
  Mix.install([{:rexla, path: Path.expand("../..", __DIR__)}, {:bumblebee, "~> 0.7"}])
end

Nx.global_default_backend(Rexla.Backend)
Nx.Defn.global_default_options(compiler: Rexla)

defmodule Examples.Models do
  @moduledoc "Where the examples' pretrained models come from."

  @doc """
  A repository for Bumblebee. With `EXAMPLES_HUB=python`, Hugging Face's own client downloads it,
  which also works behind mirrors where Bumblebee's does not.
  """
  def repository(name) do
    case System.get_env("EXAMPLES_HUB") do
      "python" -> {:local, python("download.py", [name])}
      nil -> {:hf, name}
    end
  end

  @doc "What a script in this folder prints, as JSON."
  def python(script, arguments) do
    {json, 0} = System.cmd("python", [Path.join(__DIR__, script) | arguments])
    :json.decode(json)
  end

  @doc "With `--check`, compares a result with that of PyTorch and transformers."
  def check(options, task, argument, result) do
    if options[:check] do
      expected = python("transformers_results.py", [task, argument])
      if result != expected, do: raise("PyTorch gives #{inspect(expected)}")
      IO.puts("PyTorch gives the same.")
    end
  end
end

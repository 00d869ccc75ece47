# Outside a Mix project, the libraries come from Hex.
unless Code.ensure_loaded?(Rexla) do
  Mix.install([{:rexla, path: Path.expand("../..", __DIR__)}, {:bumblebee, "~> 0.7"}])
end

defmodule Examples.MiniLM do
  @moduledoc "Loads all-MiniLM-L6-v2 from Hugging Face, or from the folder in `MINILM_DIR`."

  @compile {:no_warn_undefined, Bumblebee}

  def load_model do
    {:ok, model} = Bumblebee.load_model(repository(), backend: Rexla.Backend)
    model
  end

  def load_tokenizer do
    {:ok, tokenizer} = Bumblebee.load_tokenizer(repository())
    tokenizer
  end

  defp repository do
    case System.get_env("MINILM_DIR") do
      nil -> {:hf, "sentence-transformers/all-MiniLM-L6-v2"}
      folder -> {:local, folder}
    end
  end
end

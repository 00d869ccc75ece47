defmodule Rexla.GGUF do
  @moduledoc """
  Reads llama.cpp's GGUF files.

      {:ok, model_info} = Rexla.GGUF.load_model("SmolLM2-135M-Instruct-Q8_0.gguf")

      repository = {:hf, "HuggingFaceTB/SmolLM2-135M-Instruct"}
      {:ok, tokenizer} = Bumblebee.load_tokenizer(repository)
      {:ok, config} = Bumblebee.load_generation_config(repository)
      Bumblebee.Text.generation(model_info, tokenizer, config, defn_options: [compiler: Rexla])

  It knows versions 2 and 3 of the format, and tensors of F32, F16, BF16, Q8_0, Q4_0, Q5_0, Q4_K, Q5_K
  and Q6_K. Those are what files named Q8_0 or Q4_K_M hold. See [Language models](language-models.md).
  """

  alias Rexla.GGUF.{Error, Header, Model, Tensor}

  @doc """
  A file's metadata and tensors, each by its name.

  Only the header is read. `Nx.to_tensor/1` reads a `Rexla.GGUF.Tensor`, and gives a quantised one as
  f32. Raises `Rexla.GGUF.Error` or `File.Error`.

      iex> path = Path.join(System.tmp_dir!(), "empty.gguf")
      iex> File.write!(path, <<"GGUF", 3::little-32, 0::64, 0::64>>)
      iex> Rexla.GGUF.read(path)
      %{metadata: %{}, tensors: %{}}

  """
  @spec read(Path.t()) :: %{metadata: %{String.t() => term}, tensors: %{String.t() => Tensor.t()}}
  def read(path), do: path |> Path.expand() |> Header.read()

  @doc """
  A Bumblebee model for text generation, from a file of the `llama` or `qwen3` architecture.

  The weights stay as narrow as they are in the file. It needs Bumblebee among your dependencies.

      iex> path = Path.join(System.tmp_dir!(), "page.gguf")
      iex> File.write!(path, "<html>")
      iex> {:error, error} = Rexla.GGUF.load_model(path)
      iex> error.reason
      ~s(it is not a GGUF file: it starts with "<htm")

  ## Options

    * `:activations` - as for `Rexla.Quantization.quantize/2`.

    * `:type` - the type that the model computes in, and that its cache has. Defaults to `:f32`.

    * `:progress` - whether to show progress on standard error, which by default a file of 256 MB or
      more does. Or a function, which is given the share that has been read, up to 1.0.

  """
  @spec load_model(Path.t(), keyword) ::
          {:ok, Rexla.Quantization.model_info()} | {:error, Exception.t()}
  def load_model(path, options \\ []) do
    options = Keyword.validate!(options, [:progress, activations: :int8, type: :f32])
    {:ok, Model.load(Path.expand(path), options)}
  rescue
    error in [Error, File.Error] -> {:error, error}
  end
end

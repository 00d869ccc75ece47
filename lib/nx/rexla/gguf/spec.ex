defmodule Rexla.GGUF.Spec do
  @moduledoc false
  # From a file's metadata to a Bumblebee model's configuration.

  import Rexla.GGUF.Error, only: [quoted: 1, raise!: 2]

  @compile {:no_warn_undefined, Bumblebee}

  @modules %{"llama" => Bumblebee.Text.Llama, "qwen3" => Bumblebee.Text.Qwen3}

  @spec new(String.t(), %{metadata: map, tensors: map}) :: struct
  def new(path, %{metadata: metadata, tensors: tensors}) do
    name = metadata["general.architecture"]

    unless Map.has_key?(@modules, name),
      do: raise!(path, "its architecture is #{quoted(name)}, and not llama or qwen3")

    if metadata["split.count"] not in [nil, 0, 1],
      do: raise!(path, "it is one part of a split model. `llama-gguf-split --merge` joins them")

    file = %{path: path, name: name, metadata: metadata, tensors: tensors}
    heads = heads(file)

    Bumblebee.configure(
      @modules[name],
      heads ++
        [
          architecture: :for_causal_language_modeling,
          vocab_size: vocabulary(path, tensors),
          max_positions: positive(file, "context_length", :integer),
          hidden_size: positive(file, "embedding_length", :integer),
          intermediate_size: positive(file, "feed_forward_length", :integer),
          num_blocks: positive(file, "block_count", :integer),
          rotary_embedding_base: positive(file, "rope.freq_base", :number, 10_000),
          rotary_embedding_scaling_strategy: scaling(file, heads[:attention_head_size]),
          layer_norm_epsilon: positive(file, "attention.layer_norm_rms_epsilon", :number),
          tie_word_embeddings: not Map.has_key?(tensors, "output.weight")
        ]
    )
  end

  # What is left out defaults as in llama.cpp.
  defp positive(%{path: path, name: name} = file, key, kind, default \\ nil) do
    case Map.get(file.metadata, "#{name}.#{key}", default) do
      value when is_integer(value) and value > 0 -> value
      value when is_float(value) and value > 0 and kind == :number -> value
      value -> raise!(path, "#{name}.#{key} is #{quoted(value)}, and not a positive #{kind}")
    end
  end

  defp heads(file) do
    width = positive(file, "embedding_length", :integer)
    heads = positive(file, "attention.head_count", :integer)
    shared = positive(file, "attention.head_count_kv", :integer, heads)
    size = positive(file, "attention.key_length", :integer, div(width, heads))
    rotated = positive(file, "rope.dimension_count", :integer, size)

    if rem(heads, shared) != 0,
      do: raise!(file.path, "its #{heads} heads cannot share #{shared} heads of keys")

    if rem(size, 2) != 0 or rotated != size,
      do: raise!(file.path, "rotating #{rotated} of a head's #{size} features is not supported")

    [num_attention_heads: heads, num_key_value_heads: shared, attention_head_size: size]
  end

  defp scaling(file, size) do
    case {file.metadata["#{file.name}.rope.scaling.type"] || "none",
          file.tensors["rope_freqs.weight"]} do
      {"none", nil} ->
        nil

      {"linear", nil} ->
        %{type: :linear, factor: positive(file, "rope.scaling.factor", :number)}

      {"none", %{shape: {half}} = factors} when 2 * half == size ->
        by_frequency(factors, positive(file, "context_length", :integer))

      {type, _factors} ->
        raise!(file.path, "its rotary scaling, #{quoted(type)}, is not supported")
    end
  end

  defp vocabulary(_path, %{"token_embd.weight" => %{shape: {tokens, _width}}}), do: tokens
  defp vocabulary(path, _tensors), do: raise!(path, ~s(it has no matrix "token_embd.weight"))

  # Llama 3's scaling is stored as a divisor for each frequency. That is what LongRoPE takes too.
  defp by_frequency(tensor, positions) do
    factors = tensor |> Nx.to_tensor() |> Nx.to_flat_list()

    %{
      type: :longrope,
      short_factor: factors,
      long_factor: factors,
      original_max_positions: positions
    }
  end
end

defmodule Rexla.GGUF.Spec do
  @moduledoc false
  # From a file's metadata to a Bumblebee model's configuration.

  import Rexla.GGUF.Error, only: [quoted: 1, raise!: 2]

  @compile {:no_warn_undefined, Bumblebee}

  @modules %{"llama" => Bumblebee.Text.Llama, "qwen3" => Bumblebee.Text.Qwen3}

  @spec new(String.t(), %{metadata: map, tensors: map}) :: struct
  def new(path, %{metadata: metadata, tensors: tensors}) do
    name = metadata["general.architecture"]

    module =
      @modules[name] ||
        raise!(
          path,
          "its architecture is #{quoted(name)}, and only llama and qwen3 are supported"
        )

    if metadata["split.count"] not in [nil, 0, 1],
      do: raise!(path, "it is one part of a split model. `llama-gguf-split --merge` joins them")

    # What is left out defaults as in llama.cpp.
    get = fn key, kind, default ->
      case Map.get(metadata, "#{name}.#{key}", default) do
        value when is_integer(value) and value > 0 -> value
        value when is_float(value) and value > 0 and kind == :number -> value
        value -> raise!(path, "#{name}.#{key} is #{quoted(value)}, and not a positive #{kind}")
      end
    end

    {width, heads} =
      {get.("embedding_length", :integer, nil), get.("attention.head_count", :integer, nil)}

    {shared, size} =
      {get.("attention.head_count_kv", :integer, heads),
       get.("attention.key_length", :integer, div(width, heads))}

    positions = get.("context_length", :integer, nil)

    if rem(heads, shared) != 0 or rem(size, 2) != 0 or
         get.("rope.dimension_count", :integer, size) != size,
       do: raise!(path, "#{heads} heads of #{size}, with #{shared} for keys, are not supported")

    scaling =
      case {metadata["#{name}.rope.scaling.type"], tensors["rope_freqs.weight"]} do
        {type, nil} when type in [nil, "none"] ->
          nil

        {"linear", nil} ->
          %{type: :linear, factor: get.("rope.scaling.factor", :number, nil)}

        {type, %{shape: {half}} = own} when type in [nil, "none"] and 2 * half == size ->
          by_frequency(own, positions)

        {type, _factors} ->
          raise!(path, "its rotary scaling, #{quoted(type)}, is not supported")
      end

    Bumblebee.configure(module,
      architecture: :for_causal_language_modeling,
      vocab_size: vocabulary(path, tensors),
      max_positions: positions,
      hidden_size: width,
      intermediate_size: get.("feed_forward_length", :integer, nil),
      num_blocks: get.("block_count", :integer, nil),
      num_attention_heads: heads,
      num_key_value_heads: shared,
      attention_head_size: size,
      rotary_embedding_base: get.("rope.freq_base", :number, 10_000),
      rotary_embedding_scaling_strategy: scaling,
      layer_norm_epsilon: get.("attention.layer_norm_rms_epsilon", :number, nil),
      tie_word_embeddings: not Map.has_key?(tensors, "output.weight")
    )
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

defmodule Rexla.GGUF.Model do
  @moduledoc false
  # Gives each layer of a Bumblebee model its tensor from a file.

  import Rexla.GGUF.Error, only: [quoted: 1, raise!: 2]

  alias Rexla.GGUF.{Blocks, Header, Spec, Tensor}
  alias Rexla.Quantization.Layers

  @compile {:no_warn_undefined, [Axon.ModelState, Bumblebee]}

  @large_file 256_000_000

  @spec load(String.t(), keyword) :: Rexla.Quantization.model_info()
  def load(path, options) do
    file = Header.read(path)

    unless Code.ensure_loaded?(Bumblebee),
      do: raise("Rexla.GGUF.load_model/2 needs :bumblebee among your dependencies")

    spec = Spec.new(path, file)
    sources = sources(path, spec, file.tensors)
    model = Bumblebee.build_model(spec, type: options[:type])
    model = Layers.accept_quantized(model, options[:activations])

    total = sources |> Enum.map(&Tensor.byte_size(&1.tensor)) |> Enum.sum()
    show = progress(options[:progress], path, total)

    # A tensor is held twice while it is decoded, so the largest go first.
    {data, _total} =
      sources
      |> Enum.sort_by(&Tensor.byte_size(&1.tensor), :desc)
      |> Enum.map_reduce(0, fn source, done ->
        parameters = parameters(source)
        :erlang.garbage_collect()
        done = done + Tensor.byte_size(source.tensor)
        show.(done / total)
        {{source.layer, parameters}, done}
      end)

    data = Map.new(data)
    data = Map.put_new(data, "language_modeling_head.output", data["embedder.token_embedding"])
    %{model: model, params: Axon.ModelState.new(data), spec: spec}
  end

  # All of it is checked before any is read. The first tensor that is missing ends the search, however
  # many blocks the file claims.
  defp sources(path, spec, tensors) do
    {sources, unused} =
      Enum.map_reduce(layout(spec), tensors, fn {name, layer, shape, form}, tensors ->
        case Map.pop(tensors, name <> ".weight") do
          {%{shape: ^shape} = tensor, rest} ->
            {%{tensor: tensor, layer: layer, form: form}, rest}

          {nil, _rest} ->
            raise!(path, ~s(it has no tensor "#{name}.weight"))

          {own, _rest} ->
            raise!(path, "#{own.name} is #{inspect(own.shape)}, not #{inspect(shape)}")
        end
      end)

    case Map.keys(unused) -- ["rope_freqs.weight"] do
      [] -> sources
      [name | _] -> raise!(path, "the model has no place for its tensor #{quoted(name)}")
    end
  end

  defp layout(%{hidden_size: width, vocab_size: tokens} = spec) do
    head = {"output", "language_modeling_head.output", {tokens, width}, :rows}

    Stream.concat([
      [{"token_embd", "embedder.token_embedding", {tokens, width}, :rows}],
      [{"output_norm", "output_norm", {width}, :norm}],
      if(spec.tie_word_embeddings, do: [], else: [head]),
      Stream.flat_map(0..(spec.num_blocks - 1), fn block ->
        for {name, layer, shape, form} <- block_layout(spec),
            do: {"blk.#{block}.#{name}", "decoder.blocks.#{block}.#{layer}", shape, form}
      end)
    ])
  end

  defp block_layout(%module{hidden_size: width, attention_head_size: size} = spec) do
    {queries, keys} = {spec.num_attention_heads * size, spec.num_key_value_heads * size}
    llama? = module == Bumblebee.Text.Llama
    rotated = if llama?, do: {:paired, size}, else: :dense

    head_norms = [
      {"attn_q_norm", "self_attention.query_norm", {size}, :norm},
      {"attn_k_norm", "self_attention.key_norm", {size}, :norm}
    ]

    [
      {"attn_norm", "self_attention_norm", {width}, :norm},
      {"attn_q", "self_attention.query", {queries, width}, rotated},
      {"attn_k", "self_attention.key", {keys, width}, rotated},
      {"attn_v", "self_attention.value", {keys, width}, :dense},
      {"attn_output", "self_attention.output", {width, queries}, :dense},
      {"ffn_norm", "output_norm", {width}, :norm},
      {"ffn_gate", "ffn.gate", {spec.intermediate_size, width}, :dense},
      {"ffn_up", "ffn.intermediate", {spec.intermediate_size, width}, :dense},
      {"ffn_down", "ffn.output", {width, spec.intermediate_size}, :dense}
    ] ++ if(llama?, do: [], else: head_norms)
  end

  defp parameters(%{tensor: tensor, form: :norm}), do: %{"weight" => Nx.to_tensor(tensor)}

  defp parameters(%{tensor: %{shape: {rows, _length}} = tensor, form: form}) do
    size = Tensor.byte_size(tensor)
    read = in_order(Tensor.reader(tensor), size, rows, form)

    case Blocks.decode(read, size, tensor.type, rows) do
      %Nx.Tensor{} = floats when form != :rows -> %{"kernel" => Nx.transpose(floats)}
      kernel -> %{"kernel" => kernel}
    end
  end

  # llama.cpp rotates neighbouring features, so it interleaves the halves of each of Llama's heads.
  defp in_order(read, size, rows, {:paired, features}) do
    {bytes, length} = {read.(0, size), div(size, rows)}

    ordered =
      IO.iodata_to_binary(
        for head <- 0..(rows - 1)//features,
            half <- 0..1,
            row <- half..(features - 1)//2,
            do: binary_part(bytes, (head + row) * length, length)
      )

    &binary_part(ordered, &1, &2)
  end

  defp in_order(read, _size, _rows, _form), do: read

  defp progress(fun, _path, _total) when is_function(fun, 1), do: fun
  defp progress(nil, path, total), do: progress(total >= @large_file, path, total)
  defp progress(false, _path, _total), do: fn _share -> :ok end

  defp progress(true, path, _total) do
    fn share ->
      ending = if share == 1, do: "\n"
      IO.write(:stderr, "\rLoading #{Path.basename(path)}: #{trunc(100 * share)}%#{ending}")
    end
  end

  defp progress(other, _path, _total),
    do:
      raise(
        ArgumentError,
        "expected :progress to be a boolean or a function, got: #{inspect(other)}"
      )
end

defmodule Rexla.Test.GGUFFiles do
  @moduledoc "Writes GGUF files. A tensor is a name, a type's number, a shape and bytes."

  def encode(metadata, tensors) do
    {places, _size} =
      Enum.map_reduce(tensors, 0, fn {name, type, shape, bytes}, offset ->
        sizes = for size <- Enum.reverse(Tuple.to_list(shape)), do: <<size::little-64>>
        place = [string(name), <<length(sizes)::little-32>>, sizes, <<type::little-32>>]
        {[place, <<offset::little-64>>], offset + byte_size(aligned(bytes))}
      end)

    entries =
      for {key, value} <- metadata, do: [string(key), <<type(value)::little-32>>, value(value)]

    counts = <<length(tensors)::little-64, Enum.count(metadata)::little-64>>
    header = aligned(["GGUF", <<3::little-32>>, counts, entries, places])
    IO.iodata_to_binary([header | Enum.map(tensors, &aligned(elem(&1, 3)))])
  end

  def f32(name, tensor), do: {name, 0, tensor.shape, Nx.to_binary(tensor)}

  @doc "Each quantised type's number, a block's weights and bytes, and where it has an f16."
  def quantized_types do
    [
      q8_0: {8, 32, 34, [0]},
      q4_0: {2, 32, 18, [0]},
      q5_0: {6, 32, 22, [0]},
      q4_k: {12, 256, 144, [0, 2]},
      q5_k: {13, 256, 176, [0, 2]},
      q6_k: {14, 256, 210, [208]}
    ]
  end

  @doc "Blocks of seeded bytes, but for their f16s, which are up to `scale`."
  def random(name, type, shape, scale) do
    {number, length, size, floats} = quantized_types()[type]
    :rand.seed(:exsss, :erlang.phash2(name))

    bytes =
      for _block <- 1..div(Tuple.product(shape), length), into: <<>> do
        Enum.reduce(floats, :rand.bytes(size), fn at, block ->
          <<head::binary-size(^at), _::16, tail::binary>> = block
          <<head::binary, scale * (2 * :rand.uniform() - 1)::float-little-16, tail::binary>>
        end)
      end

    {name, number, shape, bytes}
  end

  defp aligned(data) do
    bytes = IO.iodata_to_binary(data)
    bytes <> :binary.copy(<<0>>, Integer.mod(-byte_size(bytes), 32))
  end

  defp string(text), do: [<<byte_size(text)::little-64>>, text]

  defp type({type, _bytes}), do: type
  defp type(value) when is_integer(value), do: 4
  defp type(value) when is_float(value), do: 6
  defp type(value) when is_boolean(value), do: 7
  defp type(value) when is_binary(value), do: 8
  defp type(value) when is_list(value), do: 9

  defp value({_type, bytes}), do: bytes
  defp value(value) when is_integer(value), do: <<value::little-32>>
  defp value(value) when is_float(value), do: <<value::float-little-32>>
  defp value(value) when is_boolean(value), do: if(value, do: <<1>>, else: <<0>>)
  defp value(value) when is_binary(value), do: string(value)

  defp value([first | _] = list),
    do: [<<type(first)::little-32, length(list)::little-64>> | Enum.map(list, &value/1)]
end

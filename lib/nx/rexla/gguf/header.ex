defmodule Rexla.GGUF.Header do
  @moduledoc false
  # Parses what comes before a file's data. Every count is checked against the bytes that are left
  # before anything is made of it, so memory grows in step with the file.

  import Rexla.GGUF.Error, only: [quoted: 1]

  alias Rexla.GGUF.{Blocks, Error, Tensor}

  @first_read 1024 * 1024
  @deepest_array 8
  @most_axes 4

  @integers %{0 => {:u, 1}, 1 => {:s, 1}, 2 => {:u, 2}, 3 => {:s, 2}, 4 => {:u, 4}, 5 => {:s, 4}}
  @numbers Map.merge(@integers, %{6 => {:f, 4}, 10 => {:u, 8}, 11 => {:s, 8}, 12 => {:f, 8}})
  @boolean 7
  @string 8
  @array 9

  @spec read(String.t()) :: %{metadata: map, tensors: %{String.t() => Tensor.t()}}
  def read(path) do
    size = File.stat!(path).size
    {metadata, tensors, length} = parse_start(path, min(size, @first_read), size)
    alignment = Map.get(metadata, "general.alignment", 32)

    unless is_integer(alignment) and alignment > 0,
      do: refuse("general.alignment is #{quoted(alignment)}, and not a positive integer")

    start = length + Integer.mod(-length, alignment)
    tensors = for own <- tensors, do: %{own | path: path, offset: start + own.offset}
    check_places(tensors, size)
    %{metadata: metadata, tensors: by_name(Enum.map(tensors, &{&1.name, &1}), "tensor")}
  catch
    {:refused, reason} -> Error.raise!(path, reason)
  end

  # The header's length is known only at its end.
  defp parse_start(path, length, size) do
    {metadata, tensors, rest} = header(Tensor.bytes!(path, 0, length))
    {metadata, tensors, length - byte_size(rest)}
  catch
    {:missing, count, _what} when length + count <= size ->
      parse_start(path, min(size, max(4 * length, length + count)), size)

    {:missing, _count, what} ->
      refuse("it is truncated or damaged: #{what} would go past its end, at #{size} bytes")
  end

  defp header(<<"GGUF", version::little-32, rest::binary>>) when version in 2..3 do
    {<<tensors::little-64, keys::little-64>>, rest} = take(rest, 16, "the header")
    {metadata, rest} = repeat(rest, keys, 13, "keys", &entry/1)
    {tensors, rest} = repeat(rest, tensors, 24, "tensors", &tensor/1)
    {by_name(metadata, "key"), tensors, rest}
  end

  defp header(<<"GGUF", version::big-32, _::binary>>) when version in 1..3,
    do: refuse("it is big-endian, and only little-endian files are supported")

  defp header(<<"GGUF", version::little-32, _::binary>>),
    do: refuse("it is version #{version} of GGUF, and only 2 and 3 are supported")

  defp header(<<"version https://git-lfs", _::binary>>),
    do: refuse("it is a Git LFS pointer, and not the GGUF file that it points to")

  defp header(<<"GGUF", _::binary>>), do: refuse("it is truncated before its version")
  defp header(<<>>), do: refuse("it is empty")

  defp header(other),
    do: refuse("it is not a GGUF file: it starts with #{quoted(binary_slice(other, 0, 4))}")

  defp entry(bytes) do
    {key, rest} = value(bytes, @string, 0)
    {<<type::little-32>>, rest} = take(rest, 4, "a value's type")
    {value, rest} = value(rest, type, 0)
    {{key, value}, rest}
  end

  defp value(bytes, type, _depth) when is_map_key(@numbers, type) do
    {kind, size} = @numbers[type]
    {own, rest} = take(bytes, size, "a number")
    {number(own, kind, 8 * size), rest}
  end

  defp value(bytes, @boolean, _depth) do
    {<<byte>>, rest} = take(bytes, 1, "a boolean")
    {byte != 0, rest}
  end

  defp value(bytes, @string, _depth) do
    {<<length::little-64>>, rest} = take(bytes, 8, "a string")
    {text, rest} = take(rest, length, "a string")
    {:binary.copy(text), rest}
  end

  defp value(_bytes, @array, @deepest_array),
    do: refuse("its arrays nest past the limit of #{@deepest_array}")

  defp value(bytes, @array, depth) do
    {<<type::little-32, count::little-64>>, rest} = take(bytes, 12, "an array")
    repeat(rest, count, 1, "elements of an array", &value(&1, type, depth + 1))
  end

  defp value(_bytes, type, _depth), do: refuse("its metadata has the unknown value type #{type}")

  defp number(bytes, :u, _bits), do: :binary.decode_unsigned(bytes, :little)
  defp number(bytes, :s, bits), do: with(<<value::little-signed-size(^bits)>> <- bytes, do: value)

  # Nx has names for the floats that Erlang lacks.
  defp number(bytes, :f, bits) do
    with <<value::little-float-size(^bits)>> <- bytes do
      value
    else
      _ ->
        bytes |> Nx.from_binary({:f, bits}, backend: Rexla.Backend) |> Nx.to_flat_list() |> hd()
    end
  end

  defp tensor(bytes) do
    {name, rest} = value(bytes, @string, 0)
    {<<rank::little-32>>, rest} = take(rest, 4, "a tensor's shape")
    if rank > @most_axes, do: refuse("tensor #{quoted(name)} has #{rank} axes")
    {sizes, rest} = take(rest, 8 * rank, "a tensor's shape")
    {<<number::little-32, offset::little-64>>, rest} = take(rest, 12, "a tensor's place")
    sizes = for <<size::little-64 <- sizes>>, do: size

    type =
      with {:error, type} <- Blocks.type(number),
           do: refuse("tensor #{quoted(name)} has the unknown or unsupported type #{type}")

    if 0 in sizes or rem(List.first(sizes, 1), Blocks.length(type)) != 0,
      do: refuse("tensor #{quoted(name)} has sizes #{inspect(sizes)}, which do not fit #{type}")

    shape = sizes |> Enum.reverse() |> List.to_tuple()
    {%Tensor{name: name, type: type, shape: shape, offset: offset}, rest}
  end

  # Tensors that shared their bytes would let a small file load as a huge model.
  defp check_places(tensors, size) do
    for tensor <- Enum.sort_by(tensors, & &1.offset), reduce: 0 do
      taken ->
        {name, ending} = {quoted(tensor.name), tensor.offset + Tensor.byte_size(tensor)}

        cond do
          ending >= 2 ** 63 ->
            refuse("the size or the place of tensor #{name} overflows")

          ending > size ->
            refuse("it is truncated: tensor #{name} ends at #{ending}, of #{size} bytes")

          tensor.offset < taken ->
            refuse("tensor #{name} overlaps another")

          true ->
            ending
        end
    end
  end

  defp by_name(pairs, what) do
    Enum.reduce(pairs, %{}, fn {name, value}, map ->
      if Map.has_key?(map, name), do: refuse("it has the #{what} #{quoted(name)} twice")
      Map.put(map, name, value)
    end)
  end

  defp repeat(bytes, count, smallest, what, parse) do
    take(bytes, count * smallest, "#{count} #{what}")
    Enum.map_reduce(1..count//1, bytes, fn _number, rest -> parse.(rest) end)
  end

  defp take(bytes, count, what) when count > byte_size(bytes),
    do: throw({:missing, count - byte_size(bytes), what})

  defp take(bytes, count, _what), do: :erlang.split_binary(bytes, count)

  @spec refuse(String.t()) :: no_return
  defp refuse(reason), do: throw({:refused, reason})
end

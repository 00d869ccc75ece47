defmodule Rexla.Npy do
  @moduledoc false
  # NumPy's `.npy` and `.npz` files. They are told apart by their content.

  import Rexla.Arrays, only: [transform: 2]

  alias Rexla.{BinaryBuffer, Op, Shape}

  @magic <<0x93, "NUMPY">>
  @kinds [pred: "b", s: "i", u: "u", f: "f", c: "c"]
  @order if System.endianness() == :little, do: "<", else: ">"

  @doc "The arrays of a file, in order. Raises an `ArgumentError` that says what is wrong."
  @spec decode!(binary) :: [BinaryBuffer.t()]
  def decode!(<<@magic, 1, _minor, size::16-little, header::binary-size(size), data::binary>>),
    do: [array!(header, data)]

  def decode!(
        <<@magic, _major, _minor, size::32-little, header::binary-size(size), data::binary>>
      ) do
    [array!(header, data)]
  end

  def decode!(<<"PK", _rest::binary>> = archive) do
    case :zip.extract(archive, [:memory]) do
      {:ok, files} -> Enum.flat_map(files, fn {_name, bytes} -> decode!(bytes) end)
      {:error, _reason} -> raise ArgumentError, "this .npz file is damaged or cut short"
    end
  end

  def decode!(_other), do: raise(ArgumentError, "this is not a whole .npy or .npz file")

  defp array!(header, data) do
    with [_, order, letter, width] <- Regex.run(~r/'descr':\s*'([<>|=])([biufcV])(\d+)'/, header),
         [_, sizes] <- Regex.run(~r/'shape':\s*\(([\d,\s]*)\)/, header) do
      dims = for [size] <- Regex.scan(~r/\d+/, sizes), do: String.to_integer(size)
      shape = Shape.make_shape(dtype(letter, 8 * String.to_integer(width)), List.to_tuple(dims))
      Shape.check_size!(shape, data)
      data = if order in ["|", "=", @order], do: data, else: swap_bytes(data, shape.dtype)
      buffer = BinaryBuffer.from_binary(data, shape)
      if header =~ ~r/'fortran_order':\s*True/, do: from_columns(buffer), else: buffer
    else
      nil -> raise ArgumentError, "expected an array of numbers, got: #{String.trim(header)}"
    end
  end

  # NumPy has no bfloat16, and saves JAX's as two plain bytes.
  defp dtype("V", 16), do: {:bf, 16}
  defp dtype(letter, bits), do: {elem(List.keyfind(@kinds, letter, 1, {:void, letter}), 0), bits}

  defp swap_bytes(data, {kind, bits}) do
    bits = if kind == :c, do: div(bits, 2), else: bits
    for <<word::size(^bits)-big <- data>>, into: <<>>, do: <<word::size(bits)-little>>
  end

  defp from_columns(%BinaryBuffer{shape: %{dtype: dtype, dims: dims}} = buffer) do
    {sizes, axes} = dims |> Tuple.to_list() |> Enum.with_index() |> Enum.reverse() |> Enum.unzip()
    stored = %{buffer | shape: Shape.make_shape(dtype, List.to_tuple(sizes))}
    transform(stored, fn _builder, x -> Op.transpose(x, List.to_tuple(axes)) end)
  end

  @doc "A type that NumPy lacks is widened to one that holds it."
  @spec encode(BinaryBuffer.t()) :: binary
  def encode(%BinaryBuffer{shape: %{dtype: {kind, bits}}} = buffer)
      when kind in [:s, :u] and bits < 8,
      do:
        buffer
        |> transform(fn _builder, x -> Op.convert_element_type(x, {kind, 8}) end)
        |> encode()

  def encode(%BinaryBuffer{shape: %{dtype: dtype}} = buffer)
      when dtype in [bf: 16, f: 8, f8_e4m3fn: 8],
      do:
        buffer
        |> transform(fn _builder, x -> Op.convert_element_type(x, {:f, 32}) end)
        |> encode()

  def encode(%BinaryBuffer{shape: %{dtype: {kind, bits}, dims: dims}, data: data}) do
    sizes = dims |> Tuple.to_list() |> Enum.map_join(&"#{&1},")

    header =
      "{'descr': '#{@order}#{@kinds[kind]}#{div(bits, 8)}', 'fortran_order': False, 'shape': (#{sizes}), }"

    # The data starts on a multiple of 64 bytes.
    header = String.pad_trailing(header, div(byte_size(header) + 74, 64) * 64 - 11) <> "\n"
    <<@magic, 1, 0, byte_size(header)::16-little, header::binary, data::binary>>
  end

  @spec encode_all([BinaryBuffer.t()]) :: binary
  def encode_all(buffers) do
    files = Enum.with_index(buffers, &{~c"arr_#{&2}.npy", encode(&1)})
    {:ok, {_name, archive}} = :zip.create(~c"arrays.npz", files, [:memory, compress: []])
    archive
  end
end

defmodule Rexla.GGUF.Blocks do
  @moduledoc false
  # The file's tensor types. A quantised one is a run of blocks, which each hold some weights and their
  # scales. Decoding sorts those into the parts of `Rexla.Quantization.Weights`, at about the same size.

  import Kernel, except: [length: 1]

  alias Rexla.GGUF.Tensor
  alias Rexla.Quantization.{Weights, Wide}

  # Its number in the file, and a block's weights and bytes.
  @types [
    f32: {0, 1, 4},
    f16: {1, 1, 2},
    bf16: {30, 1, 2},
    q8_0: {8, 32, 34},
    q4_0: {2, 32, 18},
    q5_0: {6, 32, 22},
    q4_k: {12, 256, 144},
    q5_k: {13, 256, 176},
    q6_k: {14, 256, 210}
  ]

  # Some types take a byte for each weight on the way.
  @blocks_at_once 16_384

  @unsupported %{
    3 => "Q4_1",
    7 => "Q5_1",
    10 => "Q2_K",
    11 => "Q3_K",
    20 => "IQ4_NL",
    23 => "IQ4_XS"
  }

  @typedoc "Gives so many of a tensor's bytes from an offset on."
  @type reader :: (non_neg_integer, pos_integer -> binary)

  @spec type(non_neg_integer) :: Tensor.type() | {:error, String.t()}
  for {type, {number, _length, _bytes}} <- @types do
    def type(unquote(number)), do: unquote(type)
  end

  def type(number) when is_map_key(@unsupported, number),
    do: {:error, "#{number} (#{@unsupported[number]})"}

  def type(number), do: {:error, "#{number}"}

  @spec length(Tensor.type()) :: pos_integer
  def length(type), do: elem(@types[type], 1)

  @spec bytes(Tensor.type()) :: pos_integer
  def bytes(type), do: elem(@types[type], 2)

  @doc "A matrix of so many rows, from `size` bytes. A quantised one is read a piece at a time."
  @spec decode(reader, pos_integer, Tensor.type(), pos_integer) :: Nx.t() | Weights.t()
  def decode(read, size, type, rows) when type in [:f32, :f16, :bf16],
    do: matrix(read.(0, size), type, rows)

  def decode(read, size, type, rows) do
    pieces =
      for start <- 0..(size - 1)//(@blocks_at_once * bytes(type)) do
        piece = read.(start, min(size - start, @blocks_at_once * bytes(type)))
        blocks = matrix(piece, :u8, div(byte_size(piece), bytes(type)))
        Rexla.jit_apply(&parts(type, &1), [blocks], Rexla.Defn.Options.eager())
      end

    # Packed nibbles are made as bytes, since the engine would give each of them a byte on the way.
    types = %{"values" => %{q4_0: :s4, q4_k: :u4}[type]}

    Map.new(hd(pieces), fn {name, first} ->
      whole = Nx.concatenate(Enum.map(pieces, & &1[name]))
      part = matrix(Nx.to_binary(whole), types[name] || Nx.type(first), rows)
      {name, if(Weights.outputs_axis(name) == 1, do: Nx.transpose(part), else: part)}
    end)
  end

  defp matrix(bytes, type, rows),
    do: bytes |> Nx.from_binary(type, backend: Rexla.Backend) |> Nx.reshape({rows, :auto})

  defp parts(:q8_0, block),
    do: %{"scales" => float(block, 0), "values" => Nx.bitcast(at(block, 2, 32), :s8)}

  defp parts(:q4_0, block) do
    values = block |> at(2, 16) |> fields(4, 16) |> Nx.bitwise_xor(8)
    %{"scales" => float(block, 0), "values" => Wide.nibbles(values)}
  end

  defp parts(:q5_0, block) do
    {low, high} = {fields(at(block, 6, 16), 4, 16), fields(at(block, 2, 4), 1, 1)}
    Map.put(wide(low, high, 1), "scales", float(block, 0))
  end

  defp parts(:q4_k, block),
    do: Map.put(scales_and_mins(block), "values", Wide.nibbles(fields(at(block, 16, 128), 4, 32)))

  defp parts(:q5_k, block) do
    {low, high} = {fields(at(block, 48, 128), 4, 32), fields(at(block, 16, 32), 1, 32)}
    Map.merge(scales_and_mins(block), wide(low, high, 1))
  end

  defp parts(:q6_k, block) do
    {low, high} = {fields(at(block, 0, 128), 4, 64), fields(at(block, 128, 64), 2, 32)}
    scales = %{"scales" => float(block, 208), "subscales" => Nx.bitcast(at(block, 192, 16), :s8)}
    Map.merge(scales, wide(low, high, 2))
  end

  # Eight of each, in 6 bits. The first four fill the low bits of their own bytes. The others have
  # their high bits above those, and their low bits in the last four bytes.
  defp scales_and_mins(block) do
    [subscales, submins] =
      for side <- 0..1 do
        own = at(block, 4 + 4 * side, 4)
        low = block |> at(12, 4) |> Nx.right_shift(4 * side) |> Nx.bitwise_and(15)
        later = own |> Nx.right_shift(6) |> Nx.left_shift(4) |> Nx.bitwise_or(low)
        Nx.concatenate([Nx.bitwise_and(own, 63), later], axis: 1)
      end

    floats = %{"scales" => float(block, 0), "mins" => float(block, 2)}
    Map.merge(floats, %{"subscales" => subscales, "submins" => submins})
  end

  defp wide(low, high, high_bits) do
    {bytes, words} = high |> Nx.left_shift(4) |> Nx.bitwise_or(low) |> Wide.split(high_bits)
    %{"values" => bytes, "high_bits" => words}
  end

  defp at(block, first, count), do: Nx.slice_along_axis(block, first, count, axis: 1)

  defp float(block, first) do
    [low, high] = for byte <- first..(first + 1), do: Nx.as_type(at(block, byte, 1), :u16)
    high |> Nx.left_shift(8) |> Nx.bitwise_or(low) |> Nx.bitcast(:f16)
  end

  # Each run of bytes gives its lowest fields of so many bits, then the next ones, and so on.
  defp fields(bytes, bits, run) do
    shifts = Nx.multiply(Nx.iota({div(8, bits), 1}, type: :u8), bits)

    bytes
    |> Nx.reshape({Nx.axis_size(bytes, 0), :auto, 1, run})
    |> Nx.right_shift(shifts)
    |> Nx.bitwise_and(2 ** bits - 1)
    |> Nx.flatten(axes: [1, 2, 3])
  end
end

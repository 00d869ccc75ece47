defmodule Rexla.Quantization.Wide do
  @moduledoc false
  # Integers of 5 or 6 bits, for which Nx has no type, and the block that multiplies by them.
  #
  # They are kept in two parts, laid out as the engine's `ScaledDot` describes: bytes with the low
  # four bits of two values, and u32 words with the high bits of 32 or 16.

  alias Rexla.Quantization.Weights

  @enforce_keys [:high_bits, :offset]
  defstruct @enforce_keys

  @typedoc "`offset` is subtracted from each value."
  @type t :: %__MODULE__{high_bits: 1..2, offset: non_neg_integer}
  @type parts :: {Nx.t(), Nx.t()}

  @spec new(parts, signed? :: boolean) :: t
  def new({bytes, words}, signed?) do
    high_bits = div(16 * Nx.size(words), Nx.size(bytes))
    %__MODULE__{high_bits: high_bits, offset: if(signed?, do: 8 * 2 ** high_bits, else: 0)}
  end

  @doc "The parts of rows of unsigned values."
  @spec split(Nx.t(), 1..2) :: parts
  def split(%{shape: {rows, _length}} = values, high_bits) do
    fields = values |> Nx.as_type(:u32) |> Nx.right_shift(4)
    fields = Nx.reshape(fields, {rows, :auto, div(32, high_bits)})
    {nibbles(values), fields |> Nx.left_shift(places(high_bits)) |> Nx.sum(axes: [2])}
  end

  @doc "The low four bits of each value, two to a byte, as Nx packs them."
  @spec nibbles(Nx.t()) :: Nx.t()
  def nibbles(values) do
    {first, second} = {values[[.., 0..-1//2]], values[[.., 1..-1//2]]}
    Nx.bitwise_or(Nx.left_shift(first, 4), Nx.bitwise_and(second, 15))
  end

  @spec join(t, parts) :: Nx.t()
  def join(%__MODULE__{high_bits: high_bits, offset: offset}, {bytes, words}) do
    fields = fn part, places, bits ->
      shifted = part |> Nx.as_type(:u32) |> Nx.new_axis(2) |> Nx.right_shift(places)
      shifted |> Nx.bitwise_and(2 ** bits - 1) |> Nx.flatten(axes: [1, 2]) |> Nx.as_type(:s32)
    end

    high = Nx.multiply(fields.(words, places(high_bits), high_bits), 16)
    bytes |> fields.(Nx.u32([4, 0]), 4) |> Nx.add(high) |> Nx.subtract(offset)
  end

  defp places(high_bits) do
    Nx.u32(
      for a <- 0..(div(4, high_bits) - 1),
          i <- 0..3,
          b <- 0..1,
          do: 8 * i + high_bits * (2 * a + b)
    )
  end

  @doc "Scaled s8 rows times the scaled rows of these integers."
  @spec multiply(t, {Nx.t(), Nx.t()}, parts, Nx.t()) :: Nx.t()
  def multiply(wide, {rows, row_scales}, {bytes, words}, scales) do
    result = Nx.template({Nx.axis_size(rows, 0), Nx.axis_size(bytes, 0)}, :f32)

    Nx.block(wide, [rows, row_scales, bytes, scales, words], result, fn
      wide, rows, row_scales, bytes, scales, words ->
        weights = Weights.scaled(join(wide, {bytes, words}), scales)
        Nx.dot(Weights.scaled(rows, row_scales), [1], weights, [1])
    end)
  end
end

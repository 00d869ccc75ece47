defmodule Rexla.Type do
  @moduledoc false
  # Element types under the engine's names, and their values as bytes.

  @type t :: Rexla.Shape.dtype()

  integers = for kind <- [:s, :u], bits <- [2, 4, 8, 16, 32, 64], do: {kind, bits}
  regular = integers ++ [f: 16, bf: 16, f: 32, f: 64, c: 64, c: 128]

  @names [{{:pred, 8}, :pred}, {{:f, 8}, :f8e5m2}, {{:f8_e4m3fn, 8}, :f8e4m3fn}] ++
           for({kind, bits} = type <- regular, do: {type, :"#{kind}#{bits}"})

  @spec to_name(t) :: atom
  for {type, name} <- @names do
    def to_name(unquote(type)), do: unquote(name)
  end

  def to_name(other), do: raise(ArgumentError, "unknown element type: #{inspect(other)}")

  @spec from_name(atom | charlist) :: t
  for {type, name} <- @names, spelling <- [name, Atom.to_charlist(name)] do
    def from_name(unquote(spelling)), do: unquote(type)
  end

  def from_name(other), do: raise(ArgumentError, "unknown element type: #{inspect(other)}")

  @doc "One element. Integers wrap, and floats round to nearest even."
  @spec encode(Rexla.Shape.element(), t) :: binary
  def encode(value, type), do: Rexla.Native.encode_scalar(to_name(type), to_native(value, type))

  defp to_native(%{re: re, im: im}, {:c, bits}),
    do: {to_native(re, {:f, div(bits, 2)}), to_native(im, {:f, div(bits, 2)})}

  defp to_native(integer, {kind, _bits}) when is_integer(integer) and kind in [:pred, :s, :u],
    do: Bitwise.band(integer, 0xFFFF_FFFF_FFFF_FFFF)

  defp to_native(value, {kind, _bits}) when kind in [:pred, :s, :u] or is_map(value) do
    raise ArgumentError, "cannot make a number of kind #{inspect(kind)} from #{inspect(value)}"
  end

  defp to_native(integer, type) when is_integer(integer) and type in [f: 64, c: 128],
    do: :erlang.float(integer)

  defp to_native(integer, _type) when is_integer(integer), do: round_to_odd(integer)
  defp to_native(value, _type), do: value

  # The last bit says whether any were dropped, so that only the narrower type's rounding counts.
  defp round_to_odd(integer) when integer < 0, do: -round_to_odd(-integer)
  defp round_to_odd(integer) when integer < 0x20_0000_0000_0000, do: :erlang.float(integer)

  defp round_to_odd(integer),
    do: 2 * round_to_odd(Bitwise.bor(div(integer, 2), rem(integer, 2)))

  @doc "Sub-byte data arrives as a bitstring, and the engine takes whole bytes."
  @spec pad(bitstring) :: binary
  def pad(data) when is_binary(data), do: data
  def pad(data), do: <<data::bitstring, 0::size(8 - rem(bit_size(data), 8))>>
end

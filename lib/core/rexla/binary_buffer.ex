defmodule Rexla.BinaryBuffer do
  @moduledoc """
  A binary with a shape, as an argument to `Rexla.Executable.run/3`.
  """

  alias Rexla.Shape

  @enforce_keys [:data, :shape]
  defstruct [:data, :shape]

  @type t :: %__MODULE__{data: bitstring, shape: Shape.t()}

  @doc """
  Wraps `data` without copying it. Its size is checked when it is used.

      iex> Rexla.BinaryBuffer.from_binary(<<1, 2>>, Rexla.Shape.make_shape({:u, 8}, {2})).data
      <<1, 2>>

  """
  @spec from_binary(bitstring, Shape.t()) :: t
  def from_binary(data, %Shape{} = shape) when is_bitstring(data),
    do: %__MODULE__{data: data, shape: shape}
end

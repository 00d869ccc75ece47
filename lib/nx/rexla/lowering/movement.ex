defmodule Rexla.Lowering.Movement do
  @moduledoc false
  # Operations that move elements to places known in advance.

  @behaviour Rexla.Lowering

  import Rexla.Lowering.Operand

  alias Rexla.Op

  @impl true
  @spec operations() :: [atom]
  def operations,
    do: [:reshape, :squeeze, :transpose, :broadcast, :reverse, :pad, :concatenate, :stack]

  @impl true
  @spec lower(Rexla.Builder.t(), atom, Rexla.Backend.tensor(), list) :: Op.t()
  def lower(_builder, name, out, [x | _axes]) when name in [:reshape, :squeeze],
    do: Op.reshape(x.data, out.shape)

  def lower(_builder, :transpose, _out, [x, order]),
    do: Op.transpose(x.data, List.to_tuple(order))

  def lower(_builder, :broadcast, out, [x, _dims, axes]),
    do: Op.broadcast_in_dim(x.data, out.shape, List.to_tuple(axes))

  def lower(_builder, :reverse, _out, [x, axes]), do: Op.reverse(x.data, axes)

  def lower(_builder, :pad, %{type: type}, [x, value, padding]),
    do: Op.pad(cast(x, type), cast(value, type), padding)

  def lower(_builder, :concatenate, out, [parts, axis]),
    do: parts |> Enum.map(&cast(&1, out.type)) |> Op.concatenate(axis)

  def lower(_builder, :stack, out, [parts, axis]) do
    layer = put_elem(out.shape, axis, 1)
    parts |> Enum.map(&Op.reshape(cast(&1, out.type), layer)) |> Op.concatenate(axis)
  end
end

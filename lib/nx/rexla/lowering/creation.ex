defmodule Rexla.Lowering.Creation do
  @moduledoc false
  # Operations that make a tensor from nothing.

  @behaviour Rexla.Lowering

  alias Rexla.{Lib, Op, Shape}

  @impl true
  @spec operations() :: [atom]
  def operations, do: [:constant, :iota, :eye]

  @impl true
  @spec lower(Rexla.Builder.t(), atom, Rexla.Backend.tensor(), list) :: Op.t()
  def lower(builder, :constant, %{shape: {}} = out, [value]),
    do: Op.constant_r0(builder, value, out.type)

  def lower(builder, :constant, out, [value]),
    do: builder |> Op.constant_r0(value, out.type) |> Op.broadcast_in_dim(out.shape, {})

  def lower(builder, :iota, out, [axis]),
    do: Lib.iota(builder, Shape.make_shape(out.type, out.shape), axis)

  def lower(builder, :eye, out, []) do
    positions = &Op.iota(builder, Shape.make_shape({:s, 64}, out.shape), Nx.rank(out) + &1)
    positions.(-2) |> Op.equal(positions.(-1)) |> Op.convert_element_type(out.type)
  end
end

defmodule Rexla.Lowering.SingularValues do
  @moduledoc false
  # Gives 0 for the singular values that only rounding made, which `pinv` would invert.
  #
  # A relative error ε in each element of A moves σᵢ by at most ε |uᵢ|ᵀ|A||vᵢ|, to first order, so
  # a value under that says nothing of the matrix. The factorisation has errors of its own, which
  # scale with the largest value instead. Those show when uᵢᵀ A vᵢ does not bear σᵢ out.

  import Rexla.Lowering.Operand

  alias Rexla.{Builder, Instruction, Op, Shape}
  alias Rexla.Lowering.Operand

  @f64 {:f, 64}

  @doc "Takes and gives `[u, values, vt]` of the matrices `a`, by falling value."
  @spec without_noise(Builder.t(), Operand.t(), [Op.t()]) :: [Op.t()]
  def without_noise(builder, a, [u, values, vt]) do
    ut = swap_axes(u, -2, -1)
    zero = Op.constant_r0(builder, 0, Op.get_shape(values).dtype)
    values = Op.select(noise(builder, a, ut, values, vt), zero, values)

    # A true value can be smaller than the noise of another part of the matrix.
    order = falling(values, positions: true)

    [
      builder |> reorder(ut, order) |> swap_axes(-2, -1),
      falling(values, positions: false),
      reorder(builder, vt, order)
    ]
  end

  defp noise(builder, a, ut, values, vt) do
    {batch, [last]} = Enum.split(axes(Op.get_shape(values).dims), -1)
    count = elem(Op.get_shape(values).dims, last)
    number = &Op.constant_r0(builder, &1, @f64)

    [ut, matrices, vt, values] =
      [first_rows(ut, count), a.data, first_rows(vt, count), values]
      |> Enum.map(&Op.convert_element_type(&1, @f64))

    # The bound grows with the size of a dense matrix, but errors that cancel do not.
    reach =
      bilinear(Op.abs(ut), Op.abs(matrices), Op.abs(vt), batch)
      |> Op.min(reduce(values, :max, [last]), List.to_tuple(batch))

    from_input = Op.less(values, Op.multiply(reach, number.(relative_error(a.type))))
    borne_out = Op.multiply(bilinear(ut, matrices, vt, batch), number.(2))
    finite = Op.less(values, number.(:infinity))
    Op.bitwise_and(finite, Op.bitwise_or(from_input, Op.less(borne_out, values)))
  end

  # One rounding of a narrow float, whose sums are kept wider. Four of an f32, whose sums are not.
  defp relative_error({:f, 8}), do: 2 ** -3
  defp relative_error({:f8_e4m3fn, 8}), do: 2 ** -4
  defp relative_error({:bf, 16}), do: 2 ** -8
  defp relative_error({:f, 16}), do: 2 ** -11
  defp relative_error(_type), do: 2 ** -22

  # leftᵢ · matrix · rightᵢ, for each row i.
  defp bilinear(left, matrices, right, batch) do
    rows = length(batch)

    left
    |> Op.dot_general(matrices, {[rows + 1], batch, [rows], batch}, :highest)
    |> Op.multiply(right)
    |> reduce(:add, [rows + 1])
  end

  defp first_rows(matrices, count) do
    limits = Op.get_shape(matrices).dims |> Tuple.to_list() |> List.replace_at(-2, count)
    Op.slice(matrices, Enum.map(limits, fn _ -> 0 end), limits, Enum.map(limits, fn _ -> 1 end))
  end

  defp falling(values, positions: positions?) do
    dims = Op.get_shape(values).dims
    last = tuple_size(dims) - 1
    fields = [axis: last, descending: true, keep: elem(dims, last), positions: positions?]
    Instruction.add({:sort, Instruction.fields(:sort, fields)}, [values])
  end

  # The further rows of a full matrix have no value, and stay where they are.
  defp reorder(builder, matrices, order) do
    dims = Op.get_shape(matrices).dims
    rows = tuple_size(dims) - 2
    places = Op.iota(builder, Shape.make_shape({:s, 64}, Tuple.delete_at(dims, rows + 1)), rows)
    origin = List.duplicate(Op.constant_r0(builder, 0, {:s, 64}), rows + 1)
    take_rows(builder, matrices, Op.dynamic_update_slice(places, order, origin))
  end
end

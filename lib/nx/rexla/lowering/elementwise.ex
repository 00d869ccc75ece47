defmodule Rexla.Lowering.Elementwise do
  @moduledoc false
  # Operations on each element. Nx has no predicates, so theirs are converted to and from u8.

  @behaviour Rexla.Lowering

  import Rexla.Lowering.Operand

  alias Rexla.{Instruction, Op}

  @pred {:pred, 8}

  @unary ~w(exp expm1 log log1p sigmoid sqrt rsqrt cbrt sin cos tan asin acos atan sinh cosh tanh
            asinh acosh atanh erf erfc erf_inv negate sign conjugate bitwise_not
            count_leading_zeros population_count)a
  @rounding [:floor, :ceil, :round]
  @parts [:abs, :real, :imag]
  @tests [:is_nan, :is_infinity]

  @binary ~w(add subtract multiply divide remainder atan2 max min bitwise_and bitwise_or
             bitwise_xor left_shift pow quotient right_shift)a
  @comparisons [:equal, :not_equal, :greater, :less, :greater_equal, :less_equal]
  @mirrored [
    greater: :less,
    less: :greater,
    greater_equal: :less_equal,
    less_equal: :greater_equal
  ]
  @logical [logical_and: :bitwise_and, logical_or: :bitwise_or, logical_xor: :bitwise_xor]
  @connectives Keyword.keys(@logical)

  @operations Enum.concat([
                @unary,
                @rounding,
                @parts,
                @tests,
                @binary,
                @comparisons,
                @connectives
              ]) ++
                [:as_type, :bitcast, :select, :clip]

  @impl true
  @spec operations() :: [atom]
  def operations, do: @operations

  @impl true
  @spec lower(Rexla.Builder.t(), atom, Rexla.Backend.tensor(), list) :: Op.t()
  def lower(_builder, name, out, [x]) when name in @unary, do: unary(name, cast(x, out.type))

  def lower(_builder, name, _out, [x]) when name in @rounding,
    do: if(Nx.Type.integer?(x.type), do: x.data, else: unary(name, x.data))

  def lower(_builder, name, out, [x]) when name in @parts,
    do: unary(name, if(Nx.Type.complex?(x.type), do: x.data, else: cast(x, out.type)))

  def lower(_builder, name, out, [x]) when name in @tests,
    do: name |> unary(cast(x, Nx.Type.to_floating(x.type))) |> Op.convert_element_type(out.type)

  def lower(_builder, name, out, [x, y]) when name in @binary,
    do: binary(binary_name(name, out.type), x, y, out.type, out.shape)

  def lower(builder, name, out, [x, y]) when name in @comparisons,
    do: builder |> compare(name, x, y, out.shape) |> Op.convert_element_type(out.type)

  def lower(_builder, name, out, [x, y]) when name in @connectives,
    do: @logical[name] |> binary(x, y, @pred, out.shape) |> Op.convert_element_type(out.type)

  def lower(_builder, :as_type, out, [x]), do: cast(x, out.type)
  def lower(_builder, :bitcast, out, [x]), do: Op.bitcast_convert_type(x.data, out.type)

  def lower(_builder, :select, %{type: type, shape: dims}, [pred, on_true, on_false]),
    do: Op.select(fit(pred, @pred, dims), fit(on_true, type, dims), fit(on_false, type, dims))

  def lower(_builder, :clip, %{type: type}, [x, least, greatest]),
    do: Op.clamp(cast(x, type), cast(least, type), cast(greatest, type))

  # No type holds both u64 and a signed one, so the upper half of u64 is settled apart.
  defp compare(builder, name, %{type: {:u, 64}} = x, %{type: {:s, _bits}} = y, dims) do
    beyond = Op.greater_equal(fit(x, {:u, 64}, dims), Op.constant_r0(builder, 2 ** 63, {:u, 64}))
    holds = if name in [:greater, :greater_equal, :not_equal], do: 1, else: 0
    Op.select(beyond, Op.constant_r0(builder, holds, @pred), binary(name, x, y, {:s, 64}, dims))
  end

  defp compare(builder, name, %{type: {:s, _bits}} = x, %{type: {:u, 64}} = y, dims),
    do: compare(builder, Keyword.get(@mirrored, name, name), y, x, dims)

  defp compare(_builder, name, x, y, dims),
    do: binary(name, x, y, Nx.Type.merge(x.type, y.type), dims)

  defp unary(name, op), do: Instruction.add({:unary, name}, [op])

  defp binary(name, x, y, type, dims),
    do: Instruction.add({:binary, name}, [fit(x, type, dims), fit(y, type, dims)])

  defp binary_name(:pow, _type), do: :power
  defp binary_name(:quotient, _type), do: :divide
  defp binary_name(:right_shift, {:s, _bits}), do: :right_shift_arithmetic
  defp binary_name(:right_shift, {:u, _bits}), do: :right_shift_logical
  defp binary_name(name, _type), do: name
end

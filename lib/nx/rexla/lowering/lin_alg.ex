defmodule Rexla.Lowering.LinAlg do
  @moduledoc false
  # Factorisations, solves and Fourier transforms. The engine picks their precision.

  @behaviour Rexla.Lowering

  import Rexla.Instruction, only: [elements: 1]
  import Rexla.Lowering.Operand

  alias Nx.Block.LinAlg.{Cholesky, Determinant, Eigh, LU, QR, Solve, SVD}
  alias Rexla.{Backend, Builder, Instruction, Op, Shape}
  alias Rexla.Lowering.SingularValues

  # As for the factorisations whose precision the engine picks.
  @smallest_in_single 128

  @impl true
  @spec operations() :: [atom]
  def operations,
    do: [:fft, :ifft, :triangular_solve, Cholesky, Determinant, Eigh, LU, QR, Solve, SVD]

  @impl true
  @spec lower(Builder.t(), atom, Backend.tensor() | tuple, list) :: Op.t() | [Op.t()]
  def lower(builder, name, outs, args) when is_tuple(outs) do
    Enum.zip_with(wide(builder, name, elem(outs, 0), args), Tuple.to_list(outs), &narrow/2)
  end

  def lower(builder, name, out, args), do: builder |> wide(name, out, args) |> narrow(out)

  defp narrow(op, out), do: op |> Op.convert_element_type(out.type) |> Op.reshape(out.shape)

  defp wide(builder, name, _out, [x, options]) when name in [:fft, :ifft] do
    {axis, last} = {options[:axis], Nx.rank(x) - 1}
    padding = List.duplicate({0, 0, 0}, last) ++ [{0, options[:length] - elem(x.shape, axis), 0}]

    type = if x.type in [{:f, 32}, {:c, 64}], do: {:c, 64}, else: {:c, 128}

    rows =
      x
      |> cast(type)
      |> swap_axes(axis, last)
      |> Op.pad(Op.constant_r0(builder, 0, type), padding)

    Op |> apply(name, [rows, options[:length]]) |> swap_axes(axis, last)
  end

  # A solve from the right is the transpose of one from the left.
  defp wide(_builder, :triangular_solve, out, [a, b, options]) do
    transposed? = !options[:left_side] != (options[:transform_a] == :transpose)
    sides_transposed? = !options[:left_side] and Nx.rank(b) == Nx.rank(a)
    type = working_type(a, out)
    matrix = cast(a, type)

    matrix
    |> then(&if(options[:transform_a] == :conjugate, do: Op.conjugate(&1), else: &1))
    |> transpose_if(transposed?)
    |> substitute(transpose_if(columns(b, a, type), sides_transposed?),
      lower: !!options[:lower] != transposed?
    )
    |> transpose_if(sides_transposed?)
  end

  defp wide(builder, Solve, out, [_block, a, b]) do
    type = working_type(a, out)
    [packed, _pivots, sources] = factor(:lu, cast(a, type))

    forward =
      substitute(packed, take_rows(builder, columns(b, a, type), sources), unit_diagonal: true)

    substitute(packed, forward, lower: false)
  end

  defp wide(builder, Determinant, out, [_block, a]) do
    [packed, pivots, _sources] = factor(:lu, double(a, out))
    {row, column} = positions(builder, a)
    diagonal = Op.select(Op.equal(row, column), packed, like(builder, 1, packed))

    last = Nx.rank(a) - 2
    unswapped = Op.equal(pivots, Op.iota(builder, Op.get_shape(pivots), last))
    signs = Op.select(unswapped, like(builder, 1, packed), like(builder, -1, packed))

    diagonal
    |> reduce(:multiply, [last, last + 1])
    |> Op.multiply(reduce(signs, :multiply, [last]))
  end

  defp wide(builder, LU, _out, [_block, a]) do
    [packed, _pivots, sources] = factor(:lu, cast(a, working_type(a, a)))
    {row, column} = positions(builder, a)
    identity = Op.convert_element_type(Op.equal(row, column), Op.get_shape(packed).dtype)

    [
      Op.equal(row, sources, List.to_tuple(List.delete_at(axes(a.shape), -2))),
      Op.select(Op.greater(row, column), packed, identity),
      Op.select(Op.greater(row, column), like(builder, 0, packed), packed)
    ]
  end

  defp wide(_builder, Cholesky, out, [_block, a]),
    do: hd(factor(:cholesky, single_or_double(a, out)))

  defp wide(_builder, Eigh, _out, [_block, a]),
    do: factor(Instruction.fields(:eigh, rising: false), single_or_double(a, a))

  defp wide(_builder, QR, _out, [%QR{mode: mode}, a]),
    do: factor(Instruction.fields(:qr, complete: mode == :complete), single_or_double(a, a))

  defp wide(builder, SVD, _out, [%SVD{full_matrices?: full?}, a]) do
    factors = factor(Instruction.fields(:svd, full: !!full?), single_or_double(a, a))
    if a.type == {:f, 64}, do: factors, else: SingularValues.without_noise(builder, a, factors)
  end

  # The rows of a bare LU are s64, like the positions that they are compared with.
  defp factor(:lu, matrices), do: {:factor, :lu} |> Instruction.add([matrices]) |> elements()

  defp factor(kind, matrices),
    do: elements(Instruction.request(nil, nil, {:factor, kind}, [matrices], []))

  defp substitute(matrices, sides, fields) do
    fields = Keyword.merge([lower: true, unit_diagonal: false], fields)
    Instruction.add(Instruction.fields(:triangular_solve, fields), [matrices, sides])
  end

  defp single_or_double(%{type: {:f, 32}} = x, _like), do: cast(x, {:f, 32})
  defp single_or_double(x, like), do: double(x, like)

  defp double(x, like), do: cast(x, double_type(like))
  defp double_type(%{type: type}), do: if(Nx.Type.complex?(type), do: {:c, 128}, else: {:f, 64})

  # Of an LU or a solve. A determinant stays in double, for the range that its product needs.
  defp working_type(a, out) do
    single? = out.type == {:f, 32} and Nx.axis_size(a, -1) >= @smallest_in_single
    if single?, do: {:f, 32}, else: double_type(out)
  end

  # Right-hand sides as matrices: a vector is one column.
  defp columns(b, a, type) do
    dims = if Nx.rank(b) < Nx.rank(a), do: Tuple.insert_at(b.shape, Nx.rank(b), 1), else: b.shape
    Op.reshape(cast(b, type), dims)
  end

  defp positions(builder, a) do
    along = &Op.iota(builder, Shape.make_shape({:s, 64}, a.shape), Nx.rank(a) - &1)
    {along.(2), along.(1)}
  end

  defp like(builder, value, op), do: Op.constant_r0(builder, value, Op.get_shape(op).dtype)

  defp transpose_if(op, false), do: op
  defp transpose_if(op, true), do: swap_axes(op, -2, -1)
end

defmodule Rexla.Lib do
  @moduledoc """
  Conveniences on top of `Rexla.Op`, with the functions and arguments of `EXLA.Lib` 0.4.

  The examples follow `alias Rexla.{Lib, Op, Shape, Sketch}`.
  """

  import Rexla.Instruction, only: [emit: 2, emit: 3, fields: 2]

  alias Rexla.{Builder, Computation, Op, Shape, Type}

  @type search_options :: [
          axis: non_neg_integer | nil,
          keep_axis: boolean,
          tie_break: :low | :high,
          type: Shape.dtype()
        ]

  @doc """
  The tangent of each element.

      iex> Sketch.run([[0.0, 0.5]], &Lib.tan/1)
      [0.0, 0.5463024898437905]

  """
  @spec tan(Op.t()) :: Op.t()
  def tan(x), do: emit({:op, {:unary, :tan}}, [x])

  @doc """
  As `Rexla.Op.iota/3`. Without an `axis`, it numbers all the elements in row-major order.

      iex> Sketch.run([], &Lib.iota(&1, Shape.make_shape({:s, 32}, {2, 2}), nil))
      [[0, 1], [2, 3]]

  """
  @spec iota(Builder.t(), Shape.t(), non_neg_integer | nil) :: Op.t()
  def iota(builder, %Shape{dtype: dtype, dims: dims}, nil),
    do: builder |> Op.iota(Shape.make_shape(dtype, {Tuple.product(dims)}), 0) |> Op.reshape(dims)

  def iota(builder, shape, axis), do: Op.iota(builder, shape, axis)

  @doc """
  The position of the greatest element, or of a NaN if there is one.

  ## Options

    * `:axis` - the axis to search along. Without one, the whole array is searched as one row.
    * `:keep_axis` - whether what was searched stays, with size 1.
    * `:tie_break` - `:low`, the default, for the first of equal elements, or `:high` for the last.
    * `:type` - the type of the positions, by default `{:s, 64}`.

  ## Examples

      iex> Sketch.run([[[1, 5, 5], [4, 2, 0]]], &Lib.argmax(&1, &2, axis: 1, tie_break: :high))
      [2, 0]

  """
  @spec argmax(Builder.t(), Op.t(), search_options) :: Op.t()
  def argmax(builder, x, options \\ []), do: arg_reduce(builder, "argmax", x, options)

  @doc """
  The position of the least element, as in `argmax/3`.

      iex> Sketch.run([[[1, 5, 5], [4, 2, 0]]], &Lib.argmin/2)
      5

  """
  @spec argmin(Builder.t(), Op.t(), search_options) :: Op.t()
  def argmin(builder, x, options \\ []), do: arg_reduce(builder, "argmin", x, options)

  defp arg_reduce(%Builder{} = builder, name, x, options) do
    {dims, axis, tie_break} = {Op.get_shape(x).dims, options[:axis], options[:tie_break] || :low}

    unless tie_break in [:low, :high] do
      raise ArgumentError, "expected :tie_break to be :low or :high, got: #{inspect(tie_break)}"
    end

    arg_reduce =
      fields(:arg_reduce,
        greatest: name == "argmax",
        last_tie_wins: tie_break == :high,
        axis: axis || 0,
        index_type: Type.to_name(options[:type] || {:s, 64})
      )

    searched = if axis, do: x, else: Op.reshape(x, {Tuple.product(dims)})

    found =
      Rexla.Instruction.request(builder, name, {:op, {:arg_reduce, arg_reduce}}, [searched], [])

    kept =
      for {size, own} <- Enum.with_index(Tuple.to_list(dims)),
          do: if(axis in [nil, own], do: 1, else: size)

    if options[:keep_axis], do: Op.reshape(found, List.to_tuple(kept)), else: found
  end

  @doc """
  The former position, in `index_type`, of each element of `x` once it is sorted along `axis`.

  `comparator` takes two values, then their two positions.

      iex> rising = Sketch.computation([0.0, 0.0, 0, 0], fn a, b, _i, _j -> Op.less(a, b) end)
      iex> Sketch.run([[0.3, 0.1, 0.2]], &Lib.argsort(&1, &2, 0, rising, {:s, 32}))
      [1, 2, 0]

  """
  @spec argsort(Builder.t(), Op.t(), non_neg_integer, Computation.t(), Shape.dtype()) :: Op.t()
  def argsort(%Builder{} = builder, x, axis, comparator, index_type) do
    positions = Op.iota(builder, Shape.make_shape(index_type, Op.get_shape(x).dims), axis)
    sorted = emit({:op, {:sort_by, axis}}, [x, positions], regions: [comparator])
    Op.get_tuple_element(sorted, 1)
  end

  @doc """
  The least value of a type, which for floats is negative infinity.

      iex> Sketch.run([], &{Lib.min_number(&1, {:s, 8}), Lib.min_number(&1, {:f, 32})})
      {-128, :neg_infinity}

  """
  @spec min_number(Builder.t(), Shape.dtype()) :: Op.t()
  def min_number(builder, {:pred, 8} = dtype), do: Op.constant_r0(builder, 0, dtype)
  def min_number(builder, dtype), do: saturated(builder, :neg_infinity, dtype)

  @doc """
  The greatest value of a type, which for floats is infinity.

      iex> Sketch.run([], &{Lib.max_number(&1, {:s, 8}), Lib.max_number(&1, {:f, 32})})
      {127, :infinity}

  """
  @spec max_number(Builder.t(), Shape.dtype()) :: Op.t()
  def max_number(builder, dtype), do: saturated(builder, :infinity, dtype)

  defp saturated(builder, infinity, dtype) do
    data = Rexla.Native.encode_scalar(Type.to_name(dtype), infinity)
    Op.constant_from_binary(builder, data, Shape.make_shape(dtype, {}))
  end
end

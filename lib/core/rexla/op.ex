defmodule Rexla.Op do
  @moduledoc """
  Builds a computation op by op, with the functions and arguments of `EXLA.Op` 0.4.

  Nothing promotes types: the operands of an op must already agree. Shape errors are raised
  later, by `get_shape/1` or `Rexla.Builder.build/1`.

      iex> builder = Rexla.Builder.new("layer")
      iex> x = Rexla.Op.parameter(builder, 0, Rexla.Shape.make_shape({:f, 32}, {8, 3}), "x")
      iex> w = Rexla.Op.parameter(builder, 1, Rexla.Shape.make_shape({:f, 32}, {3, 5}), "w")
      iex> x |> Rexla.Op.dot(w, :default) |> Rexla.Op.tanh() |> Rexla.Op.get_shape() |> to_string()
      "f32[8,5]"

  """

  import Kernel, except: [abs: 1, ceil: 1, floor: 1, round: 1, max: 2, min: 2]

  alias Rexla.{Builder, Computation, Instruction, Native, Shape, Type}

  @enforce_keys [:builder, :ref]
  defstruct [:builder, :ref]

  @type t :: %__MODULE__{builder: reference, ref: non_neg_integer}
  @type axes :: [non_neg_integer]
  @typedoc "Accepted for EXLA's sake. Products always use the full precision of their type."
  @type precision :: :default | :high | :highest

  # Copying more than this would hold a scheduler for too long.
  @large_constant_bytes 65_536

  ## Sources

  @doc "Argument number `index` of the computation, counting from 0."
  @spec parameter(Builder.t(), non_neg_integer, Shape.t(), String.t()) :: t
  def parameter(%Builder{} = builder, index, %Shape{ref: shape}, name)
      when is_integer(index) and index >= 0 and is_binary(name) do
    Builder.with_location(builder, [name: name], fn ->
      Instruction.add_to(builder, Instruction.fields(:parameter, index: index, shape: shape))
    end)
  end

  @doc "A scalar: a number, a `Complex`, `:nan`, `:infinity` or `:neg_infinity`."
  @spec constant_r0(Builder.t(), Type.value(), Shape.dtype()) :: t
  def constant_r0(%Builder{}, value, {:pred, 8}) when value not in [0, 1],
    do: raise("expected a pred constant to be 0 or 1, got: #{inspect(value)}")

  def constant_r0(%Builder{} = builder, value, dtype),
    do: constant_from_binary(builder, Type.encode(value, dtype), Shape.make_shape(dtype, {}))

  @doc "An array with the given data."
  @spec constant_from_binary(Builder.t(), bitstring, Shape.t()) :: t
  def constant_from_binary(%Builder{ref: builder}, data, %Shape{ref: {:array, shape}})
      when is_bitstring(data) do
    id =
      if byte_size(data) < @large_constant_bytes,
        do: Native.builder_constant(builder, shape, Type.pad(data)),
        else: Native.builder_large_constant(builder, shape, Type.pad(data))

    %__MODULE__{builder: builder, ref: id}
  end

  @doc "An array in which each element is its own index along `axis`."
  @spec iota(Builder.t(), Shape.t(), non_neg_integer) :: t
  def iota(%Builder{} = builder, %Shape{ref: {:array, shape}}, axis),
    do: Instruction.add_to(builder, Instruction.fields(:iota, shape: shape, axis: axis))

  ## Tuples and shapes

  @doc "A tuple of ops."
  @spec tuple(Builder.t(), [t]) :: t
  def tuple(%Builder{} = builder, elements), do: Instruction.add_to(builder, :tuple, elements)

  @doc "Element `index` of a tuple."
  @spec get_tuple_element(t, non_neg_integer) :: t
  def get_tuple_element(tuple, index), do: Instruction.add({:get_tuple_element, index}, [tuple])

  @doc "The shape of an op. Raises the first shape error of its builder, if there is one."
  @spec get_shape(t) :: Shape.t()
  def get_shape(%__MODULE__{builder: builder, ref: id}),
    do: builder |> Native.builder_shape(id) |> Shape.get_shape_info()

  ## Elementwise

  for {name, meaning} <- [
        add: "The sum",
        subtract: "The difference",
        multiply: "The product",
        divide: "The quotient. Integers truncate, and dividing one by zero sets every bit",
        remainder: "The remainder, with the sign of `x`",
        power: "`x` to the power of `y`",
        atan2: "The angle of the point whose ordinate is `x` and whose abscissa is `y`",
        max: "The greater value, or NaN if either is",
        min: "The lesser value, or NaN if either is",
        bitwise_and: "The bits set in both",
        bitwise_or: "The bits set in either",
        bitwise_xor: "The bits set in exactly one",
        left_shift: "`x` shifted left by `y` bits",
        right_shift_arithmetic: "`x` shifted right by `y` bits, repeating its top bit",
        right_shift_logical: "`x` shifted right by `y` bits, filling with zeros",
        equal: "Whether `x == y`",
        not_equal: "Whether `x != y`",
        greater: "Whether `x > y`",
        less: "Whether `x < y`",
        greater_equal: "Whether `x >= y`",
        less_equal: "Whether `x <= y`"
      ] do
    @doc """
    #{meaning}.

    Scalars and axes of size 1 stretch to fit. If the ranks differ otherwise, `broadcast_dims`
    says where each axis of the operand of lower rank lands.
    """
    @spec unquote(name)(t, t, tuple) :: t
    def unquote(name)(x, y, broadcast_dims \\ {}) when is_tuple(broadcast_dims),
      do:
        Instruction.request(
          {:broadcasting, {:binary, unquote(name)}, Tuple.to_list(broadcast_dims)},
          [x, y]
        )
  end

  for {name, meaning} <- [
        abs: "The absolute value",
        negate: "The negation",
        sign: "The sign",
        floor: "The floor",
        ceil: "The ceiling",
        round: "The nearest integer, halves away from zero,",
        exp: "The exponential",
        expm1: "`exp(x) - 1`",
        log: "The natural logarithm",
        log1p: "`log(1 + x)`",
        sigmoid: "`1 / (1 + exp(-x))`",
        sqrt: "The square root",
        rsqrt: "`1 / sqrt(x)`",
        cbrt: "The cube root",
        sin: "The sine",
        cos: "The cosine",
        asin: "The inverse sine",
        acos: "The inverse cosine",
        atan: "The inverse tangent",
        sinh: "The hyperbolic sine",
        cosh: "The hyperbolic cosine",
        tanh: "The hyperbolic tangent",
        asinh: "The inverse hyperbolic sine",
        acosh: "The inverse hyperbolic cosine",
        atanh: "The inverse hyperbolic tangent",
        erf: "The error function",
        erfc: "`1 - erf(x)`",
        erf_inv: "The inverse error function",
        bitwise_not: "The complement",
        count_leading_zeros: "The number of leading zero bits",
        population_count: "The number of set bits",
        real: "The real part",
        imag: "The imaginary part",
        conjugate: "The complex conjugate"
      ] do
    @doc "#{meaning} of each element."
    @spec unquote(name)(t) :: t
    def unquote(name)(x), do: Instruction.add({:unary, unquote(name)}, [x])
  end

  @doc "Converts each element. Integers wrap, and floats saturate when they become integers."
  @spec convert_element_type(t, Shape.dtype()) :: t
  def convert_element_type(x, dtype), do: Instruction.add({:convert, Type.to_name(dtype)}, [x])

  @doc "Reads the bits of each element as another type of the same width."
  @spec bitcast_convert_type(t, Shape.dtype()) :: t
  def bitcast_convert_type(x, dtype), do: Instruction.add({:bitcast, Type.to_name(dtype)}, [x])

  @doc "`on_true` where `pred` holds, and `on_false` elsewhere. Scalars stretch to fit."
  @spec select(t, t, t) :: t
  def select(pred, on_true, on_false),
    do: Instruction.request({:broadcasting, :select, []}, [pred, on_true, on_false])

  @doc "Limits each element to the range from `least` to `greatest`."
  @spec clamp(t, t, t) :: t
  def clamp(x, least, greatest), do: x |> max(least) |> min(greatest)

  ## Movement

  @doc "The same elements in the same order, under other dimensions."
  @spec reshape(t, tuple) :: t
  def reshape(x, dims) when is_tuple(dims),
    do: Instruction.add({:reshape, Tuple.to_list(dims)}, [x])

  @doc "Reorders the axes: axis `i` of the result is axis `elem(order, i)` of `x`."
  @spec transpose(t, tuple) :: t
  def transpose(x, order) when is_tuple(order),
    do: Instruction.add({:transpose, Tuple.to_list(order)}, [x])

  @doc "Repeats `x` to fill `dims`. Its axis `i` lands on axis `elem(axes, i)`."
  @spec broadcast_in_dim(t, tuple, tuple) :: t
  def broadcast_in_dim(x, dims, axes) when is_tuple(dims) and is_tuple(axes),
    do:
      Instruction.add(
        Instruction.fields(:broadcast, dims: Tuple.to_list(dims), axes: Tuple.to_list(axes)),
        [x]
      )

  @doc "Reverses the order of the elements along `axes`."
  @spec reverse(t, axes) :: t
  def reverse(x, axes) when is_list(axes), do: Instruction.add({:reverse, axes}, [x])

  @doc "Joins arrays along `axis`."
  @spec concatenate([t, ...], non_neg_integer) :: t
  def concatenate(parts, axis), do: Instruction.add({:concatenate, axis}, parts)

  @doc "Pads each axis with `value` by `{low, high, interior}`. Negative edges crop."
  @spec pad(t, t, [{integer, integer, non_neg_integer}]) :: t
  def pad(x, value, padding) when is_list(padding),
    do: Instruction.add({:pad, padding}, [x, value])

  @doc "Every `strides`-th element from `starts` up to, but not including, `limits`."
  @spec slice(t, [non_neg_integer], [non_neg_integer], [pos_integer]) :: t
  def slice(x, starts, limits, strides),
    do:
      Instruction.add(
        Instruction.fields(:slice, starts: starts, limits: limits, strides: strides),
        [x]
      )

  @doc "The block of `sizes` at `starts`, which are scalars and are clamped so that it fits."
  @spec dynamic_slice(t, [t], [non_neg_integer]) :: t
  def dynamic_slice(x, starts, sizes), do: Instruction.add({:dynamic_slice, sizes}, [x | starts])

  @doc "`x` with `update` at `starts`, which are scalars and are clamped so that it fits."
  @spec dynamic_update_slice(t, t, [t]) :: t
  def dynamic_update_slice(x, update, starts),
    do: Instruction.add(:dynamic_update_slice, [x, update | starts])

  @doc "Slices of `x` at `indices`, which are clamped. The other arguments are StableHLO's."
  @spec gather(t, t, non_neg_integer, [non_neg_integer], axes, axes, axes) :: t
  def gather(x, indices, index_vector_dim, slice_sizes, offset_dims, collapsed_dims, index_map) do
    axes =
      Instruction.fields(:gather_axes,
        index_vector_dim: index_vector_dim,
        slice_sizes: slice_sizes,
        offset_dims: offset_dims,
        collapsed_slice_dims: collapsed_dims,
        start_index_map: index_map
      )

    Instruction.add({:gather, axes}, [x, indices])
  end

  @doc """
  `x` with `updates` applied at `indices`. Those out of range are dropped.

  `update` takes the old value and the new one. It gives the new one, or applies one of the
  ops that `reduce/4` names to the two. The other arguments are StableHLO's.
  """
  @spec scatter(t, t, t, Computation.t(), non_neg_integer, axes, axes, axes) :: t
  def scatter(
        x,
        indices,
        updates,
        update,
        index_vector_dim,
        window_dims,
        inserted_dims,
        index_map
      ) do
    axes =
      Instruction.fields(:scatter_axes,
        index_vector_dim: index_vector_dim,
        update_window_dims: window_dims,
        inserted_window_dims: inserted_dims,
        scatter_dims_to_operand_dims: index_map
      )

    Instruction.request({:scatter, axes}, [x, indices, updates], [update])
  end

  ## Products and reductions

  @doc "The product of vectors or matrices."
  @spec dot(t, t, precision) :: t
  def dot(x, y, precision) do
    check_precision!(precision)
    Instruction.request(:dot, [x, y])
  end

  @doc "A batched contraction. The result's axes are the batch, the rest of `x`, the rest of `y`."
  @spec dot_general(t, t, {axes, axes, axes, axes}, precision) :: t
  def dot_general(x, y, {x_contracting, x_batch, y_contracting, y_batch}, precision) do
    check_precision!(precision)

    axes =
      Instruction.fields(:dot_axes,
        lhs_contracting: x_contracting,
        lhs_batch: x_batch,
        rhs_contracting: y_contracting,
        rhs_batch: y_batch
      )

    Instruction.add({:dot, axes}, [x, y])
  end

  defp check_precision!(precision) when precision in [:default, :high, :highest], do: :ok

  defp check_precision!(other) do
    raise ArgumentError,
          "expected precision to be :default, :high or :highest, got: #{inspect(other)}"
  end

  @doc """
  Combines the elements along `axes`, and `initial`, in any order.

  `reducer` takes two scalars: the total so far and an element. It is fastest when it only applies
  `add/3`, `multiply/3`, `max/3`, `min/3` or a bitwise op to the two.
  """
  @spec reduce(t, t, Computation.t(), tuple) :: t
  def reduce(x, initial, reducer, axes) when is_tuple(axes),
    do: Instruction.request({:reduce, Tuple.to_list(axes)}, [x, initial], [reducer])

  ## Control flow

  @doc "Applies a computation to `arguments`."
  @spec call(Builder.t(), [t], Computation.t()) :: t
  def call(%Builder{} = builder, arguments, callee),
    do: Instruction.add_to(builder, :call, arguments, [callee])

  @doc "Applies `body` to the state, which is often a tuple, for as long as `condition` holds of it."
  @spec while(Computation.t(), Computation.t(), t) :: t
  def while(condition, body, initial), do: Instruction.add(:while, [initial], [condition, body])

  @doc "Applies `on_true` to `x` if `pred` holds, and otherwise `on_false` to `y`."
  @spec conditional(t, t, Computation.t(), t, Computation.t()) :: t
  def conditional(pred, x, on_true, y, on_false),
    do: conditional(pred, [on_true, on_false], [x, y])

  @doc "Applies the branch that an s32 `index` numbers to its argument, or the last if none."
  @spec conditional(t, [Computation.t(), ...], [t, ...]) :: t
  def conditional(index, branches, arguments),
    do: Instruction.add(:conditional, [index | arguments], branches)
end

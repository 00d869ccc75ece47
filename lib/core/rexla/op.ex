defmodule Rexla.Op do
  @moduledoc """
  Builds a computation op by op, with the functions and arguments of `EXLA.Op` 0.4.

  Nothing promotes types: the operands of an op must already agree. Shape errors are raised
  later, by `get_shape/1` or `Rexla.Builder.build/1`. See [Building graphs by hand](building-graphs.md).

      iex> builder = Rexla.Builder.new("layer")
      iex> x = Rexla.Op.parameter(builder, 0, Rexla.Shape.make_shape({:f, 32}, {8, 3}), "x")
      iex> w = Rexla.Op.parameter(builder, 1, Rexla.Shape.make_shape({:f, 32}, {3, 5}), "w")
      iex> x |> Rexla.Op.dot(w, :default) |> Rexla.Op.tanh() |> Rexla.Op.get_shape() |> to_string()
      "f32[8,5]"

  The other examples follow `alias Rexla.{Builder, Client, Op, Shape, Sketch}`. `Rexla.Sketch` runs
  ops on Elixir values.
  """

  import Kernel, except: [abs: 1, ceil: 1, floor: 1, round: 1, max: 2, min: 2]
  import Rexla.Instruction, only: [emit: 2, emit: 3, fields: 2]

  alias Rexla.{Builder, Computation, Native, Shape, Type}
  alias Rexla.Op.Elementwise

  @enforce_keys [:builder, :ref]
  defstruct [:builder, :ref]

  @type t :: %__MODULE__{builder: reference, ref: non_neg_integer}
  @type axes :: [non_neg_integer]
  @type padding :: [{low :: integer, high :: integer}]
  @type state :: %{:builder => Builder.t(), optional(atom) => term}
  @typedoc "`:highest` keeps a convolution from Winograd's algorithm. Nothing else differs."
  @type precision :: :default | :high | :highest

  ## Sources

  @doc """
  Argument number `index` of the computation, counting from 0.

      iex> Op.parameter(Builder.new("main"), 0, Shape.make_shape({:f, 32}, {2, 3}), "x")
      #Rexla.Op<f32[2,3] parameter>

  """
  @spec parameter(Builder.t(), non_neg_integer, Shape.t(), String.t()) :: t
  def parameter(%Builder{} = builder, index, %Shape{ref: shape}, name)
      when is_integer(index) and index >= 0 and is_binary(name) do
    Builder.with_location(builder, [name: name], fn ->
      emit({:op, fields(:parameter, index: index, shape: shape)}, [], builder: builder)
    end)
  end

  @doc """
  A scalar: a number, a `Complex`, `:nan`, `:infinity` or `:neg_infinity`.

      iex> Sketch.run([], &Op.constant_r0(&1, 0.1, {:bf, 16}))
      0.10009765625

  """
  @spec constant_r0(Builder.t(), Shape.element(), Shape.dtype()) :: t
  def constant_r0(%Builder{}, value, {:pred, 8}) when value not in [0, 1],
    do: raise("expected a pred constant to be 0 or 1, got: #{inspect(value)}")

  def constant_r0(%Builder{} = builder, value, dtype),
    do: constant_from_binary(builder, Type.encode(value, dtype), Shape.make_shape(dtype, {}))

  @doc """
  An array with the given data.

      iex> Sketch.run([], &Op.constant_from_binary(&1, <<1, 2, 3>>, Shape.make_shape({:u, 8}, {3})))
      [1, 2, 3]

  """
  @spec constant_from_binary(Builder.t(), bitstring, Shape.t()) :: t
  def constant_from_binary(%Builder{ref: builder}, data, %Shape{ref: {:array, shape}})
      when is_bitstring(data) do
    %__MODULE__{builder: builder, ref: Native.builder_constant(builder, shape, Type.pad(data))}
  end

  @doc """
  An array in which each element is its own index along `axis`.

      iex> Sketch.run([], &Op.iota(&1, Shape.make_shape({:s, 32}, {2, 3}), 1))
      [[0, 1, 2], [0, 1, 2]]

  """
  @spec iota(Builder.t(), Shape.t(), non_neg_integer) :: t
  def iota(%Builder{} = builder, %Shape{ref: {:array, shape}}, axis),
    do: emit({:op, fields(:iota, shape: shape, axis: axis)}, [], builder: builder)

  @doc """
  Random numbers from the scalar `low` up to, but not including, `high`.

  There is no seed: each run, and each iteration of a loop, draws new ones.

      iex> rolls = Sketch.run([1, 7], &Op.rng_uniform(&1, &2, Shape.make_shape({:s, 32}, {1000})))
      iex> rolls |> Enum.uniq() |> Enum.sort()
      [1, 2, 3, 4, 5, 6]

  """
  @spec rng_uniform(t, t, Shape.t()) :: t
  def rng_uniform(low, high, %Shape{ref: {:array, shape}}),
    do: emit({:rng, :uniform, shape}, [low, high])

  @doc """
  Normally distributed floats, drawn as in `rng_uniform/3`.

      iex> draws = Sketch.run([5.0, 1.0], &Op.rng_normal(&1, &2, Shape.make_shape({:f, 64}, {1000})))
      iex> round(Enum.sum(draws) / 1000)
      5

  """
  @spec rng_normal(t, t, Shape.t()) :: t
  def rng_normal(mean, deviation, %Shape{ref: {:array, shape}}),
    do: emit({:rng, :normal, shape}, [mean, deviation])

  ## Tuples and shapes

  @doc """
  A tuple of ops.

      iex> Sketch.run([1, [2.0]], &Op.tuple(&1, [&3, &2]))
      {[2.0], 1}

  """
  @spec tuple(Builder.t(), [t]) :: t
  def tuple(%Builder{} = builder, elements), do: emit({:op, :tuple}, elements, builder: builder)

  @doc """
  Element `index` of a tuple.

      iex> Sketch.run([{1, [2.0]}], &Op.get_tuple_element(&1, 1))
      [2.0]

  """
  @spec get_tuple_element(t, non_neg_integer) :: t
  def get_tuple_element(tuple, index), do: emit({:op, {:get_tuple_element, index}}, [tuple])

  @doc """
  The shape of an op. Raises the first shape error of its builder, if there is one.

      iex> Builder.new("main") |> Op.constant_r0(1, {:u, 8}) |> Op.get_shape()
      #Rexla.Shape<u8[]>

  """
  @spec get_shape(t) :: Shape.t()
  def get_shape(%__MODULE__{builder: builder, ref: id}),
    do: builder |> Native.builder_shape(id) |> Shape.get_shape_info()

  ## Elementwise

  for {name, meaning, _arguments, _result} = row <- Elementwise.binary() do
    @doc """
    #{meaning}.

    Scalars and axes of size 1 stretch to fit. If the ranks differ otherwise, `broadcast_dims`
    says where each axis of the operand of lower rank lands.

    #{Elementwise.example(row)}
    """
    @spec unquote(name)(t, t, tuple) :: t
    def unquote(name)(x, y, broadcast_dims \\ {}) when is_tuple(broadcast_dims),
      do: emit({:binary, unquote(name), Tuple.to_list(broadcast_dims)}, [x, y])
  end

  for {name, meaning, _arguments, _result} = row <- Elementwise.unary() do
    @doc """
    #{meaning} of each element.

    #{Elementwise.example(row)}
    """
    @spec unquote(name)(t) :: t
    def unquote(name)(x), do: emit({:op, {:unary, unquote(name)}}, [x])
  end

  for {name, meaning, value} <- [{:is_nan, "NaN", :nan}, {:is_infinity, "infinite", :infinity}] do
    @doc """
    Whether each element, or either part of a complex one, is #{meaning}.

    `dtype`, `dims` and `axes` are those of `x`. Integers give `{:u, 8}` zeros, not predicates.

        iex> Sketch.run([[1.0, #{inspect(value)}]], &Op.#{name}(&2, {:f, 64}, {2}, [0], %{builder: &1}))
        [false, true]

    """
    @spec unquote(name)(t, Shape.dtype(), tuple, axes, state) :: t
    def unquote(name)(x, dtype, dims, axes, state),
      do: is_non_finite(&emit({:op, {:unary, unquote(name)}}, [&1]), x, dtype, dims, axes, state)
  end

  @doc """
  As `is_nan/5`, with a `test` from an op of floats to an op of predicates.

      iex> test = &Op.not_equal(&1, &1)
      iex> Sketch.run([[%{re: 1.0, im: :nan}]], &Op.is_non_finite(test, &2, {:c, 128}, {1}, [0], %{builder: &1}))
      [true]

  """
  @spec is_non_finite((t -> t), t, Shape.dtype(), tuple, axes, state) :: t
  def is_non_finite(test, x, {kind, _bits}, dims, _axes, %{builder: builder}) do
    cond do
      kind == :c -> bitwise_or(test.(real(x)), test.(imag(x)))
      kind in [:pred, :s, :u] -> builder |> constant_r0(0, {:u, 8}) |> broadcast_in_dim(dims, {})
      true -> test.(x)
    end
  end

  @doc """
  Converts each element. Integers wrap, and floats saturate when they become integers.

      iex> Sketch.run([[1.9, -5.0, 300.0]], &Op.convert_element_type(&1, {:u, 8}))
      [1, 0, 255]

  """
  @spec convert_element_type(t, Shape.dtype()) :: t
  def convert_element_type(x, dtype), do: emit({:op, {:convert, Type.to_name(dtype)}}, [x])

  @doc """
  Reads the bits of each element as another type.

  A narrower type adds a last axis, lowest bits first, and a wider one takes such an axis away.

      iex> Sketch.run([0x0102], &Op.bitcast_convert_type(&1, {:u, 8}))
      [2, 1, 0, 0]

  """
  @spec bitcast_convert_type(t, Shape.dtype()) :: t
  def bitcast_convert_type(x, dtype), do: emit({:bitcast, Type.to_name(dtype)}, [x])

  @doc """
  `on_true` where `pred` holds, and `on_false` elsewhere. Scalars stretch to fit.

      iex> Sketch.run([[true, false], [1, 2], 0], &Op.select/3)
      [1, 0]

  """
  @spec select(t, t, t) :: t
  def select(pred, on_true, on_false),
    do: emit(:select, [pred, on_true, on_false])

  @doc """
  Limits each element to the range from `least` to `greatest`.

      iex> Sketch.run([[-3, 2, 9], 0, 5], &Op.clamp/3)
      [0, 2, 5]

  """
  @spec clamp(t, t, t) :: t
  def clamp(x, least, greatest), do: emit(:clamp, [x, least, greatest])

  ## Movement

  @doc """
  The same elements in the same order, under other dimensions.

      iex> Sketch.run([[1, 2, 3, 4]], &Op.reshape(&1, {2, 2}))
      [[1, 2], [3, 4]]

  """
  @spec reshape(t, tuple) :: t
  def reshape(x, dims) when is_tuple(dims),
    do: emit({:op, {:reshape, Tuple.to_list(dims)}}, [x])

  @doc """
  Reorders the axes: axis `i` of the result is axis `elem(order, i)` of `x`.

      iex> Sketch.run([[[1, 2], [3, 4]]], &Op.transpose(&1, {1, 0}))
      [[1, 3], [2, 4]]

  """
  @spec transpose(t, tuple) :: t
  def transpose(x, order) when is_tuple(order),
    do: emit({:op, {:transpose, Tuple.to_list(order)}}, [x])

  @doc """
  Repeats `x` to fill `dims`. Its axis `i` lands on axis `elem(axes, i)`.

      iex> Sketch.run([[1, 2]], &Op.broadcast_in_dim(&1, {2, 3}, {0}))
      [[1, 1, 1], [2, 2, 2]]

  """
  @spec broadcast_in_dim(t, tuple, tuple) :: t
  def broadcast_in_dim(x, dims, axes) when is_tuple(dims) and is_tuple(axes),
    do: emit({:op, fields(:broadcast, dims: Tuple.to_list(dims), axes: Tuple.to_list(axes))}, [x])

  @doc """
  Reverses the order of the elements along `axes`.

      iex> Sketch.run([[[1, 2], [3, 4]]], &Op.reverse(&1, [1]))
      [[2, 1], [4, 3]]

  """
  @spec reverse(t, axes) :: t
  def reverse(x, axes) when is_list(axes), do: emit({:op, {:reverse, axes}}, [x])

  @doc """
  Joins arrays along `axis`.

      iex> Sketch.run([[1, 2], [3]], &Op.concatenate([&1, &2], 0))
      [1, 2, 3]

  """
  @spec concatenate([t, ...], non_neg_integer) :: t
  def concatenate(parts, axis), do: emit({:op, {:concatenate, axis}}, parts)

  @doc """
  Pads each axis with `value` by `{low, high, interior}`. Negative edges crop.

      iex> Sketch.run([[1, 2, 3], 0], &Op.pad(&1, &2, [{2, -1, 1}]))
      [0, 0, 1, 0, 2, 0]

  """
  @spec pad(t, t, [{integer, integer, non_neg_integer}]) :: t
  def pad(x, value, padding) when is_list(padding),
    do: emit({:op, {:pad, padding}}, [x, value])

  @doc """
  Every `strides`-th element from `starts` up to, but not including, `limits`.

      iex> Sketch.run([[0, 1, 2, 3, 4, 5]], &Op.slice(&1, [1], [5], [2]))
      [1, 3]

  """
  @spec slice(t, [non_neg_integer], [non_neg_integer], [pos_integer]) :: t
  def slice(x, starts, limits, strides),
    do: emit({:op, fields(:slice, starts: starts, limits: limits, strides: strides)}, [x])

  @doc """
  The block of `sizes` at `starts`, which are scalars and are clamped so that it fits.

      iex> Sketch.run([[1, 2, 3, 4], 9], &Op.dynamic_slice(&1, [&2], [2]))
      [3, 4]

  """
  @spec dynamic_slice(t, [t], [non_neg_integer]) :: t
  def dynamic_slice(x, starts, sizes), do: emit({:op, {:dynamic_slice, sizes}}, [x | starts])

  @doc """
  `x` with `update` at `starts`, which are scalars and are clamped so that it fits.

      iex> Sketch.run([[1, 2, 3, 4], [0, 0], 1], &Op.dynamic_update_slice(&1, &2, [&3]))
      [1, 0, 0, 4]

  """
  @spec dynamic_update_slice(t, t, [t]) :: t
  def dynamic_update_slice(x, update, starts),
    do: emit({:op, :dynamic_update_slice}, [x, update | starts])

  @doc """
  Slices of `x` at `indices`, which are clamped. The other arguments are StableHLO's.

      iex> rows = [[1, 2], [3, 4], [5, 6]]
      iex> Sketch.run([rows, [2, 0]], &Op.gather(&1, &2, 1, [1, 2], [1], [0], [0]))
      [[5, 6], [1, 2]]

  """
  @spec gather(t, t, non_neg_integer, [non_neg_integer], axes, axes, axes) :: t
  def gather(x, indices, index_vector_dim, slice_sizes, offset_dims, collapsed_dims, index_map) do
    axes =
      fields(:gather_axes,
        index_vector_dim: index_vector_dim,
        slice_sizes: slice_sizes,
        offset_dims: offset_dims,
        collapsed_slice_dims: collapsed_dims,
        start_index_map: index_map
      )

    emit({:op, {:gather, axes}}, [x, indices])
  end

  @doc """
  `x` with `updates` applied at `indices`. Those out of range are dropped.

  `update` takes the old value and the new one, in the order of the indices. The other arguments
  are StableHLO's.

      iex> add = Sketch.computation([0, 0], &Op.add/2)
      iex> Sketch.run([[0, 0, 0], [2, 2, 7], [1, 2, 4]], &Op.scatter(&1, &2, &3, add, 1, [], [0], [0]))
      [0, 0, 3]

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
      fields(:scatter_axes,
        index_vector_dim: index_vector_dim,
        update_window_dims: window_dims,
        inserted_window_dims: inserted_dims,
        scatter_dims_to_operand_dims: index_map
      )

    emit({:scatter, axes}, [x, indices, updates], regions: [update])
  end

  ## Matmuls

  @doc """
  The product of vectors or matrices.

      iex> Sketch.run([[[1, 2], [3, 4]], [1, -1]], &Op.dot(&1, &2, :default))
      [-1, -1]

  """
  @spec dot(t, t, precision) :: t
  def dot(x, y, precision) do
    check_precision!(precision)
    emit(:dot, [x, y])
  end

  @doc """
  A batched contraction. The result's axes are the batch, the rest of `x`, the rest of `y`.

      iex> rows = [[1, 2], [3, 4]]
      iex> Sketch.run([rows, rows], &Op.dot_general(&1, &2, {[1], [0], [1], [0]}, :default))
      [5, 25]

  """
  @spec dot_general(t, t, {axes, axes, axes, axes}, precision) :: t
  def dot_general(x, y, {x_contracting, x_batch, y_contracting, y_batch}, precision) do
    check_precision!(precision)

    axes =
      fields(:dot_axes,
        lhs_contracting: x_contracting,
        lhs_batch: x_batch,
        rhs_contracting: y_contracting,
        rhs_batch: y_batch
      )

    emit({:op, {:dot, axes}}, [x, y])
  end

  @doc """
  A convolution, with an entry in each list for each spatial axis.

  `orders` gives the axes of the input as `{batch, feature, spatial...}`, of the kernel as
  `{input_feature, output_feature, spatial...}`, and of the result like those of the input.

      iex> orders = {{0, 1, 2}, {1, 0, 2}, {0, 1, 2}}
      iex> convolve = &Op.conv_general_dilated(&1, &2, [1], [{0, 0}], [1], [1], orders, 1, 1, :default)
      iex> Sketch.run([[[[1, 4, 9, 16]]], [[[-1, 1]]]], convolve)
      [[[3, 5, 7]]]

  """
  @spec conv_general_dilated(
          t,
          t,
          [pos_integer],
          padding,
          [pos_integer],
          [pos_integer],
          {tuple, tuple, tuple},
          pos_integer,
          pos_integer,
          precision
        ) :: t
  def conv_general_dilated(
        x,
        kernel,
        strides,
        padding,
        dilations,
        kernel_dilations,
        orders,
        feature_groups,
        batch_groups,
        precision
      ) do
    check_precision!(precision)

    [input_order, kernel_order, output_order] =
      orders |> Tuple.to_list() |> Enum.map(&Tuple.to_list/1)

    {kernel_features, kernel_spatial} = Enum.split(kernel_order, 2)

    if length(padding) != length(dilations) do
      raise ArgumentError,
            "expected padding and an input dilation for each spatial axis, " <>
              "got: #{inspect(padding)} and #{inspect(dilations, charlists: :as_lists)}"
    end

    convolution =
      fields(:convolution,
        input_order: input_order,
        kernel_order: Enum.reverse(kernel_features, kernel_spatial),
        output_order: output_order,
        padding: Enum.zip_with(padding, dilations, fn {low, high}, by -> {low, high, by - 1} end),
        strides: strides,
        kernel_dilations: kernel_dilations,
        feature_groups: feature_groups,
        batch_groups: batch_groups,
        highest_precision: precision == :highest
      )

    emit({:op, {:convolution, convolution}}, [x, kernel])
  end

  ## Ops that apply a computation to elements

  @doc """
  Applies `function` to each element. `axes` lists all those of `x`, in order.

      iex> square = Sketch.computation([0], &Op.multiply(&1, &1))
      iex> Sketch.run([[1, 2, 3]], &Op.map(&1, square, [0]))
      [1, 4, 9]

  """
  @spec map(t, Computation.t(), axes) :: t
  def map(x, function, axes) when is_list(axes), do: emit({:map, axes}, [x], regions: [function])

  @doc """
  Combines `initial` and the elements along `axes`.

  `reducer` takes the total so far and an element. Elements come in row-major order, unless it only
  applies `add/3`, `multiply/3`, `max/3`, `min/3` or a bitwise op to the two.

      iex> add = Sketch.computation([0, 0], &Op.add/2)
      iex> Sketch.run([[[1, 2], [3, 4]], 0], &Op.reduce(&1, &2, add, {0}))
      [4, 6]

  """
  @spec reduce(t, t, Computation.t(), tuple) :: t
  def reduce(x, initial, reducer, axes) when is_tuple(axes),
    do: emit({:reduce, Tuple.to_list(axes)}, [x, initial], regions: [reducer])

  @doc """
  Reduces several arrays together, and gives a tuple.

  `reducer` takes all the accumulators, then an element of each array, and gives them anew as a tuple.

      iex> step = Sketch.computation([0, 0, 0, 0], &{Op.min(&1, &3), Op.max(&2, &4)})
      iex> Sketch.run([[3, 1, 2], 100, -100], &Op.variadic_reduce(&1, [&2, &2], [&3, &4], step, {0}))
      {1, 3}

  """
  @spec variadic_reduce(Builder.t(), [t, ...], [t, ...], Computation.t(), tuple) :: t
  def variadic_reduce(%Builder{} = builder, arrays, initial, reducer, axes) when is_tuple(axes),
    do:
      emit({:reduce, Tuple.to_list(axes)}, arrays ++ initial,
        builder: builder,
        regions: [reducer]
      )

  @doc """
  As `reduce/4`, at each place of a `window` that `dilations` spread. Padding holds `initial`.

      iex> max = Sketch.computation([0, 0], &Op.max/2)
      iex> Sketch.run([[1, 5, 3, 2], 0], &Op.window_reduce(&1, &2, max, {2}, [2], [1], [{0, 0}]))
      [5, 3]

  """
  @spec window_reduce(t, t, Computation.t(), tuple, [pos_integer], [pos_integer], padding) :: t
  def window_reduce(x, initial, reducer, window, strides, dilations, padding) do
    request = {:reduce_windows, sliding(window, strides, dilations), edges(padding)}
    emit(request, [x, initial], regions: [reducer])
  end

  @doc """
  Sends each element of `source` to one element of its window over `x`, as pooling's gradient does.

  `select` takes the choice so far and the next element, and says whether to keep the choice.
  Padding is never chosen. `update` combines what arrives at an element, starting from `initial`.

      iex> keeps = Sketch.computation([0, 0], &Op.greater_equal/2)
      iex> add = Sketch.computation([0, 0], &Op.add/2)
      iex> to_maxima = &Op.select_and_scatter(&1, keeps, {2}, [2], [{0, 0}], &2, &3, add)
      iex> Sketch.run([[1, 5, 3, 2], [10, 20], 0], to_maxima)
      [0, 10, 20, 0]

  """
  @spec select_and_scatter(
          t,
          Computation.t(),
          tuple,
          [pos_integer],
          padding,
          t,
          t,
          Computation.t()
        ) :: t
  def select_and_scatter(x, select, window, strides, padding, source, initial, update) do
    sliding = sliding(window, strides, List.duplicate(1, tuple_size(window)))

    emit({:select_and_scatter, sliding, edges(padding)}, [x, source, initial],
      regions: [select, update]
    )
  end

  @doc """
  A stable sort along `axis`. `comparator` says whether its first scalar precedes its second.

      iex> falling = Sketch.computation([0, 0], &Op.greater/2)
      iex> Sketch.run([[2, 3, 1]], &Op.sort(&1, falling, 0))
      [3, 2, 1]

  """
  @spec sort(t, Computation.t(), non_neg_integer) :: t
  def sort(x, comparator, axis), do: emit({:op, {:sort_by, axis}}, [x], regions: [comparator])

  @doc """
  Sorts arrays together. `comparator` takes two scalars of each, and several give a tuple.

      iex> by_first = Sketch.computation([0, 0, 0.0, 0.0], fn a, b, _, _ -> Op.less(a, b) end)
      iex> Sketch.run([[2, 1], [0.2, 0.1]], &Op.variadic_sort(&1, [&2, &3], by_first, 0))
      {[1, 2], [0.1, 0.2]}

  """
  @spec variadic_sort(Builder.t(), [t, ...], Computation.t(), non_neg_integer) :: t
  def variadic_sort(%Builder{} = builder, arrays, comparator, axis),
    do: emit({:op, {:sort_by, axis}}, arrays, builder: builder, regions: [comparator])

  ## Transforms and factorisations

  @doc """
  The Fourier transform of complex numbers along the last axis, whose size is `length`.

      iex> Sketch.run([[%{re: 3, im: 1}, %{re: 1, im: 2}]], &Op.fft(&1, 2))
      [%{re: 4.0, im: 3.0}, %{re: 2.0, im: -1.0}]

  """
  @spec fft(t, non_neg_integer) :: t
  def fft(x, length), do: emit(fields(:fft, inverse: false, length: length), [x])

  @doc """
  The inverse of `fft/2`.

      iex> Sketch.run([[%{re: 4, im: 3}, %{re: 2, im: -1}]], &Op.ifft(&1, 2))
      [%{re: 3.0, im: 1.0}, %{re: 1.0, im: 2.0}]

  """
  @spec ifft(t, non_neg_integer) :: t
  def ifft(x, length), do: emit(fields(:fft, inverse: true, length: length), [x])

  @doc """
  The lower Cholesky factor of each matrix, from its lower triangle.

      iex> Sketch.run([[[4.0, 2.0], [2.0, 17.0]]], &Op.cholesky/1)
      [[2.0, 0.0], [1.0, 4.0]]

  """
  @spec cholesky(t) :: t
  def cholesky(x), do: get_tuple_element(emit({:factor, :cholesky}, [x]), 0)

  @doc """
  `{q, r}` of each matrix. With `full_matrices?`, `q` is square.

      iex> {q, r} = Sketch.run([[[3.0], [4.0]]], &Op.qr(&1, false))
      iex> for [x] <- q ++ r, do: Float.round(x, 9)
      [0.6, 0.8, 5.0]

  """
  @spec qr(t, boolean) :: {t, t}
  def qr(x, full_matrices?) when is_boolean(full_matrices?),
    do: unpack(emit({:factor, fields(:qr, complete: full_matrices?)}, [x]), 2)

  @doc """
  `{vectors, values}` of each Hermitian matrix, by rising value. The vectors are columns.

  It reads the lower triangle if `lower` is 1, and the upper if it is 0.

      iex> {_vectors, values} = Sketch.run([[[2.0, 1.0], [1.0, 2.0]]], &Op.eigh(&1, 1))
      iex> Enum.map(values, &Float.round(&1, 9))
      [1.0, 3.0]

  """
  @spec eigh(t, 0 | 1) :: {t, t}
  def eigh(x, lower) when lower in [0, 1],
    do: unpack(emit(fields(:eigh, lower: lower == 1), [x]), 2)

  @doc """
  `{u, s, vt}` of each matrix, by falling singular value. `u` and `vt` are square.

      iex> {_u, s, _vt} = Sketch.run([[[0.0, -2.0], [3.0, 0.0]]], &Op.svd(&1, :default))
      iex> Enum.map(s, &Float.round(&1, 9))
      [3.0, 2.0]

  """
  @spec svd(t, precision) :: {t, t, t}
  def svd(x, precision) do
    check_precision!(precision)
    unpack(emit({:factor, fields(:svd, full: true)}, [x]), 3)
  end

  @doc """
  `{lu, pivots, permutation}` of each matrix, by partial pivoting.

  `lu` holds U, and L without its unit diagonal. `pivots` is the row that each step swapped in,
  and `permutation` the row of `x` that each row came from; both are s32.

      iex> Sketch.run([[[1.0, 3.0], [2.0, 4.0]]], &Op.lu/1)
      {[[2.0, 4.0], [0.5, 1.0]], [1, 1], [1, 0]}

  """
  @spec lu(t) :: {t, t, t}
  def lu(x), do: unpack(emit({:factor, :lu}, [x]), 3)

  @doc """
  Solves `a x = b`, or unless `left_side?` `x a = b`, reading one triangle of `a`.

  `transform` applies to `a` first; `:conjugate` is the adjoint.

      iex> {a, b} = {[[2.0, 0.0], [1.0, 1.0]], [[4.0], [5.0]]}
      iex> Sketch.run([a, b], &Op.triangular_solve(&1, &2, true, true, false, :none))
      [[2.0], [3.0]]

  """
  @spec triangular_solve(t, t, boolean, boolean, boolean, :none | :transpose | :conjugate) :: t
  def triangular_solve(a, b, left_side?, lower?, unit_diagonal?, transform)
      when is_boolean(left_side?) and is_boolean(lower?) and is_boolean(unit_diagonal?) and
             transform in [:none, :transpose, :conjugate] do
    request =
      fields(:triangular_solve,
        left_side: left_side?,
        lower: lower?,
        unit_diagonal: unit_diagonal?,
        transposed: transform != :none,
        conjugated: transform == :conjugate
      )

    emit(request, [a, b])
  end

  ## Control flow

  @doc """
  Applies a computation to `arguments`.

      iex> double = Sketch.computation([[0, 0]], &Op.add(&1, &1))
      iex> Sketch.run([[1, 2]], &Op.call(&1, [&2], double))
      [2, 4]

  """
  @spec call(Builder.t(), [t], Computation.t()) :: t
  def call(%Builder{} = builder, arguments, callee),
    do: emit({:op, :call}, arguments, builder: builder, regions: [callee])

  @doc """
  Applies `body` to the state, which is often a tuple, for as long as `condition` holds of it.

      iex> small? = Sketch.computation([0], &Op.less(&2, Op.constant_r0(&1, 100, {:s, 32})))
      iex> double = Sketch.computation([0], &Op.add(&1, &1))
      iex> Sketch.run([3], &Op.while(small?, double, &1))
      192

  """
  @spec while(Computation.t(), Computation.t(), t) :: t
  def while(condition, body, initial),
    do: emit({:op, :while}, [initial], regions: [condition, body])

  @doc """
  Applies `on_true` to `x` if `pred` holds, and otherwise `on_false` to `y`.

      iex> [negate, sign] = for op <- [&Op.negate/1, &Op.sign/1], do: Sketch.computation([0], op)
      iex> Sketch.run([true, 5], &Op.conditional(&1, &2, negate, &2, sign))
      -5

  """
  @spec conditional(t, t, Computation.t(), t, Computation.t()) :: t
  def conditional(pred, x, on_true, y, on_false),
    do: conditional(pred, [on_true, on_false], [x, y])

  @doc """
  Applies the branch that an s32 `index` numbers to its argument, or the last if none.

      iex> branches = for op <- [&Op.negate/1, &Op.sign/1], do: Sketch.computation([0], op)
      iex> Sketch.run([1, 5], &Op.conditional(&1, branches, [&2, &2]))
      1

  """
  @spec conditional(t, [Computation.t(), ...], [t, ...]) :: t
  def conditional(index, branches, arguments),
    do: emit({:op, :conditional}, [index | arguments], regions: branches)

  ## Feeds

  @doc """
  A token to start feeds from. Feeds happen in the order in which they were added.

      iex> Sketch.run([], &Op.create_token/1)
      :token

  """
  @spec create_token(Builder.t()) :: t
  def create_token(%Builder{} = builder), do: emit({:op, :after_all}, [], builder: builder)

  @doc """
  Waits for a value from `Rexla.Client.to_infeed/3`. Gives a tuple of it and a token.

      iex> byte = Shape.make_shape({:u, 8}, {})
      iex> Client.to_infeed(Client.fetch!(:host), 0, [{<<7>>, byte}])
      iex> Sketch.run([], &Op.infeed(Op.create_token(&1), byte))
      {7, :token}

  """
  @spec infeed(t, Shape.t()) :: t
  def infeed(token, %Shape{ref: shape}), do: emit({:op, {:infeed, shape}}, [token])

  @doc """
  Waits until `Rexla.Client.from_outfeed/5` takes `x`, even if its token is not used.

      iex> run = Task.async(fn -> Sketch.run([true], &Op.outfeed(&2, Op.create_token(&1))) end)
      iex> Client.from_outfeed(Client.fetch!(:host), 0, [Shape.make_shape({:pred, 8}, {})], self(), :fed)
      iex> Task.await(run)
      iex> receive do: ({:fed, data} -> data)
      <<1>>

  """
  @spec outfeed(t, t) :: t
  def outfeed(x, token), do: emit({:op, :outfeed}, [x, token])

  @doc """
  Gives `x`. Despite its name, EXLA's function is an optimisation barrier.

      iex> Sketch.run([[1, 2]], &Op.outfeed/1)
      [1, 2]

  """
  @spec outfeed(t) :: t
  def outfeed(%__MODULE__{} = x), do: x

  defp sliding(window, strides, dilations),
    do: fields(:window, sizes: Tuple.to_list(window), strides: strides, dilations: dilations)

  defp edges(padding), do: Enum.map(padding, fn {low, high} -> {low, high, 0} end)

  # Asking for the tuple's shape would raise a shape error before `build` does.
  defp unpack(tuple, count),
    do: List.to_tuple(for index <- 0..(count - 1), do: get_tuple_element(tuple, index))

  defp check_precision!(precision) when precision in [:default, :high, :highest], do: :ok

  defp check_precision!(other) do
    raise ArgumentError,
          "expected precision to be :default, :high or :highest, got: #{inspect(other)}"
  end

  defimpl Inspect do
    @spec inspect(Rexla.Op.t(), Inspect.Opts.t()) :: String.t()
    def inspect(%{builder: builder, ref: id} = op, _options) do
      "#Rexla.Op<#{Rexla.Op.get_shape(op)} #{Native.builder_op_name(builder, id)}>"
    rescue
      error in RuntimeError -> "#Rexla.Op<error: #{error.message}>"
    end
  end
end

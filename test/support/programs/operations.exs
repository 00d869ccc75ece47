defmodule Rexla.Test.Programs.Operations do
  @moduledoc """
  Draws the ops that hold no function. `operand` picks a variable.

  Results are compared exactly, so an op that may choose its order of summation gets whole numbers.
  A gradient sums wherever it likes: under one, every value is whole, and only ops that keep it so
  are drawn.
  """

  import Rexla.Test.Programs.{Draw, Syntax}

  @differentiable [arithmetic: 8, select: 2, transpose: 2, reshape: 2, reverse: 2, broadcast: 1] ++
                    [slice: 3, put_slice: 2, pad: 2, join: 2, take: 2, gather: 1, scatter: 1] ++
                    [sum: 3, dot: 3, window: 1, conv: 1]
  @others [unary: 6, binary: 5, bits: 2, convert: 2, source: 1, extreme: 3, scan: 2, sort: 1] ++
            [window: 1, window_scatter: 1, vectorize: 2]

  def draw(operand, grad?) do
    kind = weighted(if grad?, do: @differentiable, else: @differentiable ++ @others)
    x = operand.()
    x = if x.shape == {} and one_in(2), do: operand.(), else: x
    op(kind, x, Tuple.to_list(x.shape), %{operand: operand, grad?: grad?})
  end

  defp op(:arithmetic, x, dims, context) do
    case pick([:add, :subtract, :multiply, :negate, :abs]) do
      name when name in [:negate, :abs] -> nx(name, [x])
      name -> bounded(nx(name, Enum.shuffle([x, partner(dims, context)])), context)
    end
  end

  defp op(:unary, x, _dims, _context) do
    case pick(
           ~w(tanh sin cos sigmoid erf exp floor ceil round sign is_nan logical_not sqrt log1p rsqrt)a
         ) do
      name when name in [:sqrt, :log1p, :rsqrt] -> nx(name, [nx(:abs, [x])])
      name -> nx(name, [x])
    end
  end

  defp op(:binary, x, dims, context) do
    y = partner(dims, context)

    case pick(~w(max min max min divide remainder less greater_equal equal logical_xor clip)a) do
      :clip -> nx(:clip, [x, pick(-3..0), pick(1..4)])
      name when name in [:divide, :remainder] -> nx(name, [x, nx(:add, [nx(:abs, [y]), 1])])
      name -> nx(name, [x, y])
    end
  end

  defp op(:bits, x, _dims, context) do
    type = pick(s: 8, u: 8, s: 32, u: 32, s: 64)
    name = pick(~w(bitwise_and bitwise_or bitwise_xor left_shift right_shift quotient)a)
    nx(name, for(y <- [x, context.operand.()], do: fit(y, type, x.shape, y.vectorized_axes)))
  end

  defp op(:select, x, dims, context) do
    pred = nx(:greater, [fit(context.operand.(), {:f, 32}, x.shape, []), 0])
    nx(:select, [pred, x, partner(dims, context)])
  end

  defp op(:convert, x, _dims, _context), do: nx(:as_type, [x, type()])

  defp op(:source, x, dims, _context) do
    iota = nx(:iota, [x.shape, [type: x.type, axis: pick([nil | axes(dims)])]])
    nx(:add, [x, if(length(dims) > 1 and one_in(3), do: nx(:eye, [x.shape]), else: iota)])
  end

  defp op(:vectorize, %{vectorized_axes: []} = x, dims, _context),
    do: fit(x, x.type, List.to_tuple(Enum.drop(dims, 1)), pick([[a: 2], [b: 3], [b: 3, a: 2]]))

  defp op(:vectorize, x, _dims, _context), do: nx(:devectorize, [x, [keep_names: false]])

  defp op(:broadcast, x, dims, _context) do
    position = pick(0..length(dims))
    shape = List.to_tuple(List.insert_at(dims, position, axis_length()))
    nx(:broadcast, [nx(:new_axis, [x, position]), shape])
  end

  # The rest need an axis.
  defp op(_kind, x, [], context) do
    y = context.operand.()
    nx(:add, [x, fit(y, y.type, shape(64), y.vectorized_axes)])
  end

  defp op(:transpose, x, dims, _context),
    do: nx(:transpose, [x, [axes: Enum.shuffle(axes(dims))]])

  defp op(:reverse, x, dims, _context), do: nx(:reverse, [x, [axes: some_axes(dims)]])

  defp op(:reshape, x, dims, _context) do
    size = Enum.product(dims)
    first = pick(Enum.filter(1..min(size, 40), &(rem(size, &1) == 0)))
    nx(:reshape, [x, pick([{size}, {first, div(size, first)}, {div(size, first), 1, first}])])
  end

  defp op(:slice, x, dims, context) do
    lengths = Enum.map(dims, &pick([&1, pick(1..&1)]))
    strides = Enum.map(dims, fn _ -> pick([1, 1, 1, 2, 3]) end)
    nx(:slice, [x, starts(dims, lengths, context), lengths, [strides: strides]])
  end

  defp op(:put_slice, x, dims, context) do
    lengths = Enum.map(dims, &pick([&1, pick(1..&1)]))
    nx(:put_slice, [x, starts(dims, lengths, context), another(lengths, context)])
  end

  defp op(:pad, x, dims, context) do
    edges =
      for length <- dims, do: {pick(-min(length - 1, 1)..2), pick(0..2), pick([0, 0, 0, 1, 2])}

    nx(:pad, [x, pick([0, 1, fit(context.operand.(), x.type, {}, [])]), edges])
  end

  defp op(:join, x, dims, context) do
    axis = pick(axes(dims))

    if one_in(3) do
      nx(:stack, [[x, another(dims, context)], [axis: pick(0..length(dims))]])
    else
      others =
        several(1..2, fn -> another(List.replace_at(dims, axis, axis_length()), context) end)

      nx(:concatenate, [Enum.shuffle([x | others]), [axis: axis]])
    end
  end

  defp op(:take, x, dims, context) do
    axis = pick(axes(dims))

    if one_in(3),
      do:
        nx(:take_along_axis, [
          x,
          indices(List.replace_at(dims, axis, pick(1..4)), context),
          [axis: axis]
        ]),
      else: nx(:take, [x, indices(several(0..2, fn -> pick(1..5) end), context), [axis: axis]])
  end

  defp op(:gather, x, dims, context) do
    indexed = some_axes(dims)
    nx(:gather, [x, indices([axis_length(), length(indexed)], context), [axes: indexed]])
  end

  defp op(:scatter, x, dims, context) do
    {indexed, count} = {some_axes(dims), pick(1..6)}
    window = for axis <- axes(dims) -- indexed, do: Enum.at(dims, axis)
    updates = fit(context.operand.(), x.type, List.to_tuple([count | window]), [])
    places = indices([count, length(indexed)], context)

    if one_in(2),
      do: nx(:indexed_put, [x, places, updates, [axes: indexed]]),
      else:
        nx(:indexed_add, [whole(x, context), places, whole(updates, context), [axes: indexed]])
  end

  defp op(:sum, x, dims, context) do
    options = [axes: pick([nil, some_axes(dims), some_axes(dims)]), keep_axes: one_in(3)]

    if not context.grad? and one_in(5),
      do: nx(:product, [step(:whole, [x, 1]), options]),
      else: bounded(nx(:sum, [whole(x, context), options]), context)
  end

  defp op(:extreme, x, dims, _context) do
    case pick(~w(reduce_max reduce_min all any argmax argmin)a) do
      name when name in [:argmax, :argmin] ->
        nx(name, [x, [axis: pick([nil | axes(dims)]), tie_break: pick([:low, :high])]])

      name ->
        nx(name, [x, [axes: some_axes(dims), keep_axes: one_in(3)]])
    end
  end

  defp op(:scan, x, dims, context) do
    options = [axis: pick(axes(dims)), reverse: one_in(3)]

    if one_in(2),
      do: nx(:cumulative_sum, [whole(x, context), options]),
      else: nx(pick([:cumulative_max, :cumulative_min]), [real(x), options])
  end

  defp op(:sort, x, dims, _context) do
    if one_in(4),
      do: nx(:top_k, [x, [k: pick(1..List.last(dims))]]),
      else:
        nx(pick([:sort, :argsort]), [
          x,
          [axis: pick(axes(dims)), direction: pick([:asc, :desc]), stable: true]
        ])
  end

  defp op(:dot, x, dims, context) do
    batch = if length(dims) > 1 and one_in(3), do: [0], else: []
    axis = pick(axes(dims) -- batch)
    free = several(0..2, &axis_length/0)
    position = pick(0..length(free))

    y =
      another(
        Enum.take(dims, length(batch)) ++ List.insert_at(free, position, Enum.at(dims, axis)),
        context
      )

    args = [
      whole(x, context),
      [axis],
      batch,
      whole(y, context),
      [position + length(batch)],
      batch
    ]

    bounded(nx(:dot, args), context)
  end

  defp op(:window, x, dims, context) do
    {window, options} = window(dims)

    if context.grad? or one_in(2),
      do: bounded(nx(:window_sum, [whole(x, context), window, options]), context),
      else: nx(pick([:window_max, :window_min]), [real(x), window, options])
  end

  defp op(:window_scatter, x, dims, context) do
    window = Enum.map(dims, &pick(1..min(&1, 3)))
    strides = Enum.map(dims, fn _ -> pick(1..2) end)
    places = Enum.zip_with([dims, window, strides], fn [n, w, s] -> div(n - w, s) + 1 end)
    source = whole(fit(context.operand.(), x.type, List.to_tuple(places), []), context)
    name = pick([:window_scatter_max, :window_scatter_min])
    nx(name, [real(x), source, 0, List.to_tuple(window), [strides: strides]])
  end

  defp op(:conv, x, dims, context) do
    [_batch, features | spatial] = dims = List.duplicate(1, max(3 - length(dims), 0)) ++ dims
    groups = if one_in(4), do: features, else: 1
    window = Enum.map(spatial, &pick(1..min(&1, 3)))
    kernel = another([groups * pick(1..3), div(features, groups) | window], context)
    input = nx(:reshape, [whole(x, context), List.to_tuple(dims)])
    options = [strides: pick(1..2), padding: pick([:valid, :same]), feature_group_size: groups]
    bounded(nx(:conv, [input, whole(kernel, context), options]), context)
  end

  @doc "A window that fits `dims`, and its options."
  def window(dims) do
    sizes = Enum.map(dims, &pick(1..min(&1, 3)))
    dilations = Enum.zip_with(dims, sizes, &if(&1 >= 2 * &2 and one_in(4), do: 2, else: 1))
    padding = pick([:valid, :same, Enum.map(dims, fn _ -> {pick(0..1), pick(0..1)} end)])
    strides = Enum.map(dims, fn _ -> pick([1, 1, 2, 3]) end)
    {List.to_tuple(sizes), [strides: strides, padding: padding, window_dilations: dilations]}
  end

  @doc "Code for `x` as a tensor of that kind."
  def fit(%{type: type, shape: shape, vectorized_axes: axes} = x, type, shape, axes), do: x
  def fit(x, type, shape, []), do: step(:fit, [x, type, shape])
  def fit(x, type, shape, axes), do: step(:fit, [x, type, shape, axes])

  def some_axes(dims), do: with([] <- some(axes(dims)), do: [pick(axes(dims))])

  defp axes(dims), do: Enum.to_list(0..(length(dims) - 1)//1)

  defp another(dims, context) do
    y = context.operand.()
    fit(y, y.type, List.to_tuple(dims), y.vectorized_axes)
  end

  # Something that broadcasts against `dims`.
  defp partner(dims, context) do
    case pick(1..6) do
      1 -> pick(if context.grad?, do: [-1, 2, 3], else: [-1, 0, 1, 2, 0.5, 1.7])
      2 -> another(Enum.drop(dims, pick(0..length(dims))), context)
      3 -> another(Enum.map(dims, &pick([1, &1])), context)
      _ -> another(dims, context)
    end
  end

  # Some are out of range.
  defp indices(dims, context) do
    type = pick(s: 32, s: 32, s: 64, u: 8)
    nx(:abs, [fit(context.operand.(), type, List.to_tuple(dims), [])])
  end

  defp starts(dims, lengths, context) do
    dynamic? = one_in(2)

    Enum.zip_with(dims, lengths, fn size, length ->
      if dynamic? and one_in(2),
        do: fit(context.operand.(), {:s, 32}, {}, []),
        else: pick(0..(size - length))
    end)
  end

  defp real(%{type: {:c, _bits}} = x), do: nx(:real, [x])
  defp real(x), do: x

  defp whole(x, %{grad?: true}), do: x
  defp whole(x, _context), do: step(:whole, [x, 8])

  defp bounded(code, %{grad?: true}), do: nx(:clip, [code, -30, 30])
  defp bounded(code, _context), do: code
end

defmodule Rexla.Sharding.Inference do
  @moduledoc false
  # Follows the cuts of the arguments through an expression. An axis keeps its cuts for as long as
  # it lives, the earlier operand wins a conflict, and what is reduced away is on every device.

  alias Nx.Defn.{Expr, Tree}
  alias Nx.Tensor
  alias Rexla.Lowering.Elementwise
  alias Rexla.Sharding.Layout

  @reductions ~w(sum product all any reduce_max reduce_min)a
  @keeping_axes ~w(metadata reverse sort argsort pad slice put_slice fft ifft indexed_add indexed_put)a ++
                  ~w(window_sum window_product window_max window_min window_reduce)a

  @spec layouts([Tensor.t()], [{Tensor.t(), Layout.t()}], Layout.sizes()) :: [Layout.t()]
  def layouts(results, inputs, sizes) do
    known = Map.new(inputs, fn {tensor, layout} -> {tensor.data.id, layout} end)
    known = Enum.reduce(results, known, &visit(&1, &2, sizes))

    for %Tensor{data: %Expr{id: id}} <- results do
      with {:unknown, op} <- known[id] do
        raise ArgumentError,
              "cannot infer how the result of #{op} is sharded: give :output_shardings"
      end
    end
  end

  defp visit(%Tensor{data: %Expr{id: id}}, known, _sizes) when is_map_key(known, id), do: known

  defp visit(%Tensor{data: %Expr{id: id, op: op, args: args}} = node, known, sizes) do
    {_args, operands} = Tree.apply_args(node, :scope, [], &{&1, [&1 | &2]})
    operands = Enum.reverse(operands)
    known = Enum.reduce(operands, known, &visit(&1, &2, sizes))
    given = Enum.map(operands, &known[&1.data.id])
    shape = Tuple.to_list(Nx.devectorize(node).shape)

    layout =
      cond do
        unknown = Enum.find(given, &is_tuple/1) -> unknown
        List.flatten(given) == [] -> Enum.map(shape, fn _size -> [] end)
        wishes = wishes(op, args, shape, given) -> settle(wishes, shape, sizes)
        true -> {:unknown, op}
      end

    Map.put(known, id, layout)
  end

  # What each operand would have of the result's axes, as `{axis, cuts}`.
  defp wishes(op, [%Tensor{} | _], _shape, [x | _]) when op in @keeping_axes, do: in_place(x)
  defp wishes(:concatenate, _args, _shape, given), do: Enum.flat_map(given, &in_place/1)
  defp wishes(:broadcast, [_x, _to, axes], _shape, [x]), do: Enum.zip(axes, x)
  defp wishes(:transpose, [_x, axes], _shape, [x]), do: in_place(Enum.map(axes, &Enum.at(x, &1)))
  defp wishes(:squeeze, [_x, axes], _shape, [x]), do: in_place(without(x, axes))

  defp wishes(op, [_x, options], shape, [x]) when op in @reductions or op in [:argmax, :argmin] do
    axes = List.wrap(options[:axes] || options[:axis] || Enum.to_list(0..(length(x) - 1)))

    if length(shape) == length(x),
      do: Enum.reject(in_place(x), &(elem(&1, 0) in axes)),
      else: in_place(without(x, axes))
  end

  defp wishes(:dot, [_x, x_inner, x_batch, _y, y_inner, y_batch], _shape, [x, y]) do
    [x_leading, y_leading] =
      for {side, batch} <- [{x, x_batch}, {y, y_batch}], do: Enum.map(batch, &Enum.at(side, &1))

    in_place(x_leading ++ without(x, x_inner ++ x_batch) ++ without(y, y_inner ++ y_batch)) ++
      in_place(y_leading)
  end

  # An axis goes to the one that has as many elements before it.
  defp wishes(:reshape, [tensor], shape, [x]) do
    before = &Enum.scan([1 | Enum.drop(&1, -1)], fn size, count -> size * count end)
    axes = Map.new(Enum.with_index(before.(shape)))

    for {count, cuts} <- Enum.zip(before.(Tuple.to_list(tensor.shape)), x),
        axis = axes[count],
        do: {axis, cuts}
  end

  defp wishes(op, _args, shape, given) do
    if op in Elementwise.operations(),
      do:
        for(x <- given, {axis, cuts} <- in_place(x), do: {axis + length(shape) - length(x), cuts})
  end

  defp in_place(layout), do: Enum.with_index(layout, &{&2, &1})

  defp without(layout, axes),
    do: for({axis, cuts} <- in_place(layout), axis not in axes, do: cuts)

  defp settle(wishes, shape, sizes) do
    Enum.reduce(wishes, Enum.map(shape, fn _size -> [] end), fn {axis, cuts}, layout ->
      free? = Enum.at(layout, axis) == [] and cuts -- List.flatten(layout) == cuts
      even? = rem(Enum.at(shape, axis), Layout.parts(cuts, sizes)) == 0
      if free? and even?, do: List.replace_at(layout, axis, cuts), else: layout
    end)
  end
end

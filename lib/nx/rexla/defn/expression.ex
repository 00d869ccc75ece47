defmodule Rexla.Defn.Expression do
  @moduledoc false
  # Lowers traced expressions to a computation. Scopes and control flow are settled here, and
  # every other node by `Rexla.Lowering`.

  alias Nx.Defn.{Composite, Expr, Tree}
  alias Nx.Tensor
  alias Rexla.{Builder, Computation, Lowering, Op}
  alias Rexla.Defn.Scope
  alias Rexla.Lowering.{Blocks, Operand}

  @doc "Gives the computation, and the position among the arguments of each of its parameters."
  @spec lower(Nx.Container.t()) :: {Computation.t(), [non_neg_integer]}
  def lower(outputs) do
    {results, scope} = lower_all(outputs, %Scope{builder: Builder.new("defn"), roots: outputs})
    in_order = Enum.sort_by(scope.used_arguments, fn {_position, {index, _op}} -> index end)
    {Builder.build(Op.tuple(scope.builder, results)), Enum.map(in_order, &elem(&1, 0))}
  end

  defp lower_all(container, scope) do
    {ops, scope} =
      [container] |> Composite.flatten_list() |> Enum.map_reduce(scope, &lower_once/2)

    {List.flatten(ops), scope}
  end

  defp lower_once(%Tensor{data: %Expr{id: id, op: op, args: args}} = node, scope) do
    case scope.lowered do
      %{^id => lowered} ->
        {lowered, scope}

      %{} ->
        {lowered, scope} = lower_node(op, args, node, scope)
        {lowered, %{scope | lowered: Map.put(scope.lowered, id, lowered)}}
    end
  end

  defp lower_node(:parameter, [position], node, %Scope{parameters: nil} = scope) do
    %{builder: builder, used_arguments: used} = scope

    used =
      Map.put_new_lazy(used, position, fn ->
        index = map_size(used)
        {index, Op.parameter(builder, index, Operand.shape(node), "argument #{position}")}
      end)

    {elem(used[position], 1), %{scope | used_arguments: used}}
  end

  defp lower_node(:parameter, [position], _node, scope),
    do: {elem(scope.parameters, position), scope}

  defp lower_node(:tensor, [tensor], node, scope),
    do:
      {Op.constant_from_binary(scope.builder, Rexla.Backend.bytes(tensor), Operand.shape(node)),
       scope}

  defp lower_node(:metadata, [inner, _metadata], node, scope) do
    {ops, scope} = lower_all(inner, scope)
    {result_of(node, ops), scope}
  end

  defp lower_node(:elem, [tuple, index], _node, scope) do
    {ops, scope} = lower_once(tuple, scope)
    {Enum.at(List.wrap(ops), index), scope}
  end

  defp lower_node(:block, [block, inputs, body, _fun], node, scope) do
    {inputs, scope} = inputs |> Enum.reject(&is_list/1) |> Enum.map_reduce(scope, &operand/2)

    if Blocks.native?(block) do
      {Lowering.lower(scope.builder, :block, Nx.devectorize(node), [block | inputs]), scope}
    else
      {result_of(node, lower_closed(scope.builder, body, Enum.map(inputs, & &1.data))), scope}
    end
  end

  defp lower_node(:while, [initial, _parameters, condition, body], node, scope) do
    {state, scope} = lower_all(initial, scope)
    state = Op.tuple(scope.builder, state)

    condition =
      region(scope, "condition", state, fn builder, parameters ->
        [pred] = lower_closed(builder, condition, parameters)
        Operand.to_pred(pred)
      end)

    body = region(scope, "body", state, &Op.tuple(&1, lower_closed(&1, body, &2)))
    {result_of(node, elements(Op.while(condition, body, state))), scope}
  end

  defp lower_node(:cond, [[{pred, on_true} | clauses], last], node, scope) do
    on_false = if clauses == [], do: last, else: Tree.put_args(node, [clauses, last])
    {pred, scope} = lower_once(pred, scope)
    {x, on_true, scope} = branch(scope, "then", on_true)
    {y, on_false, scope} = branch(scope, "else", on_false)
    result = Op.conditional(Operand.to_pred(pred), x, on_true, y, on_false)
    {result_of(node, elements(result)), scope}
  end

  defp lower_node(op, _args, node, scope) do
    Lowering.check_supported!(op)
    {args, scope} = Tree.apply_args(node, scope, &operand/2)
    {Lowering.lower(scope.builder, op, Nx.devectorize(node), args), scope}
  end

  defp operand(node, scope) do
    {op, scope} = lower_once(node, scope)
    {%{Nx.devectorize(node) | data: op}, scope}
  end

  defp lower_closed(builder, roots, parameters) do
    scope = %Scope{builder: builder, roots: roots, parameters: List.to_tuple(parameters)}
    roots |> lower_all(scope) |> elem(0)
  end

  defp branch(scope, name, roots) do
    {captures, scope} = Scope.captures(scope, roots)
    {captured, scope} = Enum.map_reduce(captures, scope, &lower_once/2)
    argument = Op.tuple(scope.builder, List.flatten(captured))

    computation =
      region(scope, name, argument, fn builder, parameters ->
        {inside, []} = Enum.map_reduce(captured, parameters, &take_like/2)
        lowered = captures |> Enum.map(& &1.data.id) |> Enum.zip(inside) |> Map.new()

        {results, _scope} =
          lower_all(roots, %Scope{builder: builder, roots: roots, lowered: lowered})

        Op.tuple(builder, results)
      end)

    {argument, computation, scope}
  end

  defp take_like(%Op{}, [op | rest]), do: {op, rest}
  defp take_like(tuple, ops), do: Enum.split(ops, length(tuple))

  # A computation that takes a tuple like `argument`.
  defp region(scope, name, argument, root) do
    builder = Builder.new(scope.builder, name)

    Builder.build(
      root.(builder, elements(Op.parameter(builder, 0, Op.get_shape(argument), "state")))
    )
  end

  defp elements(tuple) do
    {count} = Op.get_shape(tuple).dims
    for index <- 0..(count - 1)//1, do: Op.get_tuple_element(tuple, index)
  end

  defp result_of(%Tensor{type: {:tuple, _size}}, ops), do: ops
  defp result_of(%Tensor{}, [op]), do: op
end

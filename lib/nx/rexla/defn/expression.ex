defmodule Rexla.Defn.Expression do
  @moduledoc false
  # Lowers traced expressions to a computation. Scopes, loops and callbacks are settled here,
  # conds by `Rexla.Defn.Branches`, and every other node by `Rexla.Lowering`.

  import Rexla.Instruction, only: [elements: 1]

  alias Nx.Defn.{Composite, Expr, Tree}
  alias Nx.Tensor
  alias Rexla.{Backend, Builder, Computation, Lowering, Op}
  alias Rexla.Defn.{Branches, Callbacks, Scope, SourceLines, Subroutine}
  alias Rexla.Lowering.{Inlined, Operand}

  # Their vectors' signs are a matter of method, so a gradient must see the method that it assumes.
  @sign_ambiguous [Nx.Block.LinAlg.Eigh, Nx.Block.LinAlg.SVD]

  @doc """
  Gives the computation, the position among the arguments of each of its parameters, and its
  callbacks. `hook_names` are the hooks that will be given a function when it runs.
  """
  @spec lower(term, [atom], SourceLines.t() | nil, Op.precision()) ::
          {Computation.t(), [non_neg_integer], Callbacks.t()}
  def lower(outputs, hook_names \\ [], lines \\ nil, precision \\ :default) do
    callbacks = %Callbacks{named: hook_names}

    scope = %Scope{
      builder: Builder.new(if(lines, do: lines.name, else: "defn")),
      places: if(lines, do: lines.places, else: %{}),
      precision: precision,
      roots: outputs,
      outputs: outputs,
      callbacks: callbacks
    }

    {results, scope} = lower_leaving(outputs, scope)
    in_order = Enum.sort_by(scope.used_arguments, fn {_position, {index, _op}} -> index end)

    {Builder.build(Op.tuple(scope.builder, results)), Enum.map(in_order, &elem(&1, 0)),
     scope.callbacks}
  end

  @doc """
  For an export: the ops of `results`, in which `arguments` stand for the function's, by position.
  Raises if the function has a hook or a runtime call. A hook that has only a name is dropped.
  """
  @spec lower_pure([Backend.tensor()], Builder.t(), [Op.t() | nil], SourceLines.places()) :: [
          Op.t()
        ]
  def lower_pure(results, builder, arguments, places) do
    outputs = List.to_tuple(results)

    scope = %Scope{
      builder: builder,
      places: places,
      roots: outputs,
      outputs: outputs,
      callbacks: %Callbacks{}
    }

    {ops, scope} = lower_closed(scope, builder, outputs, arguments)

    if scope.callbacks.by_id != %{} do
      raise ArgumentError,
            "cannot export a function with a hook, print_value or runtime_call: they run in Elixir"
    end

    ops
  end

  defp lower_all(container, scope) do
    leaves = Composite.flatten_list([container])
    {ops, scope} = Enum.map_reduce(leaves, scope, &lower_once(Expr.tensor(&1), &2))
    {List.flatten(ops), scope}
  end

  # These become tensors, whose data must fit the templates that Nx gave them.
  defp lower_leaving(container, scope) do
    {ops, scope} = lower_all(container, scope)
    templates = Enum.map(Composite.flatten_list([container]), &Expr.tensor/1)
    {Enum.zip_with(ops, templates, &Operand.fitting!(&1, &2, &2.data.op)), scope}
  end

  defp lower_once(%Tensor{data: %Expr{id: id}} = node, scope) do
    case scope.lowered do
      %{^id => lowered} ->
        {lowered, scope}

      %{} ->
        {lowered, scope} =
          case scope.places do
            %{^id => place} ->
              Builder.with_location(scope.builder, place, fn -> lower_new(node, scope) end)

            %{} ->
              lower_new(node, scope)
          end

        {lowered, %{scope | lowered: Map.put(scope.lowered, id, lowered)}}
    end
  end

  defp lower_new(%Tensor{data: %Expr{op: op, args: args}} = node, scope) do
    if scope.guard == nil or op in [:constant, :tensor, :elem, :metadata, :cond],
      do: lower_node(op, args, node, scope),
      else: Branches.guarded(scope, node, &lower_once/2)
  end

  ## Sources and names

  defp lower_node(:parameter, [position], node, %Scope{parameters: nil} = scope) do
    %{builder: builder, used_arguments: used} = scope

    used =
      Map.put_new_lazy(used, position, fn ->
        index = map_size(used)
        name = scope.places[node.data.id][:name] || "argument #{position}"
        {index, Op.parameter(builder, index, Operand.shape(node), name)}
      end)

    {elem(used[position], 1), %{scope | used_arguments: used}}
  end

  defp lower_node(:parameter, _args, node, scope), do: Scope.parameter!(scope, node)

  defp lower_node(:tensor, [tensor], node, scope),
    do:
      {Op.constant_from_binary(scope.builder, Backend.bytes(tensor), Operand.shape(node)), scope}

  defp lower_node(:metadata, [inner, _metadata], node, scope),
    do: inner |> lower_all(scope) |> as(node)

  defp lower_node(:elem, [tuple, index], _node, scope) do
    {ops, scope} = lower_once(tuple, scope)
    {Enum.at(List.wrap(ops), index), scope}
  end

  ## Closed scopes

  defp lower_node(:block, [%Subroutine{shared?: true}, inputs, body, _fun], _node, scope) do
    {operands, scope} = lower_all(List.to_tuple(inputs), scope)
    {callee, scope} = callee(scope, inputs, body)
    {Op.call(scope.builder, operands, callee), scope}
  end

  defp lower_node(:block, [%name{} = block, inputs, body, _fun], node, scope) do
    {inputs, scope} = inputs |> Enum.reject(&is_list/1) |> Enum.map_reduce(scope, &operand/2)

    if Lowering.native_block?(block, inputs) and
         not (name in @sign_ambiguous and Scope.differentiates?(scope, body)) do
      {Lowering.lower(scope.builder, name, Nx.devectorize(body), [block | inputs]), scope}
    else
      scope |> lower_closed(scope.builder, body, Enum.map(inputs, & &1.data)) |> as(node)
    end
  end

  # Nx passes the element and then the total, and the engine the other way round.
  defp lower_node(:fun, [[element, _total] = own, body, _mfa], node, scope) do
    builder = Builder.new(scope.builder, "reducer")

    parameters =
      Enum.with_index(
        ["total", "element"],
        &Op.parameter(builder, &2, Operand.shape(element), &1)
      )

    {[result], scope} = lower_closed(scope, builder, body, Enum.reverse(parameters), own)
    {Builder.build(Operand.cast(%{body | data: result}, node.type)), scope}
  end

  defp lower_node(:while, [initial, own, condition, body], node, scope) do
    {state, scope} = lower_all(initial, scope)
    state = Op.tuple(scope.builder, state)

    {builder, parameters} = Scope.region(scope, "condition", state)
    {[pred], scope} = lower_closed(scope, builder, condition, parameters, own)
    condition = Builder.build(Operand.to_pred(pred))

    {builder, parameters} = Scope.region(scope, "body", state)
    {next, scope} = lower_closed(scope, builder, body, parameters, own)
    # The loops that Nx builds for gradients can give a wider type than they take.
    next = Enum.zip_with(next, parameters, &Op.convert_element_type(&1, Op.get_shape(&2).dtype))
    body = Builder.build(Op.tuple(builder, next))

    as({elements(Op.while(condition, body, state)), scope}, node)
  end

  defp lower_node(:cond, _args, node, scope),
    do: scope |> Branches.lower(node, &lower_once/2) |> as(node)

  ## Callbacks

  defp lower_node(op, [data, spec, _template, _ref], node, scope) when op in [:hook, :io_call] do
    {hooked, hook} =
      with {:token_hook, hooked, hook} <- spec, do: {hooked, hook}, else: (_ -> {data, spec})

    data |> lower_all(scope) |> call_hook(hook, hooked) |> as(node)
  end

  defp lower_node(
         :runtime_call,
         [input, _fun, _output, [inlined: %Inlined{} = call]],
         _node,
         scope
       ) do
    {operands, scope} = lower_all(input, scope)
    {Inlined.lower(scope.builder, call, operands), scope}
  end

  defp lower_node(:runtime_call, [input, fun, output, options], node, scope),
    do: {[], scope} |> call({:runtime_call, fun, output, options}, input) |> as(node)

  # Nx 0.12 gathers hooks in a token, which lowers to whatever waits for them.
  defp lower_node(:token, [%{hooks: hooks}], _node, scope) do
    hooks = for hook <- Enum.reverse(hooks), do: {{:named, hook.name, hook.callback}, hook.expr}

    if Enum.any?(hooks, &Callbacks.handled?(scope.callbacks, elem(&1, 0))) do
      baton = [Op.constant_r0(scope.builder, 0, {:u, 8})]

      Enum.reduce(hooks, {baton, scope}, fn {hook, hooked}, acc ->
        call_hook(acc, hook, hooked)
      end)
    else
      {[], scope}
    end
  end

  defp lower_node(:attach_token, [token, data], node, scope) do
    {earlier, scope} = lower_once(token, scope)
    {passed, scope} = lower_all(data, scope)
    as({Callbacks.wait_for(scope.builder, earlier, passed), scope}, node)
  end

  defp lower_node(:conv, _args, node, scope) do
    {[x, kernel, options], scope} = Tree.apply_args(node, scope, &operand/2)
    args = [x, kernel, [precision: scope.precision] ++ options]
    {Lowering.lower(scope.builder, :conv, Nx.devectorize(node), args), scope}
  end

  defp lower_node(op, _args, node, scope) do
    {args, scope} = Tree.apply_args(node, scope, &operand/2)
    {Lowering.lower(scope.builder, op, Nx.devectorize(node), args), scope}
  end

  defp operand(node, scope) do
    case lower_once(node, scope) do
      {%Computation{} = function, scope} -> {function, scope}
      {op, scope} -> {%{Nx.devectorize(node) | data: op}, scope}
    end
  end

  defp callee(%Scope{lowered: lowered} = scope, _inputs, %Tensor{data: %Expr{id: id}})
       when is_map_key(lowered, id),
       do: {lowered[id], scope}

  defp callee(scope, inputs, body) do
    builder = Builder.new(scope.builder, "subroutine")
    parameters = Enum.with_index(inputs, &Op.parameter(builder, &2, Operand.shape(&1), "operand"))
    {[result], scope} = lower_closed(scope, builder, body, parameters)
    callee = Builder.build(result)
    {callee, %{scope | lowered: Map.put(scope.lowered, body.data.id, callee)}}
  end

  defp call_hook({_passed, scope} = acc, hook, hooked),
    do: if(Callbacks.handled?(scope.callbacks, hook), do: call(acc, hook, hooked), else: acc)

  defp call({passed, scope}, call, input) do
    {sent, scope} = lower_leaving(input, scope)

    {results, callbacks} =
      Callbacks.add(scope.callbacks, scope.builder, call, input, sent, passed)

    {results, %{scope | callbacks: callbacks}}
  end

  # `own` are the scope's parameter nodes, which a block does not list.
  defp lower_closed(scope, builder, roots, parameters, own \\ []) do
    ids =
      for %Tensor{data: %Expr{op: :parameter, id: id, args: [position]}} <-
            Composite.flatten_list(List.wrap(own)),
          into: %{},
          do: {position, id}

    fields = [builder: builder, roots: roots, parameters: List.to_tuple(parameters)]
    Scope.within(scope, [parameter_ids: ids] ++ fields, &lower_all(roots, &1))
  end

  # A tuple node stands for all its ops, and any other for its only one.
  defp as({ops, scope}, %Tensor{type: {:tuple, _size}}), do: {ops, scope}
  defp as({[op], scope}, %Tensor{}), do: {op, scope}
end

defmodule Rexla.Test.Programs.Generator do
  @moduledoc """
  Draws a program from a seed: statements, some of which hold functions of further statements.

  Each statement is traced as it is drawn. That gives its results' types and shapes, and one that
  Nx refuses is drawn again. Rexla has no part in this.

  A compiler runs a node that two conds share before either of them. So that this cannot show,
  a function's result always uses the statements that hold a callback.
  """

  import Rexla.Test.Programs.{Draw, Syntax}
  import Rexla.Test.Programs.Operations, only: [fit: 4]

  alias Nx.Defn.Expr
  alias Rexla.Test.Programs.Operations
  alias Rexla.Test.Programs.Syntax.{Fun, Var}

  @deepest 3
  @most_elements 6000
  @most_repeats 40

  # `vars` are in sight, the latest first, and `needed` must reach the result. `repeats` bounds
  # how often the function runs. `ordered?` is false where callbacks may come in any order.
  defstruct vars: [],
            bindings: %{},
            statements: [],
            needed: [],
            depth: 0,
            repeats: 1,
            grad?: false,
            callbacks?: true,
            ordered?: true

  @doc "Code for a tuple of arguments, and a function of that tuple."
  def generate(seed) do
    :rand.seed(:exsss, seed)
    Process.put(__MODULE__, 0)
    most = pick([30, 300, 3000])
    vectorized? = one_in(2)

    kinds =
      several(2..4, fn ->
        {type(), shape(most), if(vectorized?, do: vectorized_axes(), else: [])}
      end)

    arguments =
      for {type, shape, axes} <- kinds, do: step(:argument, [pick(1..9999), type, shape, axes])

    {List.to_tuple(arguments),
     while_tracing(fn ->
       {params, scope} = closed(%__MODULE__{depth: -1}, kinds)
       scope = grow(scope, pick(2..7))
       %Fun{function(scope, [params], []) | result: List.to_tuple(scope.vars)}
     end)}
  end

  defp while_tracing(fun) do
    Nx.Defn.debug_expr_apply(fn -> throw({__MODULE__, fun.()}) end, [])
  catch
    {__MODULE__, result} -> result
  end

  ## Scopes

  defp closed(scope, kinds) do
    tensors =
      Enum.with_index(kinds, fn {type, shape, axes}, position ->
        dims = List.to_tuple(Keyword.values(axes) ++ Tuple.to_list(shape))
        :root |> Expr.parameter(type, dims, position) |> Nx.vectorize(axes)
      end)

    declare(%{open(scope) | vars: [], bindings: %{}}, List.to_tuple(tensors))
  end

  defp open(scope), do: %{scope | statements: [], needed: [], depth: scope.depth + 1}

  defp declare(scope, value) do
    pattern = pattern(value)
    vars = Enum.shuffle(leaves(pattern)) ++ scope.vars
    {pattern, %{scope | vars: vars, bindings: bind(scope.bindings, pattern, value)}}
  end

  defp pattern(%Nx.Tensor{type: type, shape: shape, vectorized_axes: axes}),
    do: %Var{name: :"v#{next_number()}", type: type, shape: shape, vectorized_axes: axes}

  defp pattern(container), do: map_inside(container, &pattern/1)

  defp next_number, do: Process.put(__MODULE__, Process.get(__MODULE__) + 1)

  defp kind(%Var{} = var), do: {var.type, var.shape, var.vectorized_axes}
  defp operand(scope), do: early(scope.vars)

  # The function of a scope's statements, with a result of each kind.
  defp function(scope, params, kinds) do
    results =
      Enum.with_index(kinds, fn {type, shape, axes}, n ->
        fit(Enum.at(scope.vars, rem(n, length(scope.vars))), type, shape, axes)
      end)

    results =
      List.update_at(
        results,
        0,
        &Enum.reduce(scope.needed, &1, fn var, x -> step(:mix, [x, var]) end)
      )

    %Fun{
      params: params,
      statements: Enum.reverse(scope.statements),
      result: List.to_tuple(results)
    }
  end

  defp single(%Fun{result: {result}} = fun), do: %{fun | result: result}

  ## Statements

  defp grow(scope, count),
    do: Enum.reduce(1..count//1, scope, fn _, scope -> add_statement(scope, weights(scope)) end)

  defp add_statement(scope, weights) do
    code = draw(weighted(weights), scope)

    case trace(code, scope) do
      {:ok, value} ->
        {pattern, scope} = declare(scope, value)
        needed = if calls?(code, [:hook, :runtime_call]), do: [hd(leaves(pattern))], else: []

        %{
          scope
          | statements: [{pattern, code} | scope.statements],
            needed: needed ++ scope.needed
        }

      :refused ->
        add_statement(scope, weights(scope))
    end
  end

  defp calls?(code, names), do: Enum.any?(calls(code), &(hd(&1) in names))

  defp trace(code, scope) do
    value = evaluate(code, scope.bindings)
    most = if scope.grad?, do: 200, else: @most_elements
    fits? = &(Nx.flat_size(&1) <= most and Nx.rank(Nx.devectorize(&1)) <= 6)
    if Enum.all?(leaves(value), fits?), do: {:ok, value}, else: :refused
  rescue
    _refusal -> :refused
  end

  defp weights(scope) do
    callbacks = if scope.callbacks?, do: [hook: 2, runtime_call: 1], else: []
    holders = [branch: 3, loop: 2, block: 1, gradient: 1, reduce: 1, window_reduce: 1]
    [op: 14 + 10 * scope.depth] ++ callbacks ++ if(scope.depth < @deepest, do: holders, else: [])
  end

  defp draw(:op, scope), do: Operations.draw(fn -> operand(scope) end, scope.grad?)

  defp draw(name, scope) when name in [:hook, :runtime_call] do
    [x, y, z] = several([3], fn -> operand(scope) end)
    label = {next_number(), if(scope.ordered?, do: :ordered, else: :unordered)}
    step(name, [pick([x, x, {x, y}, %{x: x, y: {y, z}}]), label])
  end

  # A gradient repeats a cond, and the two share the nodes of their branches.
  defp draw(:branch, scope) do
    kinds = several(1..2, fn -> kind(operand(scope)) end)
    scope = %{scope | callbacks?: scope.callbacks? and not scope.grad?}
    step(:branch, [clauses(open(scope), kinds, pick([1, 1, 1, 2, 2, 4]), one_in(4))])
  end

  defp draw(:loop, scope) do
    vectorized? = one_in(5)

    turns =
      pick(
        if scope.repeats * 10 <= @most_repeats and not scope.grad?,
          do: [0, 1, 2, 3, 3, 10],
          else: 1..2
      )

    inner = %{scope | repeats: scope.repeats * max(turns, 1) * if(vectorized?, do: 2, else: 1)}

    # Nx runs a vectorized loop once for each entry, so its functions see no such axis.
    initial =
      for x <- several(1..3, fn -> operand(scope) end) do
        {axes, inside} =
          if vectorized?,
            do: {pick([[], [a: 2]]), []},
            else: {x.vectorized_axes, x.vectorized_axes}

        {fit(x, x.type, x.shape, axes), {x.type, x.shape, inside}}
      end

    {state, kinds} = Enum.unzip(initial)
    left = fit(operand(scope), {:s, 32}, {}, if(vectorized?, do: [a: 2], else: []))
    left = if vectorized? or one_in(2), do: nx(:clip, [left, div(turns, 2), turns]), else: turns

    step(:loop, [
      {left, List.to_tuple(state)},
      condition(inner, kinds, vectorized?),
      body(inner, kinds)
    ])
  end

  # The compiler has another way with conds that lie more than 32 scopes deep.
  defp draw(:block, scope) do
    inputs = several([2], fn -> operand(scope) end)
    {params, inner} = closed(scope, Enum.map(inputs, &kind/1))
    depth = if scope.grad?, do: 1, else: pick([1, 1, 30, 32])
    inner = grow(inner, pick(1..2))
    inner = if depth > 1, do: add_statement(inner, branch: 1), else: inner
    fun = function(inner, [params], Enum.map(Enum.take(inner.vars, pick(1..2)), &kind/1))
    fun = if tuple_size(fun.result) == 1, do: single(fun), else: fun
    step(:block, [List.to_tuple(inputs), depth, fun])
  end

  defp draw(:gradient, scope) do
    {type, vectorized?} = {pick(f: 32, f: 32, f: 64), one_in(2)}

    {inputs, kinds} =
      several(1..2, fn ->
        x = operand(scope)
        shape = if Tuple.product(x.shape) <= 30, do: x.shape, else: shape(30)
        axes = if vectorized?, do: x.vectorized_axes, else: []
        x = fit(x, type, shape, axes)
        {if(scope.grad?, do: x, else: step(:whole, [x, 3])), {type, shape, axes}}
      end)
      |> Enum.unzip()

    {params, inner} = closed(%{scope | grad?: true, ordered?: false}, kinds)
    inner = grow(inner, pick(1..4))
    fun = single(function(inner, [params], [kind(hd(inner.vars))]))

    # Nx's gradient of a cond mistakes the shapes of vectorized tensors.
    if Enum.any?(kinds, &(elem(&1, 2) != [])) and calls?(fun, [:branch]),
      do: draw(:gradient, scope),
      else: step(:gradient, [List.to_tuple(inputs), %{fun | result: nx(:sum, [fun.result])}])
  end

  # Nx cannot differentiate a reducer.
  defp draw(name, %{grad?: true} = scope) when name in [:reduce, :window_reduce],
    do: step(:stop_gradient, [draw(name, %{scope | grad?: false})])

  # A reducer that is one add or multiply may be applied in any order.
  defp draw(name, scope) when name in [:reduce, :window_reduce] do
    x = operand(scope)
    type = if Nx.Type.complex?(x.type), do: {:f, 32}, else: x.type
    room = div(@most_repeats, scope.repeats * if(name == :reduce, do: 1, else: 4))
    shape = with {} <- shape(room |> max(2) |> min(12)), do: {2}
    axes = if room >= 12 and one_in(2), do: Enum.take(x.vectorized_axes, 1), else: []

    [x, initial] =
      for y <- [fit(x, type, shape, axes), fit(operand(scope), type, {}, [])],
          do: step(:whole, [y, 2])

    inner = %{scope | repeats: scope.repeats * Tuple.product(shape) * 2, ordered?: false}
    {{element, total}, inner} = closed(inner, [{type, {}, []}, {type, {}, []}])
    fun = single(function(grow(inner, pick(0..2)), [element, total], [{type, {}, []}]))

    fun = %{
      fun
      | result: nx(pick([:add, :subtract, :max]), [fun.result, pick([total, total, element])])
    }

    dims = Tuple.to_list(shape)

    if name == :reduce do
      nx(:reduce, [x, initial, [axes: Operations.some_axes(dims), keep_axes: one_in(3)], fun])
    else
      {window, options} = Operations.window(dims)
      nx(:window_reduce, [x, initial, window, options, fun])
    end
  end

  # A predicate's statements are in sight of its branch and of the later clauses.
  defp clauses(scope, kinds, 0, _vectorized?), do: function(grow(scope, pick(0..2)), [], kinds)

  defp clauses(scope, kinds, count, vectorized?) do
    deciding = grow(%{scope | grad?: false}, pick([0, 0, 1, 2]))
    axes = if vectorized?, do: pick([[], [a: 2], [a: 2], [b: 3]]), else: []
    fun = predicate(deciding, [], axes)
    rest = %{if(scope.grad?, do: scope, else: deciding) | statements: [], needed: []}

    %{
      fun
      | result:
          {fun.result, clauses(rest, kinds, 0, false),
           clauses(rest, kinds, count - 1, vectorized?)}
    }
  end

  defp predicate(scope, params, axes) do
    fun = single(function(scope, params, [{pick(f: 32, s: 32), {}, axes}]))

    %{
      fun
      | result:
          if(one_in(6),
            do: fun.result,
            else: nx(pick([:less, :greater]), [fun.result, pick(0..2)])
          )
    }
  end

  defp condition(scope, kinds, vectorized?) do
    {left, state, inner} = loop_scope(%{scope | grad?: false}, kinds)
    counting = nx(:greater, [left, 0])

    if vectorized? or one_in(2) do
      %Fun{params: [{left, state}], statements: [], result: counting}
    else
      fun = predicate(grow(inner, pick(1..2)), [{left, state}], [])
      going_on = nx(:logical_or, [fun.result, nx(:greater, [left, 1])])
      %{fun | result: nx(:logical_and, [counting, going_on])}
    end
  end

  defp body(scope, kinds) do
    {left, state, inner} = loop_scope(scope, kinds)
    fun = function(grow(inner, pick(1..3)), [{left, state}], kinds)
    %{fun | result: {nx(:subtract, [left, 1]), fun.result}}
  end

  defp loop_scope(scope, kinds) do
    {params, inner} = closed(scope, [{{:s, 32}, {}, []} | kinds])
    {elem(params, 0), Tuple.delete_at(params, 0), inner}
  end
end

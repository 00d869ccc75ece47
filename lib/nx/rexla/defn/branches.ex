defmodule Rexla.Defn.Branches do
  @moduledoc false
  # Lowers `cond`. Predicates run in order until one holds, and only its branch runs.
  #
  # The engine limits how deeply regions nest, so clauses never nest. Each predicate after the
  # first has a conditional of its own, and together they give the number of the branch to take.
  #
  # Conds can also nest in one another, as those do that Nx makes of one vectorized cond. Deep
  # down, a branch stays in its parent's region, with each of its nodes behind a guard.

  import Rexla.Instruction, only: [elements: 1]
  import Rexla.Lowering.Operand, only: [to_pred: 1]

  alias Nx.Defn.{Composite, Expr, Tree}
  alias Nx.Tensor
  alias Rexla.{Backend, Builder, Op}
  alias Rexla.Defn.Scope

  # Half of the engine's limit, which leaves room for the loops and reducers inside.
  @deepest 32

  @typedoc "Lowers a node, unless the scope has it already."
  @type lower :: (Backend.tensor(), Scope.t() -> {Scope.lowered(), Scope.t()})

  @spec lower(Scope.t(), Backend.tensor(), lower) :: {[Op.t()], Scope.t()}
  def lower(%Scope{depth: depth} = scope, node, lower) when depth >= @deepest do
    [[{pred, on_true} | clauses], last] = node.data.args
    on_false = if clauses == [], do: last, else: Tree.put_args(node, [clauses, last])
    {pred, scope} = lower.(pred, scope)
    pred = to_pred(pred)
    {on_true, scope} = in_line(scope, pred, on_true, lower)
    {on_false, scope} = in_line(scope, Op.bitwise_not(pred), on_false, lower)
    {choose(pred, [passing(scope, "then", on_true), passing(scope, "else", on_false)]), scope}
  end

  def lower(scope, %Tensor{data: %Expr{args: [[{pred, on_true}], on_false]}}, lower) do
    {pred, scope} = lower.(pred, scope)
    {on_true, scope} = branch(scope, "then", on_true, lower)
    {on_false, scope} = branch(scope, "else", on_false, lower)
    {choose(to_pred(pred), [on_true, on_false]), scope}
  end

  # A branch is lowered before the later predicates, whose nodes will not have run if it is taken.
  def lower(scope, %Tensor{data: %Expr{args: [clauses, last]}}, lower) do
    {handed_on, scope} = Scope.handed_on(scope, clauses, last)
    number = &Op.constant_r0(scope.builder, &1, {:s, 32})
    undecided = number.(length(clauses))

    {branches, {index, scope}} =
      clauses
      |> Enum.with_index()
      |> Enum.map_reduce({undecided, scope}, fn {{pred, on_true}, position}, {index, scope} ->
        {holds, scope} =
          if position == 0,
            do: lower.(pred, scope),
            else:
              predicate(scope, Op.equal(index, undecided), pred, handed_on[position] || [], lower)

        {on_true, scope} = branch(scope, "clause #{position + 1}", on_true, lower)
        {on_true, {Op.select(to_pred(holds), number.(position), index), scope}}
      end)

    {last, scope} = branch(scope, "else", last, lower)
    {choose(index, branches ++ [last]), scope}
  end

  @doc "Lowers a node that runs only if the scope's guard holds, and otherwise gives zeros."
  @spec guarded(Scope.t(), Backend.tensor(), lower) :: {Scope.lowered(), Scope.t()}
  def guarded(%Scope{guard: guard} = scope, node, lower) do
    {captured, scope} = capture(scope, List.to_tuple(Scope.arguments(node)), lower)
    {[lowered], scope} = only_if(scope, guard, [node], captured, lower)
    {lowered, scope}
  end

  # Zero unless it is reached. So are its `shared` nodes, but then nothing that reads them runs.
  defp predicate(scope, reached, pred, shared, lower) do
    {captured, scope} = capture(scope, pred, lower)
    {[holds | values], scope} = only_if(scope, reached, [pred | shared], captured, lower)
    values = Enum.zip_with(shared, values, &{&1.data.id, &2})
    {holds, %{scope | lowered: Enum.into(values, scope.lowered)}}
  end

  defp branch(scope, name, branch, lower) do
    {captured, scope} = capture(scope, branch, lower)
    {argument, builder, lowered, scope} = region(scope, name, leaves(branch), captured, lower)
    {{build(builder, lowered), argument}, scope}
  end

  # Unlike a select, a branch that gives what it takes copies nothing.
  defp passing(scope, name, ops) do
    argument = Op.tuple(scope.builder, ops)
    {builder, parameters} = Scope.region(scope, name, argument)
    {build(builder, parameters), argument}
  end

  defp choose(selector, branches) do
    {computations, arguments} = Enum.unzip(branches)
    elements(Op.conditional(selector, computations, arguments))
  end

  defp only_if(scope, pred, nodes, captured, lower) do
    {argument, builder, lowered, scope} = region(scope, "reached", nodes, captured, lower)
    nothing = Op.tuple(scope.builder, [])
    {skipping, []} = Scope.region(scope, "skipped", nothing)
    zeros = for op <- List.flatten(lowered), do: zeros(skipping, Op.get_shape(op))
    ops = Op.conditional(pred, argument, build(builder, lowered), nothing, build(skipping, zeros))
    {regroup(elements(ops), lowered), scope}
  end

  defp in_line(scope, pred, branch, lower) do
    {captured, scope} = capture(scope, branch, lower)
    guard = if scope.guard, do: Op.bitwise_and(scope.guard, pred), else: pred
    fields = [builder: scope.builder, guard: guard]
    {lowered, scope} = inside(scope, fields, leaves(branch), captured, lower)
    {List.flatten(lowered), scope}
  end

  defp capture(scope, container, lower) do
    {nodes, scope} = Scope.captures(scope, container)
    {lowered, scope} = Enum.map_reduce(nodes, scope, lower)
    {Enum.zip_with(nodes, lowered, &{&1.data.id, &2}), scope}
  end

  defp region(scope, name, nodes, captured, lower) do
    {ids, outer} = Enum.unzip(captured)
    argument = Op.tuple(scope.builder, List.flatten(outer))
    {builder, parameters} = Scope.region(scope, name, argument)
    captured = Enum.zip(ids, regroup(parameters, outer))
    {lowered, scope} = inside(scope, [builder: builder], nodes, captured, lower)
    {argument, builder, lowered, scope}
  end

  defp inside(scope, fields, nodes, captured, lower) do
    captured = Map.new(captured)
    fields = [roots: List.to_tuple(nodes), inherited: captured, lowered: captured] ++ fields
    Scope.within(scope, fields, &Enum.map_reduce(nodes, &1, lower))
  end

  defp leaves(branch), do: Enum.map(Composite.flatten_list([branch]), &Expr.tensor/1)

  defp build(builder, lowered), do: Builder.build(Op.tuple(builder, List.flatten(lowered)))

  defp zeros(builder, %{dtype: type, dims: dims}),
    do: builder |> Op.constant_r0(0, type) |> Op.broadcast_in_dim(dims, {})

  # Nests `ops` as `like` is nested.
  defp regroup(ops, like) do
    {grouped, []} =
      Enum.map_reduce(like, ops, fn
        %Op{}, [op | rest] -> {op, rest}
        tuple, ops -> Enum.split(ops, length(tuple))
      end)

    grouped
  end
end

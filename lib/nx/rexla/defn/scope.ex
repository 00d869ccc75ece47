defmodule Rexla.Defn.Scope do
  @moduledoc false
  # What is known while one closed part of an expression is lowered: the whole function, a
  # loop's condition or body, a block's body, a reducer, or a branch.

  alias Nx.Defn.{Composite, Expr, Tree}
  alias Nx.Tensor
  alias Rexla.{Backend, Builder, Instruction, Op}
  alias Rexla.Defn.Callbacks

  @enforce_keys [:builder, :roots, :outputs, :callbacks]
  defstruct @enforce_keys ++
              [:parameters, :owners, :guard, depth: 0, precision: :default] ++
              [places: %{}, inherited: %{}, lowered: %{}, used_arguments: %{}, parameter_ids: %{}]

  @typedoc "A tuple node lowers to a list."
  @type lowered :: Op.t() | [Op.t()]

  @typedoc """
  `outputs`, `places`, `precision` and `callbacks` belong to the whole function. Its own scope has
  no `parameters`: it declares each argument when first used, and numbers it in `used_arguments`.
  A branch has `inherited` the nodes that it captures, so they are `lowered` from the start.
  `depth` counts the scopes around this one. With a `guard`, a node runs only if that holds.
  """
  @type t :: %__MODULE__{
          builder: Builder.t(),
          roots: term,
          outputs: term,
          callbacks: Callbacks.t(),
          places: Rexla.Defn.SourceLines.places(),
          precision: Op.precision(),
          parameters: tuple | nil,
          parameter_ids: %{non_neg_integer => reference},
          depth: non_neg_integer,
          guard: Op.t() | nil,
          owners: %{term => :scope | reference} | nil,
          inherited: %{term => lowered},
          lowered: %{term => lowered},
          used_arguments: %{non_neg_integer => {non_neg_integer, Op.t()}}
        }

  @doc "Runs `fun` in a scope of the same function that has the given `fields`."
  @spec within(t, keyword, (t -> {result, t})) :: {result, t} when result: term
  def within(%__MODULE__{} = scope, fields, fun) do
    shared = Map.to_list(Map.take(scope, [:outputs, :places, :precision, :callbacks]))
    {result, inner} = fun.(struct!(__MODULE__, [depth: scope.depth + 1] ++ shared ++ fields))
    {result, %{scope | callbacks: inner.callbacks}}
  end

  @doc "A builder that takes a tuple like `argument`, and that tuple's elements."
  @spec region(t, String.t(), Op.t()) :: {Builder.t(), [Op.t()]}
  def region(%__MODULE__{} = scope, name, argument) do
    builder = Builder.new(scope.builder, name)
    {builder, Instruction.elements(Op.parameter(builder, 0, Op.get_shape(argument), "state"))}
  end

  @doc """
  The op of a closed scope's parameter. Nx lets a tensor from outside into a block, and into a
  branch within a loop or a reducer, where its position would name another tensor.
  """
  @spec parameter!(t, Backend.tensor()) :: {Op.t(), t}
  def parameter!(%__MODULE__{} = scope, %Tensor{data: %Expr{id: id, args: [position]}}) do
    ids = Map.put_new(scope.parameter_ids, position, id)

    if position >= tuple_size(scope.parameters) or ids[position] != id do
      raise ArgumentError,
            "a while loop, a reducer or a block uses a tensor from outside it. " <>
              "Pass that tensor in the loop's state, or among the block's arguments"
    end

    {elem(scope.parameters, position), %{scope | parameter_ids: ids}}
  end

  @doc """
  The nodes that a branch takes from this scope: parameters, and whatever is also used outside
  its `cond`. The rest is computed only if the branch is taken.
  """
  @spec captures(t, term) :: {[Backend.tensor()], t}
  def captures(%__MODULE__{} = scope, branch) do
    scope = with_owners(scope)
    {find(branch, &reach(scope, &1)), scope}
  end

  defp reach(_scope, %Tensor{data: %Expr{op: op}}) when op in [:constant, :fun], do: :skip
  defp reach(_scope, %Tensor{data: %Expr{op: :parameter}}), do: :take

  defp reach(scope, %Tensor{data: %Expr{id: id}}),
    do: if(scope.owners[id] == :scope or is_map_key(scope.lowered, id), do: :take, else: :scope)

  @doc """
  For each predicate of a `cond`, by position, the nodes that it computes and that its own branch
  or a later clause uses again.
  """
  @spec handed_on(t, [{Backend.tensor(), term}], term) ::
          {%{non_neg_integer => [Backend.tensor()]}, t}
  def handed_on(%__MODULE__{} = scope, clauses, last) do
    scope = with_owners(scope)

    {reused, computed} =
      clauses
      |> Enum.with_index()
      |> Enum.flat_map_reduce(%{}, fn {{pred, branch}, position}, computed ->
        {by_pred, new} = pred |> own_nodes(scope, computed) |> split_known(computed)
        computed = Enum.into(new, computed, &{&1.data.id, position})
        {by_branch, _new} = branch |> own_nodes(scope, computed) |> split_known(computed)
        {by_pred ++ by_branch, computed}
      end)

    {by_last, _new} = last |> own_nodes(scope, computed) |> split_known(computed)
    reused = Enum.uniq_by(reused ++ by_last, & &1.data.id)
    {Enum.group_by(reused, &computed[&1.data.id]), scope}
  end

  # What a part of a cond does not take from the scope, as far as the nodes that are `known`.
  defp own_nodes(part, scope, known) do
    find(part, fn node ->
      cond do
        reach(scope, node) != :scope -> :skip
        is_map_key(known, node.data.id) -> :take
        true -> :take_and_continue
      end
    end)
  end

  defp split_known(nodes, known), do: Enum.split_with(nodes, &is_map_key(known, &1.data.id))

  # A node belongs to the one cond whose branches alone use it, and otherwise to the scope. Users
  # come first, so a node's owner is final before it claims its arguments.
  defp with_owners(%__MODULE__{owners: nil, roots: roots, inherited: inherited} = scope) do
    leaves = Composite.flatten_list([roots])
    {nodes, _seen} = Enum.reduce(leaves, {[], inherited}, &users_first/2)
    %{scope | owners: Enum.reduce(nodes, claim(%{}, leaves, :scope), &claim_arguments/2)}
  end

  defp with_owners(scope), do: scope

  defp users_first(%Tensor{data: %Expr{id: id}} = node, {nodes, seen})
       when not is_map_key(seen, id) do
    {nodes, seen} = Enum.reduce(arguments(node), {nodes, Map.put(seen, id, true)}, &users_first/2)
    {[node | nodes], seen}
  end

  defp users_first(_seen_node_or_number, acc), do: acc

  defp claim_arguments(%Tensor{data: %Expr{id: id, op: op}} = node, owners) do
    case {op, Map.fetch!(owners, id), arguments(node)} do
      {:cond, :scope, [pred | rest]} -> owners |> claim([pred], :scope) |> claim(rest, id)
      {_op, owner, arguments} -> claim(owners, arguments, owner)
    end
  end

  defp claim(owners, nodes, claimant) do
    for %Tensor{data: %Expr{id: id}} <- nodes, reduce: owners do
      owners -> Map.update(owners, id, claimant, &if(&1 == claimant, do: &1, else: :scope))
    end
  end

  @doc "The nodes that `node` uses in its own scope, or with `:all` also in those that it holds."
  @spec arguments(Backend.tensor(), :scope | :all) :: [Backend.tensor()]
  def arguments(node, depth \\ :scope)

  # Nx counts a function's parameters among the nodes of the scope around it.
  def arguments(%Tensor{data: %Expr{op: :fun}}, :scope), do: []

  def arguments(node, depth) do
    {_args, reversed} = Tree.apply_args(node, depth, [], &{&1, [&1 | &2]})
    for %Tensor{data: %Expr{}} = argument <- Enum.reverse(reversed), do: argument
  end

  @doc """
  Whether the function also holds a block's default body in the open, which is how Nx
  differentiates a block. It shows by a loop of the same state, or an `eigh` of the same shape and
  options, which is all that a thin SVD has.
  """
  @spec differentiates?(t, term) :: boolean
  def differentiates?(%__MODULE__{outputs: outputs}, body),
    do: not MapSet.disjoint?(landmarks(outputs), landmarks(body))

  defp landmarks(container) do
    for %Tensor{data: %Expr{op: op, args: args}} <- find(container, &choose_landmarks/1),
        into: MapSet.new() do
      case {op, args} do
        {:while, [state | _rest]} -> signature([state])
        {:block, [block, inputs | _rest]} -> {block, signature(Enum.reject(inputs, &is_list/1))}
      end
    end
  end

  defp signature(containers),
    do: containers |> Composite.flatten_list() |> Enum.map(&{&1.type, &1.shape})

  defp choose_landmarks(%Tensor{data: %Expr{op: :while}}), do: :take_and_enter

  defp choose_landmarks(%Tensor{
         data: %Expr{op: :block, args: [%Nx.Block.LinAlg.Eigh{} | _rest]}
       }),
       do: :take_and_continue

  defp choose_landmarks(%Tensor{}), do: :scope

  # Visits each node once. `choose` says whether to take it, and how far to go past it.
  defp find(container, choose) do
    {found, _seen} = Composite.reduce(container, {[], %{}}, &visit(&1, &2, choose))
    Enum.reverse(found)
  end

  defp visit(%Tensor{data: %Expr{id: id}} = node, {found, seen}, choose)
       when not is_map_key(seen, id) do
    seen = Map.put(seen, id, true)

    onward = &Enum.reduce(arguments(node, &1), &2, fn arg, acc -> visit(arg, acc, choose) end)

    case choose.(node) do
      :skip -> {found, seen}
      :take -> {[node | found], seen}
      :scope -> onward.(:scope, {found, seen})
      :take_and_continue -> onward.(:scope, {[node | found], seen})
      :take_and_enter -> onward.(:all, {[node | found], seen})
    end
  end

  defp visit(_seen_node_or_number, acc, _choose), do: acc
end

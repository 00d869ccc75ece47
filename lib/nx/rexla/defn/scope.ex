defmodule Rexla.Defn.Scope do
  @moduledoc false
  # What is known while one closed part of an expression is lowered: the whole function, a
  # loop's condition or body, a block's body, a reducer, or a branch.

  alias Nx.Defn.{Composite, Expr, Tree}
  alias Nx.Tensor
  alias Rexla.{Backend, Builder, Op}
  alias Rexla.Defn.Callbacks

  @enforce_keys [:builder, :roots, :outputs, :callbacks]
  defstruct @enforce_keys ++
              [:parameters, :owners, places: %{}, lowered: %{}, used_arguments: %{}]

  @typedoc "A tuple node lowers to a list."
  @type lowered :: Op.t() | [Op.t()]

  @typedoc """
  `outputs`, `places` and `callbacks` belong to the whole function. Its own scope has no
  `parameters`: it declares each argument when first used, and numbers it in `used_arguments`.
  """
  @type t :: %__MODULE__{
          builder: Builder.t(),
          roots: term,
          outputs: term,
          callbacks: Callbacks.t(),
          places: Rexla.Defn.SourceLines.places(),
          parameters: tuple | nil,
          owners: %{term => :scope | reference} | nil,
          lowered: %{term => lowered},
          used_arguments: %{non_neg_integer => {non_neg_integer, Op.t()}}
        }

  @doc "Runs `fun` in a scope of the same function that has the given `fields`."
  @spec within(t, keyword, (t -> {result, t})) :: {result, t} when result: term
  def within(%__MODULE__{} = scope, fields, fun) do
    shared = [outputs: scope.outputs, places: scope.places, callbacks: scope.callbacks]
    {result, inner} = fun.(struct!(__MODULE__, shared ++ fields))
    {result, %{scope | callbacks: inner.callbacks}}
  end

  @doc """
  The nodes that a branch takes from this scope: parameters, and whatever is also used outside
  its `cond`. The rest is computed only if the branch is taken.
  """
  @spec captures(t, term) :: {[Backend.tensor()], t}
  def captures(%__MODULE__{} = scope, branch) do
    scope = %{
      scope
      | owners: scope.owners || Composite.reduce(scope.roots, %{}, &claim(&1, &2, :scope))
    }

    captures =
      find(branch, fn %Tensor{data: %Expr{id: id, op: op}} ->
        cond do
          op == :constant ->
            :skip

          op == :parameter or scope.owners[id] == :scope or is_map_key(scope.lowered, id) ->
            :take

          true ->
            :scope
        end
      end)

    {captures, scope}
  end

  # A node belongs to the one cond whose branches alone use it, and otherwise to the scope.
  # `Nx.Defn.Tree.scope_ids/1` says the same, but crashes on arguments that are not tensors.
  defp claim(%Tensor{data: %Expr{id: id}} = node, owners, claimant) do
    case owners do
      %{^id => owner} when owner in [:scope, claimant] -> owners
      %{^id => _another_cond} -> claim_arguments(node, Map.put(owners, id, :scope), :scope)
      %{} -> claim_arguments(node, Map.put(owners, id, claimant), claimant)
    end
  end

  defp claim(_number_or_options, owners, _claimant), do: owners

  defp claim_arguments(
         %Tensor{data: %Expr{op: :cond, id: id, args: [[{pred, _} | _], _]}} = node,
         owners,
         :scope
       ),
       do: reduce_arguments(node, :scope, claim(pred, owners, :scope), &claim(&1, &2, id))

  defp claim_arguments(node, owners, owner),
    do: reduce_arguments(node, :scope, owners, &claim(&1, &2, owner))

  defp reduce_arguments(node, depth, acc, fun),
    do: node |> Tree.apply_args(depth, acc, &{&1, fun.(&1, &2)}) |> elem(1)

  @doc """
  Whether the function also holds a block's default body in the open, which is how Nx
  differentiates a block. It shows by a loop of the same state.
  """
  @spec differentiates?(t, term) :: boolean
  def differentiates?(%__MODULE__{outputs: outputs}, body),
    do: not MapSet.disjoint?(loop_states(outputs), loop_states(body))

  defp loop_states(container) do
    for loop <- find(container, &choose_loops/1), into: MapSet.new() do
      [hd(loop.data.args)] |> Composite.flatten_list() |> Enum.map(&{&1.type, &1.shape})
    end
  end

  defp choose_loops(%Tensor{data: %Expr{op: :while}}), do: :take_and_enter
  defp choose_loops(%Tensor{}), do: :scope

  # Visits each node once. `choose` says whether to take it, and how far to go past it.
  defp find(container, choose) do
    {found, _seen} = Composite.reduce(container, {[], %{}}, &visit(&1, &2, choose))
    Enum.reverse(found)
  end

  defp visit(%Tensor{data: %Expr{id: id}} = node, {found, seen}, choose)
       when not is_map_key(seen, id) do
    seen = Map.put(seen, id, true)

    onward = &reduce_arguments(node, &1, &2, fn arg, acc -> visit(arg, acc, choose) end)

    case choose.(node) do
      :skip -> {found, seen}
      :take -> {[node | found], seen}
      :scope -> onward.(:scope, {found, seen})
      :take_and_enter -> onward.(:all, {[node | found], seen})
    end
  end

  defp visit(_seen_node_or_options, acc, _choose), do: acc
end

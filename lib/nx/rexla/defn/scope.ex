defmodule Rexla.Defn.Scope do
  @moduledoc false
  # What is known while one closed part of an expression is lowered: the whole function, a
  # loop's condition or body, a block's body, or a branch.

  alias Nx.Defn.{Composite, Expr, Tree}
  alias Nx.Tensor

  @enforce_keys [:builder, :roots]
  defstruct [:builder, :roots, :parameters, :own_ids, lowered: %{}, used_arguments: %{}]

  @typedoc "A tuple node lowers to a list."
  @type lowered :: Rexla.Op.t() | [Rexla.Op.t()]

  @typedoc """
  The function's own scope has no `parameters`: it declares each argument when first used, and
  numbers it in `used_arguments`.
  """
  @type t :: %__MODULE__{
          builder: Rexla.Builder.t(),
          roots: Nx.Container.t(),
          parameters: tuple | nil,
          own_ids: map | nil,
          lowered: %{term => lowered},
          used_arguments: %{non_neg_integer => {non_neg_integer, Rexla.Op.t()}}
        }

  @doc """
  The nodes that a branch takes from this scope: parameters, and whatever is also used outside
  its `cond`. The rest is computed only if the branch is taken.
  """
  @spec captures(t, Nx.Container.t()) :: {[Tensor.t()], t}
  def captures(%__MODULE__{} = scope, branch) do
    scope = %{scope | own_ids: scope.own_ids || Tree.scope_ids(scope.roots)}
    {captures, _seen} = Composite.reduce(branch, {[], %{}}, &collect(&1, &2, scope))
    {Enum.reverse(captures), scope}
  end

  defp collect(%Tensor{data: %Expr{id: id, op: op}} = node, {captures, seen} = acc, scope) do
    cond do
      op == :constant or is_map_key(seen, id) ->
        acc

      op == :parameter or is_map_key(scope.own_ids, id) or is_map_key(scope.lowered, id) ->
        {[node | captures], Map.put(seen, id, true)}

      true ->
        acc = {captures, Map.put(seen, id, true)}
        node |> Tree.apply_args(:scope, acc, &{&1, collect(&1, &2, scope)}) |> elem(1)
    end
  end

  defp collect(_block_options, acc, _scope), do: acc
end

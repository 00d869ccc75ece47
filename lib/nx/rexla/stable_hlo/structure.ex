defmodule Rexla.StableHLO.Structure do
  @moduledoc false
  # A container with this struct in place of each tensor. Leaves are in JAX's order, in which a
  # map goes by its keys as strings, and a module's parameters and results follow that order.

  alias Nx.Defn.Composite
  alias Rexla.Name

  defstruct [:value, :names, vectorized: []]

  @type leaf :: %__MODULE__{value: term, names: [atom] | nil, vectorized: [atom]}
  @type t :: term

  @doc "Each leaf holds what `value` makes of its tensor and of its position in Nx's order."
  @spec new(term, (Nx.t(), non_neg_integer -> term)) :: t
  def new(container, value) do
    leaf = fn tensor, position ->
      %{names: names, vectorized_axes: axes} = Nx.to_tensor(tensor)

      {%__MODULE__{value: value.(tensor, position), names: names, vectorized: Keyword.keys(axes)},
       position + 1}
    end

    container |> Composite.traverse(0, leaf) |> elem(0)
  end

  @spec leaves(t) :: [leaf]
  def leaves(%__MODULE__{} = leaf), do: [leaf]
  def leaves(structure), do: structure |> children() |> Enum.flat_map(&leaves(elem(&1, 1)))

  @doc "Replaces each leaf with what `fun` makes of it and of the next of `values`."
  @spec fill(t, list, (leaf, term -> term)) :: term
  def fill(structure, values, fun), do: structure |> fill_from(values, fun) |> elem(0)

  defp fill_from(%__MODULE__{} = leaf, [value | values], fun), do: {fun.(leaf, value), values}

  defp fill_from(structure, values, fun) do
    {filled, values} =
      Enum.map_reduce(children(structure), values, fn {key, child}, values ->
        {child, values} = fill_from(child, values, fun)
        {{key, child}, values}
      end)

    {rebuild(structure, filled), values}
  end

  @spec without_values(t) :: t
  def without_values(structure),
    do: fill(structure, leaves(structure), fn leaf, _same -> %{leaf | value: nil} end)

  @doc "The same leaves, with each struct as a map of only the fields that hold any."
  @spec bare(t) :: t
  def bare(%__MODULE__{} = leaf), do: leaf

  def bare(%_{} = struct),
    do:
      for(
        {key, child} <- children(struct),
        leaves(child) != [],
        into: %{},
        do: {key, bare(child)}
      )

  def bare(structure),
    do: rebuild(structure, for({key, child} <- children(structure), do: {key, bare(child)}))

  @doc "The path of each leaf of a `bare/1` structure, and what `value` has there."
  @spec gather(t, term, String.t()) :: [{String.t(), term}]
  def gather(%__MODULE__{}, value, path), do: [{path, value}]
  def gather(nil, _value, _path), do: []

  def gather(%{} = structure, %{} = value, path) when not is_struct(value, Nx.Tensor) do
    given = Map.new(Map.to_list(value), fn {key, child} -> {Name.text(key), child} end)
    expected = for {key, child} <- children(structure), do: {Name.text(key), child}
    extra = if is_struct(value), do: [], else: Map.keys(given) -- Enum.map(expected, &elem(&1, 0))
    if extra != [], do: raise(ArgumentError, "#{path} should not have the key #{hd(extra)}")

    Enum.flat_map(expected, fn {key, child} ->
      unless is_map_key(given, key) or leaves(child) == [],
        do: raise(ArgumentError, "#{path} lacks the key #{key}")

      if is_map_key(given, key), do: gather(child, given[key], "#{path}.#{key}"), else: []
    end)
  end

  def gather(structure, value, path) do
    {expected, given} = {children(structure), children(value)}

    if is_map(structure) or not (is_tuple(value) or is_list(value)) or
         length(expected) != length(given) do
      kind = if is_map(structure), do: "be a map", else: "have #{length(expected)} elements"
      raise ArgumentError, "expected #{path} to #{kind}, got: #{inspect(value, limit: 3)}"
    end

    expected
    |> Enum.zip_with(given, fn {index, child}, {_index, own} ->
      gather(child, own, "#{path}[#{index}]")
    end)
    |> Enum.concat()
  end

  @doc "A `bare/1` structure as a JAX tree."
  @spec to_nesting(t) :: Rexla.Native.nesting()
  def to_nesting(%__MODULE__{}), do: :leaf

  def to_nesting(%{} = map) do
    entries = for {key, child} <- children(map), do: {Name.text(key), to_nesting(child)}

    if Enum.dedup_by(entries, &elem(&1, 0)) != entries,
      do: raise(ArgumentError, "JAX cannot tell these keys apart: #{inspect(Map.keys(map))}")

    {:dictionary, entries}
  end

  def to_nesting(list) when is_list(list), do: {:list, Enum.map(list, &to_nesting/1)}

  def to_nesting(tuple) when is_tuple(tuple),
    do: {:tuple, Enum.map(Tuple.to_list(tuple), &to_nesting/1)}

  def to_nesting(_other), do: :none

  @spec from_nesting(Rexla.Native.nesting()) :: t
  def from_nesting(:leaf), do: %__MODULE__{}
  def from_nesting(:none), do: nil
  def from_nesting({:list, items}), do: Enum.map(items, &from_nesting/1)
  def from_nesting({:tuple, items}), do: List.to_tuple(Enum.map(items, &from_nesting/1))

  def from_nesting({:dictionary, entries}),
    do: Map.new(entries, fn {key, child} -> {key, from_nesting(child)} end)

  defp children(%{} = map),
    do: map |> Map.to_list() |> Enum.sort_by(&{Name.text(elem(&1, 0)), elem(&1, 0)})

  defp children(tuple) when is_tuple(tuple), do: children(Tuple.to_list(tuple))
  defp children(list) when is_list(list), do: Enum.with_index(list, &{&2, &1})
  defp children(_other), do: []

  defp rebuild(%{}, children), do: Map.new(children)
  defp rebuild(tuple, children) when is_tuple(tuple), do: List.to_tuple(rebuild([], children))
  defp rebuild(list, children) when is_list(list), do: Enum.map(children, &elem(&1, 1))
  defp rebuild(other, []), do: other
end

defmodule Rexla.Defn.Signature do
  @moduledoc false
  # Recognises arguments that are exactly like a compiled function's templates, and finds their tensors.
  #
  # Nx's own check sorts and rebuilds every map on each call, which takes a microsecond for each tensor
  # of a model. Whatever is not recognised here is left to it, and so are all errors.

  alias Nx.Tensor

  @enforce_keys [:patterns, :positions]
  defstruct @enforce_keys

  @typep pattern ::
           {:tensor, tuple, Nx.Type.t(), list}
           | {:tuple, [pattern]}
           | {:map, keys :: list, [pattern]}
           | {:struct, module, [pattern]}

  @opaque t :: %__MODULE__{patterns: [pattern], positions: [non_neg_integer]}

  @doc "`used` are positions among the tensors, in Nx's order. Some templates have no signature."
  @spec new(list, [non_neg_integer]) :: t | nil
  def new(templates, used) do
    {patterns, numbers, _count} = patterns(templates, 0)
    found = numbers |> List.flatten() |> Enum.reverse() |> Enum.with_index() |> Map.new()
    %__MODULE__{patterns: patterns, positions: Enum.map(used, &Map.fetch!(found, &1))}
  catch
    :unusual -> nil
  end

  # Each pattern comes with Nx's numbers for its tensors, from `first` on.
  defp patterns(templates, first) do
    {pairs, next} = Enum.map_reduce(templates, first, &pattern/2)
    {patterns, numbers} = Enum.unzip(pairs)
    {patterns, numbers, next}
  end

  defp pattern(%Tensor{shape: shape, type: type, names: names, vectorized_axes: []}, first),
    do: {{{:tensor, shape, type, names}, first}, first + 1}

  defp pattern(%module{} = struct, first) do
    if Nx.LazyContainer.impl_for(struct) != Nx.LazyContainer.Any, do: throw(:unusual)
    {patterns, numbers, next} = patterns(children(struct), first)
    {{{:struct, module, patterns}, numbers}, next}
  end

  defp pattern(tuple, first) when is_tuple(tuple) do
    {patterns, numbers, next} = patterns(Tuple.to_list(tuple), first)
    {{{:tuple, patterns}, numbers}, next}
  end

  defp pattern(map, first) when is_map(map) do
    {sorted, values} = map |> Enum.sort() |> Enum.unzip()
    {pairs, next} = Enum.map_reduce(values, first, &pattern/2)
    by_key = Map.new(Enum.zip(sorted, pairs))
    {patterns, numbers} = Enum.unzip(for key <- Map.keys(map), do: by_key[key])
    {{{:map, Map.keys(map), patterns}, numbers}, next}
  end

  defp pattern(_other, _first), do: throw(:unusual)

  defp children(struct) do
    {_same, children} = Nx.Container.traverse(struct, [], &{&1, [&1 | &2]})
    Enum.reverse(children)
  end

  @doc "The tensors that are used, if these arguments are recognised."
  @spec tensors(t, list) :: [Tensor.t()] | nil
  def tensors(%__MODULE__{patterns: patterns, positions: positions}, args) do
    if found = match_all(patterns, args, []) do
      found = List.to_tuple(found)
      Enum.map(positions, &elem(found, &1))
    end
  end

  defp match_all(_patterns, _args, nil), do: nil
  defp match_all([], [], found), do: found

  defp match_all([pattern | patterns], [arg | args], found),
    do: match_all(patterns, args, match(pattern, arg, found))

  defp match_all(_patterns, _args, _found), do: nil

  defp match(
         {:tensor, shape, type, names},
         %Tensor{shape: shape, type: type, names: names, vectorized_axes: []} = tensor,
         found
       ),
       do: [tensor | found]

  defp match({:map, keys, patterns}, map, found) when is_map(map),
    do: if(Map.keys(map) === keys, do: match_all(patterns, Map.values(map), found))

  defp match({:tuple, patterns}, tuple, found) when is_tuple(tuple),
    do: match_all(patterns, Tuple.to_list(tuple), found)

  defp match({:struct, module, patterns}, %module{} = struct, found),
    do: match_all(patterns, children(struct), found)

  defp match(_pattern, _arg, _found), do: nil
end

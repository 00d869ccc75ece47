defmodule Rexla.Defn.Signature do
  @moduledoc false
  # Recognises arguments that are exactly like a compiled function's templates, and finds their data.
  #
  # Nx's own check sorts and rebuilds every map on each call, which takes a microsecond for each tensor
  # of a model. Whatever is not recognised here is left to it, and so are all errors.

  alias Nx.Tensor
  alias Rexla.Backend

  @enforce_keys [:patterns, :positions]
  defstruct @enforce_keys

  @typep pattern ::
           {:tensor, tuple, Nx.Type.t(), list}
           | {:tuple, nil, [pattern]}
           | {:map, keys :: list, [pattern]}
           | {:struct, module, [pattern]}

  @opaque t :: %__MODULE__{patterns: [pattern], positions: [non_neg_integer]}

  @doc "`used` are positions among the tensors, in Nx's order. Some templates have no signature."
  @spec new(list, [non_neg_integer]) :: t | nil
  def new(templates, used) do
    {patterns, numbers, _count} = patterns(templates, 0)
    found = numbers |> List.flatten() |> Enum.reverse() |> Enum.with_index() |> Map.new()
    {patterns, _seen} = Enum.map_reduce(patterns, %{}, &shared/2)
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
    {{{:tuple, nil, patterns}, numbers}, next}
  end

  defp pattern(map, first) when is_map(map) do
    {sorted, values} = map |> Enum.sort() |> Enum.unzip()
    {pairs, next} = Enum.map_reduce(values, first, &pattern/2)
    by_key = Map.new(Enum.zip(sorted, pairs))
    {patterns, numbers} = Enum.unzip(for key <- Map.keys(map), do: by_key[key])
    {{{:map, Map.keys(map), patterns}, numbers}, next}
  end

  defp pattern(_other, _first), do: throw(:unusual)

  # A model's run pushes all this out of the caches, so equal layers get one pattern to fetch.
  defp shared({kind, tag, patterns}, seen) do
    {patterns, seen} = Enum.map_reduce(patterns, seen, &shared/2)
    first_equal({kind, tag, patterns}, seen)
  end

  defp shared(pattern, seen), do: first_equal(pattern, seen)

  defp first_equal(pattern, seen) do
    seen = Map.put_new(seen, pattern, pattern)
    {Map.fetch!(seen, pattern), seen}
  end

  defp children(struct) do
    {_same, children} = Nx.Container.traverse(struct, [], &{&1, [&1 | &2]})
    Enum.reverse(children)
  end

  @doc "The data of the tensors that are used, if these arguments are recognised."
  @spec data(t, list) :: [binary] | nil
  def data(%__MODULE__{patterns: patterns, positions: positions}, args) do
    if found = match(patterns, args, []), do: data_at(positions, List.to_tuple(found))
  end

  defp data_at([], _found), do: []
  defp data_at([at | rest], found), do: [Backend.bytes(elem(found, at)) | data_at(rest, found)]

  defp match(_patterns, _args, nil), do: nil
  defp match([], [], found), do: found

  defp match(
         [{:tensor, shape, type, names} | patterns],
         [%Tensor{shape: shape, type: type, names: names, vectorized_axes: []} = tensor | args],
         found
       ),
       do: match(patterns, args, [tensor | found])

  defp match([{kind, tag, inner} | patterns], [arg | args], found),
    do: match(patterns, args, match(inner, items(kind, tag, arg), found))

  defp match(_patterns, _args, _found), do: nil

  defp items(:map, keys, map) when is_map(map),
    do: if(Map.keys(map) === keys, do: Map.values(map))

  defp items(:tuple, nil, tuple) when is_tuple(tuple), do: Tuple.to_list(tuple)
  defp items(:struct, module, %module{} = struct), do: children(struct)
  defp items(_kind, _tag, _arg), do: nil
end

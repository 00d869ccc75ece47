defmodule Rexla.Test.Programs.Syntax do
  @moduledoc """
  Generated code as data, which can be run without being compiled, and printed as Elixir.

  Code is a variable, a call or a function, or any other term with code inside it.
  """

  defmodule Var do
    @moduledoc false
    defstruct [:name, :type, :shape, :vectorized_axes]
  end

  defmodule Call do
    @moduledoc false
    defstruct [:module, :name, :args]
  end

  defmodule Fun do
    @moduledoc "Each statement is `{pattern, code}`."
    defstruct [:params, :statements, :result]
  end

  @steps Rexla.Test.Programs.Steps

  def nx(name, args), do: %Call{module: Nx, name: name, args: args}
  def step(name, args), do: %Call{module: @steps, name: name, args: args}

  def evaluate(%Var{name: name}, bindings), do: Map.fetch!(bindings, name)

  def evaluate(%Call{module: module, name: name, args: args}, bindings),
    do: apply(module, name, evaluate(args, bindings))

  def evaluate(%Fun{params: []} = fun, bindings), do: fn -> call(fun, [], bindings) end
  def evaluate(%Fun{params: [_]} = fun, bindings), do: &call(fun, [&1], bindings)
  def evaluate(%Fun{params: [_, _]} = fun, bindings), do: &call(fun, [&1, &2], bindings)
  def evaluate(other, bindings), do: map_inside(other, &evaluate(&1, bindings))

  defp call(%Fun{} = fun, args, bindings) do
    bindings =
      for {pattern, code} <- fun.statements, reduce: bind(bindings, fun.params, args) do
        bindings -> bind(bindings, pattern, evaluate(code, bindings))
      end

    evaluate(fun.result, bindings)
  end

  def bind(bindings, pattern, value) do
    names = Enum.map(leaves(pattern), & &1.name)
    Enum.into(Enum.zip(names, leaves(value)), bindings)
  end

  def leaves(term) when is_struct(term) or is_number(term) or is_atom(term), do: [term]
  def leaves(term), do: Enum.flat_map(children(term), &leaves/1)

  @doc "Every call in `code`, as its name followed by those of the calls whose functions hold it."
  def calls(code, around \\ [])

  def calls(%Call{name: name, args: args}, around) do
    inner =
      Enum.flat_map(
        leaves(args),
        &calls(&1, if(is_struct(&1, Fun), do: [name | around], else: around))
      )

    [[name | around] | inner]
  end

  def calls(%Fun{} = fun, around), do: calls([fun.result | fun.statements], around)
  def calls(other, around), do: Enum.flat_map(children(other), &calls(&1, around))

  def format(code), do: code |> quoted() |> Macro.to_string()

  defp quoted(%Var{name: name}), do: Macro.var(name, nil)
  defp quoted(%Call{module: @steps, name: name, args: args}), do: {name, [], quoted(args)}
  defp quoted(%Call{} = call), do: {{:., [], [call.module, call.name]}, [], quoted(call.args)}

  defp quoted(%Fun{} = fun) do
    lines = for {pattern, code} <- fun.statements, do: {:=, [], quoted([pattern, code])}
    {:fn, [], [{:->, [], [quoted(fun.params), {:__block__, [], lines ++ [quoted(fun.result)]}]}]}
  end

  defp quoted({key, value}), do: {quoted(key), quoted(value)}
  defp quoted(tuple) when is_tuple(tuple), do: {:{}, [], quoted(Tuple.to_list(tuple))}
  defp quoted(%{} = map), do: {:%{}, [], quoted(Enum.sort(map))}
  defp quoted(other), do: map_inside(other, &quoted/1)

  def map_inside(list, fun) when is_list(list), do: Enum.map(list, fun)

  def map_inside(tuple, fun) when is_tuple(tuple),
    do: tuple |> children() |> Enum.map(fun) |> List.to_tuple()

  def map_inside(%{} = map, fun), do: Map.new(map, fn {key, value} -> {key, fun.(value)} end)
  def map_inside(leaf, _fun), do: leaf

  defp children(list) when is_list(list), do: list
  defp children(tuple) when is_tuple(tuple), do: Tuple.to_list(tuple)

  defp children(map) when is_map(map) and not is_struct(map),
    do: for({_key, value} <- Enum.sort(map), do: value)

  defp children(_leaf), do: []
end

defmodule Rexla.Test.Programs.Shrinker do
  @moduledoc "Cuts a failing function down, one step at a time, for as long as it still fails."

  import Rexla.Test.Programs.Syntax

  alias Rexla.Test.Programs.Operations
  alias Rexla.Test.Programs.Syntax.{Call, Fun}

  def shrink(%Fun{result: results} = function, fails?) do
    fewer =
      for var <- Tuple.to_list(results), tuple_size(results) > 1, do: %{function | result: {var}}

    case Enum.find(Enum.reverse(fewer, smaller(function, [])), fails?) do
      nil -> function
      function -> shrink(function, fails?)
    end
  end

  # Each way to make `code` smaller in one place. Those that lose a variable in use merely raise.
  defp smaller(%Fun{statements: statements} = fun, vars) do
    vars = leaves(fun.params) ++ vars

    defined =
      &(Enum.reverse(Enum.flat_map(&1, fn {pattern, _code} -> leaves(pattern) end)) ++ vars)

    in_statements =
      for {{pattern, code}, index} <- Enum.reverse(Enum.with_index(statements)),
          {earlier, [_ | later]} = Enum.split(statements, index),
          in_sight = defined.(earlier),
          others = stand_ins(pattern, code, in_sight) ++ smaller(code, in_sight),
          replacement <- [[] | Enum.map(others, &[{pattern, &1}])],
          do: %{fun | statements: earlier ++ replacement ++ later}

    in_result =
      for result <- smaller(fun.result, defined.(statements)), do: %{fun | result: result}

    one_clause(fun) ++ in_statements ++ in_result
  end

  defp smaller(%Call{args: args} = call, vars),
    do: for(args <- smaller(args, vars), do: %{call | args: args})

  defp smaller([head | tail], vars),
    do: Enum.map(smaller(head, vars), &[&1 | tail]) ++ Enum.map(smaller(tail, vars), &[head | &1])

  defp smaller(tuple, vars) when is_tuple(tuple),
    do: Enum.map(smaller(Tuple.to_list(tuple), vars), &List.to_tuple/1)

  defp smaller(_other, _vars), do: []

  defp one_clause(%Fun{result: {_pred, %Fun{} = branch, %Fun{} = next}} = fun),
    do: for(kept <- [branch, next], do: %{kept | statements: fun.statements ++ kept.statements})

  defp one_clause(_fun), do: []

  defp stand_ins(pattern, code, in_sight) do
    if Enum.all?(calls(code), &(hd(&1) == :fit)),
      do: [],
      else: for(var <- Enum.take(in_sight, 3), do: made_from(var, pattern))
  end

  defp made_from(var, %{type: type, shape: shape, vectorized_axes: axes}),
    do: Operations.fit(var, type, shape, axes)

  defp made_from(var, container), do: map_inside(container, &made_from(var, &1))
end

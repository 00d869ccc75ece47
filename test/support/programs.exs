for file <- ~w(syntax steps draw operations generator interpreter shrinker),
    do: Code.require_file("programs/#{file}.exs", __DIR__)

defmodule Rexla.Test.Programs do
  @moduledoc "Runs a generated Nx program compiled and eagerly, and compares all that can be seen."

  alias Rexla.Test.Hooks
  alias Rexla.Test.Programs.{Interpreter, Shrinker, Syntax}

  @doc """
  Gives `:same`, or `{:different, text}`. A few of Nx's traces are malformed, and raise either way:
  those give `{:skipped, text}`.
  """
  def compare({arguments, function}) do
    {args, fun} = Syntax.evaluate({arguments, function}, %{})
    eager = outcome(fn -> Interpreter.run(Nx.Defn.debug_expr_apply(fun, [args]), [args]) end)
    compiled = outcome(fn -> Rexla.jit_apply(fun, [args], cache: false, timeout: 60_000) end)

    case {eager, compiled} do
      {{:ok, eager}, {:ok, compiled}} -> difference(eager, compiled, function.result)
      {{:raised, error}, {:raised, _error}} -> {:skipped, error}
      {{:raised, error}, _compiled} -> {:different, "Only the eager run raised:\n#{error}"}
      {_eager, {:raised, error}} -> {:different, "Only the compiled run raised:\n#{error}"}
    end
  end

  @doc "A smaller program that differs too."
  def shrink({arguments, function}),
    do: {arguments, Shrinker.shrink(function, &match?({:different, _}, compare({arguments, &1})))}

  @doc "The program as a script."
  def format({arguments, function}) do
    """
    import Rexla.Test.Programs.Steps
    args = #{Syntax.format(arguments)}
    fun = #{Syntax.format(function)}
    Rexla.jit_apply(fun, [args])
    """
  end

  defp outcome(run) do
    {:ok, {run.(), Hooks.observed()}}
  rescue
    error ->
      Hooks.observed()
      {:raised, Exception.format(:error, error, __STACKTRACE__)}
  end

  defp difference({eager, eager_calls}, {compiled, compiled_calls}, vars) do
    [eager, compiled, vars] = Enum.map([eager, compiled, vars], &Enum.reverse(Tuple.to_list(&1)))
    results = Enum.zip([Enum.map(vars, & &1.name), eager, compiled])

    [eager_calls, compiled_calls] = Enum.map([eager_calls, compiled_calls], &by_label/1)
    labels = eager_calls |> Map.merge(compiled_calls) |> Map.keys()
    calls = for label <- labels, do: {label, eager_calls[label], compiled_calls[label]}

    case Enum.find(results ++ calls, fn {_name, x, y} -> x !== y and visible(x) != visible(y) end) do
      nil ->
        :same

      {name, x, y} ->
        {:different, "#{inspect(name)} is eagerly\n#{inspect(x)}\nand compiled\n#{inspect(y)}"}
    end
  end

  defp by_label(calls) do
    for {{_number, order} = label, values} <- Enum.group_by(calls, &elem(&1, 0), &elem(&1, 1)),
        into: %{},
        do: {label, if(order == :ordered, do: values, else: Enum.sort_by(values, &visible/1))}
  end

  # Neither the bits of a NaN nor the sign of a sum's zero are specified.
  defp visible(%Nx.Tensor{} = tensor), do: {Nx.to_template(tensor), Nx.to_flat_list(tensor)}
  defp visible(container), do: Syntax.map_inside(container, &visible/1)
end

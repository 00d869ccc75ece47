defmodule Rexla.Defn.Retrace do
  @moduledoc false
  # Traces functions again, this time with their source lines, for pictures and profiles.

  alias Rexla.{Computation, Defn, Native, Portable}
  alias Rexla.Defn.{Expression, Interception, SourceLines, Wrappers}

  @doc "The graph of a function, or the executable of one that has been compiled."
  @spec function(function, list) :: Computation.t() | reference
  def function(fun, args) do
    Rexla.Application.ensure_started()

    case Wrappers.inside(fun) do
      %Defn{executable: executable, stored: stored} ->
        twin(executable) || Portable.executable(executable, stored)

      inner ->
        unless is_function(fun, length(args)) do
          raise ArgumentError,
                "expected #{elem(Function.info(fun, :arity), 1)} arguments for #{inspect(inner)}, got #{length(args)}"
        end

        graph(inner, args, [], :default)
    end
  end

  @doc "A twin with source lines for each of the executables that is in the cache."
  @spec executables([Native.identity()]) :: %{Native.identity() => reference | nil}
  def executables(identities) do
    wanted = MapSet.new(identities)

    for executable <- Defn.executables(),
        Native.is_here(executable),
        identity = Native.executable_identity(executable),
        identity in wanted,
        into: %{},
        do: {identity, twin(executable)}
  end

  defp twin(executable) do
    with {fun, templates, hooks, checks, precision} <- Defn.origin(executable) do
      computation = graph(fun, templates, hooks, precision)
      Native.compile(Computation.with_checks(computation, checks).ref)
    end
  catch
    # It may depend on the process that first traced it. What was measured is still worth having.
    _kind, _reason -> nil
  end

  defp graph(fun, args, hooks, precision) do
    {key, vars, trace, _options} = Interception.intercept(fun, args, [])
    {expressions, lines} = SourceLines.gather(key, vars, trace)
    expressions |> Expression.lower(hooks, lines, precision) |> elem(0)
  end
end

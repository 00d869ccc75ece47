defmodule Rexla.Graph do
  @moduledoc """
  Draws computations, as SVG or as DOT. Neither needs Graphviz.

  A source is a `Rexla.Computation`, a `Rexla.Executable`, an export, StableHLO or HLO as a binary,
  or a numerical function with its arguments, which may be templates.

  ## Options

    * `:jit` - `true`, the default, draws the optimised graph with its fusions, and `false` the
      graph as it was written. An executable has only the optimised one, and a module that cannot
      run only the written one.

  ## Examples

      iex> builder = Rexla.Builder.new("wave")
      iex> x = Rexla.Op.parameter(builder, 0, Rexla.Shape.make_shape({:f, 32}, {8}), "x")
      iex> computation = x |> Rexla.Op.sin() |> Rexla.Op.exp() |> Rexla.Builder.build()
      iex> Rexla.Graph.to_svg(computation) =~ "fusion"
      true
      iex> Rexla.Graph.to_dot(computation, [], jit: false) =~ "fusion"
      false

  """

  alias Rexla.{Computation, Executable, Native}

  @type source :: Computation.t() | Executable.t() | struct | binary | function
  @type options :: [jit: boolean]

  @doc "The picture as SVG."
  @spec to_svg(source, list, options) :: String.t()
  def to_svg(source, args \\ [], options \\ []), do: Native.to_svg(graph(source, args, options))

  @doc "The picture as DOT."
  @spec to_dot(source, list, options) :: String.t()
  def to_dot(source, args \\ [], options \\ []), do: Native.to_dot(graph(source, args, options))

  @doc "Writes `to_svg/3` to a file."
  @spec write_svg(Path.t(), source, list, options) :: :ok
  def write_svg(path, source, args \\ [], options \\ []),
    do: File.write!(path, to_svg(source, args, options))

  @doc "Writes `to_dot/3` to a file."
  @spec write_dot(Path.t(), source, list, options) :: :ok
  def write_dot(path, source, args \\ [], options \\ []),
    do: File.write!(path, to_dot(source, args, options))

  defp graph(source, args, options) do
    case {source, Keyword.validate!(options, jit: true)[:jit]} do
      {%Executable{}, _jit} ->
        Executable.computation(source).ref

      {_source, true} ->
        written = as_written(source, args)
        {_ops, _bytes, _flops, runs?} = Native.census(written)
        if runs?, do: written |> Native.compile() |> Native.optimized() |> elem(0), else: written

      {_source, false} ->
        as_written(source, args)

      {_source, other} ->
        raise ArgumentError, "expected :jit to be a boolean, got: #{inspect(other)}"
    end
  end

  defp as_written(%Computation{ref: ref}, []), do: ref
  defp as_written(%{computation: %Computation{ref: ref}}, []), do: ref
  defp as_written(bytes, []) when is_binary(bytes), do: Computation.parse!(bytes).ref

  if Mix.Project.config()[:nx_source] != :none do
    defp as_written(fun, args) when is_function(fun, length(args)) do
      {computation, _used, _callbacks} =
        fun |> Nx.Defn.debug_expr_apply(args) |> Rexla.Defn.Expression.lower()

      computation.ref
    end
  end

  defp as_written(source, args) do
    raise ArgumentError,
          "expected a computation, an executable, a module, or (with Nx) a function and its arguments, " <>
            "got: #{inspect(source)} with arguments #{inspect(args)}"
  end
end

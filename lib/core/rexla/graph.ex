defmodule Rexla.Graph do
  @moduledoc """
  Draws computations: as SVG, as DOT, or as a viewer in one HTML file. None needs Graphviz.

  A source is a `Rexla.Computation`, a `Rexla.Executable`, an export, StableHLO or HLO as a binary,
  or a numerical function, jitted or not, with its arguments, which may be templates.

  ## Options

    * `:jit` - `true`, the default, draws the optimised graph with its fusions, and `false` the
      graph as it was written. A module that has been optimised already, or that cannot run, is
      drawn as it is.
    * `:primary` - draws only what is around one op. Give its name, such as `"fusion.3"` or
      `"while.2/body/add.1"`, or text from its source, such as `"model.ex:12"` or a layer's name.
    * `:width` - how many edges from the primary op to go; 3 by default. Without `:primary`, it
      goes out from the op that is estimated to cost most.
    * `:metadata` - writes each op's source line and layer in its box, and not only in its tooltip.
    * `:merge_fusions` - draws each fusion as one node.

  The viewer opens with these options, and the reader can change them.

  ## Examples

      iex> builder = Rexla.Builder.new("wave")
      iex> x = Rexla.Op.parameter(builder, 0, Rexla.Shape.make_shape({:f, 32}, {8}), "x")
      iex> computation = x |> Rexla.Op.sin() |> Rexla.Op.exp() |> Rexla.Builder.build()
      iex> Rexla.Graph.to_svg(computation, [], merge_fusions: true) =~ "sin, exp"
      true
      iex> Rexla.Graph.to_dot(computation, [], jit: false) =~ "fusion"
      false

  """

  alias Rexla.{AtomicFile, Computation, Executable, Instruction, Native}
  alias Rexla.Graph.{Display, Drawable, Source}

  @type source :: Computation.t() | Executable.t() | struct | binary | function
  @type options :: [
          jit: boolean,
          primary: String.t(),
          width: non_neg_integer,
          metadata: boolean,
          merge_fusions: boolean
        ]

  @doc """
  Shows the viewer: inline in Livebook if Kino is there, or else in the desktop's browser. Where
  there is no browser, it prints the path of the file.

      iex> negation = Rexla.Sketch.computation([[1, 2]], &Rexla.Op.negate/1)
      iex> Rexla.Graph.show(negation)
      :ok

  """
  @spec show(source, list, options) :: :ok
  def show(source, args \\ [], options \\ []), do: Display.show(to_html(source, args, options))

  @doc """
  The picture as SVG.

      iex> negation = Rexla.Sketch.computation([[1, 2]], &Rexla.Op.negate/1)
      iex> Rexla.Graph.to_svg(negation, [], jit: false) =~ ">ROOT negate.1</text>"
      true

  """
  @spec to_svg(source, list, options) :: String.t()
  def to_svg(source, args \\ [], options \\ []), do: draw(source, args, options, &Native.to_svg/2)

  @doc """
  The picture as DOT.

      iex> negation = Rexla.Sketch.computation([[1, 2]], &Rexla.Op.negate/1)
      iex> Rexla.Graph.to_dot(negation, [], jit: false) =~ "n_0 -> n_1"
      true

  """
  @spec to_dot(source, list, options) :: String.t()
  def to_dot(source, args \\ [], options \\ []), do: draw(source, args, options, &Native.to_dot/2)

  @doc """
  The viewer, as a page that works offline.

      iex> negation = Rexla.Sketch.computation([[1, 2]], &Rexla.Op.negate/1)
      iex> Rexla.Graph.to_html(negation) =~ "negate.1"
      true

  """
  @spec to_html(source, list, options) :: String.t()
  def to_html(source, args \\ [], options \\ []) do
    {source, jit, view} = open!(source, args, options)
    Native.to_html(source.written, Source.optimized(source), jit, view)
  end

  @doc """
  Writes `to_svg/3` to a file.

      iex> negation = Rexla.Sketch.computation([[1, 2]], &Rexla.Op.negate/1)
      iex> path = Path.join(System.tmp_dir!(), "rexla_example.svg")
      iex> Rexla.Graph.write_svg(path, negation)
      iex> String.starts_with?(File.read!(path), "<svg")
      true

  """
  @spec write_svg(Path.t(), source, list, options) :: :ok
  def write_svg(path, source, args \\ [], options \\ []),
    do: AtomicFile.write!(path, to_svg(source, args, options))

  @doc """
  Writes `to_dot/3` to a file.

      iex> negation = Rexla.Sketch.computation([[1, 2]], &Rexla.Op.negate/1)
      iex> path = Path.join(System.tmp_dir!(), "rexla_example.dot")
      iex> Rexla.Graph.write_dot(path, negation)
      iex> String.starts_with?(File.read!(path), "digraph")
      true

  """
  @spec write_dot(Path.t(), source, list, options) :: :ok
  def write_dot(path, source, args \\ [], options \\ []),
    do: AtomicFile.write!(path, to_dot(source, args, options))

  @doc """
  Writes `to_html/3` to a file.

      iex> negation = Rexla.Sketch.computation([[1, 2]], &Rexla.Op.negate/1)
      iex> path = Path.join(System.tmp_dir!(), "rexla_example.html")
      iex> Rexla.Graph.write_html(path, negation)
      iex> String.starts_with?(File.read!(path), "<!doctype html>")
      true

  """
  @spec write_html(Path.t(), source, list, options) :: :ok
  def write_html(path, source, args \\ [], options \\ []),
    do: AtomicFile.write!(path, to_html(source, args, options))

  @doc """
  How a source compiles, as text: why ops stay out of the fusions that read them, and then each
  fusion's loop nest and schedule.

  `code: :ir` adds each fusion's vector IR, and `code: :machine` its machine code for this host.

      iex> negation = Rexla.Sketch.computation([[1, 2]], &Rexla.Op.negate/1)
      iex> Rexla.Graph.explain(negation) =~ "%1 = s32 negate(%0)"
      true

  """
  @spec explain(source, list, code: :none | :ir | :machine) :: String.t()
  def explain(source, args \\ [], options \\ [])

  def explain(source, [{name, _} | _] = options, [])
      when is_atom(name) and not is_function(source),
      do: explain(source, [], options)

  def explain(source, args, options) do
    code = Keyword.validate!(options, code: :none)[:code]
    code in [:none, :ir, :machine] or refuse(:code, ":none, :ir or :machine", code)
    source = source!(source, args)
    Native.explain(source.written || source.optimized, code)
  end

  defp draw(source, args, options, writer) do
    case open!(source, args, options) do
      {source, true, view} -> writer.(Source.optimized(source) || source.written, view)
      {source, false, view} -> writer.(source.written || Source.optimized(source), view)
    end
  end

  # What takes no arguments may have its options in their place.
  defp open!(source, [{name, _} | _] = options, [])
       when is_atom(name) and not is_function(source),
       do: open!(source, [], options)

  defp open!(source, args, options) do
    defaults = [jit: true, primary: nil, width: nil, metadata: nil, merge_fusions: nil]
    options = Keyword.validate!(options, defaults)
    Enum.each(options, &check!/1)
    {jit, view} = Keyword.pop!(options, :jit)
    {source!(source, args), jit != false, Instruction.fields(:view, view)}
  end

  defp source!(source, args) do
    Drawable.source(source, args) ||
      raise ArgumentError,
            "expected a computation, an executable, a module, or (with Nx) a function and its " <>
              "arguments, got: #{inspect(source)} with arguments #{inspect(args)}"
  end

  defp check!({_name, nil}), do: :ok

  defp check!({:primary, op}),
    do: (is_binary(op) and String.valid?(op)) or refuse(:primary, "a string", op)

  defp check!({:width, n}), do: n in 0..0xFFFFFFFF or refuse(:width, "a count of edges", n)
  defp check!({name, flag}), do: is_boolean(flag) or refuse(name, "a boolean", flag)

  @spec refuse(atom, String.t(), term) :: no_return
  defp refuse(name, expected, got),
    do: raise(ArgumentError, "expected #{inspect(name)} to be #{expected}, got: #{inspect(got)}")
end

defmodule Mix.Tasks.Rexla.Graph do
  @shortdoc "Draws a StableHLO or HLO module"

  @moduledoc """
  Draws StableHLO as text or bytecode, a `jax.export` file, or HLO text.

      mix rexla.graph FILE [-o OUT] [OPTIONS]

  `OUT` ends in `.svg`, `.dot` or `.html`. Without it, the viewer opens in a browser.

  ## Options

    * `--output OUT`, `-o OUT` - the file to write.
    * `--no-jit` - draws the graph as it is written, not optimised.
    * `--primary OP` - draws only what is around the op of that name or source line.
    * `--width N` - how many edges from the primary op to go. The default is 3.
    * `--metadata` - writes each op's source in its box.
    * `--merge-fusions` - draws each fusion as one node.

  """

  use Mix.Task

  import Mix.Rexla

  alias Rexla.Graph

  @requirements ["app.config"]
  @switches [output: :string, jit: :boolean, primary: :string, width: :integer] ++
              [metadata: :boolean, merge_fusions: :boolean]

  @impl true
  @spec run([String.t()]) :: :ok
  def run(arguments) do
    case OptionParser.parse!(arguments, strict: @switches, aliases: [o: :output]) do
      {options, [path]} ->
        {output, options} = Keyword.pop(options, :output)
        draw = writer(output)
        {:ok, _started} = Application.ensure_all_started(:rexla)

        with_progress("Drawing #{path}", fn ->
          about(path, fn -> draw.(File.read!(path), options) end)
        end)

      _other ->
        Mix.raise("usage: mix rexla.graph FILE [-o OUT]")
    end
  end

  defp writer(nil), do: &Graph.show(&1, [], &2)

  defp writer(output) do
    case String.downcase(Path.extname(output)) do
      ".svg" -> &Graph.write_svg(output, &1, [], &2)
      dot when dot in [".dot", ".gv"] -> &Graph.write_dot(output, &1, [], &2)
      html when html in [".html", ".htm"] -> &Graph.write_html(output, &1, [], &2)
      _other -> Mix.raise("expected the output to end in .svg, .dot or .html, got: #{output}")
    end
  end
end

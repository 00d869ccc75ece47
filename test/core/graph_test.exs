defmodule Rexla.GraphTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Graphs

  alias Rexla.{Builder, Graph, Op}

  doctest Graph

  defp layer(builder, x) do
    Builder.with_location(builder, [file: "net.ex", line: 12], fn ->
      x |> Op.dot(x, :default) |> Op.add(Op.constant_r0(builder, 7, {:s, 32}))
    end)
  end

  # The text of every element, once the SVG has been through a real XML parser.
  defp texts(svg) do
    Mix.ensure_application!(:xmerl)

    collect = fn
      {:characters, text}, _at, texts -> [to_string(text) | texts]
      _event, _at, texts -> texts
    end

    {:ok, texts, _rest} =
      apply(:xmerl_sax_parser, :stream, [svg, [event_fun: collect, event_state: []]])

    texts
  end

  test "the optimised graph has its fusion, its constants inline, and its source lines" do
    texts = [shape({2, 2})] |> compile(fn b, [x] -> layer(b, x) end) |> Graph.to_svg() |> texts()
    assert ["parameter 0: p0", "kind=loop", "operand 1 = 7", "s32[2,2]"] -- texts == []
    assert Enum.any?(texts, &(&1 =~ ~r/\Adot\.\d+\n.*net\.ex:12\z/s))
  end

  test "a loop is a box around its condition and its body" do
    condition = computation([shape({})], fn _, [x] -> Op.less(x, x) end)
    body = computation([shape({})], fn _, [x] -> Op.negate(x) end)
    loop = computation([shape({})], fn _, [x] -> Op.abs(Op.while(condition, body, x)) end)

    assert ["while.1", "condition: test", "body: test"] --
             texts(Graph.to_svg(loop, [], jit: false)) == []

    assert Graph.to_dot(loop, [], jit: false) =~ "n_1_1_1 -> n_2 [ltail=cluster_n_1];"
  end

  test "names stay text" do
    builder = Builder.new("</svg>")
    hostile = Builder.build(Op.parameter(builder, 0, shape({}), ~s(<b>&amp;"\\N\0)))

    assert ["</svg>", ~S(ROOT parameter 0: <b>&amp;"\N\u{0})] -- texts(Graph.to_svg(hostile)) ==
             []

    assert Graph.to_dot(hostile) =~ ~S(label="ROOT parameter 0: <b>&amp;amp;\"\\N\\u{0}\ns32[]")
  end

  test "a deep graph with a widely shared value is drawn, with stubs for its long edges" do
    deep =
      computation([shape({})], fn _, [x] ->
        Enum.reduce(1..600, x, fn _, y -> Op.subtract(y, x) end)
      end)

    texts = texts(Graph.to_svg(deep, [], jit: false))
    assert "ROOT subtract.600" in texts
    assert Enum.count(texts, &(&1 == "parameter 0: p0")) > 500
  end

  @tag :tmp_dir
  test "pictures are written to files", %{tmp_dir: folder} do
    computation = computation([shape({2, 2})], fn b, [x] -> layer(b, x) end)
    assert Graph.write_svg("#{folder}/a.svg", computation) == :ok
    assert Graph.write_dot("#{folder}/a.dot", computation) == :ok
    assert File.read!("#{folder}/a.svg") == Graph.to_svg(computation)
    assert File.read!("#{folder}/a.dot") == Graph.to_dot(computation)
  end

  test "a source that cannot be drawn is named" do
    assert_raise ArgumentError, ~r/got: :nothing/, fn -> Graph.to_svg(:nothing) end
  end
end

defmodule Rexla.GraphTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Graphs
  import Rexla.Test.Pictures

  alias Rexla.{Builder, Graph, Op}

  defp layer(builder, x) do
    Builder.with_location(builder, [file: "net.ex", line: 12], fn ->
      x |> Op.dot(x, :default) |> Op.add(Op.constant_r0(builder, 7, {:s, 32}))
    end)
  end

  test "the optimised graph has its fusion, its constants inline, and its source lines" do
    texts = [shape({2, 2})] |> compile(fn b, [x] -> layer(b, x) end) |> Graph.to_svg() |> texts()
    assert ["parameter 0: p0", "kind=loop", "operand 1 = 7", "s32[2,2]"] -- texts == []
    assert Enum.any?(texts, &(&1 =~ ~r/\Areduce\.\d+\n.*net\.ex:12\z/s))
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
    assert Enum.any?(texts, &(&1 =~ ~r/^also to subtract.13 and 58\d more$/))
  end

  @tag :tmp_dir
  test "pictures are written to files", %{tmp_dir: folder} do
    computation = computation([shape({2, 2})], fn b, [x] -> layer(b, x) end)
    assert Graph.write_svg("#{folder}/a.svg", computation) == :ok
    assert Graph.write_dot("#{folder}/a.dot", computation) == :ok
    assert File.read!("#{folder}/a.svg") == Graph.to_svg(computation)
    assert File.read!("#{folder}/a.dot") == Graph.to_dot(computation)
  end

  defp drawn(source, options) do
    for text <- texts(Graph.to_svg(source, [], options)),
        [name] <- [Regex.run(~r/\A(?:ROOT )?\K(?:[a-z_]+\.\d+|parameter \d+.*)\z/, text)],
        not String.contains?(name, "\n"),
        do: name
  end

  test "a primary op is found by name or by source, and drawn with what is within the width" do
    around = &Enum.sort(drawn(network(), jit: false, primary: &1, width: &2))
    assert around.("tanh.3", 0) == ["tanh.3"]
    assert around.("net.ex:12", 1) == ["dot.2", "tanh.3", "tuple.5"]
    assert around.("net.ex:1", 1) == ["dot.2", "parameter 0: network", "parameter 1: w", "tanh.3"]
    assert drawn(network(), jit: false, width: 0) == ["dot.2"]

    assert drawn(network(), primary: "fusion.2/tanh.3", width: 0, merge_fusions: true)
           |> Enum.sort() == ["fusion.2", "tanh.3"]
  end

  test "a neighbourhood does not spread through a shared weight" do
    assert length(drawn(deep(100), jit: false, primary: "net.ex:1", width: 3)) < 15
  end

  test "metadata and merged fusions" do
    refute "net.ex:12" in texts(Graph.to_svg(network()))
    merged = texts(Graph.to_svg(network(), merge_fusions: true, metadata: true))
    assert ["dot, tanh", "network", "net.ex:1", "net.ex:12"] -- merged == []
    refute "tanh.3" in merged
  end

  test "an executable is drawn before and after optimisation" do
    executable = compile([shape({2, 2})], fn b, [x] -> layer(b, x) end)
    assert Graph.to_dot(executable) =~ "fusion"
    refute Graph.to_dot(executable, jit: false) =~ "fusion"
  end

  test "what XLA has optimised is drawn as it is, with its simple reducers inline" do
    fused = """
    HloModule m
    inner { p = f32[4] parameter(0) ROOT e = f32[4] exponential(p) }
    minus { a = f32[] parameter(0) b = f32[] parameter(1) ROOT d = f32[] subtract(a, b) }
    ENTRY e {
      x = f32[4] parameter(0)
      f = f32[4] fusion(x), kind=kLoop, calls=inner
      s = f32[4] sine(f), metadata={op_name="jit(f)/sin" source_file="f.py" source_line=7}
      zero = f32[] constant(0)
      ROOT r = f32[] reduce(s, zero), dimensions={0}, to_apply=minus
    }
    """

    assert Graph.to_svg(fused) == Graph.to_svg(fused, jit: false)

    assert ["inner", "with=subtract", "jit(f)/sin", "f.py:7"] --
             texts(Graph.to_svg(fused, metadata: true)) == []

    plain = "\nENTRY e { x = f32[4] parameter(0) ROOT s = f32[4] sine(x) }"
    assert Graph.to_dot("HloModule m" <> plain) =~ "fusion"
    refute Graph.to_dot("HloModule m, is_scheduled=true" <> plain) =~ "fusion"
  end

  @tag :graphviz
  @tag :tmp_dir
  test "Graphviz takes every DOT file without a word, and shows names as they are", %{
    tmp_dir: folder
  } do
    long =
      computation([shape({})], fn b, [x] ->
        at(b, 1, String.duplicate("😀&", 9000), fn -> Op.abs(x) end)
      end)

    wide =
      computation([shape({})], fn b, _ ->
        Op.tuple(b, Enum.map(1..3000, &Op.constant_r0(b, &1, {:s, 32})))
      end)

    samples =
      for path <- Path.wildcard("native/formats/tests/formats/samples/*.{mlir,hlo}"),
          do: File.read!(path)

    whole =
      for source <- [long, wide, deep(30) | samples], jit <- [true, false], do: {source, jit: jit}

    for {source, view} <- whole ++ Enum.map(views(), &{network(hostile()), &1}) do
      Graph.write_dot("#{folder}/graph.dot", source, [], view)

      assert System.cmd("dot", ~w(-Tsvg -O graph.dot), cd: folder, stderr_to_stdout: true) ==
               {"", 0}

      assert texts(Graph.to_svg(source, [], view)) != []
    end

    by_graphviz = String.replace(File.read!("#{folder}/graph.dot.svg"), ~r/<!DOCTYPE.*?>/s, "")
    assert hostile() in texts(by_graphviz)
    assert hostile() in texts(Graph.to_svg(network(hostile())))
  end

  test "bad sources and options are named" do
    assert_raise ArgumentError, ~r/got: :nothing/, fn -> Graph.to_svg(:nothing) end

    for {options, message} <- [
          {[primary: "add.99"], ~s(no op is named "add.99")},
          {[primary: :add], ":primary to be a string"},
          {[width: -1], ":width to be a count"},
          {[metadata: 1], ":metadata to be a boolean"},
          {[colour: true], "unknown keys [:colour]"}
        ],
        draw <- [&Graph.to_svg/3, &Graph.to_dot/3, &Graph.to_html/3] do
      assert assert_raise(ArgumentError, fn -> draw.(network(), [], options) end).message =~
               message
    end
  end

  test "calls that multiply past the limit are refused" do
    twice = fn inner ->
      computation([shape({})], fn b, [x] -> Op.call(b, [Op.call(b, [x], inner)], inner) end)
    end

    huge =
      Enum.reduce(1..18, computation([shape({})], fn _, [x] -> Op.abs(x) end), fn _, inner ->
        twice.(inner)
      end)

    assert_raise RuntimeError, ~r/the limit is 500000/, fn -> Graph.to_dot(huge, jit: false) end
  end
end

defmodule Rexla.GuideTest do
  # Changes the working directory.
  use ExUnit.Case, async: false

  import ExUnit.CaptureIO
  import Rexla.Test.Graphs

  alias Rexla.Npy
  alias Rexla.Test.{Environment, Peer, Snippets}

  @moduletag :tmp_dir

  @root File.cwd!()
  @pages ["README.md", "CONTRIBUTING.md" | Path.wildcard("docs/*.{md,livemd}")]
  @with_own_test ~w(README.md docs/building-graphs.md docs/from-exla.md docs/pictures.md) ++
                   ~w(docs/production.md docs/stablehlo.md docs/tour.livemd)

  setup %{tmp_dir: folder} do
    Environment.put(%{"TMPDIR" => folder, "DISPLAY" => nil, "WAYLAND_DISPLAY" => nil})
    {:ok, read: &File.read!(Path.join(folder, &1))}
  end

  # Gives the last Elixir snippet's value, and all that was printed.
  defp run(page, folder) do
    start = %{value: nil, binding: [], env: Code.env_for_eval([])}
    snippets = Snippets.of(page)
    with_io(fn -> File.cd!(folder, fn -> Enum.reduce(snippets, start, &step/2).value end) end)
  end

  # test/install runs these, outside any project.
  defp step({"elixir", "Mix.install" <> _rest}, state), do: state

  defp step({"elixir", "config " <> _rest = code}, state),
    do: %{state | value: Config.Reader.eval!("config.exs", "import Config\n" <> code)}

  defp step({"elixir", code}, state) do
    quoted = Code.string_to_quoted!(code)
    {value, binding, env} = Code.eval_quoted_with_env(quoted, state.binding, state.env)
    %{value: value, binding: binding, env: env}
  end

  defp step({"sh", code}, state) do
    for line <- String.split(String.replace(code, ~r/ +#.*/, ""), "\n", trim: true),
        do: line |> String.split() |> Enum.drop_while(&(&1 =~ "=")) |> command()

    state
  end

  defp step({"python", code}, state) do
    if Peer.available?(), do: assert(Peer.python(["-c", code]) =~ "[0.5]")
    state
  end

  defp step({"rust", code}, state) do
    sources = Path.wildcard("#{@root}/native/*/{src,tests}/**/*.rs")
    squeeze = &Enum.join(String.split(&1), " ")
    assert Enum.any?(sources, &(squeeze.(File.read!(&1)) =~ squeeze.(code))), code
    state
  end

  defp step({"text", _output}, state), do: state

  defp command(["mix", task | arguments]), do: Mix.Task.rerun(task, arguments)

  # These run this very suite, or take minutes. CI runs those of the README.
  defp command(["make", target | _variables]),
    do: assert(File.read!("#{@root}/Makefile") =~ ~r/^#{target}:/m)

  for page <- @pages -- @with_own_test do
    if Enum.any?(Snippets.of(page), &(elem(&1, 1) =~ "Nx.")), do: @tag(:nx)

    test "the snippets of #{page} run", %{tmp_dir: folder} do
      assert {_value, ""} = run(unquote(page), folder)
    end
  end

  test "each link leads to a file, and to a heading in it" do
    for page <- @pages,
        [_link, target] <- Regex.scan(~r/(?:\]\(|src=")(?!https:)([^)"]+)/, File.read!(page)) do
      [file | heading] = String.split(target, "#")
      text = File.read!(if file == "", do: page, else: Path.expand(file, Path.dirname(page)))
      titles = for [_line, title] <- Regex.scan(~r/^#+ (.*)/m, text), do: anchor(title)
      assert heading -- titles == [], "#{page} links to #{target}"
    end
  end

  defp anchor(title),
    do: title |> String.downcase() |> String.replace(~r/[^\w -]/, "") |> String.replace(" ", "-")

  test "the guide to building graphs draws the picture that it shows", context do
    run("docs/building-graphs.md", context.tmp_dir)
    assert context.read.("roots.svg") == File.read!("docs/pictures/roots.svg")
  end

  @tag :nx
  test "the README computes and draws a softmax", context do
    run("README.md", context.tmp_dir)
    assert context.read.("softmax.svg") =~ "fusion"
  end

  @tag :nx
  test "the configuration for EXLA's users makes Rexla the default", %{tmp_dir: folder} do
    {[nx: settings], _output} = run("docs/from-exla.md", folder)

    assert Map.new(settings) == %{
             default_backend: Rexla.Backend,
             default_defn_options: [compiler: Rexla]
           }
  end

  @tag :nx
  test "the guide to production serves a request", %{tmp_dir: folder} do
    {scores, _output} = run("docs/production.md", folder)
    assert apply(Nx, :to_flat_list, [scores]) == [5.0]
  end

  @tag :nx
  test "the guide to StableHLO exports, and runs files", %{tmp_dir: folder} = context do
    File.write!("#{folder}/x.npy", Npy.encode(buffer({[2.0, 2.0], {1, 2}, {:f, 32}})))
    run("docs/stablehlo.md", folder)
    assert Npy.decode!(context.read.("out.npz")) == [buffer({[0.5], {1}, {:f, 32}})]
  end

  @tag :nx
  test "the guide to pictures draws the picture that it shows", %{tmp_dir: folder} = context do
    File.cp!("native/formats/tests/formats/samples/layer.mlir", "#{folder}/model.mlir")
    {_value, output} = run("docs/pictures.md", folder)
    assert output =~ "Roots.newton/1: 1 run"
    assert context.read.("newton.svg") == File.read!("docs/pictures/newton.svg")
    assert context.read.("model.html") =~ "<!doctype html>"
  end

  @tag :nx
  test "the notebook fits a line, and profiles it", %{tmp_dir: folder} do
    Environment.put(%{"PATH" => folder})
    {_value, output} = run("docs/tour.livemd", folder)
    assert output =~ ~r/slope 3\.0, intercept -1\.0/
    assert output =~ "Line.fit/2: 1 run"
  end
end

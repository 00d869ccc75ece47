defmodule Rexla.GuideTest do
  # Changes the working directory.
  use ExUnit.Case, async: false

  @moduletag :tmp_dir

  import ExUnit.CaptureIO

  defp run(guide, folder) do
    snippets = Regex.scan(~r/```elixir\n(.*?)```/s, File.read!("docs/#{guide}.md"))
    File.cd!(folder, fn -> Code.eval_string(Enum.map_join(snippets, &List.last/1)) end)
  end

  test "the guide to building graphs runs, and draws the picture that it shows", %{
    tmp_dir: folder
  } do
    run("building-graphs", folder)
    assert File.read!(Path.join(folder, "roots.svg")) == File.read!("docs/pictures/roots.svg")
  end

  @tag :nx
  test "the guide to production runs", %{tmp_dir: folder} do
    assert {scores, _binding} = run("production", folder)
    assert apply(Nx, :to_flat_list, [scores]) == [5.0]
  end

  @tag :nx
  test "the guide to pictures runs, and draws the picture that it shows", %{tmp_dir: folder} do
    assert capture_io(fn -> run("pictures", folder) end) =~ "Roots.newton/1: 1 run"
    assert File.read!(Path.join(folder, "newton.svg")) == File.read!("docs/pictures/newton.svg")
  end
end

defmodule Rexla.GuideTest do
  # Changes the working directory.
  use ExUnit.Case, async: false

  @tag :tmp_dir
  test "the guide to building graphs runs, and draws the picture that it shows", %{
    tmp_dir: folder
  } do
    snippets = Regex.scan(~r/```elixir\n(.*?)```/s, File.read!("docs/building-graphs.md"))
    File.cd!(folder, fn -> Code.eval_string(Enum.map_join(snippets, &List.last/1)) end)
    assert File.read!(Path.join(folder, "roots.svg")) == File.read!("docs/pictures/roots.svg")
  end
end

defmodule Rexla.ShowTest do
  # Changes the environment.
  use ExUnit.Case, async: false

  import ExUnit.CaptureIO
  import Rexla.Test.Pictures

  alias Rexla.Graph

  @moduletag :tmp_dir
  @module "native/formats/tests/formats/samples/layer.mlir"

  setup %{tmp_dir: folder}, do: Rexla.Test.Environment.without_desktop(folder)

  defp install_opener(folder, script) do
    System.put_env("DISPLAY", ":0")

    for name <- ~w(xdg-open open) do
      File.write!("#{folder}/#{name}", "#!/bin/sh\n#{script}")
      File.chmod!("#{folder}/#{name}", 0o755)
    end
  end

  defp printed_page(fun) do
    "The graph is in " <> path = String.trim(capture_io(fun))
    File.read!(path)
  end

  test "without a desktop, or if its browser fails, the path is printed", %{tmp_dir: folder} do
    assert printed_page(fn -> Graph.show(network()) end) == Graph.to_html(network())
    install_opener(folder, "exit 3")

    assert printed_page(fn -> Rexla.Profile.show(elem(Rexla.profile(runner(network())), 1)) end) =~
             "peak_memory"
  end

  test "on a desktop the browser gets the file", %{tmp_dir: folder} do
    install_opener(folder, ~S(printf %s "$1" > "$TMPDIR/opened"))
    assert capture_io(fn -> Graph.show(network()) end) == ""
    assert File.read!(File.read!("#{folder}/opened")) == Graph.to_html(network())
  end

  @tag :kino
  test "in Livebook it is an output of the cell", %{tmp_dir: folder} do
    test = self()
    Process.group_leader(test, spawn_link(fn -> pose_as_livebook(test) end))
    Graph.show(network(hostile()))
    assert_received {:output, %{type: :js, js_view: %{pid: server, ref: ref}}}
    send(server, {:connect, test, %{origin: "test", ref: ref}})
    assert_receive {:connect_reply, "<iframe" <> frame, _info}
    assert [_style, _size, _key, source, "></iframe>"] = String.split(frame, "\"")

    assert source |> String.replace("&quot;", "\"") |> String.replace("&amp;", "&") ==
             Graph.to_html(network(hostile()))

    assert File.ls!(folder) == []
  end

  defp pose_as_livebook(test) do
    receive do
      {:io_request, from, ref, request} ->
        with {:livebook_put_output, output} <- request, do: send(test, {:output, output})

        send(
          from,
          {:io_reply, ref, if(request == :livebook_generate_token, do: {:ok, 1}, else: :ok)}
        )

        pose_as_livebook(test)
    end
  end

  test "the task writes what the output's extension asks for", %{tmp_dir: folder} do
    text = File.read!(@module)
    flags = ~w(--no-jit --width 1 --metadata --merge-fusions)
    options = [jit: false, width: 1, metadata: true, merge_fusions: true]

    for {extension, draw} <- [svg: &Graph.to_svg/3, DOT: &Graph.to_dot/3, html: &Graph.to_html/3] do
      Mix.Tasks.Rexla.Graph.run([@module, "-o", "#{folder}/new/graph.#{extension}" | flags])
      assert File.read!("#{folder}/new/graph.#{extension}") == draw.(text, [], options)
    end

    assert printed_page(fn -> Mix.Tasks.Rexla.Graph.run([@module]) end) == Graph.to_html(text)
  end

  test "the task's errors are plain", %{tmp_dir: folder} do
    for {arguments, message} <- [
          {[], ~r/usage/},
          {[@module, "-o", "#{folder}/a.png"], ~r/end in .svg, .dot or .html/},
          {["#{folder}/missing"], ~r/no such file/},
          {["mix.exs"], ~r/^mix.exs: /},
          {[@module, "--primary", "nothing"], ~r/no op is named "nothing"/}
        ],
        do: assert_raise(Mix.Error, message, fn -> Mix.Tasks.Rexla.Graph.run(arguments) end)
  end
end

defmodule Rexla.DocsTest do
  # The examples use feeds and temporary files, and must not open a browser.
  use ExUnit.Case, async: false

  alias Rexla.{Builder, Client, Lib, Op, Shape, Sketch}

  @moduletag :tmp_dir

  @public for module <- Application.spec(:rexla, :modules),
              not match?({:docs_v1, _, _, _, :hidden, _, _}, Code.fetch_docs(module)),
              do: module

  setup %{tmp_dir: folder} do
    Rexla.Test.Environment.without_desktop(folder)
    {:ok, output} = StringIO.open("")
    Process.group_leader(self(), output)
    :ok
  end

  @compile {:no_warn_undefined, Axon}
  for module <- @public,
      do: doctest(module, tags: if(module == Rexla.Quantization, do: [:axon], else: []))

  defp functions(module) do
    {:docs_v1, _, _, _, _, _, entries} = Code.fetch_docs(module)

    for {{:function, name, arity}, _, _, doc, _} <- entries,
        doc != :hidden and not String.starts_with?("#{name}", "__"),
        do: {name, arity, doc}
  end

  test "each public function has documentation with an example, and a typespec" do
    lacking =
      for module <- @public, {name, arity, doc} <- functions(module) do
        {:ok, specs} = Code.Typespec.fetch_specs(module)

        unless is_map(doc) and doc["en"] =~ "iex>" and List.keymember?(specs, {name, arity}, 0),
          do: Exception.format_mfa(module, name, arity)
      end

    assert length(lacking) > 150
    assert Enum.filter(lacking, & &1) == []
  end

  test "each public module has documentation, and a group or a place in mix help" do
    grouped = Enum.concat(Keyword.values(Mix.Project.config()[:docs][:groups_for_modules]))

    for module <- @public do
      assert {:docs_v1, _, _, _, %{"en" => _text}, _, _} = Code.fetch_docs(module)
      assert module in grouped or Mix.Task.shortdoc(module) != nil, inspect(module)
    end
  end

  test "a sketch refuses what is no array" do
    for {values, message} <- [
          {[[[1], [2, 3]]], ~r/lists of one length/},
          {["one"], ~r/got: "one"/},
          {[2 ** 31], ~r/expected an s32/},
          {[1, 2], ~r/a function of 2 ops/}
        ] do
      assert_raise ArgumentError, message, fn -> Sketch.run(values, &Op.negate/1) end
    end

    assert Sketch.run([[[], []], [1, 2.5]], &{&1, &2}) == {[[], []], [1.0, 2.5]}
  end
end

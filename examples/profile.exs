# Profiles all-MiniLM-L6-v2 on 128 tokens, and writes the viewer and a trace into out/.

Code.require_file("support/models.exs", __DIR__)

repository = Examples.Models.repository("sentence-transformers/all-MiniLM-L6-v2")
{:ok, %{model: model, params: params}} = Bumblebee.load_model(repository)
{_init, predict} = Axon.build(model)

defmodule MiniLM do
  def encode(predict, params, inputs), do: predict.(params, inputs).hidden_state
end

inputs = %{"input_ids" => Nx.iota({1, 128}, type: :u32)}
encode = Rexla.compile(&MiniLM.encode/3, [predict, params, inputs])
encode.(params, inputs)

{_results, profile} = Rexla.profile(fn -> for _ <- 1..10, do: encode.(params, inputs) end)
IO.inspect(profile)
Rexla.Profile.write_html(profile, "out/minilm.html")
Rexla.Profile.write_trace(profile, "out/minilm.json")
IO.puts("Open out/minilm.html in a browser, or out/minilm.json in Perfetto.")

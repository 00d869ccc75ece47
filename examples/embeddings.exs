# Embeds sentences with all-MiniLM-L6-v2 through Bumblebee, with Rexla as backend and compiler.
#
#     elixir examples/embeddings.exs "A sentence" "Another one"
#
# `make embeddings` adds --check, which compares the result with ONNX Runtime's.

Code.require_file("support/mini_lm.exs", __DIR__)

Nx.global_default_backend(Rexla.Backend)
Nx.Defn.global_default_options(compiler: Rexla)

{options, given} = OptionParser.parse!(System.argv(), strict: [check: :boolean])

sentences =
  with [] <- given do
    [
      "The cat sleeps on the warm windowsill.",
      "A kitten is napping in the sun.",
      "Interest rates rose again this quarter, and the markets fell on the news.",
      "Elixir compiles tensors to fused kernels."
    ]
  end

serving =
  Bumblebee.Text.text_embedding(Examples.MiniLM.load_model(), Examples.MiniLM.load_tokenizer(),
    output_attribute: :hidden_state,
    output_pool: :mean_pooling,
    embedding_processor: :l2_norm,
    defn_options: [compiler: Rexla]
  )

embeddings = serving |> Nx.Serving.run(sentences) |> Enum.map(& &1.embedding) |> Nx.stack()

IO.puts("Similarity to the first sentence:")

for {similarity, sentence} <- Enum.zip(Nx.to_list(Nx.dot(embeddings, embeddings[0])), sentences) do
  IO.puts("#{:io_lib.format("~7.3f", [similarity])}  #{sentence}")
end

if options[:check] do
  {json, 0} = System.cmd("python", [Path.join(__DIR__, "support/onnx_embeddings.py") | sentences])
  expected = Nx.tensor(:json.decode(json))

  difference =
    embeddings |> Nx.subtract(expected) |> Nx.abs() |> Nx.reduce_max() |> Nx.to_number()

  IO.puts("Largest difference from ONNX Runtime: #{difference}")
  unless is_float(difference) and difference < 1.0e-4, do: System.halt(1)
end

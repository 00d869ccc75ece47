# Embeds sentences with all-MiniLM-L6-v2 through Bumblebee, with Rexla as backend and compiler.
#
#     elixir examples/embeddings.exs "A sentence" "Another one"
#
# `make embeddings` adds --check, which compares the result with ONNX Runtime's.

Code.require_file("support/models.exs", __DIR__)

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

repository = Examples.Models.repository("sentence-transformers/all-MiniLM-L6-v2")
{:ok, model} = Bumblebee.load_model(repository)
{:ok, tokenizer} = Bumblebee.load_tokenizer(repository)

serving =
  Bumblebee.Text.text_embedding(model, tokenizer,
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
  expected = Nx.tensor(Examples.Models.python("onnx_embeddings.py", sentences))

  difference =
    embeddings |> Nx.subtract(expected) |> Nx.abs() |> Nx.reduce_max() |> Nx.to_number()

  IO.puts("Largest difference from ONNX Runtime: #{difference}")
  unless is_float(difference) and difference < 1.0e-4, do: System.halt(1)
end

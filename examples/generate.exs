# Streams text from distilgpt2, choosing the likeliest token each time.
#
#     elixir examples/generate.exs "Once upon a time"

Code.require_file("support/models.exs", __DIR__)

{options, words} = OptionParser.parse!(System.argv(), strict: [check: :boolean])
prompt = if words == [], do: "The best thing about Elixir is", else: Enum.join(words, " ")

repository = Examples.Models.repository("distilbert/distilgpt2")
{:ok, model} = Bumblebee.load_model(repository)
{:ok, tokenizer} = Bumblebee.load_tokenizer(repository)
{:ok, config} = Bumblebee.load_generation_config(repository)
config = Bumblebee.configure(config, max_new_tokens: 40, no_repeat_ngram_length: 2)

serving =
  Bumblebee.Text.generation(model, tokenizer, config,
    stream: true,
    defn_options: [compiler: Rexla]
  )

IO.write(prompt)

text =
  serving |> Nx.Serving.run(prompt) |> Enum.map_join(&tap(&1, fn piece -> IO.write(piece) end))

IO.puts("")

Examples.Models.check(options, "generate", prompt, text)

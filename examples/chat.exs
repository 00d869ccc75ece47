# Chats with SmolLM2 from a GGUF file, streaming each answer. An empty line ends it.
#
#     elixir examples/chat.exs SmolLM2-135M-Instruct-Q8_0.gguf

Code.require_file("support/models.exs", __DIR__)

path =
  case System.argv() do
    [path] -> path
    _other -> raise "expected the path of a GGUF file of SmolLM2-135M-Instruct"
  end

{:ok, model} = with {:error, error} <- Rexla.GGUF.load_model(path), do: raise(error)

repository = Examples.Models.repository("HuggingFaceTB/SmolLM2-135M-Instruct")
{:ok, tokenizer} = Bumblebee.load_tokenizer(repository)
{:ok, config} = Bumblebee.load_generation_config(repository)
strategy = %{type: :multinomial_sampling, top_k: 40, top_p: 0.9}
config = Bumblebee.configure(config, max_new_tokens: 200, temperature: 0.3, strategy: strategy)

# Each of these lengths is compiled once. A longer conversation loses its start.
serving =
  Bumblebee.Text.generation(
    model,
    Bumblebee.configure(tokenizer, truncate_direction: :left),
    config,
    stream: true,
    compile: [batch_size: 1, sequence_length: [64, 256, 1024]],
    defn_options: [compiler: Rexla]
  )

turn = &"<|im_start|>#{&1}\n#{&2}<|im_end|>\n"

fn -> IO.gets("> ") end
|> Stream.repeatedly()
|> Stream.take_while(&(is_binary(&1) and String.trim(&1) != ""))
|> Enum.reduce(turn.("system", "You are a helpful assistant."), fn line, conversation ->
  conversation = conversation <> turn.("user", String.trim(line))
  pieces = Nx.Serving.run(serving, conversation <> "<|im_start|>assistant\n")
  answer = Enum.map_join(pieces, &tap(&1, fn piece -> IO.write(piece) end))
  IO.puts("")
  conversation <> turn.("assistant", answer)
end)

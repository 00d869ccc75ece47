# Transcribes up to 30 seconds of English with whisper-tiny, from a 16 kHz, 16-bit mono WAV:
#
#     ffmpeg -i speech.mp3 -ar 16000 -ac 1 speech.wav
#     elixir examples/transcribe.exs speech.wav

Code.require_file("support/models.exs", __DIR__)

defmodule Examples.Wav do
  @moduledoc false

  def samples(<<"RIFF", _size::32, "WAVE", chunks::binary>>) do
    chunks = chunks(chunks)

    case chunks["fmt "] do
      <<1::little-16, 1::little-16, 16_000::little-32, _::48, 16::little-16, _::binary>> ->
        chunks["data"] |> Nx.from_binary(:s16) |> Nx.divide(32_768)

      _other ->
        raise "expected a WAV of 16-bit samples at 16 kHz in one channel"
    end
  end

  def samples(_other), do: raise("expected a WAV file")

  # Chunks are padded to an even size, and a streamed file overstates its last one's.
  defp chunks(<<name::binary-4, size::little-32, rest::binary>>) do
    following = binary_slice(rest, (size + rem(size, 2))..-1//1)
    Map.put(chunks(following), name, binary_slice(rest, 0, size))
  end

  defp chunks(_end), do: %{}
end

{options, paths} = OptionParser.parse!(System.argv(), strict: [check: :boolean])
path = List.first(paths) || raise "expected the path of a WAV file"
samples = Examples.Wav.samples(File.read!(path))

repository = Examples.Models.repository("openai/whisper-tiny")
{:ok, model} = Bumblebee.load_model(repository)
{:ok, featurizer} = Bumblebee.load_featurizer(repository)
{:ok, tokenizer} = Bumblebee.load_tokenizer(repository)
{:ok, config} = Bumblebee.load_generation_config(repository)

serving =
  Bumblebee.Audio.speech_to_text_whisper(model, featurizer, tokenizer, config,
    language: "en",
    defn_options: [compiler: Rexla]
  )

text = Enum.map_join(Nx.Serving.run(serving, samples).chunks, & &1.text)
IO.puts(text)

Examples.Models.check(options, "transcribe", path, text)

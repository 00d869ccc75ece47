# Classifies a picture with ResNet-50. The picture is a binary PPM, which needs no decoder:
#
#     convert cat.jpg cat.ppm
#     elixir examples/classify.exs cat.ppm

Code.require_file("support/models.exs", __DIR__)

{options, paths} = OptionParser.parse!(System.argv(), strict: [check: :boolean])
path = List.first(paths) || raise "expected the path of a PPM picture"
data = File.read!(path)

[header, width, height] =
  Regex.run(~r/\AP6\s+(?:#.*\s+)*(\d+)\s+(\d+)\s+255\s/, data) ||
    raise "expected #{path} to be a binary PPM with 8 bits a channel"

image =
  data
  |> String.replace_prefix(header, "")
  |> Nx.from_binary(:u8)
  |> Nx.reshape({String.to_integer(height), String.to_integer(width), 3})

repository = Examples.Models.repository("microsoft/resnet-50")
{:ok, model} = Bumblebee.load_model(repository)
{:ok, featurizer} = Bumblebee.load_featurizer(repository)

serving =
  Bumblebee.Vision.image_classification(model, featurizer, defn_options: [compiler: Rexla])

%{predictions: predictions} = Nx.Serving.run(serving, image)

for %{label: label, score: score} <- predictions,
    do: IO.puts("#{:io_lib.format("~6.3f", [score])}  #{label}")

Examples.Models.check(options, "classify", path, Enum.map(predictions, & &1.label))

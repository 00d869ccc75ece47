defmodule Rexla.Quantization do
  @moduledoc """
  Makes an Axon model smaller and faster, by keeping its weights in 8 or 4 bits.

      {:ok, model_info} = Bumblebee.load_model({:hf, "HuggingFaceTB/SmolLM2-135M-Instruct"})
      model_info = Rexla.Quantization.quantize(model_info, type: :int8)

  The result is for inference, and goes wherever the original did. Its layers are plain Nx, so they
  also run under other compilers and export to StableHLO. [Language models](language-models.md) helps
  to choose a precision.

  ## Saving

  The parameters are ordinary tensors, for `Nx.serialize/2`. What is already quantised is left as it
  is, so the original weights are not needed to load them again:

      params = "params.nx" |> File.read!() |> Nx.deserialize()
      Rexla.Quantization.quantize(%{model: Bumblebee.build_model(spec), params: params, spec: spec})

  """

  alias Rexla.Quantization.{Layers, Rounding}

  @compile {:no_warn_undefined, Axon}

  @typedoc "What `Bumblebee.load_model/2` gives, or any map with an Axon model and its parameters."
  @type model_info :: %{:model => struct, :params => map, optional(term) => term}

  @doc """
  Quantises the kernels of dense layers, transposed ones and embeddings.

  Each 32 weights of an output share a scale. Kernels that are equal, as tied ones are, stay one in
  memory. Layers inside an `Axon.block/2` are left alone.

      iex> model = Axon.dense(Axon.input("x"), 2, name: "layer")
      iex> params = %{"layer" => %{"kernel" => Nx.broadcast(0.5, {64, 2}), "bias" => Nx.f32([0, 1])}}
      iex> %{params: params} = Rexla.Quantization.quantize(%{model: model, params: params}, type: :int4)
      iex> Nx.byte_size(params["layer"]["kernel"]["values"])
      64

  ## Options

    * `:type` - `:int8`, the default, or `:int4`. Embeddings and transposed layers, which are a language
      model's two ends, suffer most from rounding. They stay at `:int8`, as in llama.cpp.

    * `:skip` - the names of layers to leave alone, or a function that tells them by name.

    * `:activations` - with `:int8`, the default, each layer also rounds its input to int8 in groups,
      and multiplies integers. `:float` is slower and a little more exact.

  """
  @spec quantize(model_info, keyword) :: model_info
  def quantize(model_info, options \\ [])

  def quantize(%{model: %{__struct__: Axon} = model, params: %{} = params} = model_info, options) do
    options = Keyword.validate!(options, type: :int8, skip: [], activations: :int8)
    {type, layers} = {options[:type], Axon.properties(model)}

    unless type in [:int8, :int4],
      do: raise(ArgumentError, "expected :type to be :int8 or :int4, got: #{inspect(type)}")

    model = Layers.accept_quantized(model, options[:activations])
    skip? = skipping(options[:skip], layers)
    chosen = for {name, kind} <- layers, Layers.kind?(kind), not skip?.(name), do: {name, kind}
    %{model_info | model: model, params: update(params, &quantize_layers(&1, chosen, type))}
  end

  def quantize(other, _options) do
    raise ArgumentError,
          "expected a map with an Axon :model and its :params, got: #{inspect(other, limit: 3)}"
  end

  defp skipping(fun, _layers) when is_function(fun, 1), do: fun

  defp skipping(names, layers) do
    names = List.wrap(names)

    case Enum.reject(names, &Map.has_key?(layers, &1)) do
      [] -> &(&1 in names)
      [name | _] -> raise ArgumentError, "cannot skip #{inspect(name)}: no layer has that name"
    end
  end

  defp update(%{__struct__: Axon.ModelState} = state, fun), do: %{state | data: fun.(state.data)}
  defp update(data, fun), do: fun.(data)

  defp quantize_layers(data, layers, type) do
    {data, _made} =
      Enum.reduce(layers, {data, []}, fn {name, kind}, {data, made} ->
        case data do
          %{^name => %{"kernel" => %Nx.Tensor{shape: {_, _}} = kernel}} ->
            source = {kernel, Layers.type(kind, type), Layers.outputs_axis(kind)}
            weights = round_once(source, made)
            {put_in(data[name]["kernel"], weights), [{source, weights} | made]}

          %{^name => _quantized} ->
            {data, made}

          %{} ->
            raise ArgumentError, "the parameters have nothing for the layer #{inspect(name)}"
        end
      end)

    data
  end

  # Tied layers have one kernel, or a kernel and its transpose, which round to equal weights.
  defp round_once({kernel, type, axis} = source, made) do
    case List.keyfind(made, source, 0) do
      {_source, weights} ->
        weights

      nil ->
        weights = Rounding.weights(kernel, type, axis)

        Enum.find_value(made, weights, fn {_source, earlier} -> earlier === weights && earlier end)
    end
  end
end

defmodule Rexla.Quantization.Layers do
  @moduledoc false
  # Axon layers that take a kernel of either form. The model need not know which are quantised, so it
  # fits any parameters that were saved from it.

  alias Rexla.Quantization.Weights

  @compile {:no_warn_undefined, [Axon, Axon.Layers, Axon.MixedPrecision]}

  # By a layer's `:op_name`, the axis of its kernel that has the outputs. Bumblebee adds the second
  # and the third, which is GPT-2's dense layer.
  @outputs_axes %{dense: 1, dense_transposed: 0, conv1d: 1, embedding: 0}

  @spec kind?(atom) :: boolean
  def kind?(kind), do: Map.has_key?(@outputs_axes, kind)

  @spec outputs_axis(atom) :: 0 | 1
  def outputs_axis(kind), do: Map.fetch!(@outputs_axes, kind)

  @spec type(atom, :int8 | :int4) :: :int8 | :int4
  def type(kind, wanted), do: if(kind in [:embedding, :dense_transposed], do: :int8, else: wanted)

  @spec accept_quantized(struct, :int8 | :float) :: struct
  def accept_quantized(model, activations) when activations in [:int8, :float],
    do: Axon.map_nodes(model, &accept_quantized_kernel(&1, activations))

  def accept_quantized(_model, other),
    do:
      raise(ArgumentError, "expected :activations to be :int8 or :float, got: #{inspect(other)}")

  defp accept_quantized_kernel(%{opts: [{:quantized, layer} | rest]} = node, activations),
    do: %{node | opts: [{:quantized, %{layer | activations: activations}} | rest]}

  defp accept_quantized_kernel(
         %{parameters: [%{name: "kernel"} = kernel | _]} = node,
         activations
       )
       when is_map_key(@outputs_axes, node.op_name) do
    layer = node |> Map.take([:op, :op_name, :policy]) |> Map.put(:shape, kernel.shape)

    %{
      node
      | op: if(length(node.args) == 2, do: &without_bias/3, else: &with_bias/4),
        opts: [{:quantized, Map.put(layer, :activations, activations)} | node.opts],
        # Otherwise Axon would round the scales.
        policy: %{node.policy | compute: nil}
    }
  end

  defp accept_quantized_kernel(node, _activations), do: node

  @spec without_bias(Nx.t(), Nx.t() | Weights.t(), keyword) :: Nx.t()
  def without_bias(input, kernel, options), do: run([input, kernel], options)

  @spec with_bias(Nx.t(), Nx.t() | Weights.t(), Nx.t(), keyword) :: Nx.t()
  def with_bias(input, kernel, bias, options), do: run([input, kernel, bias], options)

  defp run([input, %{"values" => _} = weights | bias], options) do
    layer = options[:quantized]

    output =
      case layer.op_name do
        :embedding -> Weights.take(weights, input, elem(layer.shape, 1))
        _dense -> Weights.multiply(input, weights, layer.activations)
      end

    bias |> Enum.reduce(output, &Nx.add/2) |> Nx.as_type(layer.policy.compute || :f32)
  end

  defp run(arguments, options) do
    {%{op: op, policy: policy}, options} = Keyword.pop!(options, :quantized)
    arguments = Enum.map(arguments, &Axon.MixedPrecision.cast(policy, &1, :compute)) ++ [options]
    if is_atom(op), do: apply(Axon.Layers, op, arguments), else: apply(op, arguments)
  end
end

defmodule Rexla.QuantizationTest do
  use ExUnit.Case, async: true

  import Rexla.Quantization
  import Rexla.Test.Tensors

  @compile {:no_warn_undefined, [Axon, Axon.MixedPrecision, Axon.ModelState, Bumblebee.Layers]}
  @moduletag :bumblebee

  @ids Nx.tensor([[3, 1, 40], [1, 5, 9]])

  # Its widths are whole groups, less than one, and neither. The head is tied to the embedding.
  defp original do
    model =
      Axon.input("ids", shape: {nil, 3})
      |> Axon.embedding(70, 70, name: "embedding", kernel_initializer: :glorot_normal)
      |> Axon.dense(64, activation: :tanh, bias_initializer: :ones)
      |> Axon.dense(13, use_bias: false)
      |> Axon.dense(70, name: "last")
      |> Bumblebee.Layers.dense_transposed(70, name: "head")

    {init, _predict} = Axon.build(model, compiler: Rexla, seed: 1)
    params = init.(@ids, Axon.ModelState.empty())
    %{model: model, params: put_in(params.data["head"], params.data["embedding"]), note: :kept}
  end

  defp predict(%{model: model, params: params}, compiler \\ Rexla),
    do: Axon.predict(model, params, @ids, compiler: compiler)

  defp error(got, expected) do
    [difference, whole] =
      Enum.map([Nx.subtract(got, expected), expected], &Nx.LinAlg.norm(Nx.flatten(&1)))

    Nx.to_number(difference) / Nx.to_number(whole)
  end

  test "each type is as close as its bits allow, under any compiler and through StableHLO" do
    original = original()

    for {type, values, bound} <- [{:int8, {:s, 8}, 0.02}, {:int4, {:s, 4}, 0.2}],
        activations <- [:int8, :float] do
      quantized = quantize(original, type: type, activations: activations)
      assert quantized.note == :kept

      types =
        Map.new(quantized.params.data, fn {name, own} -> {name, own["kernel"]["values"].type} end)

      assert %{"dense_0" => ^values, "dense_1" => ^values, "head" => {:s, 8}} = types
      assert error(predict(quantized), predict(original)) < bound
      assert error(predict(quantized, Nx.Defn.Evaluator), predict(quantized)) < 0.005

      {_init, predict} = Axon.build(quantized.model)
      exported = Rexla.StableHLO.export(predict, [quantized.params, @ids])

      assert error(Rexla.StableHLO.call(exported, [quantized.params, @ids]), predict(quantized)) <
               0.005
    end
  end

  test "tied weights stay one" do
    %{"head" => head, "embedding" => embedding} = quantize(original(), type: :int4).params.data
    assert :erts_debug.same(head["kernel"], embedding["kernel"])
  end

  test "skipped layers are left as they were" do
    original = original()

    for skip <- [["last", "dense_1"], &(&1 in ["last", "dense_1"])] do
      data = quantize(original, skip: skip).params.data

      assert Map.take(data, ["last", "dense_1"]) ==
               Map.take(original.params.data, ["last", "dense_1"])

      assert %{"values" => _} = data["dense_0"]["kernel"]
    end

    assert_close(predict(quantize(original, skip: fn _name -> true end)), predict(original), 0)
  end

  test "saved parameters load without the original ones" do
    original = original()
    quantized = quantize(original, type: :int4)
    params = quantized.params |> Nx.serialize() |> IO.iodata_to_binary() |> Nx.deserialize()

    assert_close(
      predict(quantize(%{model: original.model, params: params})),
      predict(quantized),
      0
    )

    assert_close(predict(quantize(quantized)), predict(quantized), 0)
  end

  test "a model keeps the type that it computes in" do
    policy = Axon.MixedPrecision.create_policy(compute: {:bf, 16}, output: {:bf, 16})
    original = Map.update!(original(), :model, &Axon.MixedPrecision.apply_policy(&1, policy))
    result = predict(quantize(original, skip: ["last"]))
    assert result.type == {:bf, 16}
    assert error(result, predict(original)) < 0.03
  end

  test "zeros, and weights of any magnitude, keep their values" do
    for type <- [:int8, :int4], magnitude <- [0.0, 1.0e-12, 1.0e12] do
      kernel = Nx.multiply(Nx.subtract(Nx.remainder(Nx.iota({2, 32}), 3), 1), magnitude)

      floats =
        kernel
        |> Rexla.Quantization.Rounding.weights(type, 0)
        |> Rexla.Quantization.Weights.to_floats()

      assert Nx.to_number(Nx.all_close(floats, kernel, rtol: 0.01, atol: 0)) == 1
    end
  end

  test "bad options are named" do
    for {options, message} <- [
          {[type: :int3], ~r/:type to be :int8 or :int4/},
          {[activations: :f32], ~r/:activations to be/},
          {[skip: ["lost"]], ~r/cannot skip "lost"/}
        ] do
      assert_raise ArgumentError, message, fn -> quantize(original(), options) end
    end

    assert_raise ArgumentError, ~r/an Axon :model/, fn ->
      quantize(Function.identity({:ok, 1}))
    end
  end
end

defmodule Rexla.TransformerTest do
  use ExUnit.Case, async: true

  import Nx.Defn
  import Rexla.Test.Tensors

  defn loss(params, tokens) do
    {inputs, targets} = {tokens[[.., 0..-2//1]], tokens[[.., 1..-1//1]]}
    x = Nx.take(params.embedding, inputs) + params.positions[0..4]
    x = x + attention(layer_norm(x), params.attention)
    x = x + Nx.dot(gelu(Nx.dot(layer_norm(x), params.up)), params.down)
    logits = Nx.dot(x, [2], params.embedding, [1])
    log_probabilities = logits - Nx.logsumexp(logits, axes: [2], keep_axes: true)
    -Nx.mean(Nx.take_along_axis(log_probabilities, Nx.new_axis(targets, 2), axis: 2))
  end

  defnp attention(x, weights) do
    heads =
      Nx.dot(x, weights) |> Nx.reshape({2, 5, 3, 2, 4}) |> Nx.transpose(axes: [2, 0, 3, 1, 4])

    scores = Nx.dot(heads[0], [3], [0, 1], heads[1], [3], [0, 1]) / 2
    causal = Nx.iota(Nx.shape(scores), axis: 2) >= Nx.iota(Nx.shape(scores), axis: 3)
    scores = Nx.select(causal, scores, Nx.Constants.min_finite(:f32))
    powers = Nx.exp(scores - stop_grad(Nx.reduce_max(scores, axes: [3], keep_axes: true)))

    (powers / Nx.sum(powers, axes: [3], keep_axes: true))
    |> Nx.dot([3], [0, 1], heads[2], [2], [0, 1])
    |> Nx.transpose(axes: [0, 2, 1, 3])
    |> Nx.reshape({2, 5, 8})
  end

  defnp layer_norm(x) do
    centred = x - Nx.mean(x, axes: [-1], keep_axes: true)
    centred * Nx.rsqrt(Nx.variance(x, axes: [-1], keep_axes: true) + 1.0e-5)
  end

  defnp gelu(x) do
    x * (1 + Nx.erf(x / Nx.sqrt(2))) / 2
  end

  test "a decoder's loss and gradient agree with Nx's evaluator" do
    shapes = [
      embedding: {11, 8},
      positions: {7, 8},
      attention: {8, 24},
      up: {8, 20},
      down: {20, 8}
    ]

    params = Map.new(shapes, fn {name, shape} -> {name, random(shape)} end)
    tokens = Nx.tensor([[1, 4, 4, 10, 0, 7], [3, 1, 9, 2, 2, 5]])

    assert_agrees(
      fn params, tokens -> value_and_grad(params, &loss(&1, tokens)) end,
      [params, tokens],
      1.0e-4
    )
  end
end

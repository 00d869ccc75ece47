# Trains a convolutional network with Axon, with batch norm, dropout and Adam, to tell rings,
# discs, squares and crosses apart in noisy pictures that it draws itself.
#
#     elixir examples/train_cnn.exs

Code.require_file("support/models.exs", __DIR__)

defmodule Examples.Shapes do
  @moduledoc false

  import Nx.Defn

  defn batch(key) do
    {kind, key} = Nx.Random.randint(key, 0, 4, shape: {64, 1, 1, 1})
    {centre, key} = Nx.Random.uniform(key, 9, 19, shape: {2, 64, 1, 1, 1})
    {size, key} = Nx.Random.uniform(key, 5, 8, shape: {64, 1, 1, 1})
    {noise, key} = Nx.Random.normal(key, 0, 0.4, shape: {64, 28, 28, 1})

    y = Nx.abs(Nx.iota({1, 28, 1, 1}) - centre[0])
    x = Nx.abs(Nx.iota({1, 1, 28, 1}) - centre[1])
    {radius, side} = {Nx.sqrt(x ** 2 + y ** 2), Nx.max(x, y)}

    ink =
      (kind == 0 and Nx.abs(radius - size) < 1) or (kind == 1 and radius < size) or
        (kind == 2 and side < size) or (kind == 3 and side < size and Nx.min(x, y) < 1)

    {{ink + noise, Nx.reshape(kind, {64, 1}) == Nx.iota({1, 4})}, key}
  end
end

batches = &Stream.unfold(Nx.Random.key(&1), fn key -> Examples.Shapes.batch(key) end)

model =
  [16, 32]
  |> Enum.reduce(Axon.input("picture", shape: {nil, 28, 28, 1}), fn features, layers ->
    layers
    |> Axon.conv(features, kernel_size: 3)
    |> Axon.batch_norm()
    |> Axon.relu()
    |> Axon.max_pool(kernel_size: 2)
  end)
  |> Axon.flatten()
  |> Axon.dropout(rate: 0.2)
  |> Axon.dense(4, activation: :softmax)

trained =
  model
  |> Axon.Loop.trainer(:categorical_cross_entropy, Polaris.Optimizers.adam(learning_rate: 3.0e-3),
    seed: 0
  )
  |> Axon.Loop.run(batches.(1), Axon.ModelState.empty(),
    epochs: 3,
    iterations: 201,
    compiler: Rexla
  )

%{0 => %{"accuracy" => accuracy}} =
  model
  |> Axon.Loop.evaluator()
  |> Axon.Loop.metric(:accuracy)
  |> Axon.Loop.run(batches.(2), trained, iterations: 20, compiler: Rexla)

IO.puts("\nAccuracy on new pictures: #{Float.round(Nx.to_number(accuracy), 3)}")

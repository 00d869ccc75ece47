defmodule Demo.Task do
  @moduledoc """
  Fits sin(3x) cos(2y) with one hidden layer, by gradient descent.

  Arrays are `{f32 data, dims}`. A trainer has `compile/1`, which gives a step and the first
  weights, `step/2`, which gives the loss and the next weights, and `draw/2`.
  """

  @points 512
  @hidden 64
  @steps 3000

  def learning_rate, do: 0.04

  def train(title, picture, trainer) do
    IO.puts("Training a 2-#{@hidden}-1 network with #{title}")
    arrays = arrays()
    {compile, {step, weights}} = :timer.tc(fn -> trainer.compile(arrays) end)

    {run, _weights} =
      :timer.tc(fn -> Enum.reduce(0..@steps, weights, &report(trainer, step, &1, &2)) end)

    IO.puts(
      "  built and compiled in #{Float.round(compile / 1000, 1)} ms, #{div(run, @steps)} µs a step"
    )

    path = Path.expand("../../out/#{picture}", __DIR__)
    File.mkdir_p!(Path.dirname(path))
    trainer.draw(path, step)
    IO.puts("  the optimised graph is in #{Path.relative_to_cwd(path)}\n")
  end

  defp report(trainer, step, number, weights) do
    {<<loss::float-32-native>>, weights} = trainer.step(step, weights)
    if rem(number, 500) == 0, do: IO.puts(:io_lib.format("  step ~4b  loss ~.5f", [number, loss]))
    weights
  end

  defp arrays do
    :rand.seed(:exsss, 1)
    points = for _ <- 1..@points, do: [2 * :rand.uniform() - 1, 2 * :rand.uniform() - 1]
    targets = for [x, y] <- points, do: :math.sin(3 * x) * :math.cos(2 * y)

    [
      inputs: array(List.flatten(points), {@points, 2}),
      targets: array(targets, {@points}),
      hidden_weights: random({2, @hidden}, 1.5),
      hidden_bias: random({@hidden}, 1.0),
      output_weights: random({@hidden}, 0.1)
    ]
  end

  defp random(dims, scale),
    do: array(for(_ <- 1..Tuple.product(dims), do: scale * :rand.normal()), dims)

  defp array(values, dims),
    do: {for(value <- values, into: <<>>, do: <<value::float-32-native>>), dims}
end

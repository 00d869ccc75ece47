defmodule Demo.WithOps do
  @moduledoc "The training step as a graph built by hand, gradients included."

  alias Rexla.{BinaryBuffer, Builder, Client, Computation, DeviceBuffer, Executable, Op, Shape}

  @f32 {:f, 32}

  def compile(arrays) do
    buffers =
      for {_name, {data, dims}} <- arrays,
          do: BinaryBuffer.from_binary(data, Shape.make_shape(@f32, dims))

    shapes = Enum.map(buffers, & &1.shape)
    builder = Builder.new("training step")

    parameters =
      for {{{name, _array}, shape}, index} <- arrays |> Enum.zip(shapes) |> Enum.with_index() do
        Op.parameter(builder, index, shape, Atom.to_string(name))
      end

    computation = Builder.build(Op.tuple(builder, descend(builder, parameters)))
    {data, weights} = Enum.split(buffers, 2)
    {{Computation.compile(computation, Client.fetch!(:host), shapes), data}, weights}
  end

  def step({executable, data}, weights) do
    [[loss | weights]] = Executable.run(executable, [data ++ weights])
    {DeviceBuffer.read(loss), weights}
  end

  def draw(path, {executable, _data}), do: Rexla.Graph.write_svg(path, executable)

  defp descend(builder, [inputs, targets, hidden_weights, hidden_bias, output_weights]) do
    constant = &Op.constant_r0(builder, &1, @f32)
    {points} = Op.get_shape(targets).dims

    hidden = inputs |> Op.dot(hidden_weights, :default) |> Op.add(hidden_bias, {1}) |> Op.tanh()
    error = hidden |> Op.dot(output_weights, :default) |> Op.subtract(targets)
    loss = error |> Op.multiply(error) |> column_sum(builder) |> Op.divide(constant.(points))

    at_output = Op.multiply(error, constant.(2 / points))
    slope = Op.subtract(constant.(1), Op.multiply(hidden, hidden))
    at_hidden = slope |> Op.multiply(at_output, {0}) |> Op.multiply(output_weights, {1})
    update = &Op.subtract(&1, Op.multiply(&2, constant.(Demo.Task.learning_rate())))

    [
      loss,
      update.(hidden_weights, inputs |> Op.transpose({1, 0}) |> Op.dot(at_hidden, :default)),
      update.(hidden_bias, column_sum(at_hidden, builder)),
      update.(output_weights, Op.dot(at_output, hidden, :default))
    ]
  end

  defp column_sum(x, builder) do
    adder = Builder.new(builder, "add")
    [a, b] = for index <- 0..1, do: Op.parameter(adder, index, Shape.make_shape(@f32, {}), "term")
    Op.reduce(x, Op.constant_r0(builder, 0, @f32), Builder.build(Op.add(a, b)), {0})
  end
end

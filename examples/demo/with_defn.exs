defmodule Demo.WithDefn do
  @moduledoc "The same training step in defn, where Nx works the gradients out."

  import Nx.Defn

  @learning_rate Demo.Task.learning_rate()

  def compile(arrays) do
    [inputs, targets | weights] =
      for {_name, {data, dims}} <- arrays do
        data |> Nx.from_binary(:f32, backend: Rexla.Backend) |> Nx.reshape(dims)
      end

    [data, weights] = args = [{inputs, targets}, List.to_tuple(weights)]
    {{Rexla.compile(&descend/2, args), data, args}, weights}
  end

  def step({compiled, data, _args}, weights) do
    {loss, weights} = compiled.(data, weights)
    {Nx.to_binary(loss), weights}
  end

  def draw(path, {_compiled, _data, args}), do: Rexla.Graph.write_svg(path, &descend/2, args)

  defn descend({inputs, targets}, {w1, b1, w2} = weights) do
    {loss, {dw1, db1, dw2}} =
      value_and_grad(weights, fn {w1, b1, w2} ->
        predictions = Nx.dot(Nx.tanh(Nx.dot(inputs, w1) + b1), w2)
        Nx.mean((predictions - targets) ** 2)
      end)

    {loss, {w1 - @learning_rate * dw1, b1 - @learning_rate * db1, w2 - @learning_rate * dw2}}
  end
end

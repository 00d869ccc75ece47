defmodule Rexla.Quantization.Weights do
  @moduledoc false
  # A quantised matrix, with a row for each output. Each weight is `scale * value - min`.
  #
  # It is a map of tensors, so Axon and `Nx.serialize/2` take it as it is:
  #
  #   * "values" - s8, s4 or u4. With "high_bits" they are as `Rexla.Quantization.Wide` keeps them.
  #   * "scales" - a float for each group of neighbours in a row.
  #   * "subscales" - if it is there, an integer for each smaller group, which multiplies the scale.
  #   * "mins" and "submins" - the same for the min, which is otherwise zero. They have a column for
  #     each output, since a matmul sums them by themselves.

  alias Rexla.Defn.Subroutine
  alias Rexla.Quantization.{Rounding, Wide}

  @type t :: %{String.t() => Nx.Tensor.t()}

  @spec to_floats(t) :: Nx.t()
  def to_floats(weights) do
    values =
      if wide?(weights), do: Wide.join(wide(weights), parts(weights)), else: weights["values"]

    scaled = scaled(values, scales(weights))
    mins = mins(weights)
    if mins, do: Nx.subtract(scaled, spread(Nx.transpose(mins), scaled)), else: scaled
  end

  @doc "The first `length` weights of the row at each index."
  @spec take(t, Nx.t(), pos_integer) :: Nx.t()
  def take(weights, indices, length) do
    flat = Nx.flatten(indices)

    weights
    |> Map.new(fn {name, part} -> {name, Nx.take(part, flat, axis: outputs_axis(name))} end)
    |> to_floats()
    |> Nx.slice_along_axis(0, length, axis: 1)
    |> Nx.reshape(Tuple.insert_at(Nx.shape(indices), Nx.rank(indices), length))
  end

  @doc "A dense layer's matmul, in f32."
  @spec multiply(Nx.t(), t, :int8 | :float) :: Nx.t()
  def multiply(input, weights, activations) do
    {names, parts} = Enum.unzip(weights)
    shape = put_elem(Nx.shape(input), Nx.rank(input) - 1, Nx.axis_size(weights["values"], 0))
    Subroutine.call(&dense/2, [input | parts], {names, activations}, Nx.template(shape, :f32))
  end

  defp dense([input | parts], {names, activations}) do
    rows = Nx.reshape(input, {:auto, Nx.axis_size(input, -1)})
    matmul = matmul(rows, Map.new(Enum.zip(names, parts)), activations)
    Nx.reshape(matmul, put_elem(Nx.shape(input), Nx.rank(input) - 1, :auto))
  end

  defp matmul(rows, weights, :float),
    do:
      rows
      |> Rounding.in_groups()
      |> Nx.flatten(axes: [1, 2])
      |> Nx.dot([1], to_floats(weights), [1])

  # The compiler sees that both sides are scaled integers, and multiplies those.
  defp matmul(rows, weights, :int8) do
    {groups, row_scales} = Rounding.activations(rows)
    {values, scales} = {Nx.flatten(groups, axes: [1, 2]), scales(weights)}

    matmul =
      if wide?(weights),
        do: Wide.multiply(wide(weights), {values, row_scales}, parts(weights), scales),
        else: Nx.dot(scaled(values, row_scales), [1], scaled(weights["values"], scales), [1])

    if mins = mins(weights) do
      sums = groups |> Nx.sum(axes: [2]) |> Nx.multiply(row_scales)
      Nx.subtract(matmul, Nx.dot(sums, mins))
    else
      matmul
    end
  end

  defp wide?(weights), do: Map.has_key?(weights, "high_bits")
  defp parts(weights), do: {weights["values"], weights["high_bits"]}
  defp wide(weights), do: Wide.new(parts(weights), not Map.has_key?(weights, "mins"))

  defp scales(%{"scales" => scales, "subscales" => subscales}),
    do: scaled(subscales, Nx.as_type(scales, :f32))

  defp scales(%{"scales" => scales}), do: Nx.as_type(scales, :f32)

  defp mins(%{"mins" => %{shape: {groups, outputs}} = mins, "submins" => submins}) do
    submins
    |> Nx.reshape({groups, :auto, outputs})
    |> Nx.as_type(:f32)
    |> Nx.multiply(Nx.new_axis(Nx.as_type(mins, :f32), 1))
    |> Nx.reshape(submins)
  end

  defp mins(_weights), do: nil

  @spec outputs_axis(String.t()) :: 0 | 1
  def outputs_axis(part), do: if(part in ["mins", "submins"], do: 1, else: 0)

  @doc "Rows of integers times an f32 for each of their groups."
  @spec scaled(Nx.t(), Nx.t()) :: Nx.t()
  def scaled(values, scales), do: Nx.multiply(Nx.as_type(values, :f32), spread(scales, values))

  defp spread(factors, %{shape: {rows, length} = shape}) do
    groups = Nx.axis_size(factors, 1)

    factors
    |> Nx.broadcast({rows, groups, div(length, groups)}, axes: [0, 1])
    |> Nx.reshape(shape)
  end
end

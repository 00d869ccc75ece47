defmodule Rexla.Quantization.Rounding do
  @moduledoc false
  # Turns rows of floats into integers, with a scale for each group of them. Rows are padded with
  # zeros to whole groups.

  import Nx.Defn

  @group 32

  @doc "Quantises a matrix that has its outputs along `axis`."
  @spec weights(Nx.t(), :int8 | :int4, 0 | 1) :: Rexla.Quantization.Weights.t()
  def weights(kernel, type, axis) do
    round = fn kernel ->
      groups = kernel |> Nx.transpose(axes: [axis, 1 - axis]) |> in_groups()
      {values, scales} = if type == :int8, do: to_int8(groups), else: to_int4(groups)
      %{"values" => Nx.flatten(values, axes: [1, 2]), "scales" => scales}
    end

    Rexla.jit_apply(round, [kernel], Rexla.Defn.Options.eager())
  end

  @doc "Gives s8 `{rows, groups, size}`, and f32 scales."
  @spec activations(Nx.t()) :: {Nx.t(), Nx.t()}
  def activations(rows) do
    groups = in_groups(rows)
    scales = groups |> Nx.abs() |> Nx.reduce_max(axes: [2]) |> Nx.divide(127)
    {groups |> nearest(scales, -127, 127) |> Nx.as_type(:s8), scales}
  end

  @spec in_groups(Nx.t()) :: Nx.t()
  def in_groups(rows) do
    {count, length} = Nx.shape(rows)
    size = min(length, @group)

    rows
    |> Nx.as_type(:f32)
    |> Nx.pad(0, [{0, 0, 0}, {0, Integer.mod(-length, size), 0}])
    |> Nx.reshape({count, :auto, size})
  end

  # Scales are bf16, which has f32's range. The half step leaves room for rounding it down.
  defnp to_int8(groups) do
    scales = Nx.as_type(Nx.reduce_max(Nx.abs(groups), axes: [2]) / 126.5, :bf16)
    {groups |> nearest(scales, -127, 127) |> Nx.as_type(:s8), scales}
  end

  # The weight of the greatest magnitude goes to about -8. Each try is fitted by least squares, and the
  # one that explains most is kept. Large weights count for more: models suffer when those are clipped.
  defnp to_int4(groups) do
    {least, greatest} = {Nx.reduce_min(groups, axes: [2]), Nx.reduce_max(groups, axes: [2])}
    extreme = Nx.select(-least > greatest, least, greatest)
    shares = groups * Nx.new_axis(inverse(extreme), 2)
    zeros = Nx.broadcast(Nx.f32(0), extreme)

    {fitted, _best, _shares} =
      while {fitted = zeros, best = zeros, shares}, step <- 0..18 do
        values = Nx.clip(Nx.round(shares * (-7.1 - step / 10)), -8, 7)
        counted = values * shares * shares
        products = Nx.sum(counted * shares, axes: [2])
        own = products * inverse(Nx.sum(counted * values, axes: [2]))
        {Nx.select(own * products > best, own, fitted), Nx.max(own * products, best), shares}
      end

    scales = Nx.as_type(fitted * extreme, :bf16)
    {groups |> nearest(scales, -8, 7) |> Nx.as_type(:s4), scales}
  end

  defnp nearest(groups, scales, least, greatest),
    do: Nx.clip(Nx.round(groups * Nx.new_axis(inverse(scales), 2)), least, greatest)

  # A group of zeros stays one.
  defnp inverse(x), do: 1 / Nx.as_type(Nx.select(x == 0, 1, x), :f32)
end

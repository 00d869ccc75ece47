defmodule Rexla.Sharding.Layout do
  @moduledoc false
  # How a tensor lies on a mesh: for each of its axes, the mesh axes that cut it, the major first.
  # A device is its coordinates, and devices are numbered in row-major order.

  @type t :: [[non_neg_integer]]
  @type sizes :: [pos_integer]
  @type device :: [non_neg_integer]

  @spec new!(term, Rexla.Backend.tensor(), sizes) :: t
  def new!(_sharding, %Nx.Tensor{vectorized_axes: [_ | _]}, _sizes),
    do: raise(ArgumentError, "a vectorized tensor cannot be sharded")

  def new!(sharding, %Nx.Tensor{shape: shape, names: names}, sizes) do
    unless is_map(sharding) and Enum.all?(Map.values(sharding), &is_list/1),
      do:
        raise(
          ArgumentError,
          "expected a map from axes to lists of mesh axes, got: #{inspect(sharding)}"
        )

    used = Enum.concat(Map.values(sharding))

    by_axis =
      Map.new(sharding, fn {axis, cuts} -> {Nx.Shape.normalize_axis(shape, axis, names), cuts} end)

    if used -- Enum.to_list(0..(length(sizes) - 1)//1) != [] or
         map_size(by_axis) < map_size(sharding) do
      raise ArgumentError,
            "expected mesh axes below #{length(sizes)}, and no axis twice, got: #{inspect(sharding)}"
    end

    for axis <- Nx.axes(shape), do: Map.get(by_axis, axis, [])
  end

  @spec devices(sizes) :: [device]
  def devices([]), do: [[]]

  def devices([size | sizes]),
    do: for(first <- 0..(size - 1), rest <- devices(sizes), do: [first | rest])

  @doc "Into how many parts these mesh axes cut."
  @spec parts([non_neg_integer], sizes) :: pos_integer
  def parts(cuts, sizes), do: Enum.product(Enum.map(cuts, &Enum.at(sizes, &1)))

  @doc "The whole tensor, given the shard of each device's number. Of equal shards the first is read."
  @spec join(t, sizes, (non_neg_integer -> Nx.Tensor.t())) :: Nx.Tensor.t()
  def join(layout, sizes, shard) do
    steps = for {cuts, axis} <- Enum.with_index(layout), cut <- cuts, do: {axis, cut}
    join(steps, sizes, shard, 0)
  end

  defp join([], _sizes, shard, number), do: shard.(number)

  defp join([{axis, cut} | steps], sizes, shard, number) do
    [size | minor] = Enum.drop(sizes, cut)

    parts =
      for at <- 0..(size - 1), do: join(steps, sizes, shard, number + at * Enum.product(minor))

    Nx.concatenate(parts, axis: axis)
  end

  @spec shard!(t, Rexla.Backend.tensor(), sizes, device) :: Rexla.Backend.tensor()
  def shard!(layout, whole, sizes, device) do
    for {[_ | _] = cuts, axis} <- Enum.with_index(layout), reduce: whole do
      tensor ->
        {size, parts} = {Nx.axis_size(tensor, axis), parts(cuts, sizes)}

        if rem(size, parts) != 0,
          do:
            raise(
              ArgumentError,
              "cannot cut axis #{axis} of #{inspect(whole.shape)} into #{parts} shards"
            )

        part = Enum.reduce(cuts, 0, &(&2 * Enum.at(sizes, &1) + Enum.at(device, &1)))
        Nx.slice_along_axis(tensor, part * div(size, parts), div(size, parts), axis: axis)
    end
  end
end

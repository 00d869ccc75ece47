defmodule Rexla.Lowering.Indexing do
  @moduledoc false
  # Operations that take positions. Reads out of range clamp, and writes out of range are dropped.

  @behaviour Rexla.Lowering

  import Rexla.Lowering.Operand

  alias Rexla.Op

  @impl true
  @spec operations() :: [atom]
  def operations, do: [:slice, :put_slice, :gather, :indexed_add, :indexed_put, Nx.Block.Take]

  @impl true
  @spec lower(Rexla.Builder.t(), atom, Rexla.Backend.tensor(), list) :: Op.t()
  def lower(builder, :slice, _out, [x, starts, lengths, strides]) do
    # Constant starts turn this into a plain slice when the graph is simplified.
    x.data
    |> Op.dynamic_slice(scalars(builder, starts), lengths)
    |> Op.slice(Enum.map(lengths, fn _ -> 0 end), lengths, strides)
  end

  def lower(builder, :put_slice, %{type: type}, [x, starts, update]),
    do: Op.dynamic_update_slice(cast(x, type), cast(update, type), scalars(builder, starts))

  def lower(_builder, :gather, out, [x, indices, options]) do
    {indexed, batch_rank} = {options[:axes], Nx.rank(indices) - 1}
    sizes = for axis <- axes(x.shape), do: if(axis in indexed, do: 1, else: elem(x.shape, axis))
    window_axes = Enum.drop(axes(out.shape), batch_rank)
    Op.gather(x.data, indices.data, batch_rank, sizes, window_axes, indexed, indexed)
  end

  def lower(_builder, name, %{type: type}, [x, indices, updates, options])
      when name in [:indexed_add, :indexed_put] do
    window = for axis <- axes(x.shape) -- options[:axes], do: elem(x.shape, axis)
    dims = List.to_tuple([elem(indices.shape, 0) | window])

    combiner = if name == :indexed_add, do: :add

    scatter(
      cast(x, type),
      indices.data,
      Op.reshape(cast(updates, type), dims),
      options[:axes],
      combiner
    )
  end

  def lower(_builder, Nx.Block.Take, out, [%{axis: axis}, x, indices]) do
    sizes = x.shape |> put_elem(axis, 1) |> Tuple.to_list()
    window_axes = axes(out.shape) -- Enum.map(axes(indices.shape), &(&1 + axis))
    Op.gather(x.data, indices.data, Nx.rank(indices), sizes, window_axes, [axis], [axis])
  end

  defp scalars(builder, starts) do
    Enum.map(starts, fn
      start when is_integer(start) -> Op.constant_r0(builder, start, {:s, 64})
      start -> start.data
    end)
  end
end

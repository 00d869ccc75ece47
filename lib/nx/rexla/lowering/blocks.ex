defmodule Rexla.Lowering.Blocks do
  @moduledoc false
  # The blocks that have something faster than their default body.

  @behaviour Rexla.Lowering

  import Rexla.Lowering.Operand

  alias Nx.Block
  alias Rexla.{Instruction, Op}

  @scans %{
    Block.CumulativeSum => :add,
    Block.CumulativeProduct => :multiply,
    Block.CumulativeMax => :max,
    Block.CumulativeMin => :min
  }

  @spec native?(struct) :: boolean
  def native?(%name{}), do: name == Block.Take or is_map_key(@scans, name)

  @impl true
  @spec operations() :: [atom]
  def operations, do: [:block]

  @impl true
  @spec lower(Rexla.Builder.t(), atom, Nx.Tensor.t(), list) :: Op.t()
  def lower(_builder, :block, out, [%Block.Take{axis: axis}, x, indices]) do
    sizes = x.shape |> put_elem(axis, 1) |> Tuple.to_list()
    window_axes = axes(out.shape) -- Enum.map(axes(indices.shape), &(&1 + axis))
    Op.gather(x.data, indices.data, Nx.rank(indices), sizes, window_axes, [axis], [axis])
  end

  def lower(_builder, :block, _out, [%name{axis: axis, reverse: reverse?}, x]) do
    flipped = if reverse?, do: [axis], else: []

    Instruction.fields(:scan, combiner: Map.fetch!(@scans, name), axis: axis)
    |> Instruction.add([Op.reverse(x.data, flipped)])
    |> Op.reverse(flipped)
  end
end

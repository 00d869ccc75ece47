defmodule Rexla.Lowering.Reductions do
  @moduledoc false
  # Operations that combine elements along axes.

  @behaviour Rexla.Lowering

  import Rexla.Lowering.Operand

  alias Rexla.{Instruction, Lib, Op}

  @combiners [sum: :add, product: :multiply, reduce_max: :max, reduce_min: :min] ++
               [all: :bitwise_and, any: :bitwise_or]
  @scans %{
    Nx.Block.CumulativeSum => :add,
    Nx.Block.CumulativeProduct => :multiply,
    Nx.Block.CumulativeMax => :max,
    Nx.Block.CumulativeMin => :min
  }
  @operations [:dot, :argmax, :argmin, :reduce] ++ Keyword.keys(@combiners) ++ Map.keys(@scans)

  @impl true
  @spec operations() :: [atom]
  def operations, do: @operations

  @impl true
  @spec lower(Rexla.Builder.t(), atom, Rexla.Backend.tensor(), list) :: Op.t()
  def lower(_builder, :dot, %{type: type}, [x, x_contracting, x_batch, y, y_contracting, y_batch]) do
    axes = {x_contracting, x_batch, y_contracting, y_batch}
    Op.dot_general(cast(x, type), cast(y, type), axes, :highest)
  end

  def lower(builder, name, out, [x, options]) when name in [:argmax, :argmin] do
    options = [axis: options[:axis], tie_break: options[:tie_break], type: out.type]
    Lib |> apply(name, [builder, x.data, options]) |> Op.reshape(out.shape)
  end

  def lower(_builder, name, _out, [%name{axis: axis, reverse: reverse?}, x]) do
    flipped = if reverse?, do: [axis], else: []

    Instruction.fields(:scan, combiner: Map.fetch!(@scans, name), axis: axis)
    |> Instruction.add([Op.reverse(x.data, flipped)])
    |> Op.reverse(flipped)
  end

  def lower(_builder, :reduce, %{type: type} = out, [x, initial, options, step]) do
    reduced = List.to_tuple(options[:axes] || axes(x.shape))
    x |> cast(type) |> Op.reduce(cast(initial, type), step, reduced) |> Op.reshape(out.shape)
  end

  def lower(_builder, name, out, [x, options]) do
    type = if name in [:all, :any], do: {:pred, 8}, else: out.type

    x
    |> cast(type)
    |> reduce(@combiners[name], options[:axes] || axes(x.shape))
    |> Op.convert_element_type(out.type)
    |> Op.reshape(out.shape)
  end
end

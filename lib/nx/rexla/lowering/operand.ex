defmodule Rexla.Lowering.Operand do
  @moduledoc false
  # What lowerings share. An operand is a tensor whose data is an op.

  alias Nx.Tensor
  alias Rexla.{Builder, Instruction, Op, Shape}

  @type t :: %Tensor{data: Op.t()}

  @doc "The shape of a tensor's data, which vectorized axes lead."
  @spec shape(Rexla.Backend.tensor()) :: Shape.t()
  def shape(%Tensor{} = tensor), do: Shape.make_shape(tensor.type, Nx.devectorize(tensor).shape)

  @doc "Gives `op`, or raises if its data cannot be that of `template`."
  @spec fitting!(Op.t(), Rexla.Backend.tensor(), atom) :: Op.t()
  def fitting!(op, %Tensor{} = template, operation) do
    %Shape{dtype: type, dims: dims} = got = Op.get_shape(op)

    if type != template.type or Tuple.product(dims) != Nx.flat_size(template) do
      raise ArgumentError,
            "#{inspect(operation)} gives #{got}, where Nx expects #{shape(template)}"
    end

    op
  end

  @spec cast(t, Shape.dtype()) :: Op.t()
  def cast(%Tensor{type: type, data: op}, type), do: op
  def cast(%Tensor{data: op}, type), do: Op.convert_element_type(op, type)

  @doc "Casts, then broadcasts as Nx does: by the trailing axes."
  @spec fit(t, Shape.dtype(), tuple) :: Op.t()
  def fit(%Tensor{shape: dims} = operand, type, dims), do: cast(operand, type)

  def fit(%Tensor{shape: own} = operand, type, dims) do
    axes = Enum.take(axes(dims), -tuple_size(own))
    Op.broadcast_in_dim(cast(operand, type), dims, List.to_tuple(axes))
  end

  @doc "Anything but zero is true."
  @spec to_pred(Op.t()) :: Op.t()
  def to_pred(op), do: Op.convert_element_type(op, {:pred, 8})

  @spec reduce(Op.t(), atom, Op.axes()) :: Op.t()
  def reduce(op, combiner, axes),
    do: Instruction.add(Instruction.fields(:reduce, combiner: combiner, axes: axes), [op])

  @doc "From each matrix of a batch, the rows at that matrix's s64 `positions`."
  @spec take_rows(Builder.t(), Op.t(), Op.t()) :: Op.t()
  def take_rows(builder, matrices, positions) do
    {batch, [rows, width]} = Op.get_shape(matrices).dims |> Tuple.to_list() |> Enum.split(-2)
    {count, dims} = {Enum.product(batch), Op.get_shape(positions).dims}

    first_rows =
      builder
      |> Op.iota(Shape.make_shape({:s, 64}, {count}), 0)
      |> Op.multiply(Op.constant_r0(builder, rows, {:s, 64}))
      |> Op.reshape(List.to_tuple(batch ++ [1]))

    rank = tuple_size(dims)
    all_rows = Op.reshape(matrices, {count * rows, width})
    Op.gather(all_rows, Op.add(positions, first_rows), rank, [1, width], [rank], [0], [0])
  end

  @doc "Combines, or with `nil` replaces, what each row of `indices` addresses on `axes`."
  @spec scatter(Op.t(), Op.t(), Op.t(), Op.axes(), atom) :: Op.t()
  def scatter(op, indices, updates, axes, combiner) do
    scatter_axes =
      Instruction.fields(:scatter_axes,
        index_vector_dim: 1,
        update_window_dims: tl(axes(Op.get_shape(updates).dims)),
        inserted_window_dims: axes,
        scatter_dims_to_operand_dims: axes
      )

    Instruction.fields(:scatter, axes: scatter_axes, combiner: combiner)
    |> Instruction.add([op, indices, updates])
  end

  @spec swap_axes(Op.t(), integer, integer) :: Op.t()
  def swap_axes(op, first, second) do
    order = axes(Op.get_shape(op).dims)

    swapped =
      order
      |> List.replace_at(first, Enum.at(order, second))
      |> List.replace_at(second, Enum.at(order, first))

    Op.transpose(op, List.to_tuple(swapped))
  end

  @spec axes(tuple) :: Op.axes()
  def axes(dims), do: Enum.to_list(0..(tuple_size(dims) - 1)//1)
end

defmodule Rexla.Lowering.Operand do
  @moduledoc false
  # Brings an operand, a tensor whose data is an op, to the type and shape that an op needs.

  alias Nx.Tensor
  alias Rexla.{Op, Shape}

  @type t :: %Tensor{data: Op.t()}

  @doc "The shape of a tensor's data, which vectorized axes lead."
  @spec shape(Tensor.t()) :: Shape.t()
  def shape(%Tensor{} = tensor), do: Shape.make_shape(tensor.type, Nx.devectorize(tensor).shape)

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

  @spec axes(tuple) :: Op.axes()
  def axes(dims), do: Enum.to_list(0..(tuple_size(dims) - 1)//1)
end

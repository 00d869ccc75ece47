defmodule Rexla.Lowering do
  @moduledoc false
  # Lowers one Nx operation to ops, for `defn` and the eager backend alike.
  #
  # The arguments are those of the `Nx.Backend` callback, with an op as each tensor's data.
  # Operands arrive unpromoted and unbroadcast; `out` gives the result's type and shape.

  alias Rexla.Lowering.{Blocks, Creation, Elementwise, Indexing, Movement, Reductions}

  @callback operations() :: [atom]
  @callback lower(Rexla.Builder.t(), atom, out :: Nx.Tensor.t(), args :: list) :: Rexla.Op.t()

  @families [Blocks, Creation, Elementwise, Indexing, Movement, Reductions]

  @spec lower(Rexla.Builder.t(), atom, Nx.Tensor.t(), list) :: Rexla.Op.t()
  def lower(builder, operation, out, args),
    do: family!(operation).lower(builder, operation, out, args)

  @spec check_supported!(atom) :: :ok
  def check_supported!(operation) do
    family!(operation)
    :ok
  end

  @spec unsupported!(atom) :: no_return
  def unsupported!(operation), do: raise(ArgumentError, "Rexla does not support #{operation} yet")

  defp family!(operation),
    do: Enum.find(@families, &(operation in &1.operations())) || unsupported!(operation)
end

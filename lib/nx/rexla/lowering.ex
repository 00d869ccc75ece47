defmodule Rexla.Lowering do
  @moduledoc false
  # Lowers one Nx operation to ops, for `defn` and the eager backend alike.
  #
  # The arguments are those of the `Nx.Backend` callback, with an op as each tensor's data and a
  # computation for each function. Operands arrive unpromoted and unbroadcast; `out` gives the
  # result's type and shape. A block goes by the name of its struct, which is its first argument,
  # and gives a list of ops if its `out` is a tuple.

  alias Rexla.{Backend, Builder, Op}

  alias Rexla.Lowering.{
    Creation,
    Elementwise,
    Indexing,
    LinAlg,
    Movement,
    Operand,
    Ordering,
    Quantized,
    Reductions,
    Windows
  }

  @callback operations() :: [atom]
  @callback lower(Builder.t(), atom, Backend.tensor() | tuple, args :: list) :: Op.t() | [Op.t()]

  @families [
    Creation,
    Elementwise,
    Indexing,
    LinAlg,
    Movement,
    Ordering,
    Quantized,
    Reductions,
    Windows
  ]

  @spec lower(Builder.t(), atom, Backend.tensor() | tuple, list) :: Op.t() | [Op.t()]
  def lower(builder, operation, out, args) do
    family = family(operation) || raise(ArgumentError, "Rexla does not support #{operation}")

    case family.lower(builder, operation, out, args) do
      %Op{} = op -> Operand.fitting!(op, out, operation)
      ops -> Enum.zip_with(ops, Tuple.to_list(out), &Operand.fitting!(&1, &2, operation))
    end
  end

  @doc "Whether a block has something better than its default body."
  @spec native_block?(struct, [Backend.tensor()]) :: boolean
  # Nx's closed forms give an exact zero for a small singular matrix, which `invert` relies on.
  def native_block?(%Nx.Block.LinAlg.Determinant{}, [a]), do: Nx.axis_size(a, -1) not in 2..3
  def native_block?(%name{}, _inputs), do: family(name) != nil

  defp family(operation), do: Enum.find(@families, &(operation in &1.operations()))
end

defmodule Rexla.Lowering.Ordering do
  @moduledoc false
  # Sorts, which are always stable.

  @behaviour Rexla.Lowering

  alias Rexla.{Backend, Builder, Instruction, Op}
  alias Rexla.Lowering.Operand

  @impl true
  @spec operations() :: [atom]
  def operations, do: [:sort, :argsort, Nx.Block.TopK]

  @impl true
  @spec lower(Builder.t(), atom, Backend.tensor() | tuple, list) :: Op.t() | [Op.t()]
  def lower(builder, Nx.Block.TopK, {values, indices}, [%{k: k}, x]) do
    positions = sort(x, axis: Nx.rank(x) - 1, descending: true, keep: k, positions: true)
    rows = Op.reshape(x.data, Tuple.insert_at(x.shape, Nx.rank(x), 1))

    [
      builder |> Operand.take_rows(rows, positions) |> Op.reshape(values.shape),
      Op.convert_element_type(positions, indices.type)
    ]
  end

  def lower(_builder, name, out, [x, options]) do
    axis = options[:axis]

    x
    |> sort(
      axis: axis,
      descending: options[:direction] == :desc,
      keep: elem(x.shape, axis),
      positions: name == :argsort
    )
    |> Op.convert_element_type(out.type)
  end

  defp sort(x, fields), do: Instruction.add({:sort, Instruction.fields(:sort, fields)}, [x.data])
end

defmodule Rexla.Lowering.Quantized do
  @moduledoc false
  # The matmul by weights of 5 or 6 bits. Those of 4 and 8 are plain Nx, which the engine recognises.

  @behaviour Rexla.Lowering

  alias Rexla.{Backend, Builder, Instruction, Op}
  alias Rexla.Quantization.Wide

  @impl true
  @spec operations() :: [atom]
  def operations, do: [Wide]

  @impl true
  @spec lower(Builder.t(), atom, Backend.tensor(), list) :: Op.t()
  def lower(_builder, Wide, _out, [%Wide{} = wide | operands]) do
    [rows, row_scales, bytes, scales, words] = Enum.map(operands, & &1.data)
    fields = [is_transposed: true, nibbles: :u4, high_bits: wide.high_bits, offset: wide.offset]
    operands = [rows, row_scales, bytes, Op.transpose(scales, {1, 0}), words]
    Instruction.add({:scaled_dot, Instruction.fields(:scaled_dot, fields)}, operands)
  end
end

defmodule Rexla.Instruction do
  @moduledoc false
  # Sends an op to a builder as data. The forms are those that serde gives the engine's `Op` and
  # `Request` enums: an atom, `{tag, value}`, or a map whose `:__struct__` is the tag.

  alias Rexla.{Builder, Computation, Native, Op}

  @doc "Adds an op to the builder of its operands."
  @spec add(term, [Op.t(), ...], [Computation.t()]) :: Op.t()
  def add(op, operands, regions \\ []), do: request({:op, op}, operands, regions)

  @doc "Adds an op that may have no operands."
  @spec add_to(Builder.t(), term, [Op.t()], [Computation.t()]) :: Op.t()
  def add_to(%Builder{ref: builder}, op, operands \\ [], regions \\ []),
    do: send_request(builder, {:op, op}, operands, regions)

  @spec request(term, [Op.t(), ...], [Computation.t()]) :: Op.t()
  def request(request, [%Op{builder: builder} | _] = operands, regions \\ []),
    do: send_request(builder, request, operands, regions)

  @spec fields(atom, keyword) :: map
  def fields(tag, fields), do: Map.new([{:__struct__, tag} | fields])

  defp send_request(builder, request, operands, regions) do
    ids = Enum.map(operands, &id_in(builder, &1))
    regions = Enum.map(regions, fn %Computation{ref: ref} -> ref end)
    %Op{builder: builder, ref: Native.builder_add(builder, request, ids, regions)}
  end

  # As in EXLA, an op from another builder matches no clause.
  defp id_in(builder, %Op{builder: builder, ref: id}), do: id
end

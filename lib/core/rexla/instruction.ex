defmodule Rexla.Instruction do
  @moduledoc false
  # Sends an op to a builder as data. The forms are those that serde gives the engine's `Op` and
  # `Request` enums: an atom, `{tag, value}`, or a map whose `:__struct__` is the tag.

  alias Rexla.{Builder, Computation, Native, Op}

  @doc "Adds an op to the builder of its operands."
  @spec add(term, [Op.t(), ...]) :: Op.t()
  def add(op, operands), do: request(nil, nil, {:op, op}, operands, [])

  @doc "Adds an op that may have no operands."
  @spec add_to(Builder.t(), term, [Op.t()]) :: Op.t()
  def add_to(builder, op, operands), do: request(builder, nil, {:op, op}, operands, [])

  @doc "Errors speak of `name`, or without one of the op. Without a builder, the operands' is used."
  @spec request(Builder.t() | nil, String.t() | nil, term, [Op.t()], [Computation.t()]) :: Op.t()
  def request(builder, name, request, operands, regions) do
    builder = builder_ref(builder, operands)
    ids = Enum.map(operands, &id_in(builder, &1))
    regions = Enum.map(regions, &Computation.ref/1)
    id = Native.builder_add(builder, name, request, ids, regions)
    # `Op` imports the macro below, so its struct is not there to expand yet.
    %{__struct__: Op, builder: builder, ref: id}
  end

  @doc "`request/5`, in the name of the calling function. Takes a `:builder` and `:regions`."
  defmacro emit(request, operands, options \\ []) do
    {name, _arity} = __CALLER__.function

    quote do
      Rexla.Instruction.request(
        unquote(options[:builder]),
        unquote(Atom.to_string(name)),
        unquote(request),
        unquote(operands),
        unquote(options[:regions] || [])
      )
    end
  end

  @doc "Each element of a tuple."
  @spec elements(Op.t()) :: [Op.t()]
  def elements(tuple) do
    {:tuple, shapes} = Native.builder_shape(tuple.builder, tuple.ref)
    Enum.with_index(shapes, fn _shape, index -> add({:get_tuple_element, index}, [tuple]) end)
  end

  @spec fields(atom, keyword) :: map
  def fields(tag, fields), do: Map.new([{:__struct__, tag} | fields])

  defp builder_ref(%{ref: builder}, _operands), do: builder
  defp builder_ref(nil, [%{builder: builder} | _rest]), do: builder

  # As in EXLA, an op from another builder matches no clause.
  defp id_in(builder, %{builder: builder, ref: id}), do: id
end

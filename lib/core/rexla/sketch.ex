defmodule Rexla.Sketch do
  @moduledoc """
  Tries `Rexla.Op`'s functions on plain Elixir values, in IEx or in a test.

  | Value | In the graph |
  |---|---|
  | An integer | s32 |
  | A float, `:nan`, `:infinity` or `:neg_infinity` | f64 |
  | A `Complex`, or a map with `:re` and `:im` | c128 |
  | A boolean | pred |
  | Nested lists | An array of the widest of its elements' types |
  | A tuple | A tuple |

  Results of other types come back as the nearest of these, and a token as `:token`. Each call
  compiles, so use `Rexla.Computation.compile/4` for real work.
  """

  alias Rexla.{Builder, Client, Computation, DeviceBuffer, Executable, Op, Shape, Type}

  @type value :: Shape.element() | boolean | :token | [value] | tuple
  @typedoc "Takes an op for each value, after the builder if it has one more argument."
  @type definition :: (... -> Op.t() | tuple)

  @widening [pred: 8, s: 32, f: 64, c: 128]

  @doc """
  Runs the ops that `fun` makes of `values`, and gives their result.

      iex> Rexla.Sketch.run([[[1, 2], [3, 4]], 10], &Rexla.Op.multiply/2)
      [[10, 20], [30, 40]]

      iex> Rexla.Sketch.run([], &{Rexla.Lib.max_number(&1, {:u, 8}), Rexla.Lib.max_number(&1, {:f, 16})})
      {255, :infinity}

  """
  @spec run([value], definition) :: value
  def run(values, fun) when is_list(values) do
    builder = Builder.new("sketch")
    result = define(builder, Enum.map(values, &constant(builder, &1)), fun)
    computation = Builder.build(Op.tuple(builder, widened_arrays(result)))

    [buffers] =
      computation |> Computation.compile(Client.fetch!(:host), []) |> Executable.run([[]])

    {value, []} = take_value(Op.get_shape(result), buffers)
    value
  end

  @doc """
  The computation that `fun` makes of parameters with the shapes of `examples`.

      iex> add = Rexla.Sketch.computation([0, 0], &Rexla.Op.add/2)
      iex> Rexla.Sketch.run([[1, 2, 3], 0], &Rexla.Op.reduce(&1, &2, add, {0}))
      6

  """
  @spec computation([value], definition) :: Computation.t()
  def computation(examples, fun) when is_list(examples) do
    builder = Builder.new("sketch")
    parameters = Enum.with_index(examples, &Op.parameter(builder, &2, shape(&1), "x#{&2}"))
    Builder.build(define(builder, parameters, fun))
  end

  defp define(builder, ops, fun) when is_function(fun, length(ops)),
    do: pack(builder, apply(fun, ops))

  defp define(builder, ops, fun) when is_function(fun, length(ops) + 1),
    do: pack(builder, apply(fun, [builder | ops]))

  defp define(_builder, ops, fun) do
    raise ArgumentError,
          "expected a function of #{length(ops)} ops, with or without a builder before them, " <>
            "got: #{inspect(fun)}"
  end

  defp pack(_builder, %Op{} = op), do: op

  defp pack(builder, ops) when is_tuple(ops),
    do: Op.tuple(builder, Enum.map(Tuple.to_list(ops), &pack(builder, &1)))

  defp pack(_builder, other),
    do: raise(ArgumentError, "expected an op or a tuple of ops, got: #{inspect(other)}")

  ## From values

  defp constant(builder, tuple) when is_tuple(tuple),
    do: Op.tuple(builder, Enum.map(Tuple.to_list(tuple), &constant(builder, &1)))

  defp constant(builder, array) do
    shape = shape(array)
    encode = &Type.encode(Map.get(%{true => 1, false => 0}, &1, &1), shape.dtype)
    Op.constant_from_binary(builder, Enum.map_join(List.flatten([array]), encode), shape)
  end

  defp shape(tuple) when is_tuple(tuple),
    do: Shape.make_tuple_shape(Enum.map(Tuple.to_list(tuple), &shape/1))

  defp shape(array) do
    kinds = [array] |> List.flatten() |> MapSet.new(&kind/1)
    dtype = @widening |> Enum.filter(&(elem(&1, 0) in kinds)) |> List.last({:f, 64})
    Shape.make_shape(dtype, List.to_tuple(dims(array)))
  end

  defp kind(value) when is_boolean(value), do: :pred
  defp kind(value) when value in -0x8000_0000..0x7FFF_FFFF, do: :s
  defp kind(value) when is_float(value) or value in [:nan, :infinity, :neg_infinity], do: :f
  defp kind(%{re: _re, im: _im}), do: :c

  defp kind(other),
    do:
      raise(
        ArgumentError,
        "expected an s32, a float, a complex number or a boolean, got: #{inspect(other)}"
      )

  defp dims(rows) when is_list(rows) do
    case rows |> Enum.map(&dims/1) |> Enum.uniq() do
      [] -> [0]
      [inner] -> [length(rows) | inner]
      _ragged -> raise ArgumentError, "expected lists of one length, got: #{inspect(rows)}"
    end
  end

  defp dims(_element), do: []

  ## To values

  defp widened_arrays(op) do
    case Op.get_shape(op).dtype do
      :token -> []
      {:tuple, _shapes} -> Enum.flat_map(Rexla.Instruction.elements(op), &widened_arrays/1)
      {:pred, 8} -> [op]
      {:c, _bits} -> [Op.convert_element_type(op, {:c, 128})]
      {kind, _bits} when kind in [:s, :u] -> [Op.convert_element_type(op, {kind, 64})]
      _float -> [Op.convert_element_type(op, {:f, 64})]
    end
  end

  defp take_value(%Shape{dtype: :token}, buffers), do: {:token, buffers}

  defp take_value(%Shape{dtype: {:tuple, shapes}}, buffers) do
    {values, buffers} = Enum.map_reduce(shapes, buffers, &take_value/2)
    {List.to_tuple(values), buffers}
  end

  defp take_value(%Shape{dims: dims}, [%{shape: %{dtype: {kind, bits}}} = buffer | buffers]) do
    elements =
      for <<one::bitstring-size(^bits) <- DeviceBuffer.read(buffer)>>, do: decode(kind, one)

    {value, []} = nest(Tuple.to_list(dims), elements)
    {value, buffers}
  end

  defp nest([], [element | rest]), do: {element, rest}

  defp nest([size | inner], elements),
    do: Enum.map_reduce(1..size//1, elements, fn _row, elements -> nest(inner, elements) end)

  defp decode(:pred, <<byte>>), do: byte != 0
  defp decode(:s, <<integer::signed-64-native>>), do: integer
  defp decode(:u, <<integer::64-native>>), do: integer
  defp decode(:c, <<re::binary-8, im::binary-8>>), do: %{re: decode(:f, re), im: decode(:f, im)}
  defp decode(:f, <<float::float-native>>), do: float
  defp decode(:f, <<0x7FF0_0000_0000_0000::64-native>>), do: :infinity
  defp decode(:f, <<0xFFF0_0000_0000_0000::64-native>>), do: :neg_infinity
  defp decode(:f, _nan), do: :nan
end

defmodule Rexla.Test.Graphs do
  @moduledoc "Builds and runs small graphs. An array is `{values, dims}` or `{values, dims, type}`."

  alias Rexla.{BinaryBuffer, Builder, Client, Computation, DeviceBuffer, Executable, Op, Shape}

  @doc "The flat values of the op that `fun` makes from the builder and the parameters."
  def evaluate(arrays, fun) do
    buffers = Enum.map(arrays, &buffer/1)
    [[result]] = Executable.run(compile(Enum.map(buffers, & &1.shape), fun), [buffers])
    values(DeviceBuffer.read(result), result.shape.dtype)
  end

  def compile(shapes, fun, options \\ []) do
    shapes
    |> computation(fn builder, parameters -> Op.tuple(builder, [fun.(builder, parameters)]) end)
    |> Computation.compile(Client.fetch!(:host), shapes, options)
  end

  def computation(shapes, fun) do
    builder = Builder.new("test")
    parameters = Enum.with_index(shapes, &Op.parameter(builder, &2, &1, "p#{&2}"))
    Builder.build(fun.(builder, parameters))
  end

  def shape(dims, type \\ {:s, 32}), do: Shape.make_shape(type, dims)

  def buffer({values, dims}),
    do: buffer({values, dims, if(is_float(hd(values)), do: {:f, 64}, else: {:s, 32})})

  def buffer({values, dims, type}),
    do:
      BinaryBuffer.from_binary(
        Enum.map_join(values, &Rexla.Type.encode(&1, type)),
        shape(dims, type)
      )

  defp values(data, {:f, bits}), do: for(<<x::float-size(^bits)-native <- data>>, do: x)
  defp values(data, {:s, bits}), do: for(<<x::signed-size(^bits)-native <- data>>, do: x)
  defp values(data, {_unsigned, bits}), do: for(<<x::size(^bits)-native <- data>>, do: x)
end

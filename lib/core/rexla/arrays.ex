defmodule Rexla.Arrays do
  @moduledoc false
  # Small jobs on buffers for the Mix tasks, which must work without Nx.

  alias Rexla.{BinaryBuffer, Builder, Client, Computation, DeviceBuffer, Executable, Op, Shape}

  @spec transform(BinaryBuffer.t(), (Builder.t(), Op.t() -> Op.t())) :: BinaryBuffer.t()
  def transform(buffer, fun) do
    builder = Builder.new("transform")
    root = Op.tuple(builder, [fun.(builder, Op.parameter(builder, 0, buffer.shape, "x"))])
    executable = Computation.compile(Builder.build(root), Client.fetch!(:host), [buffer.shape])
    [[result]] = Executable.run(executable, [[buffer]])
    from_device(result)
  end

  @spec from_device(DeviceBuffer.t()) :: BinaryBuffer.t()
  def from_device(buffer), do: BinaryBuffer.from_binary(DeviceBuffer.read(buffer), buffer.shape)

  @doc "Floats from -1 to 1, integers from 0 to 7, or predicates."
  @spec random(Shape.t(), :rand.state()) :: {BinaryBuffer.t(), :rand.state()}
  def random(%Shape{dtype: {kind, _bits} = dtype, dims: dims}, state) do
    bits = Shape.make_shape({:s, 32}, dims)
    {data, state} = :rand.bytes_s(Shape.byte_size(bits), state)

    spread = fn builder, x ->
      case kind do
        :pred ->
          Op.less(x, Op.constant_r0(builder, 0, {:s, 32}))

        kind when kind in [:s, :u] ->
          Op.bitwise_and(x, Op.constant_r0(builder, 7, {:s, 32}))

        _float ->
          Op.multiply(
            Op.convert_element_type(x, {:f, 64}),
            Op.constant_r0(builder, 2.0 ** -31, {:f, 64})
          )
      end
    end

    {transform(
       BinaryBuffer.from_binary(data, bits),
       &Op.convert_element_type(spread.(&1, &2), dtype)
     ), state}
  end

  @doc "The shape, and the first elements in row-major order."
  @spec show(BinaryBuffer.t(), byte) :: String.t()
  def show(%BinaryBuffer{shape: %Shape{ref: {:array, array}} = shape, data: data}, limit) do
    more = if Tuple.product(shape.dims) > limit, do: ["..."], else: []
    "#{shape} {#{Enum.join(Rexla.Native.show_elements(array, data, limit) ++ more, ", ")}}"
  end
end

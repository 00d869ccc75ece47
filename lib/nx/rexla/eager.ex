defmodule Rexla.Eager do
  @moduledoc false
  # Runs one operation as a graph of its own, compiled once for each signature: its name and
  # options, and the types and shapes involved.

  alias Nx.Tensor
  alias Rexla.{Backend, Builder, Cache, Lowering, Native, Op, Run}

  @spec run(atom, out, list) :: out when out: Backend.tensor() | tuple
  def run(operation, %Tensor{type: type, shape: shape} = out, args) do
    [bytes] = execute(operation, {type, shape}, out, args)
    Backend.holding(out, bytes)
  end

  # A block's arguments settle its results.
  def run(operation, outs, args),
    do: Rexla.Defn.Template.fill(outs, execute(operation, nil, outs, args))

  defp execute(operation, result, out, args) do
    {signature, inputs} = split(args, [])
    key = {operation, result, signature}

    # The key is missing, or its executable is from before a reload.
    progress =
      with :unknown <- Native.start(Cache.get(:rexla_eager_ops, key), inputs),
           do:
             Native.start(Cache.put(:rexla_eager_ops, key, compile(operation, out, args)), inputs)

    Run.finish(progress, inputs, nil, :infinity)
  end

  # Gives the arguments with each tensor reduced to its type and shape, and the tensors' data.
  defp split(%Tensor{} = tensor, inputs),
    do: {{tensor.type, tensor.shape}, [Backend.bytes(tensor) | inputs]}

  defp split([head | tail], inputs) do
    {tail, inputs} = split(tail, inputs)
    {head, inputs} = split(head, inputs)
    {[head | tail], inputs}
  end

  defp split(other, inputs), do: {other, inputs}

  defp compile(operation, out, args) do
    builder = Builder.new(Atom.to_string(operation))
    {args, _count} = declare(args, 0, builder)
    results = List.wrap(Lowering.lower(builder, operation, out, args))
    computation = Builder.build(Op.tuple(builder, results))
    {Native.compile(computation.ref), Cache.Entry.native_bytes(computation.stored)}
  end

  defp declare(%Tensor{} = tensor, index, builder) do
    parameter = Op.parameter(builder, index, Lowering.Operand.shape(tensor), "operand")
    {%{tensor | data: parameter}, index + 1}
  end

  defp declare(list, index, builder) when is_list(list),
    do: Enum.map_reduce(list, index, &declare(&1, &2, builder))

  defp declare(other, index, _builder), do: {other, index}
end

defmodule Rexla.StableHLO.Call do
  @moduledoc false
  # Calls an export: checks containers of tensors against its signature, and rebuilds its results.

  alias Rexla.{Backend, Cache, Client, Computation, Deadline, Run, Shape}
  alias Rexla.Lowering.Operand
  alias Rexla.StableHLO.{Export, Structure}

  @spec run(Export.t(), list, map, timeout) :: term
  def run(%Export{inputs: {positional, keywords}} = exported, args, named, timeout) do
    if length(args) != length(positional),
      do: raise(ArgumentError, "expected #{length(positional)} arguments, got #{length(args)}")

    leaves =
      List.to_tuple(
        Structure.gather(positional, args, "args") ++ Structure.gather(keywords, named, "named")
      )

    {expected, _given} = Export.arrays(exported.computation)
    tensors = Enum.zip_with(exported.kept, expected, &argument!(elem(leaves, &1), &2, exported))
    executable = exported.executable || specialized(exported.computation, tensors)
    arguments = Enum.map(tensors, &Backend.bytes/1)
    deadline = Deadline.new(timeout)
    results = Run.execute(executable.ref, executable.stored, arguments, &refuse_feed/2, deadline)

    Structure.fill(
      exported.outputs,
      Enum.zip(Shape.arrays(executable.output_shape), results),
      &result/2
    )
  end

  defp argument!({path, value}, %Shape{dtype: dtype} = expected, exported) do
    tensor =
      cond do
        is_boolean(value) ->
          Nx.tensor(value, backend: Backend)

        is_number(value) and (is_integer(value) or Nx.Type.float?(nx_type(dtype))) ->
          Nx.tensor(value, type: nx_type(dtype), backend: Backend)

        is_number(value) or is_struct(value, Nx.Tensor) or is_struct(value, Complex) ->
          Nx.devectorize(Nx.to_tensor(value))

        true ->
          raise ArgumentError, "expected #{path} to be a tensor, got: #{inspect(value, limit: 3)}"
      end

    unless tensor.type == nx_type(dtype) and
             (tensor.shape == expected.dims or exported.computation.symbolic != nil) do
      wanted =
        if exported.computation.symbolic,
          do: "of type #{Shape.dtype_to_charlist(dtype)}",
          else: expected

      raise ArgumentError, "expected #{path} to be #{wanted}, got #{Operand.shape(tensor)}"
    end

    if dtype == {:pred, 8}, do: Nx.not_equal(Nx.backend_copy(tensor, Backend), 0), else: tensor
  end

  defp specialized(computation, tensors) do
    {shapes, []} =
      Enum.map_reduce(computation.parameter_shapes, tensors, fn
        %Shape{dtype: :token} = token, tensors ->
          {token, tensors}

        %Shape{dtype: dtype}, [tensor | tensors] ->
          {Shape.make_shape(dtype, tensor.shape), tensors}
      end)

    key = {computation.ref, shapes}

    Cache.get(:rexla_functions, key) ||
      Cache.put_once(:rexla_functions, key, fn ->
        executable = Computation.compile(computation, Client.fetch!(:host), shapes)
        {executable, Cache.Entry.native_bytes(executable.stored)}
      end)
  end

  defp result(
         %Structure{names: names, vectorized: axes},
         {%Shape{dtype: dtype, dims: dims}, data}
       ) do
    # Nx has no empty tensors, and says so here.
    template = Nx.template(dims, nx_type(dtype))
    template = if axes == [], do: template, else: Nx.vectorize(template, axes)
    Backend.holding(if(names, do: Nx.rename(template, names), else: template), data)
  end

  @spec refuse_feed(term, term) :: no_return
  defp refuse_feed(_service, _sent),
    do: raise("a module with feeds runs through Rexla.Executable.run/3")

  defp nx_type({:pred, 8}), do: {:u, 8}
  defp nx_type(dtype), do: dtype
end

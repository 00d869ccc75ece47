defmodule Rexla.Sharding do
  @moduledoc false
  # Runs a function over the devices of a mesh. They share one memory, so it is a single program:
  # it joins the shards, runs the function on all threads, and cuts the results up again.

  alias Nx.Defn.{Composite, Expr}
  alias Rexla.Defn
  alias Rexla.Sharding.{Inference, Layout}

  @spec run(term, Nx.Mesh.t(), list, (list -> term), [[(-> Nx.Tensor.t())]], keyword) :: list
  def run(key, mesh, vars, trace, args_list, options) do
    sizes = sizes!(mesh, length(args_list))
    shards = Composite.flatten_list(vars)
    layouts = layouts!(:input_shardings, options[:input_shardings], shards, sizes)
    arguments = args_list |> Enum.with_index() |> Enum.flat_map(&arguments!(&1, shards))
    outputs = options[:output_shardings]

    sharded = fn _vars ->
      joined = join(shards, layouts, sizes)
      results = vars |> Enum.map_reduce(joined, &refill/2) |> elem(0) |> trace.()
      cut(results, Enum.zip(joined, layouts), outputs, sizes)
    end

    checked = Defn.Options.new(options)
    # A key must be a function.
    program = Defn.fetch(fn -> {key, sizes, layouts, outputs} end, vars, sharded, checked)
    Tuple.to_list(Defn.run(program, arguments, checked))
  end

  defp sizes!(mesh, lists) do
    sizes = if is_struct(mesh, Nx.Mesh) and is_tuple(mesh.shape), do: Tuple.to_list(mesh.shape)

    unless sizes && Enum.all?(sizes, &(is_integer(&1) and &1 > 0)),
      do: raise(ArgumentError, "expected an Nx.Mesh with a tuple of sizes, got: #{inspect(mesh)}")

    if lists != Enum.product(sizes) do
      raise ArgumentError,
            "expected #{Enum.product(sizes)} lists of arguments, one for each device, got #{lists}"
    end

    sizes
  end

  defp layouts!(option, shardings, tensors, sizes) do
    unless is_list(shardings) and length(shardings) == length(tensors) do
      raise ArgumentError,
            "expected #{inspect(option)} to be a list of #{length(tensors)} maps, one for each " <>
              "tensor, got: #{inspect(shardings)}"
    end

    Enum.zip_with(shardings, tensors, &Layout.new!(&1, &2, sizes))
  end

  defp arguments!({lazy, device}, shards) do
    tensors = Enum.map(lazy, & &1.())

    if signature(tensors) != signature(shards) do
      raise ArgumentError,
            "expected device #{device} to have the types and shapes of device 0, " <>
              "#{inspect(signature(shards))}, got #{inspect(signature(tensors))}"
    end

    for tensor <- tensors, do: fn -> tensor end
  end

  defp signature(tensors), do: for(tensor <- tensors, do: {tensor.type, tensor.shape})

  # The program takes the first device's tensors, then the second's, and so on.
  defp join(shards, layouts, sizes) do
    count = length(shards)

    for {{shard, layout}, index} <- Enum.with_index(Enum.zip(shards, layouts)) do
      parameter = &Expr.parameter(Nx.to_template(shard), :root, &1 * count + index)
      Layout.join(layout, sizes, parameter)
    end
  end

  defp cut(results, inputs, shardings, sizes) do
    wholes = Enum.map(Composite.flatten_list([results]), &Expr.tensor/1)

    layouts =
      if shardings,
        do: layouts!(:output_shardings, shardings, wholes, sizes),
        else: Inference.layouts(wholes, inputs, sizes)

    List.to_tuple(
      for device <- Layout.devices(sizes) do
        own = Enum.zip_with(wholes, layouts, &Layout.shard!(&2, &1, sizes, device))
        results |> refill(own) |> elem(0)
      end
    )
  end

  defp refill(container, tensors),
    do: Composite.traverse(container, tensors, fn _old, [new | rest] -> {new, rest} end)
end

defmodule Rexla.StableHLO.Summary do
  @moduledoc false
  # What `Rexla.StableHLO.inspect_module/2` prints.

  alias Rexla.{Computation, Native, Shape}
  alias Rexla.StableHLO.Export

  @most_shapes 8
  # These only name values.
  @uncounted ~w(parameter tuple get_tuple_element)

  @spec text(Export.t()) :: String.t()
  def text(%Export{computation: computation} = exported) do
    {ops, bytes, flops, _runs?} = Native.census(Computation.ref(computation))
    ops = ops |> Enum.reject(&(elem(&1, 0) in @uncounted)) |> Enum.sort_by(&(-elem(&1, 1)))

    notes =
      for {true, note} <- [
            {List.keymember?(ops, "while", 0), ", with one iteration of each loop"},
            {computation.symbolic != nil, ", with 1 for each symbolic size"}
          ],
          do: note

    """
    #{signature(exported)}
      ops:       #{Enum.sum(Enum.map(ops, &elem(&1, 1)))} (#{Enum.map_join(ops, ", ", fn {name, count} -> "#{count} #{name}" end)})
      constants: #{bytes} bytes
      FLOPs:     #{round(flops)}#{notes}
    """
  end

  @spec signature(Export.t()) :: String.t()
  def signature(%Export{computation: %{symbolic: nil} = computation, name: name}) do
    {taken, given} = Export.arrays(computation)
    "#{name}(#{list(taken)}) -> (#{list(given)})"
  end

  # The results' sizes are known only once the arguments' are.
  def signature(%Export{computation: computation, name: name, file: {_bytes, %{symbolic: sizes}}}) do
    show = fn shape, sizes ->
      "#{Shape.dtype_to_charlist(shape.dtype)}[#{Enum.map_join(sizes, ",", &(&1 || "?"))}]"
    end

    given =
      for shape <- Shape.arrays(computation.output_shape),
          do: show.(shape, List.duplicate(nil, tuple_size(shape.dims)))

    "#{name}(#{list(Enum.zip_with(computation.parameter_shapes, sizes, show))}) -> (#{list(given)})"
  end

  defp list(shapes) do
    case Enum.split(shapes, @most_shapes) do
      {all, []} -> Enum.join(all, ", ")
      {first, rest} -> "#{Enum.join(first, ", ")} and #{length(rest)} more"
    end
  end
end

defmodule Rexla.StableHLO.Tracing do
  @moduledoc false
  # Makes the computation of an export from a numerical function.

  alias Nx.Defn.{Composite, Expr}
  alias Rexla.{Backend, Builder, Computation, Op}
  alias Rexla.Defn.Expression
  alias Rexla.Lowering.Operand
  alias Rexla.StableHLO.{Export, Structure}

  @spec export(function, list, keyword) :: Export.t()
  def export(fun, templates, options) do
    stored = stored!(options[:stored], length(templates))
    name = options[:name] || name_of(fun)
    builder = Builder.new(name)

    arguments =
      templates |> List.to_tuple() |> Structure.new(&{Nx.to_tensor(&1), &2}) |> Tuple.to_list()

    {constants, inputs} =
      arguments |> Enum.with_index() |> Enum.split_with(&(elem(&1, 1) in stored))

    inputs = Enum.map(inputs, &elem(&1, 0))

    parameters =
      for {%{value: {tensor, position}}, index} <- Enum.with_index(Structure.leaves(inputs)),
          do: {position, Op.parameter(builder, index, Operand.shape(tensor), "argument #{index}")}

    constants =
      for {argument, _index} <- constants,
          %{value: {tensor, position}} <- Structure.leaves(argument),
          do: {position, Op.constant_from_binary(builder, bytes!(tensor), Operand.shape(tensor))}

    outputs =
      fun
      |> Nx.Defn.debug_expr_apply(templates)
      |> Structure.new(fn tensor, _position -> Expr.tensor(tensor) end)

    ops = (parameters ++ constants) |> List.keysort(0) |> Enum.map(&elem(&1, 1))

    computation =
      outputs |> Structure.leaves() |> Enum.map(& &1.value) |> Expression.lower_pure(builder, ops)

    inputs = {inputs |> Structure.without_values() |> Structure.bare(), %{}}
    Export.new(name, computation, inputs, Structure.without_values(outputs))
  end

  @doc "A computation of traced outputs that takes the arguments that it uses, and their positions."
  @spec on_used_arguments(term) :: {Computation.t(), [non_neg_integer]}
  def on_used_arguments(outputs) do
    {draft, positions, _callbacks} = Expression.lower(outputs)
    used = positions |> Enum.zip(draft.parameter_shapes) |> List.keysort(0)
    builder = Builder.new("defn")

    parameters =
      for {{position, shape}, index} <- Enum.with_index(used),
          into: %{},
          do: {position, Op.parameter(builder, index, shape, "argument #{position}")}

    arguments = Enum.map(0..Enum.max(positions, fn -> 0 end), &parameters[&1])
    {Expression.lower_pure(Composite.flatten_list([outputs]), builder, arguments, []), positions}
  end

  defp stored!(positions, count) do
    unless is_list(positions) and Enum.all?(positions, &(&1 in 0..(count - 1)//1)) do
      raise ArgumentError,
            "expected :stored to list positions below #{count}, got: #{inspect(positions, charlists: :as_lists)}"
    end

    positions
  end

  defp bytes!(%Nx.Tensor{data: %Nx.TemplateBackend{}}),
    do: raise(ArgumentError, "a :stored argument needs tensors, not templates")

  defp bytes!(tensor), do: Backend.bytes(tensor)

  defp name_of(fun) do
    name = fun |> Function.info(:name) |> elem(1) |> Atom.to_string()
    if String.starts_with?(name, "-"), do: "defn", else: name
  end
end

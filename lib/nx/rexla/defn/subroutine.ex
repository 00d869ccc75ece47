defmodule Rexla.Defn.Subroutine do
  @moduledoc false
  # A block whose body is traced and lowered once for each signature. A model's layers are mostly alike,
  # so its graph stays small until the engine inlines them.

  alias Nx.Defn.{Expr, Tree}

  @enforce_keys [:function, :options]
  defstruct @enforce_keys ++ [shared?: false]

  @type t :: %__MODULE__{function: function, options: term, shared?: boolean}

  @most_operands 8

  @doc "Calls that `trace` makes share their bodies."
  @spec sharing((-> result)) :: result when result: term
  def sharing(trace) do
    outer = Process.put(__MODULE__, %{})

    try do
      trace.()
    after
      if outer, do: Process.put(__MODULE__, outer), else: Process.delete(__MODULE__)
    end
  end

  @doc "What `function` makes of the operands and the options, which must be a tensor like `result`."
  @spec call(([Nx.t()], options -> Nx.t()), [Nx.t()], options, Nx.t()) :: Nx.t()
        when options: term
  def call(function, operands, options, result) do
    block = %__MODULE__{function: function, options: options}

    cond do
      not Enum.all?(operands, &match?(%Nx.Tensor{data: %Expr{}, vectorized_axes: []}, &1)) ->
        function.(operands, options)

      known = Process.get(__MODULE__) ->
        shared(known, block, operands, result)

      true ->
        traced(block, operands, result)
    end
  end

  defp shared(known, block, operands, result) do
    signature = {block, Enum.map(operands, &%{&1 | data: &1.data.context})}

    case known do
      %{^signature => first} ->
        Tree.put_args(first, List.replace_at(first.data.args, 1, operands))

      %{} ->
        first = traced(%{block | shared?: true}, operands, result)
        Process.put(__MODULE__, Map.put(known, signature, first))
        first
    end
  end

  defp traced(block, operands, result),
    do: Nx.block(block, operands, result, body(length(operands)))

  for count <- 1..@most_operands do
    operands = Macro.generate_arguments(count, __MODULE__)

    defp body(unquote(count)),
      do: fn block, unquote_splicing(operands) ->
        block.function.(unquote(operands), block.options)
      end
  end
end

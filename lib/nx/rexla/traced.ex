defmodule Rexla.Traced do
  @moduledoc false
  # A backend that hides expressions. `Nx.Defn.Evaluator` hands reducers over as closures that
  # refuse expressions, so this is the only way to trace one.

  alias Nx.Defn.{Composite, Expr}
  alias Nx.Tensor

  defstruct [:expr]

  @doc "A version of a reducer that takes and gives expressions."
  @spec traceable(function) :: function
  def traceable(fun) do
    if Function.info(fun, :module) == {:module, Nx.Defn.Evaluator},
      do: &reveal(Nx.with_default_backend(__MODULE__, fn -> fun.(hide(&1), hide(&2)) end)),
      else: fun
  end

  @spec init(keyword) :: keyword
  def init(options), do: options

  @spec block(struct, term, list, function) :: term
  def block(block, _out, args, default), do: apply(default, [block | args])

  @spec to_binary(term, term) :: no_return
  def to_binary(_tensor, _limit) do
    raise ArgumentError,
          "Rexla.Backend cannot compile a reducer that branches or loops once Nx.Defn.Evaluator " <>
            "has it. Use compiler: Rexla"
  end

  for {name, arity} <- Nx.Backend.behaviour_info(:callbacks),
      not Module.defines?(__MODULE__, {name, arity}) do
    args = Macro.generate_arguments(arity, __MODULE__)

    @spec unquote(name)(unquote_splicing(Enum.map(args, fn _ -> quote(do: term) end))) :: term
    def unquote(name)(unquote_splicing(args)),
      do: hide(apply(Expr, unquote(name), reveal(unquote(args))))
  end

  defp hide(container),
    do: Composite.traverse(container, &%{&1 | data: %__MODULE__{expr: &1.data}})

  defp reveal(%Tensor{data: %__MODULE__{expr: expr}} = tensor), do: %{tensor | data: expr}
  defp reveal(list) when is_list(list), do: Enum.map(list, &reveal/1)
  defp reveal(other), do: other
end

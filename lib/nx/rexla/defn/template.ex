defmodule Rexla.Defn.Template do
  @moduledoc false
  # Containers of tensors without their data. Unlike expressions, they are cheap to hash and copy.

  alias Nx.Defn.{Composite, Expr}
  alias Rexla.Backend

  @spec new(term) :: term
  def new(container),
    do: Composite.traverse(container, &Backend.holding(Expr.tensor(&1), <<>>))

  @spec fill(term, [binary]) :: term
  def fill(%Nx.Tensor{} = template, [bytes]), do: Backend.holding(template, bytes)

  def fill(template, data) do
    {container, []} = Composite.traverse(template, data, &{Backend.holding(&1, hd(&2)), tl(&2)})
    container
  end
end

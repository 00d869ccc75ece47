defmodule Rexla.Graph.Source do
  @moduledoc false
  # The graphs of something that is drawn. An optimised one that is missing is made only on demand.

  alias Rexla.Native

  defstruct [:written, :optimized]

  @type t :: %__MODULE__{written: reference | nil, optimized: reference | nil}

  @spec compiled(reference) :: t
  def compiled(executable) do
    optimized = elem(Native.optimized(executable), 0)
    %__MODULE__{written: Native.written(executable), optimized: optimized}
  end

  @doc "Gives nothing for a module that cannot run."
  @spec optimized(t) :: reference | nil
  def optimized(%__MODULE__{optimized: nil, written: written}) do
    {_ops, _bytes, _flops, runs?} = Native.census(written)
    if runs?, do: compiled(Native.compile(written)).optimized
  end

  def optimized(%__MODULE__{optimized: optimized}), do: optimized
end

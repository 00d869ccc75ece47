if Mix.Project.config()[:nx_source] == :none do
  defmodule Rexla do
    @moduledoc "Without Nx there is no `defn` compiler. Start from `Rexla.Builder` or `Rexla.Computation`."

    @doc "Calls `fun`, and gives its result with a `Rexla.Profile` of all that ran meanwhile."
    @spec profile((-> result)) :: {result, Rexla.Profile.t()} when result: term
    def profile(fun), do: Rexla.Profile.record(fun, fn _identities -> %{} end)

    @doc "What the engine holds on this node."
    @spec memory() :: Rexla.Memory.t()
    defdelegate memory, to: Rexla.Memory, as: :now
  end
end

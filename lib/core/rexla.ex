if Mix.Project.config()[:nx_source] == :none do
  defmodule Rexla do
    @moduledoc "Without Nx there is no `defn` compiler. Start from `Rexla.Builder` or `Rexla.Computation`."

    @doc """
    Calls `fun`, and gives its result with a `Rexla.Profile` of all that ran meanwhile.

        iex> {3, profile} = Rexla.profile(fn -> Rexla.Sketch.run([1, 2], &Rexla.Op.add/2) end)
        iex> "sketch" in Enum.map(profile.modules, & &1.name)
        true

    """
    @spec profile((-> result)) :: {result, Rexla.Profile.t()} when result: term
    def profile(fun), do: Rexla.Profile.record(fun, fn _identities -> %{} end)

    @doc """
    What the engine holds on this node.

        iex> %Rexla.Memory{runs: runs, limit: limit} = Rexla.memory()
        iex> runs <= limit
        true

    """
    @spec memory() :: Rexla.Memory.t()
    defdelegate memory, to: Rexla.Memory, as: :now
  end
end

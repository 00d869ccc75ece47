defmodule Rexla.Test.Hooks do
  @moduledoc "Hooks that work on every version of Nx."

  import Nx.Defn

  # Nx's main branch calls a hook an `io_call`.
  @hook if function_exported?(Code.ensure_loaded!(Nx), :io_call, 2),
          do: {Nx, :io_call},
          else: {Nx.Defn.Kernel, :hook}

  @doc "A hook whose function the caller gives."
  deftransform(tap_named(data, name), do: apply(elem(@hook, 0), elem(@hook, 1), [data, name]))

  @doc "A hook with a function of its own."
  def tap_with(data, fun), do: apply(elem(@hook, 0), elem(@hook, 1), [data, :tapped, fun])

  @doc "A hook that records a tensor's elements for `observed/0`."
  deftransform observe(tensor, label) do
    tap_with(tensor, &record(label, Nx.to_flat_list(&1)))
  end

  def record(label, value), do: send(self(), {__MODULE__, label, value})

  @doc "What this process has recorded since it last asked, in order."
  def observed do
    receive do
      {__MODULE__, label, value} -> [{label, value} | observed()]
    after
      0 -> []
    end
  end
end

defmodule Rexla.Memory do
  @moduledoc """
  What the engine holds on this node, in bytes, from `Rexla.memory/0`.

    * `:runs` - the intermediates, scratch and unfinished results of all runs.
    * `:limit` - the most that `:runs` may reach.
    * `:scratch` - kept for the next runs, until it has been idle for a few seconds.
    * `:constants` - those of all computations and executables.

  A tensor is not counted: it is a binary, which `:erlang.memory/0` reports.
  """

  @enforce_keys [:runs, :limit, :scratch, :constants]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          runs: non_neg_integer,
          limit: pos_integer,
          scratch: non_neg_integer,
          constants: non_neg_integer
        }

  @doc false
  @spec now() :: t
  def now, do: struct!(__MODULE__, Rexla.Native.memory())
end

defmodule Rexla.Memory do
  @moduledoc """
  What the engine holds on this node, in bytes, from `Rexla.memory/0`.

    * `:runs` - the intermediates, scratch and unfinished results of all runs.
    * `:limit` - the most that `:runs` may reach.
    * `:scratch` - kept for the next runs, until it has been idle for a few seconds.
    * `:constants` - those of all computations and executables.
    * `:cache` - what the caches of compiled functions and eager ops keep alive: the tensors that
      closures capture, constants, and an estimate of graphs and plans. Its constants are in
      `:constants` too.
    * `:cache_limit` - the most that `:cache` may reach, besides an entry that alone is larger.

  Any other tensor is not counted: it is a binary, which `:erlang.memory/0` reports.
  """

  @enforce_keys [:runs, :limit, :scratch, :constants]
  defstruct @enforce_keys ++ [cache: 0, cache_limit: 0]

  @type t :: %__MODULE__{
          runs: non_neg_integer,
          limit: pos_integer,
          scratch: non_neg_integer,
          constants: non_neg_integer,
          cache: non_neg_integer,
          cache_limit: non_neg_integer
        }

  @doc false
  @spec now() :: t
  def now do
    Rexla.Application.ensure_started()
    caches = %{cache: Rexla.Cache.bytes(), cache_limit: Rexla.Settings.cache_bytes()}
    struct!(__MODULE__, Map.merge(Rexla.Native.memory(), caches))
  end
end

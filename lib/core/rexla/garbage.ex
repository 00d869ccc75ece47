defmodule Rexla.Garbage do
  @moduledoc false
  # Tracing a model outgrows one heap after another, and compiling it one graph after another. The BEAM
  # and the C library would keep all those for seconds, while the next stage takes as much again.

  alias Rexla.Native

  @interval 20

  @doc "Hands what `work` frees back to the system, as it goes. Brief work is left alone."
  @spec shedding((-> result)) :: result when result: term
  def shedding(work) do
    {:ok, timer} = :timer.apply_repeatedly(@interval, &unmap_segments/0, [])

    try do
      {milliseconds, result} = :timer.tc(work, :millisecond)

      if milliseconds >= @interval do
        unmap_segments()
        Native.trim_heap()
      end

      result
    after
      :timer.cancel(timer)
    end
  end

  # The largest go first, where they hold up no scheduler.
  defp unmap_segments do
    Native.unmap_shared_segments()
    Native.unmap_segments()
  end
end

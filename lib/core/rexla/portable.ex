defmodule Rexla.Portable do
  @moduledoc false
  # A native reference means nothing on another node, or once `Rexla.Native` has been reloaded. So
  # each travels with its stored graph, from which it is made again on first use, and cached.

  alias Rexla.{Cache, Native}

  @spec computation(reference, [binary]) :: reference
  def computation(ref, stored), do: here(ref, stored, & &1)

  @spec executable(reference, [binary]) :: reference
  def executable(ref, stored), do: here(ref, stored, &Native.compile/1)

  # What the cache holds may be from before a reload too.
  defp here(ref, stored, finish) do
    key = {__MODULE__, ref}

    if Native.is_here(ref),
      do: ref,
      else:
        here(
          Cache.get(:rexla_functions, key) ||
            Cache.put_once(:rexla_functions, key, fn -> load(stored, finish) end),
          stored,
          finish
        )
  end

  defp load(stored, finish) do
    {computation, stored_here, _result, _parameters} =
      Native.from_bytes(IO.iodata_to_binary(stored))

    {finish.(computation), Cache.Entry.native_bytes(stored_here)}
  end
end

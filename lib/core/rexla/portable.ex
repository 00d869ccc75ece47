defmodule Rexla.Portable do
  @moduledoc false
  # A native reference means nothing on another node, or once `Rexla.Native` has been reloaded. So
  # each travels with its stored graph, from which it is made again on first use, and cached.

  alias Rexla.{Cache, Native}

  @spec computation(reference, [binary]) :: reference
  def computation(ref, stored), do: here(ref, fn -> load(stored) end)

  @spec executable(reference, [binary]) :: reference
  def executable(ref, stored), do: here(ref, fn -> Native.compile(load(stored)) end)

  defp load(stored), do: stored |> IO.iodata_to_binary() |> Native.from_bytes() |> elem(0)

  # What the cache holds may be from before a reload too.
  defp here(ref, make) do
    key = {__MODULE__, ref}

    if Native.is_here(ref),
      do: ref,
      else:
        here(
          Cache.get(:rexla_functions, key) || Cache.put_once(:rexla_functions, key, make),
          make
        )
  end
end

defmodule Rexla.Defn.Recompilation do
  @moduledoc false
  # Warns of a function that is compiled again and again for the same shapes, because the tensors
  # that it captures keep changing. Other captured values tell functions apart, as in EXLA: a
  # library's closure stands for many functions, by the options that it holds.

  require Logger

  alias Rexla.{Cache, Settings}
  alias Rexla.Defn.Wrappers

  # Longer binaries are taken for a tensor's data.
  @longest_name 256

  @doc "Counts a compilation of `fun` for arguments like `templates`."
  @spec count(function, list) :: :ok
  def count(fun, templates) do
    threshold = Settings.check_recompilation()

    if threshold != nil and :atomics.add_get(counter({fun, templates}), 1, 1) == threshold do
      Logger.warning(
        "Rexla has compiled #{inspect(Wrappers.written(fun))} #{threshold} times for the same " <>
          "shapes. A closure is compiled anew whenever a tensor that it captures changes: " <>
          "pass such tensors as arguments"
      )
    end

    :ok
  end

  defp counter(call) do
    digest = call |> outline() |> :erlang.term_to_binary([:deterministic]) |> :erlang.md5()
    Cache.put_once(:rexla_recompilations, digest, fn -> {:atomics.new(1, []), 0} end)
  end

  # The term without its tensors' data, in closures too: Nx wraps the user's in its own.
  defp outline(%Nx.Tensor{} = tensor), do: %{tensor | data: nil}

  defp outline(fun) when is_function(fun) do
    info = Function.info(fun)
    {Keyword.take(info, [:module, :name, :arity, :new_uniq]), outline(info[:env])}
  end

  defp outline([head | tail]), do: [outline(head) | outline(tail)]
  defp outline(tuple) when is_tuple(tuple), do: {outline(Tuple.to_list(tuple))}
  defp outline(map) when is_map(map), do: :maps.map(fn _key, value -> outline(value) end, map)
  defp outline(data) when byte_size(data) > @longest_name, do: bit_size(data)
  defp outline(other), do: other
end

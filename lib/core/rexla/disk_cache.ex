defmodule Rexla.DiskCache do
  @moduledoc false
  # Keeps one optimised graph in a file:
  #
  #     "REXLA" <> <<version::16>> <> key <> checksum <> graph
  #
  # The key is the MD5 of the engine and of the graph as written, and the checksum that of the
  # rest. A file that differs in any of these is compiled anew and replaced.

  require Logger

  alias Rexla.{AtomicFile, Computation, Native}

  @header <<"REXLA", 1::16>>

  @spec compile(Computation.t(), Path.t()) :: reference
  def compile(%Computation{ref: computation, stored: stored}, path) do
    key = :erlang.md5([engine_digest(), stored])

    with {:ok, <<@header, ^key::binary-size(16), checksum::binary-size(16), graph::binary>>} <-
           File.read(path),
         ^checksum <- :erlang.md5(graph) do
      Native.load_optimized(graph)
    else
      _missing_stale_or_damaged -> computation |> Native.compile() |> tap(&store(&1, key, path))
    end
  end

  defp store(executable, key, path) do
    graph = executable |> Native.optimized() |> elem(1)

    with {:error, reason} <- AtomicFile.write(path, [@header, key, :erlang.md5(graph), graph]) do
      Logger.warning("Rexla could not write its cache to #{path}: #{:file.format_error(reason)}")
    end
  end

  # Only the build that optimised a graph is sure to know its forms.
  defp engine_digest do
    with nil <- :persistent_term.get(__MODULE__, nil) do
      folder = :code.priv_dir(:rexla)
      libraries = for name <- Enum.sort(File.ls!(folder)), do: File.read!(Path.join(folder, name))
      tap(:erlang.md5(libraries), &:persistent_term.put(__MODULE__, &1))
    end
  end
end

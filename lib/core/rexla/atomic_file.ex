defmodule Rexla.AtomicFile do
  @moduledoc false
  # Writes beside a file and then renames, so that a reader sees the old contents or the new.

  @spec write(Path.t(), iodata) :: :ok | {:error, File.posix()}
  def write(path, data) do
    case File.stat(path) do
      # Renaming would replace a device or a pipe.
      {:ok, %{type: type}} when type in [:device, :other] -> File.write(path, data)
      _file_or_nothing -> replace(path, data)
    end
  end

  defp replace(path, data) do
    temporary = "#{path}.#{System.pid()}.#{System.unique_integer([:positive])}"

    with :ok <- File.mkdir_p(Path.dirname(path)),
         :ok <- File.write(temporary, data, [:sync]),
         :ok <- File.rename(temporary, path) do
      :ok
    else
      error -> tap(error, fn _ -> File.rm(temporary) end)
    end
  end

  @spec write!(Path.t(), iodata) :: :ok
  def write!(path, data) do
    with {:error, reason} <- write(path, data),
         do: raise(File.Error, reason: reason, action: "write to", path: to_string(path))
  end
end

defmodule Rexla.SharedMemory do
  @moduledoc false
  # Passes a tensor's data to another OS process, as a copy in a POSIX shared memory object.
  # Linux keeps those as files, so this needs no native code and maps nothing.

  @folder "/dev/shm"

  @spec write(binary, keyword) :: struct
  def write(data, options) do
    options = Keyword.validate!(options, mode: :local, permissions: 0o400)
    if options[:mode] != :ipc, do: refuse_address!(options[:mode])

    unless options[:permissions] in 0..0o777 do
      raise ArgumentError,
            "expected :permissions between 0 and 0o777, got: #{inspect(options[:permissions])}"
    end

    handle = "rexla_#{System.pid()}_#{System.os_time()}_#{System.unique_integer([:positive])}"
    path = path!(handle)

    File.open!(path, [:write, :exclusive, :raw], fn file ->
      with :ok <- File.chmod(path, options[:permissions]), :ok <- :file.write(file, data) do
        :ok
      else
        {:error, reason} ->
          File.rm(path)
          raise File.Error, reason: reason, action: "write to shared memory", path: path
      end
    end)

    %Nx.Pointer{kind: :ipc, handle: handle, data_size: byte_size(data)}
  end

  @spec read(struct, non_neg_integer, keyword) :: binary
  def read(%Nx.Pointer{kind: :ipc, handle: handle, data_size: data_size}, size, options) do
    path = path!(to_string(handle))
    data = File.read!(path)

    if data_size != size or byte_size(data) < size do
      raise ArgumentError,
            "expected #{size} bytes for that type and shape, but the pointer's data_size is " <>
              "#{inspect(data_size)} and its memory holds #{byte_size(data)}"
    end

    if options[:unlink], do: File.rm!(path)
    binary_part(data, 0, size)
  end

  def read(%Nx.Pointer{kind: kind}, _size, _options), do: refuse_address!(kind)

  @spec refuse_address!(term) :: no_return
  defp refuse_address!(mode) do
    raise ArgumentError,
          "Rexla supports only mode: :ipc, got: #{inspect(mode)}. It cannot give a raw address, " <>
            "because the garbage collector moves and frees a tensor's binary, nor take one, " <>
            "because a wrong one would crash the VM"
  end

  defp path!(handle) do
    cond do
      not File.dir?(@folder) -> raise ArgumentError, "pointers need #{@folder}, which Linux has"
      handle =~ ~r{\A/?[^/]+\z} -> Path.join(@folder, handle)
      true -> raise ArgumentError, "expected a shared memory name, got: #{inspect(handle)}"
    end
  end
end

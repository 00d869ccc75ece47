defmodule Bench.Peer do
  @moduledoc "Talks to a Python script that times another engine, in a process of its own."

  # With glibc's defaults, page faults make XLA several times slower on large outputs.
  @allocator [
    MALLOC_ARENA_MAX: 1,
    MALLOC_MMAP_THRESHOLD_: 4_000_000_000,
    MALLOC_TRIM_THRESHOLD_: 4_000_000_000,
    MALLOC_TOP_PAD_: 268_435_456
  ]

  def start(python, script, variables \\ []) do
    Port.open({:spawn_executable, python}, [
      :binary,
      :exit_status,
      line: 65_536,
      args: [Path.join(__DIR__, script)],
      env: for({name, value} <- @allocator ++ variables, do: {~c"#{name}", ~c"#{value}"})
    ])
  end

  def call(port, method, arguments \\ []) do
    Port.command(port, [:json.encode([method | arguments]), ?\n])

    receive do
      {^port, {:data, {:eol, line}}} -> :json.decode(line)
      {^port, {:exit_status, status}} -> raise "the peer ended with status #{status}"
    end
  end

  @doc "Calls a method that reads files. An array is a tensor, a buffer or a binary."
  def call_with_arrays(port, method, arrays, arguments \\ []) do
    in_folder(fn folder ->
      Enum.with_index(arrays, &File.write!("#{folder}/#{&2}", bytes(&1)))
      call(port, method, [folder | arguments])
    end)
  end

  @doc "Calls a method that writes files, and gives its answer with their contents."
  def call_for_files(port, method, arguments) do
    in_folder(fn folder ->
      answer = call(port, method, [folder | arguments])
      {answer, for(n <- 0..(length(File.ls!(folder)) - 1), do: File.read!("#{folder}/#{n}"))}
    end)
  end

  defp bytes(%Nx.Tensor{} = tensor), do: Nx.to_binary(tensor)
  defp bytes(%Rexla.DeviceBuffer{} = buffer), do: Rexla.DeviceBuffer.read(buffer)
  defp bytes(binary), do: binary

  defp in_folder(fun) do
    folder = Path.join(System.tmp_dir!(), "rexla-bench-#{System.pid()}")
    File.mkdir!(folder)

    try do
      fun.(folder)
    after
      File.rm_rf!(folder)
    end
  end
end

defmodule Bench.XLA do
  @moduledoc "Talks to xla.py, which runs in a process of its own."

  # With glibc's defaults, page faults make XLA several times slower on large outputs.
  @allocator [
    MALLOC_ARENA_MAX: 1,
    MALLOC_MMAP_THRESHOLD_: 4_000_000_000,
    MALLOC_TRIM_THRESHOLD_: 4_000_000_000,
    MALLOC_TOP_PAD_: 268_435_456
  ]

  def start do
    Port.open({:spawn_executable, System.find_executable("python")}, [
      :binary,
      :exit_status,
      line: 1024,
      args: [Path.join(__DIR__, "xla.py")],
      env: for({name, value} <- @allocator, do: {~c"#{name}", ~c"#{value}"})
    ])
  end

  def call(port, method, arguments \\ []) do
    Port.command(port, [:json.encode([method | arguments]), ?\n])

    receive do
      {^port, {:data, {:eol, line}}} -> :json.decode(line)
      {^port, {:exit_status, status}} -> raise "xla.py ended with status #{status}"
    end
  end
end

defmodule Rexla.Application do
  @moduledoc false

  use Application

  alias Rexla.Native

  @impl true
  @spec start(Application.start_type(), term) :: Supervisor.on_start()
  def start(_type, _args) do
    Native.set_threads(setting!(:threads, 1..4096, "1 to 4096"))

    Native.set_memory_limit(
      setting!(:memory_limit, 1..(2 ** 64 - 1), "a positive number of bytes")
    )

    Supervisor.start_link([Rexla.BacktraceDepth, Rexla.Cache, Rexla.Feeds],
      strategy: :one_for_one,
      name: Rexla.Supervisor
    )
  end

  defp setting!(key, range, expected) do
    value = Application.get_env(:rexla, key)

    if value != nil and value not in range,
      do:
        raise(ArgumentError, "expected #{inspect(key)} to be #{expected}, got: #{inspect(value)}")

    value
  end
end

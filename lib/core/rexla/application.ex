defmodule Rexla.Application do
  @moduledoc false

  use Application

  @impl true
  @spec start(Application.start_type(), term) :: Supervisor.on_start()
  def start(_type, _args) do
    case Application.get_env(:rexla, :threads) do
      nil -> :ok
      threads when threads in 1..4096 -> Rexla.Native.set_threads(threads)
      other -> raise ArgumentError, "expected :threads to be 1 to 4096, got: #{inspect(other)}"
    end

    Supervisor.start_link([Rexla.BacktraceDepth, Rexla.Cache, Rexla.Feeds],
      strategy: :one_for_one,
      name: Rexla.Supervisor
    )
  end
end

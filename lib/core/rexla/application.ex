defmodule Rexla.Application do
  @moduledoc false

  use Application

  alias Rexla.{Native, Settings}

  @children [Rexla.BacktraceDepth, Rexla.Cache.Lock, Rexla.Cache, Rexla.Feeds]
  @last_child List.last(@children)

  @impl true
  @spec start(Application.start_type(), term) :: Supervisor.on_start()
  def start(_type, _args) do
    Native.set_threads(Settings.threads())
    Native.set_memory_limit(Settings.memory_limit())
    Supervisor.start_link(@children, strategy: :one_for_one, name: Rexla.Supervisor)
  end

  @doc "Starts Rexla where nothing has, as under a release's `eval` or at compile time."
  @spec ensure_started() :: :ok
  def ensure_started, do: if(Process.whereis(@last_child), do: :ok, else: start_now())

  defp start_now do
    case Application.ensure_all_started(:rexla) do
      {:ok, _started} ->
        :ok

      {:error, {application, reason}} ->
        raise "Rexla needs the :rexla application, and could not start #{inspect(application)}: " <>
                Application.format_error(reason)
    end
  end
end

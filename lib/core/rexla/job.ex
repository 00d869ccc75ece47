defmodule Rexla.Job do
  @moduledoc false
  # Waits for work that the engine does on its own threads. It stops when the caller dies.

  alias Rexla.{Deadline, Native}

  @type reply :: {tag :: reference, {:ok, term} | {:error, Exception.t()}}
  @type started :: reply | {:waiting | :attending, job :: reference}

  @doc "`start` takes the tag of the reply. `cancel` is called on the job if the `deadline` passes."
  @spec run((reference -> started), Deadline.t(), (reference -> :ok) | nil) :: term
  def run(start, deadline \\ :infinity, cancel \\ nil) do
    # With the reference made here, `receive` skips the messages that came before it.
    tag = make_ref()

    case attend(start.(tag), deadline) do
      {^tag, outcome} ->
        unwrap(outcome)

      {_state, job} ->
        receive do
          {^tag, outcome} -> unwrap(outcome)
        after
          Deadline.remaining(deadline) ->
            cancel.(job)
            receive do: ({^tag, _late} -> :ok), after: (0 -> :ok)
            Deadline.expire!(deadline)
        end
    end
  end

  # The caller helps with a run's tasks, in turns that each end its time slice.
  defp attend({:attending, job} = started, deadline) do
    if Deadline.remaining(deadline) == 0, do: started, else: attend(Native.attend(job), deadline)
  end

  defp attend(started, _deadline), do: started

  defp unwrap({:ok, result}), do: result
  defp unwrap({:error, exception}), do: raise(exception)
end

defmodule Rexla.Run do
  @moduledoc false
  # Sees a run through its pauses. In each the process is an ordinary one again, which can be
  # preempted or killed.

  alias Rexla.{Deadline, Native, Portable}

  @type serve :: (Native.service(), sent :: [binary] -> [binary])

  @doc "`stored` is the graph to compile if `executable` belongs to another node."
  @spec execute(reference, [binary], [binary], serve, Deadline.t()) :: [binary]
  def execute(executable, stored, arguments, serve, deadline) do
    progress =
      with :unknown <- Native.start(executable, arguments),
           do: Native.start(Portable.executable(executable, stored), arguments)

    finish(progress, arguments, serve, deadline)
  end

  @spec finish(Native.progress(), [binary], serve | nil, Deadline.t()) :: [binary]
  def finish(results, _arguments, _serve, _deadline) when is_list(results), do: results

  def finish({:background, errand}, arguments, serve, deadline) do
    await(errand, deadline)
    finish(Native.collect(errand), arguments, serve, deadline)
  end

  def finish({run, service, sent}, arguments, serve, deadline) do
    answer = in_pause(run, deadline, fn -> serve.(service, sent) end)

    progress =
      Native.answer_briefly(run, arguments, answer) || Native.resume(run, arguments, answer)

    finish(progress, arguments, serve, deadline)
  end

  def finish(run, arguments, serve, deadline) do
    in_pause(run, deadline, fn -> :ok end)
    finish(Native.resume(run, arguments, nil), arguments, serve, deadline)
  end

  # A process that rescues an error might not collect its garbage for a long time.
  defp in_pause(run, deadline, fun) do
    result = fun.()
    Deadline.check!(deadline)
    result
  catch
    kind, reason ->
      Native.abandon(run)
      :erlang.raise(kind, reason, __STACKTRACE__)
  end

  defp await(errand, deadline) do
    with :timeout <- receive_done(errand, Deadline.remaining(deadline)) do
      Native.cancel(errand)
      receive_done(errand, 0)
      Deadline.expire!(deadline)
    end
  end

  defp receive_done(errand, timeout) do
    receive do
      {^errand, :done} -> :ok
    after
      timeout -> :timeout
    end
  end
end

defmodule Rexla.Deadline do
  @moduledoc false
  # When a run's `:timeout` ends.

  @type t :: :infinity | {timeout :: non_neg_integer, monotonic :: integer}

  # The most that `receive` can wait.
  @longest 2 ** 32 - 1

  @spec timeout!(term) :: timeout
  def timeout!(nil), do: :infinity
  def timeout!(timeout) when timeout == :infinity or timeout in 0..@longest, do: timeout

  def timeout!(other) do
    raise ArgumentError,
          "expected :timeout to be :infinity or 0 to #{@longest} milliseconds, got: #{inspect(other)}"
  end

  @spec new(timeout) :: t
  def new(:infinity), do: :infinity
  def new(timeout), do: {timeout, System.monotonic_time(:microsecond) + 1000 * timeout}

  @spec remaining(t) :: timeout
  def remaining(:infinity), do: :infinity

  def remaining({_timeout, time}),
    do: max(div(time - System.monotonic_time(:microsecond) + 999, 1000), 0)

  @spec check!(t) :: :ok
  def check!(deadline), do: if(remaining(deadline) == 0, do: expire!(deadline), else: :ok)

  @spec expire!(t) :: no_return
  def expire!({timeout, _time}), do: raise(Rexla.TimeoutError, timeout: timeout)
end

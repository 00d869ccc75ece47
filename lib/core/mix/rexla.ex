defmodule Mix.Rexla do
  @moduledoc false
  # What the Mix tasks share.

  @doc "Runs `fun`, and for each `interval` that it takes says so on the standard error."
  @spec with_progress(String.t(), pos_integer, (-> result)) :: result when result: term
  def with_progress(doing, interval \\ 2000, fun) do
    started = System.monotonic_time(:millisecond)

    {:ok, ticker} =
      Task.start_link(fn ->
        for _tick <- Stream.interval(interval) do
          seconds = div(System.monotonic_time(:millisecond) - started, 1000)
          IO.puts(:stderr, "#{doing} (#{seconds} s so far)")
        end
      end)

    try do
      fun.()
    after
      Process.unlink(ticker)
      Process.exit(ticker, :kill)
    end
  end

  @doc "Turns the errors that a bad file causes into a plain message and a failing exit status."
  @spec about(Path.t(), (-> result)) :: result when result: term
  def about(path, fun) do
    fun.()
  rescue
    error in File.Error ->
      Mix.raise(Exception.message(error))

    error in [ArgumentError, RuntimeError, Rexla.CheckError, Rexla.ParseError, Rexla.TimeoutError] ->
      Mix.raise("#{path}: #{Exception.message(error)}")
  end
end

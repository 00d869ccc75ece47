defmodule Rexla.Test.Vitals do
  @moduledoc "What a node holds and does, partly from Linux's `/proc`."

  @doc "The size of a test in `make test`, or in `make soak`."
  def scale(quick, long), do: if(System.get_env("REXLA_SOAK") == "1", do: long, else: quick)

  @doc "The size of a test on a real processor, or on an emulated one, whose arithmetic is far slower."
  def unless_emulated(real, emulated),
    do: if(System.get_env("REXLA_EMULATED") == "1", do: emulated, else: real)

  @doc "Prints a figure during `make soak`, and gives it."
  def report(figure, label) do
    if scale(false, true), do: IO.puts("\n#{label}: #{inspect(figure, charlists: :as_lists)}")
    figure
  end

  @doc "A line of `/proc/self/status`, such as `VmRSS`, in MB."
  def megabytes(field) do
    [kilobytes] = Regex.run(~r/#{field}:\s*\K\d+/, File.read!("/proc/self/status"))
    div(String.to_integer(kilobytes) * 1024, 1_000_000)
  end

  @doc "The name of each of the engine's threads, with the nanoseconds for which it has run."
  def engine_threads do
    for task <- Path.wildcard("/proc/self/task/*"),
        {:ok, "rexla" <> _rest = name} <- [File.read("#{task}/comm")],
        {:ok, statistics} <- [File.read("#{task}/schedstat")],
        do: {String.trim(name), elem(Integer.parse(statistics), 0)}
  end

  def milliseconds(fun), do: elem(:timer.tc(fun), 0) / 1000

  @doc "The milliseconds until `condition` holds. It has a minute."
  def until(condition) do
    milliseconds(fn ->
      Stream.interval(1) |> Stream.take(30_000) |> Enum.find(fn _tick -> condition.() end) ||
        raise "the condition never held"
    end)
  end

  @doc "The first of five tries that is under `bound`, or else the least. The machine may be busy."
  def best(bound, measure) do
    Enum.reduce_while(1..5, :infinity, fn _try, least ->
      figure = measure.()
      if figure < bound, do: {:halt, figure}, else: {:cont, min(figure, least)}
    end)
  end
end

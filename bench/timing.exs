defmodule Bench.Timing do
  @moduledoc "Times are in seconds. A side is a function that takes a number of calls to time."

  defmodule Pace do
    @moduledoc "How long to measure. After `patience` seconds, the `fewest` rounds are enough."
    defstruct rounds: String.to_integer(System.get_env("ROUNDS", "11")),
              fewest: 5,
              patience: 5,
              batch: 0.1
  end

  @doc "The side that calls `fun`. Collecting its garbage is part of the time."
  def side(fun) do
    fn calls ->
      start = System.monotonic_time(:nanosecond)
      repeat(fun, calls)
      (System.monotonic_time(:nanosecond) - start) / calls / 1.0e9
    end
  end

  @doc "The same in a new process each time: a request handler has no old garbage on its heap."
  def in_new_process(fun),
    do: fn calls -> Task.await(Task.async(fn -> side(fun).(calls) end), :infinity) end

  defp repeat(_fun, 0), do: :ok

  defp repeat(fun, calls) do
    fun.()
    repeat(fun, calls - 1)
  end

  @doc "Each side's median time for a call, over alternating batches."
  def batches(sides, pace \\ %Pace{}), do: alternate(Enum.map(sides, &batch(&1, pace)), pace)

  @doc "Warms a side up, and gives a function that times a batch of its calls."
  def batch(side, pace) do
    warm_up = min(10, ceil(pace.batch / side.(1)))
    calls = ceil(pace.batch / side.(warm_up))
    fn -> side.(calls) end
  end

  @doc "The median of what each function measures, taking turns. Slow ones get fewer turns."
  def alternate(measures, pace \\ %Pace{}), do: Enum.map(in_turns(measures, pace), &median/1)

  @doc "All that each function gives in those turns."
  def in_turns(measures, pace) do
    deadline = System.monotonic_time(:millisecond) + 1000 * pace.patience

    rounds =
      for round <- 1..pace.rounds,
          round <= pace.fewest or System.monotonic_time(:millisecond) < deadline do
        for measure <- measures do
          # Lets the other side's threads stop spinning.
          Process.sleep(20)
          measure.()
        end
      end

    Enum.zip_with(rounds, & &1)
  end

  def median(values), do: Enum.at(Enum.sort(values), div(length(values), 2))

  def format(seconds) when seconds < 1.0e-3, do: "#{digits(seconds * 1.0e6)} µs"
  def format(seconds), do: "#{digits(seconds * 1.0e3)} ms"

  def digits(number) when number >= 100, do: "#{round(number)}"

  def digits(number),
    do: :erlang.float_to_binary(number, decimals: if(number < 10, do: 2, else: 1))
end

Code.require_file("../support/programs.exs", __DIR__)

defmodule Rexla.RandomProgramsTest do
  use ExUnit.Case, async: true

  alias Rexla.Test.Programs
  alias Rexla.Test.Programs.{Generator, Syntax}

  @moduletag timeout: :infinity

  @usual_seeds 0..499

  # `REXLA_SEEDS=500..50000` searches further, or repeats a failure. The end is left out.
  defp seeds do
    case System.get_env("REXLA_SEEDS") do
      nil ->
        @usual_seeds

      range ->
        [first, stop] = range |> String.split("..") |> Enum.map(&String.to_integer/1)
        first..(stop - 1)//1
    end
  end

  test "generated programs give the same results and callbacks, compiled and eager" do
    refute Enum.empty?(seeds())
    outcomes = Stream.map(seeds(), &{&1, Programs.compare(Generator.generate(&1))})
    others = outcomes |> Stream.reject(&(elem(&1, 1) == :same)) |> Enum.take(20)
    {skipped, different} = Enum.split_with(others, &match?({_seed, {:skipped, _error}}, &1))

    if System.get_env("REXLA_SEEDS"),
      do:
        IO.puts(
          "Of seeds #{inspect(seeds())}, #{length(different)} differ and #{length(skipped)} were skipped."
        )

    if different != [], do: flunk(report(different))
    seeds_per_skip = if Rexla.Test.Tensors.vectorized_gradients?(), do: 5000, else: 250
    if length(skipped) > min(Range.size(seeds()) / seeds_per_skip, 10), do: flunk(report(skipped))
  end

  defp report([{seed, {outcome, _text}} | others]) do
    program = Generator.generate(seed)
    program = if outcome == :different, do: Programs.shrink(program), else: program

    """
    REXLA_SEEDS=#{seed}..#{seed + 1} is #{outcome}, and so are #{inspect(Enum.map(others, &elem(&1, 0)), charlists: :as_lists)}.

    #{Programs.format(program)}
    #{with {_outcome, text} <- Programs.compare(program), do: text}
    """
  end

  @holders ~w(branch loop block gradient reduce window_reduce)a
  @ops ~w(add multiply divide tanh select as_type bitwise_xor iota devectorize broadcast transpose
          reverse reshape slice put_slice pad stack concatenate take take_along_axis gather
          indexed_add indexed_put sum product reduce_max argmax cumulative_sum sort top_k dot
          window_sum window_max window_scatter_max conv)a

  # The generator draws again when Nx refuses a statement, which could hide a whole kind of them.
  test "the usual seeds draw each kind of op, and put each kind of function in every other" do
    calls = Enum.flat_map(@usual_seeds, &Syntax.calls(Generator.generate(&1)))
    nested = for [inner | around] <- calls, outer <- around, uniq: true, do: {inner, outer}
    assert @ops -- Enum.map(calls, &hd/1) == []

    assert for(inner <- [:hook, :runtime_call | @holders], outer <- @holders, do: {inner, outer}) --
             nested == []
  end
end

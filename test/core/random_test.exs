defmodule Rexla.RandomTest do
  # These ops take no seed, so each bound is eight or more standard errors wide.
  use ExUnit.Case, async: true

  import Rexla.Test.Graphs

  alias Rexla.{Executable, Op}

  @count 40_000

  defp draw(name, a, b, type) do
    evaluate([{[a], {}, type}, {[b], {}, type}], fn _, [a, b] ->
      Op |> apply(name, [a, b, shape({@count}, type)]) |> Op.convert_element_type({:f, 64})
    end)
  end

  defp mean(values, fun \\ & &1), do: Enum.sum(Enum.map(values, fun)) / length(values)

  test "uniform floats fill their range and stay below its end" do
    for type <- [f: 64, f: 32, f: 16, bf: 16] do
      values = draw(:rng_uniform, -1, 3, type)
      assert Enum.all?(values, &(&1 >= -1 and &1 < 3))
      assert_in_delta mean(values), 1, 0.06
      assert_in_delta mean(values, &((&1 - 1) ** 2)), 4 / 3, 0.06
    end
  end

  test "uniform integers are equally likely" do
    for type <- [s: 8, s: 64] do
      counts = :rng_uniform |> draw(-2, 2, type) |> Enum.frequencies_by(&trunc/1)
      assert Map.keys(counts) == [-2, -1, 0, 1]
      Enum.each(Map.values(counts), &assert_in_delta(&1, @count / 4, 800))
    end
  end

  test "normal floats have a normal's moments" do
    for type <- [f: 64, f: 32] do
      values = Enum.map(draw(:rng_normal, 5, 2, type), &((&1 - 5) / 2))
      assert_in_delta mean(values), 0, 0.05
      assert_in_delta mean(values, &(&1 ** 2)), 1, 0.06
      assert_in_delta mean(values, &(&1 ** 4)), 3, 0.5
    end
  end

  test "twin ops, mapped elements and later runs all draw anew" do
    uniform =
      &Op.rng_uniform(
        Op.constant_r0(&1, 0, {:f, 64}),
        Op.constant_r0(&1, 1, {:f, 64}),
        shape(&2, {:f, 64})
      )

    each = computation([shape({})], fn b, _ -> uniform.(b, {}) end)

    executable =
      compile([], fn b, [] ->
        Op.concatenate(
          [uniform.(b, {2}), uniform.(b, {2}), Op.map(Op.iota(b, shape({2}), 0), each, [0])],
          0
        )
      end)

    values =
      for _ <- 1..2, [result] <- Executable.run(executable, [[]]), x <- values(result), do: x

    assert length(Enum.uniq(values)) == 12
  end
end

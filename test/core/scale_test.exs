defmodule Rexla.ScaleTest do
  use ExUnit.Case, async: false

  import Rexla.Test.{Graphs, Vitals}

  alias Rexla.{Client, Computation, Executable, Op}

  @moduletag :soak
  @moduletag timeout: :infinity

  defp graph(:chain, size) do
    {[shape({100})],
     fn b, [x] -> Enum.reduce(1..size, x, &Op.add(&2, int(b, rem(&1, 2) * 4 - 1))) end}
  end

  defp graph(:parameters, size),
    do: {List.duplicate(shape({100}), size), fn _, xs -> Enum.reduce(xs, &Op.add/2) end}

  defp graph(:loops, depth) do
    # Each runs once, but nothing says so before the run.
    nested =
      Enum.reduce(1..depth, &Op.add(&2, int(&1, 1)), fn _level, inner ->
        fn b, x ->
          first = &Op.reshape(Op.slice(&1, [0], [1], [1]), {})

          Op.while(
            computation([shape({100})], fn b, [y] -> Op.less(first.(y), int(b, 2)) end),
            computation([shape({100})], fn b, [y] -> inner.(b, y) end),
            Op.max(x, int(b, 0))
          )
        end
      end)

    {[shape({100})], fn b, [x] -> nested.(b, x) end}
  end

  defp compiler(kind, size) do
    {shapes, fun} = graph(kind, size)
    computation = computation(shapes, &Op.tuple(&1, [fun.(&1, &2)]))
    fn -> Computation.compile(computation, Client.fetch!(:host), shapes) end
  end

  for {kind, size, expected} <- [
        {:chain, 100_000, 100_001},
        {:parameters, 10_000, 10_000},
        {:loops, 64, 2}
      ] do
    test "#{kind} of size #{size} run" do
      executable = compiler(unquote(kind), unquote(size)).()
      ones = buffer({List.duplicate(1, 100), {100}})

      [[result]] =
        Executable.run(executable, [Enum.map(executable.parameter_shapes, fn _ -> ones end)])

      assert values(result) == List.duplicate(unquote(expected), 100)
    end

    @tag :timed
    test "#{kind} of size #{size} compile in about ten times the time of a tenth" do
      [small, large] =
        for size <- [div(unquote(size), 10), unquote(size)], do: compiler(unquote(kind), size)

      growth =
        best(20, fn ->
          report(milliseconds(large), "Milliseconds to compile #{unquote(kind)}") /
            milliseconds(small)
        end)

      assert report(growth, "Over a tenth of the size") < 20
    end
  end

  test "one loop more is refused" do
    assert_raise RuntimeError, ~r/nest past the limit of 64/, fn -> compiler(:loops, 65) end
  end
end

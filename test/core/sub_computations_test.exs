defmodule Rexla.SubComputationsTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Graphs

  alias Rexla.{Lib, Op}

  @matrix {[3, 1, 2, 9, 4, 9], {2, 3}}

  # Writes its arguments as digits, which shows the order in which they came.
  defp digits do
    computation([shape({}), shape({})], fn b, [total, x] ->
      total |> Op.multiply(int(b, 10)) |> Op.add(x)
    end)
  end

  defp on_matrix(fun), do: evaluate([@matrix], fn builder, [x] -> fun.(builder, x) end)

  test "map applies a function that branches, and one that loops" do
    [negate, double] = for fun <- [&Op.negate/1, &Op.add(&1, &1)], do: function([s: 32], fun)
    small? = computation([shape({})], fn b, [x] -> Op.less(x, int(b, 4)) end)

    branching =
      computation([shape({})], fn b, [x] ->
        Op.conditional(Op.call(b, [x], small?), x, negate, x, double)
      end)

    assert on_matrix(fn _, x -> Op.map(x, branching, [0, 1]) end) == [-3, -1, -2, 18, 8, 18]

    looping = function([s: 32], &Op.while(small?, double, &1))
    assert on_matrix(fn _, x -> Op.map(x, looping, [0, 1]) end) == [6, 4, 4, 9, 4, 9]
  end

  test "reduce and window_reduce take elements in order" do
    assert on_matrix(&Op.reduce(&2, int(&1, 7), digits(), {1, 0})) == [7_312_949]

    assert on_matrix(
             &Op.window_reduce(&2, int(&1, 0), digits(), {2, 2}, [1, 1], [1, 2], [{0, 0}, {0, 1}])
           ) == [3299, 1040]

    max = function([s: 32, s: 32], &Op.max/2)

    assert on_matrix(
             &Op.window_reduce(&2, int(&1, 2), max, {1, 2}, [1, 2], [1, 1], [{0, 0}, {1, 0}])
           ) == [3, 2, 9, 9]
  end

  test "variadic_reduce takes the totals, then the elements" do
    step = function([s: 32, f: 64, s: 32, f: 64], &[Op.max(&1, &3), Op.subtract(&2, &4)])

    assert evaluate_all([@matrix], fn b, [x] ->
             arrays = [x, Op.convert_element_type(x, {:f, 64})]
             initial = [int(b, 0), Op.constant_r0(b, 0.5, {:f, 64})]
             elements(Op.variadic_reduce(b, arrays, initial, step, {1}))
           end) == [[3, 9], [-5.5, -21.5]]
  end

  test "scatter applies any function in order, and drops what is out of range" do
    assert evaluate([{[1, 2, 3], {3}}, {[2, 0, 3, 2], {4}}, {[4, 5, 6, 7], {4}}], fn _,
                                                                                     [
                                                                                       x,
                                                                                       at,
                                                                                       updates
                                                                                     ] ->
             Op.scatter(x, at, updates, digits(), 1, [], [0], [0])
           end) == [15, 2, 347]
  end

  test "select_and_scatter keeps the first of equals, and never chooses padding" do
    select = function([s: 32, s: 32], &Op.greater_equal/2)

    assert evaluate([{[-3, -1, -1, -5], {4}}, {[1, 2, 3, 4], {4}}], fn b, [x, source] ->
             Op.select_and_scatter(x, select, {2}, [1], [{1, 0}], source, int(b, 0), digits())
           end) == [1, 23, 4, 0]
  end

  test "select_and_scatter by windows that tile is the same for a plain sum as for any other" do
    select = function([s: 32, s: 32], &Op.greater_equal/2)

    sums =
      for sum <- [&Op.add/2, &Op.subtract(&1, Op.negate(&2))], do: function([s: 32, s: 32], sum)

    x = {for(n <- 1..35, do: rem(n * 37, 11)), {5, 7}}

    for {{rows, columns} = window, padding, {down, across} = places} <- [
          {{2, 2}, [{1, 0}, {1, 0}], {3, 4}},
          {{2, 3}, [{0, 1}, {4, 1}], {3, 4}},
          {{1, 7}, [{0, 0}, {0, 0}], {5, 1}},
          {{1, 9}, [{2, 0}, {1, 1}], {7, 1}}
        ] do
      source = {Enum.to_list(1..(down * across)), places}

      [plain, other] =
        for sum <- sums do
          evaluate([x, source], fn b, [x, source] ->
            Op.select_and_scatter(
              x,
              select,
              window,
              [rows, columns],
              padding,
              source,
              int(b, 100),
              sum
            )
          end)
        end

      assert plain == other and Enum.max(plain) > 100
    end
  end

  test "sorts are stable, by any comparator" do
    greater = function([s: 32, s: 32], &Op.greater/2)
    assert on_matrix(fn _, x -> Op.sort(x, greater, 1) end) == [3, 2, 1, 9, 9, 4]

    evens_first =
      computation([shape({}), shape({})], fn b, [x, y] ->
        Op.less(Op.remainder(x, int(b, 2)), Op.remainder(y, int(b, 2)))
      end)

    numbers = for n <- 1..1000, do: rem(n * 7919, 1009)

    assert evaluate([{numbers, {1000}}], fn _, [x] -> Op.sort(x, evens_first, 0) end) ==
             Enum.sort_by(numbers, &rem(&1, 2))

    by_second = function([s: 32, s: 32, f: 64, f: 64], fn _, _, a, b -> Op.less(a, b) end)

    assert evaluate_all(
             [{[1, 2, 3], {3}}, {[0.5, -1.0, 0.5], {3}}],
             &elements(Op.variadic_sort(&1, &2, by_second, 0))
           ) == [[2, 1, 3], [-1.0, 0.5, 0.5]]
  end

  describe "Lib" do
    test "argmax and argmin" do
      assert on_matrix(&Lib.argmax/2) == [3]
      assert on_matrix(&Lib.argmax(&1, &2, axis: 1, tie_break: :high)) == [0, 2]
      assert on_matrix(&Lib.argmin(&1, &2, axis: 1, type: {:u, 8})) == [1, 1]

      kept = computation([shape({2, 3})], &Lib.argmin(&1, hd(&2), axis: 0, keep_axis: true))
      assert kept.output_shape == shape({1, 3}, {:s, 64})
    end

    test "argsort, iota and tan" do
      less = function([s: 32, s: 32, u: 8, u: 8], fn a, b, _, _ -> Op.less(a, b) end)
      assert on_matrix(&Lib.argsort(&1, &2, 1, less, {:u, 8})) == [1, 2, 0, 1, 0, 2]
      assert evaluate([], fn b, [] -> Lib.iota(b, shape({2, 2}), nil) end) == [0, 1, 2, 3]
      assert evaluate([], fn b, [] -> Lib.iota(b, shape({2, 2}), 1) end) == [0, 1, 0, 1]

      assert_in_delta hd(evaluate([{[0.5], {}}], fn _, [x] -> Lib.tan(x) end)),
                      :math.tan(0.5),
                      1.0e-15
    end

    test "the extremes of a type" do
      extremes = fn type, shown ->
        evaluate_all([], fn b, [] ->
          for op <- [Lib.min_number(b, type), Lib.max_number(b, type)],
              do: Op.bitcast_convert_type(op, shown)
        end)
      end

      assert extremes.({:pred, 8}, {:pred, 8}) == [[0], [1]]
      assert extremes.({:s, 8}, {:s, 8}) == [[-128], [127]]
      assert extremes.({:u, 64}, {:u, 64}) == [[0], [2 ** 64 - 1]]
      assert extremes.({:bf, 16}, {:u, 16}) == [[0xFF80], [0x7F80]]
    end
  end
end

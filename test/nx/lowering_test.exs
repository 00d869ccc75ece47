defmodule Rexla.LoweringTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Tensors

  defp integers(type), do: Nx.tensor([[5, 1, 7], [2, 7, 3]], type: type)

  test "unary functions, of floats and of integers" do
    for name <- ~w(exp expm1 log1p sigmoid cbrt sin cos tan atan sinh cosh tanh asinh erf erfc
                   negate sign abs floor ceil round real imag conjugate is_nan is_infinity)a,
        x <- [random({2, 9}), integers(:s16)] do
      assert_agrees(&apply(Nx, name, [&1]), [x])
    end

    for name <- ~w(log sqrt rsqrt acosh bitwise_not count_leading_zeros population_count)a,
        do: assert_agrees(&apply(Nx, name, [&1]), [integers(:u16)])

    for name <- ~w(asin acos atanh erf_inv)a,
        do: assert_agrees(&apply(Nx, name, [&1]), [random({9})])
  end

  test "binary operations promote and broadcast" do
    for name <-
          ~w(add subtract multiply divide remainder pow atan2 max min equal not_equal greater less
                   greater_equal less_equal logical_and logical_or logical_xor)a,
        y <- [Nx.u8([[2], [7]]), Nx.f64([1, 2.5, 7]), Nx.tensor(3)] do
      assert_agrees(&apply(Nx, name, [&1, &2]), [integers(:s16), y])
    end

    for name <- ~w(quotient bitwise_and bitwise_or bitwise_xor left_shift right_shift)a,
        x <- [Nx.s8([-100, 77, 5]), Nx.u8([200, 77, 5])] do
      assert_agrees(&apply(Nx, name, [&1, &2]), [x, Nx.as_type(Nx.tensor([3, 2, 1]), x.type)])
    end
  end

  test "u64 compares exactly with signed integers" do
    for name <- ~w(equal not_equal greater less greater_equal less_equal)a do
      both_ways = &{apply(Nx, name, [&1, &2]), apply(Nx, name, [&2, &1])}

      assert_agrees(both_ways, [
        Nx.u64([[0], [5], [2 ** 63], [2 ** 64 - 1]]),
        Nx.s64([-(2 ** 63), -1, 5])
      ])
    end
  end

  test "reductions, searches and scans" do
    for name <- ~w(sum product reduce_max reduce_min all any)a,
        options <- [[], [axes: [0]], [axes: [1], keep_axes: true]],
        x <- [random({4, 5}), Nx.subtract(integers(:s8), Nx.s8(1))] do
      assert_agrees(&apply(Nx, name, [&1, options]), [x])
    end

    for name <- [:argmax, :argmin],
        options <- [[], [tie_break: :high], [axis: 0, keep_axis: true]],
        do: assert_agrees(&apply(Nx, name, [&1, options]), [integers(:f32)])

    for name <- ~w(cumulative_sum cumulative_product cumulative_max cumulative_min)a,
        options <- [[], [axis: 1, reverse: true]],
        do: assert_agrees(&apply(Nx, name, [&1, options]), [random({4, 5})])
  end

  test "movement, indexing and creation" do
    for fun <- [
          fn x, _ ->
            x
            |> Nx.transpose(axes: [2, 0, 1])
            |> Nx.reverse(axes: [1])
            |> Nx.reshape({10, 1, 6})
            |> Nx.squeeze()
          end,
          fn x, _ -> Nx.pad(x, 0.5, [{1, -1, 0}, {0, 0, 2}, {-2, 3, 1}]) end,
          fn x, i ->
            {Nx.concatenate([x, Nx.broadcast(i[0][0], {3, 1, 5})], axis: 1),
             Nx.stack([x, Nx.iota({3, 4, 5})], axis: 2)}
          end,
          fn x, i -> Nx.slice(x, [i[0][0], 9, i[0][1]], [2, 3, 4], strides: [1, 2, 3]) end,
          fn x, i -> Nx.put_slice(x, [1, i[0][0], 4], Nx.new_axis(i, 0)) end,
          fn x, i -> {Nx.take(x, i, axis: 1), Nx.gather(x, i, axes: [0, 2])} end,
          fn x, i -> Nx.take_along_axis(x, Nx.broadcast(i[0], {3, 4, 2}), axis: 2) end,
          fn x, i ->
            {Nx.indexed_add(x, i, x[0] |> Nx.slice([0, 0], [3, 4]), axes: [0, 2]),
             Nx.indexed_put(x, i, x[[.., 0]])}
          end,
          fn x, i ->
            {Nx.select(i[0][0], x, 0), Nx.select(Nx.less(x, 0), i[0][0], x),
             Nx.clip(x, -0.5, i[0][1])}
          end,
          fn x, _ ->
            {Nx.eye({2, 3, 4}), Nx.iota({2, 3}, axis: 0, type: :bf16), Nx.bitcast(x, :s32),
             Nx.as_type(x, :f64)}
          end,
          fn x, i -> {Nx.dot(x, [2], [0], x, [2], [0]), Nx.dot(i, [0], x, [0])} end
        ] do
      assert_agrees(fun, [random({3, 4, 5}), Nx.u32([[2, 1], [0, 3], [2, 1]])])
    end
  end

  test "a block without a kernel of its own runs its default body" do
    assert_agrees(&Nx.all_close(&1, Nx.add(&1, 1.0e-9)), [random({4})])
  end

  test "non-finite values, zero divisors and indices out of range follow the numeric rules" do
    for {fun, args, expected} <- [
          {&Nx.divide/2, [Nx.f32([1, -1, 0]), Nx.f32(0)], [:infinity, :neg_infinity, :nan]},
          {&Nx.quotient/2, [Nx.s32([7, -2_147_483_648]), Nx.s32([0, -1])], [-1, -2_147_483_648]},
          {&Nx.remainder/2, [Nx.s32([7]), Nx.s32(0)], [7]},
          {&Nx.clip(&1, 0, 1), [Nx.f32([:nan, 3])], [:nan, 1.0]},
          {&Nx.imag(Nx.sqrt(&1)),
           [Nx.c64([Complex.new(:infinity, 3), Complex.new(:neg_infinity, 3)])],
           [0.0, :infinity]},
          {&Nx.reduce_max/1, [Nx.f32([1, :nan, 3])], [:nan]},
          {&Nx.as_type(&1, :u8), [Nx.f32([-5, 300, :nan])], [0, 255, 0]},
          {&Nx.as_type(&1, :bf16), [Nx.f32([1.01171875])], [1.015625]},
          {&Nx.sum(Nx.broadcast(&1, {640})), [Nx.bf16(0.5)], [320.0]},
          {&Nx.take/2, [Nx.s32([3, 5, 8]), Nx.s32([-1, 3])], [3, 8]},
          {&Nx.indexed_add/3, [Nx.s32([3, 5]), Nx.s32([[2], [1], [-1]]), Nx.s32([1, 1, 1])],
           [3, 6]}
        ],
        run <- [&eagerly/2, &Rexla.jit_apply/2] do
      assert Nx.to_flat_list(run.(fun, args)) == expected
    end
  end
end

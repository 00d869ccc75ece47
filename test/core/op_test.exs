defmodule Rexla.OpTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Graphs

  alias Rexla.{Builder, Op, Shape}

  @matrix {[1, 2, 3, 4, 5, 6], {2, 3}}

  defp on_matrix(fun), do: evaluate([@matrix], fn builder, [x] -> fun.(builder, x) end)

  defp scalar_function(fun), do: function([s: 32, s: 32], fun)

  test "binary ops on integers" do
    for {op, expected} <- [
          add: [-5, 9],
          subtract: [-9, 3],
          multiply: [-14, 18],
          divide: [-3, 2],
          remainder: [-1, 0],
          power: [49, 216],
          max: [2, 6],
          min: [-7, 3],
          bitwise_and: [0, 2],
          bitwise_or: [-5, 7],
          bitwise_xor: [-5, 5],
          left_shift: [-28, 48],
          right_shift_arithmetic: [-2, 0],
          right_shift_logical: [1_073_741_822, 0],
          equal: [0, 0],
          not_equal: [1, 1],
          greater: [0, 1],
          less: [1, 0],
          greater_equal: [0, 1],
          less_equal: [1, 0]
        ] do
      assert {op, evaluate([{[-7, 6], {2}}, {[2, 3], {2}}], fn _, xs -> apply(Op, op, xs) end)} ==
               {op, expected}
    end
  end

  test "functions of floats" do
    from_math =
      ~w(exp log sqrt sin cos asin acos atan sinh cosh tanh asinh atanh erf erfc floor ceil)a

    others = [
      expm1: 0.6487212707001282,
      log1p: 0.4054651081081644,
      sigmoid: 0.6224593312018546,
      rsqrt: 1.414213562373095,
      cbrt: 0.7937005259840998,
      erf_inv: 0.4769362762044699,
      round: 1.0,
      sign: 1.0,
      negate: -0.5,
      abs: 0.5,
      real: 0.5,
      imag: 0.0,
      conjugate: 0.5
    ]

    for {op, expected} <- others ++ Enum.map(from_math, &{&1, apply(:math, &1, [0.5])}) do
      [got] = evaluate([{[0.5], {}}], fn _, xs -> apply(Op, op, xs) end)
      assert_in_delta got, expected, 1.0e-15, "#{op} gave #{got}"
    end

    [angle] = evaluate([{[1.0], {}}, {[2.0], {}}], fn _, [y, x] -> Op.atan2(y, Op.acosh(x)) end)
    assert_in_delta angle, :math.atan2(1, :math.acosh(2)), 1.0e-15
  end

  test "bits and conversions" do
    assert on_matrix(fn _, x -> Op.bitwise_not(x) end) == [-2, -3, -4, -5, -6, -7]
    assert on_matrix(fn _, x -> Op.count_leading_zeros(x) end) == [31, 30, 30, 29, 29, 29]
    assert on_matrix(fn _, x -> Op.population_count(x) end) == [1, 1, 2, 1, 2, 2]

    assert evaluate([{[-300.0, 1.9], {2}}], fn _, [x] -> Op.convert_element_type(x, {:s, 8}) end) ==
             [-128, 1]

    assert evaluate([{[1.0], {}}], fn _, [x] -> Op.bitcast_convert_type(x, {:u, 64}) end) == [
             0x3FF * 2 ** 52
           ]
  end

  test "bits are read at other widths" do
    assert evaluate_all([{[0x0201, 0x0403], {2}, {:u, 16}}], fn _, [x] ->
             [Op.bitcast_convert_type(x, {:u, 8}), Op.bitcast_convert_type(x, {:s, 32})]
           end) == [[1, 2, 3, 4], [0x04030201]]
  end

  test "tests for values that are not finite" do
    test = fn name, {_values, dims, type} = array ->
      evaluate([array], fn b, [x] -> apply(Op, name, [x, type, dims, [0], %{builder: b}]) end)
    end

    floats = {[1.0, :nan, :neg_infinity], {3}, {:f, 16}}
    assert {test.(:is_nan, floats), test.(:is_infinity, floats)} == {[0, 1, 0], [0, 0, 1]}
    assert test.(:is_nan, {[%{re: 1, im: :nan}, %{re: 1, im: 1}], {2}, {:c, 64}}) == [1, 0]
    assert test.(:is_infinity, {[1, 2], {2}, {:s, 32}}) == [0, 0]

    assert evaluate([floats], fn b, [x] ->
             Op.is_non_finite(&Op.equal(&1, &1), x, {:f, 16}, {3}, [0], %{builder: b})
           end) == [1, 0, 1]
  end

  test "a convolution takes its kernel's input features first" do
    image = {[1, 2, 3, 4], {1, 1, 4}}
    kernel = {[1, 1, 1, -1], {1, 2, 2}}
    orders = {{0, 1, 2}, {0, 1, 2}, {0, 2, 1}}

    convolve = fn stride, padding, dilation, kernel_dilation ->
      evaluate([image, kernel], fn _, [x, k] ->
        Op.conv_general_dilated(
          x,
          k,
          [stride],
          [padding],
          [dilation],
          [kernel_dilation],
          orders,
          1,
          1,
          :default
        )
      end)
    end

    assert convolve.(2, {1, 1}, 1, 1) == [1, -1, 5, -1, 4, 4]
    assert convolve.(1, {0, 0}, 1, 3) == [5, -3]
    assert convolve.(3, {0, 0}, 2, 1) == [1, 1, 3, -3]
  end

  test "ops, shapes and computations inspect as HLO" do
    builder = Builder.new("shown")
    x = Op.parameter(builder, 0, shape({2, 3}, {:f, 32}), "x")
    assert inspect(Op.exp(x)) == "#Rexla.Op<f32[2,3] exp>"
    computation = Builder.build(Op.tanh(x))

    assert inspect(computation) == """
           #Rexla.Computation<
             ENTRY shown {
               parameter.0 = f32[2,3] parameter(0), at="x"
               ROOT tanh.1 = f32[2,3] tanh(parameter.0)
             }
           >\
           """

    assert inspect(computation, limit: 1) =~ "... 3 more lines"

    assert inspect(Op.bitwise_not(x)) ==
             "#Rexla.Op<error: bitwise_not(f32[2,3]): is not defined for f32>"
  end

  test "scalars, axes of size 1 and broadcast dimensions stretch" do
    add = fn y, dims -> evaluate([@matrix, y], fn _, [x, y] -> Op.add(x, y, dims) end) end
    assert add.({[10], {}}, {}) == [11, 12, 13, 14, 15, 16]
    assert add.({[10, 20], {2, 1}}, {}) == [11, 12, 13, 24, 25, 26]
    assert add.({[10, 20, 30], {3}}, {1}) == [11, 22, 33, 14, 25, 36]
    assert on_matrix(&Op.clamp(&2, int(&1, 2), int(&1, 4))) == [2, 2, 3, 4, 4, 4]
    assert on_matrix(&Op.select(Op.less(&2, int(&1, 3)), &2, int(&1, 0))) == [1, 2, 0, 0, 0, 0]
  end

  test "sources" do
    assert evaluate([], fn b, [] -> Op.iota(b, shape({2, 2}), 0) end) == [0, 0, 1, 1]

    assert evaluate([], fn b, [] ->
             Op.constant_from_binary(b, <<1::4, 9::4>>, shape({2}, {:u, 4}))
           end) == [1, 9]

    large = :binary.copy(<<7>>, 100_000)

    assert evaluate([], fn b, [] ->
             Op.constant_from_binary(b, large, shape({100_000}, {:u, 8}))
           end) == List.duplicate(7, 100_000)

    assert evaluate([], fn b, [] ->
             b |> Op.constant_r0(:neg_infinity, {:f, 16}) |> Op.bitcast_convert_type({:u, 16})
           end) == [0xFC00]
  end

  test "an integer constant is rounded once" do
    bits = fn integer, {_kind, size} = type ->
      evaluate([], fn b, [] ->
        b |> Op.constant_r0(integer, type) |> Op.bitcast_convert_type({:u, size})
      end)
    end

    assert bits.(2 ** 60 + 2 ** 52 + 1, {:bf, 16}) == [0x5D81]
    assert bits.(2 ** 60 + 2 ** 52, {:bf, 16}) == [0x5D80]
    assert bits.(-(2 ** 60 + 2 ** 36 + 1), {:f, 32}) == [0xDD800001]
  end

  test "movement" do
    assert on_matrix(fn _, x -> x |> Op.reshape({3, 2}) |> Op.transpose({1, 0}) end) == [
             1,
             3,
             5,
             2,
             4,
             6
           ]

    assert on_matrix(fn _, x -> Op.reverse(x, [1]) end) == [3, 2, 1, 6, 5, 4]
    assert on_matrix(fn _, x -> Op.slice(x, [1, 0], [2, 3], [1, 2]) end) == [4, 6]
    assert on_matrix(fn _, x -> Op.slice(x, [1, 0], [1, 3], [1, 1]) end) == []

    assert on_matrix(fn _, x -> Op.concatenate([x, x], 1) end) == [
             1,
             2,
             3,
             1,
             2,
             3,
             4,
             5,
             6,
             4,
             5,
             6
           ]

    assert on_matrix(fn _, x -> Op.broadcast_in_dim(x, {2, 3, 2}, {0, 1}) end) ==
             Enum.flat_map(1..6, &[&1, &1])

    assert on_matrix(&Op.pad(&2, int(&1, 0), [{-1, 0, 0}, {1, 0, 1}])) == [0, 4, 0, 5, 0, 6]
  end

  test "dynamic starts clamp" do
    starts = [{[-5], {}}, {[9], {}}]

    assert evaluate([@matrix | starts], fn _, [x | starts] ->
             Op.dynamic_slice(x, starts, [1, 2])
           end) == [2, 3]

    assert evaluate([@matrix, {[8, 9], {1, 2}} | starts], fn _, [x, update | starts] ->
             Op.dynamic_update_slice(x, update, starts)
           end) == [1, 8, 9, 4, 5, 6]
  end

  test "gathers clamp and scatters drop" do
    rows = {[1, 7, 1], {3}}

    assert evaluate([@matrix, rows], fn _, [x, rows] ->
             Op.gather(x, rows, 1, [1, 2], [1], [0], [0])
           end) == [4, 5, 4, 5, 4, 5]

    scatter = fn update ->
      evaluate([@matrix, rows, {Enum.to_list(10..90//10), {3, 3}}], fn _, [x, rows, updates] ->
        Op.scatter(x, rows, updates, scalar_function(update), 1, [1], [0], [0])
      end)
    end

    assert scatter.(&Op.add/2) == [1, 2, 3, 84, 105, 126]
    assert scatter.(fn _old, new -> new end) == [1, 2, 3, 70, 80, 90]
  end

  test "products and reductions" do
    assert evaluate([@matrix, {[1, 0, -1], {3}}], fn _, [x, y] -> Op.dot(x, y, :high) end) == [
             -2,
             -2
           ]

    assert on_matrix(fn _, x -> Op.dot_general(x, x, {[1], [0], [1], [0]}, :default) end) == [
             14,
             77
           ]

    assert on_matrix(
             &Op.reduce(&2, int(&1, 100), scalar_function(fn a, b -> Op.add(b, a) end), {0})
           ) == [105, 107, 109]

    assert on_matrix(
             &Op.reduce(&2, int(&1, 1), scalar_function(fn a, b -> Op.multiply(a, b) end), {1, 0})
           ) == [720]
  end

  test "calls, loops and conditionals" do
    [double, negate] =
      for fun <- [&Op.add(&1, &1), &Op.negate/1],
          do: computation([shape({})], fn _, [x] -> fun.(x) end)

    small? = computation([shape({})], fn b, [x] -> Op.less(x, int(b, 100)) end)
    on = fn value, fun -> hd(evaluate([{[value], {}}], fn b, [x] -> fun.(b, x) end)) end

    assert on.(3, &Op.call(&1, [&2], double)) == 6
    assert on.(3, fn _, x -> Op.while(small?, double, x) end) == 192

    either = &Op.conditional(Op.call(&1, [&2], small?), &2, double, &2, negate)
    assert {on.(3, either), on.(300, either)} == {6, -300}

    numbered = &Op.conditional(&2, [double, negate], [int(&1, 5), int(&1, 7)])
    assert Enum.map([0, 1, 2, -1], &on.(&1, numbered)) == [10, -7, -7, -7]
  end

  describe "mistakes" do
    defp error_of(fun) do
      builder = Builder.new("mistakes")
      op = fun.(builder, Op.parameter(builder, 0, shape({2, 3}), "x"))
      assert_raise(RuntimeError, fn -> Builder.build(op) end).message
    end

    test "name the first op at fault, its operands and what it expected" do
      for {fun, message} <- [
            {fn b, x -> x |> Op.add(Op.constant_r0(b, 1, {:f, 32})) |> Op.exp() end,
             "add(s32[2,3], f32[]): expected operands of one type"},
            {fn _, x -> Op.add(x, Op.transpose(x, {1, 0})) end,
             "add(s32[2,3], s32[3,2]): expected sizes that agree on axis 0"},
            {fn _, x -> Op.dot(x, x, :default) end,
             "dot(s32[2,3], s32[2,3]): expected contracting sizes that agree, got [3] and [2]"},
            {fn _, x -> Op.reshape(x, {7}) end,
             "reshape(s32[2,3]): expected a shape of 6 elements, got s32[7]"},
            {fn _, x -> Op.transpose(x, {1, 1}) end,
             "transpose(s32[2,3]): expected distinct axes below 2, got [1, 1]"},
            {fn _, x -> Op.slice(x, [0, 0], [2, 4], [1, 1]) end,
             "slice(s32[2,3]): 0..4 is outside axis 1"},
            {fn _, x -> Op.get_tuple_element(x, 0) end,
             "get_tuple_element(s32[2,3]): expected a tuple"},
            {fn b, _ -> Op.parameter(b, 2, shape({}), "z") end,
             ~s(computation "mistakes": expected parameters numbered from 0, each once, got [0, 2])}
          ] do
        assert error_of(fun) == message
      end
    end

    test "name the limit that was passed" do
      assert error_of(fn _, x -> Op.reshape(x, Tuple.duplicate(1, 33) |> put_elem(0, 6)) end) =~
               "rank 33 is past the limit of 32"

      assert error_of(
               &Op.broadcast_in_dim(
                 int(&1, 0),
                 {2 ** 40, 2 ** 40, elem(Op.get_shape(&2).dims, 0)},
                 {}
               )
             ) =~ "too large to address"

      nest = fn _, inner -> computation([shape({})], &Op.call(&1, &2, inner)) end
      deepest = Enum.reduce(1..64, computation([shape({})], fn _, [x] -> x end), nest)
      assert_raise RuntimeError, ~r/nest past the limit of 64/, fn -> nest.(65, deepest) end

      assert_raise ArgumentError, ~r/nest past the limit of 64/, fn ->
        Enum.reduce(1..65, shape({}), fn _, inner -> Shape.make_tuple_shape([inner]) end)
      end
    end

    test "speak of the function that was called, whatever it is made of" do
      add = scalar_function(&Op.add/2)

      for {fun, message} <- [
            {fn _, x -> Op.reduce(x, x, add, {0}) end,
             "reduce(s32[2,3], s32[2,3]): expected an initial scalar of each array's type"},
            {&Op.reduce(&2, int(&1, 0), function([f: 32], fn x -> x end), {0}),
             ~s{reduce(s32[2,3], s32[]): expected "test" to take (s32[], s32[]), but it takes (f32[])}},
            {fn _, x -> Op.sort(x, add, 0) end,
             ~s{sort(s32[2,3]): expected "test" to give pred[], but it gives s32[]}},
            {&Op.window_reduce(&2, int(&1, 0), add, {2, 0}, [1, 1], [1, 1], [{0, 0}, {0, 0}]),
             "window_reduce(s32[2,3], s32[]): expected a positive size, stride and dilation for each of 2 axes"},
            {fn _, x -> Op.map(x, add, [1]) end,
             "map(s32[2,3]): expected all 2 axes in order, got [1]"},
            {fn _, x -> Op.cholesky(x) end,
             "cholesky(s32[2,3]): expected float or complex matrices"},
            {fn _, x -> x |> Op.convert_element_type({:f, 32}) |> Op.eigh(1) |> elem(0) end,
             "eigh(f32[2,3]): expected square matrices"},
            {fn _, x -> x |> Op.convert_element_type({:c, 64}) |> Op.fft(4) end,
             "fft(c64[2,3]): expected last sizes of [4]"},
            {fn b, _ -> Op.rng_uniform(int(b, 0), int(b, 1), shape({2}, {:f, 32})) end,
             "rng_uniform(s32[], s32[]): expected scalars of type f32"},
            {fn _, x -> Op.infeed(x, shape({})) end, "infeed(s32[2,3]): expected a token"}
          ] do
        assert error_of(fun) == message
      end
    end

    test "arguments of the wrong form raise at once" do
      builder = Builder.new("forms")
      x = int(builder, 1)

      assert_raise ArgumentError, ~r/^reshape\(s32\[\]\): expected .* not negative/, fn ->
        Op.reshape(x, {-1})
      end

      assert_raise ArgumentError, ~r/precision/, fn -> Op.dot(x, x, :fast) end
      assert_raise ArgumentError, ~r/from 1.5/, fn -> int(builder, 1.5) end

      assert_raise ArgumentError, ~r/does not match/, fn ->
        Op.constant_from_binary(builder, <<1>>, shape({}))
      end

      assert_raise RuntimeError, ~r/0 or 1/, fn -> Op.constant_r0(builder, 2, {:pred, 8}) end
      assert_raise FunctionClauseError, fn -> Op.add(x, int(Builder.new("other"), 1)) end
    end
  end
end

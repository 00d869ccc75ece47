defmodule Rexla.FormatsTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Graphs

  alias Rexla.{Client, Computation, Executable, Op, ParseError}

  defp run(computation, arrays) do
    buffers = Enum.map(arrays, &buffer/1)

    executable =
      Computation.compile(computation, Client.fetch!(:host), Enum.map(buffers, & &1.shape))

    executable |> Executable.run([buffers]) |> hd() |> Enum.map(&values/1)
  end

  defp printed(computation),
    do: [
      Computation.to_stablehlo(computation),
      Computation.to_stablehlo(computation, format: :bytecode),
      Computation.to_hlo(computation)
    ]

  test "a graph built by hand goes out and comes back with its tuples flattened" do
    pair = Rexla.Shape.make_tuple_shape([shape({2}), shape({})])

    original =
      computation([pair], fn b, [pair] ->
        [x, y] = elements(pair)
        twins = Op.map(x, function([s: 32], &[Op.negate(&1), Op.add(&1, &1)]), [0])
        Op.tuple(b, [twins, Op.multiply(x, y)])
      end)

    for bytes <- printed(original),
        do:
          assert(
            run(Computation.parse!(bytes), [{[1, 2], {2}}, {[5], {}}]) == [
              [-1, -2],
              [2, 4],
              [5, 10]
            ]
          )
  end

  test "an optimised graph can be written too" do
    optimized =
      Executable.computation(
        compile([shape({3})], fn _, [x] -> x |> Op.add(x) |> Op.negate() end)
      )

    for bytes <- printed(optimized),
        do: assert(run(Computation.parse!(bytes), [{[1, 2, 3], {3}}]) == [[-2, -4, -6]])
  end

  test "loops nested to the limit go out, come back and run" do
    never = computation([shape({})], fn b, [x] -> Op.less(x, int(b, 0)) end)
    nest = fn _, inner -> function([s: 32], &Op.while(never, inner, &1)) end
    deepest = Enum.reduce(1..64, function([s: 32], &Op.negate/1), nest)

    for bytes <- printed(deepest),
        do: assert(run(Computation.parse!(bytes), [{[-3], {}}]) == [[3]])
  end

  test "compiling specialises symbolic sizes" do
    text =
      "func.func @f(%x: tensor<?xi32>) -> tensor<?xi32> { %0 = stablehlo.negate %x : tensor<?xi32> return %0 : tensor<?xi32> }"

    symbolic = Computation.parse!(text)
    assert run(symbolic, [{[1, 2, 3], {3}}]) == [[-1, -2, -3]]
    assert Computation.to_stablehlo(symbolic) =~ "tensor<?xi32>"

    assert Computation.to_hlo(Computation.parse!(text, argument_shapes: [shape({7})])) =~
             "s32[7] negate"

    assert_raise ArgumentError, ~r/symbolic sizes cannot be converted/, fn ->
      Computation.to_hlo(symbolic)
    end

    assert_raise ArgumentError, ~r/^cannot run on \(f64\[1\]\)/, fn ->
      run(symbolic, [{[1.0], {1}}])
    end
  end

  test "a fault in bytecode has an offset" do
    bytes = Computation.to_stablehlo(function([s: 32], &Op.negate/1), format: :bytecode)

    assert {:error, %ParseError{line: nil, offset: offset} = error} =
             Computation.parse(binary_part(bytes, 0, 30))

    assert Exception.message(error) =~ ~r/^byte #{offset}: expected \d+ more bytes/
    assert {:error, %ParseError{line: 1, column: 1}} = Computation.parse("")
  end

  test "a module that cannot run is drawn, with its names as text" do
    text = ~S|func.func @f() { stablehlo.custom_call @"say \"hi\" & </svg>"() : () -> () return }|
    assert Rexla.Graph.to_svg(text) =~ "&amp; &lt;/svg&gt;"

    assert_raise ArgumentError, ~r/cannot be exported/, fn ->
      Computation.to_hlo(Computation.parse!(text))
    end
  end
end

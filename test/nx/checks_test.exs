defmodule Rexla.ChecksTest do
  use ExUnit.Case, async: true

  import Nx.Defn

  alias Rexla.CheckError

  @line __ENV__.line
  defn countdown(x) do
    {x, _count} =
      while {x, count = 0}, count < 5 do
        {Nx.sqrt(x) - 1, count + 1}
      end

    _unused = Nx.log(-x)
    Nx.asin(x)
  end

  defp run(fun, args, check), do: Rexla.jit_apply(fun, Enum.map(args, &Nx.tensor/1), check: check)
  defp failure(fun, args, check), do: assert_raise(CheckError, fn -> run(fun, args, check) end)

  test "the first op that makes a NaN is named, with its line" do
    error = failure(&countdown/1, [[1.0e20, 2.0]], [:nan])
    assert {error.check, error.op, error.line} == {:nan, "sqrt", @line + 4}

    assert error.message ==
             "sqrt at test/nx/checks_test.exs:#{@line + 4} made a NaN in its f32[2] result"

    assert failure(&countdown/1, [[1.0e30]], [:nan, :bounds]).line == @line + 8
    assert Nx.to_flat_list(run(&countdown/1, [[2.0]], [:bounds])) == [:nan]
    assert Nx.to_flat_list(run(&countdown/1, [[2.0]], [])) == [:nan]
  end

  test "every kind of op that can make one is checked" do
    both = [:infinity, :neg_infinity]

    for {op, fun, args} <- [
          {"divide", &Nx.select(Nx.equal(&1, 0), 1, Nx.divide(&1, &1)), [[0.0]]},
          {"log", &Nx.log(Nx.as_type(&1, :bf16)), [[:nan, -1.0]]},
          {"multiply", &Nx.multiply(Nx.complex(&1, 0), Nx.iota({2})), [both]},
          {"reduce", &Nx.sum/1, [both]},
          {"scan", &Nx.cumulative_sum/1, [both]},
          {"dot", &Nx.dot/2, [both, [1.0, 1.0]]},
          {"scatter", &Nx.indexed_add(Nx.abs(&1), Nx.tensor([[0], [0]]), &1), [both]},
          {"cholesky", &Nx.LinAlg.cholesky/1, [[[1.0, 2.0], [2.0, 1.0]]]}
        ],
        do: assert(failure(fun, args, [:nan]).op == op)
  end

  test "a NaN that is only passed on does not fail" do
    assert Nx.to_number(run(&Nx.sum(Nx.exp(&1)), [[:nan, 1.0]], [:nan])) == :nan
  end

  test "an index out of range is named, and the last one in range is not" do
    x = [[1, 2, 3], [4, 5, 6]]

    for {op, last, fun} <- [
          {"gather", 2, &Nx.take(&1, Nx.stack([0, &2]), axis: 1)},
          {"gather", 2, &Nx.gather(&1, Nx.stack([1, &2]))},
          {"gather", 2, &Nx.take_along_axis(&1, Nx.broadcast(&2, {2, 1}), axis: 1)},
          {"dynamic_slice", 1, &Nx.slice(&1, [0, &2], [2, 2])},
          {"dynamic_update_slice", 1, &Nx.put_slice(&1, [0, &2], Nx.iota({1, 2}))},
          {"scatter", 2, &Nx.indexed_put(&1, Nx.stack([1, &2]), 9)}
        ] do
      assert run(fun, [x, last], [:bounds]) == run(fun, [x, last], [])

      for index <- [last + 1, -1] do
        assert failure(fun, [x, index], [:bounds]).message =~
                 ~r/^#{op} .*expected an index from 0 to #{last} on axis 1, got #{index}$/
      end
    end

    assert failure(&Nx.take(&1, Nx.as_type(&2, :u64)), [x, [-1]], [:bounds]).check == :bounds
  end

  test "Rexla's own lowerings fail no check on good input" do
    matrix = [[4.0, 1.0, 0.5], [1.0, 3.0, 0.0], [0.5, 0.0, 2.0]]

    for fun <- [
          &Nx.window_scatter_max(&1, Nx.broadcast(1.0, {2, 2}), 0, {2, 2},
            strides: [2, 2],
            padding: [{1, 0}, {0, 1}]
          ),
          &Nx.window_max(&1, {2, 2}, padding: :same),
          &Nx.top_k(&1, k: 2),
          &Nx.median/1,
          &Nx.pad(&1, 0, [{-1, 1, 1}, {0, 0, 0}]),
          &Nx.fft/1,
          &Nx.LinAlg.lu/1,
          &Nx.LinAlg.qr/1,
          &Nx.LinAlg.svd/1,
          &Nx.LinAlg.invert/1,
          &Nx.reduce(&1, 0.0, fn a, b -> Nx.subtract(a, b) end),
          &Nx.add(&1, elem(Nx.Random.normal(Nx.Random.key(1)), 0)),
          &Nx.Defn.grad(&1, fn x -> Nx.sum(Nx.sort(Nx.tanh(x))) end)
        ],
        do: assert(run(fun, [matrix], [:nan, :bounds]) == run(fun, [matrix], []))
  end

  test "an imported module's checks name its own locations" do
    module =
      Rexla.Computation.parse!(
        ~S|ENTRY e { x = f32[] parameter(0) ROOT y = f32[] log(x), metadata={op_name="loss" source_file="f.py" source_line=3} }|
      )

    [shape] = module.parameter_shapes

    executable =
      Rexla.Computation.compile(module, Rexla.Client.fetch!(:host), [shape], check: [:nan])

    argument = Rexla.BinaryBuffer.from_binary(<<-1.0::float-32-native>>, shape)
    error = assert_raise(CheckError, fn -> Rexla.Executable.run(executable, [[argument]]) end)
    assert {error.file, error.line, error.layer} == {"f.py", 3, "loss"}
  end

  test "an unknown check is refused" do
    assert_raise ArgumentError, ~r/list of :nan and :bounds, got: \[:inf\]/, fn ->
      run(&Nx.exp/1, [1], [:inf])
    end
  end
end

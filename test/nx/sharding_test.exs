defmodule Rexla.ShardingTest do
  use ExUnit.Case, async: true

  @pair %Nx.Mesh{name: "pair", shape: {2}}
  @grid %Nx.Mesh{name: "grid", shape: {2, 3}}

  defp whole, do: Nx.iota({4, 6}, names: [:rows, :columns], backend: Nx.BinaryBackend)
  defp by_rows(tensor), do: Tuple.to_list(Nx.split(tensor, 0.5, axis: 0))
  defp lists(tensors), do: Enum.map(tensors, &Nx.to_list/1)

  defp on_rows(fun, options \\ []) do
    sharded = Rexla.shard_jit(fun, @pair, [input_shardings: [%{rows: [0]}]] ++ options)
    sharded.(Enum.map(by_rows(whole()), &[&1]))
  end

  test "an axis stays cut wherever it goes, and one that is reduced away is on every device" do
    for {fun, axis} <- [
          {&Nx.add(&1, Nx.sum(&1, axes: [0])), 0},
          {&Nx.transpose/1, 1},
          {&Nx.argmax(&1, axis: 1), 0},
          {&Nx.sum(&1, axes: [1], keep_axes: true), 0},
          {&Nx.dot(Nx.iota({3, 6}), [1], &1, [1]), 1},
          {&Nx.reshape(&1, {1, 4, 2, 3}), 1},
          {&Nx.broadcast(&1, {5, 4, 6}), 1},
          {&Nx.window_sum(&1, {3, 1}, padding: :same), 0},
          {&Nx.sum(&1, axes: [0]), nil},
          {&Nx.dot(Nx.iota({4}), &1), nil},
          {&Nx.slice(&1, [1, 0], [3, 6]), nil}
        ] do
      result = Nx.with_default_backend(Nx.BinaryBackend, fn -> fun.(whole()) end)

      expected =
        if axis, do: Tuple.to_list(Nx.split(result, 0.5, axis: axis)), else: [result, result]

      assert lists(on_rows(fun)) == lists(expected)
    end
  end

  test "devices are in row-major order, and an axis may be cut by several" do
    args =
      for row <- 0..1,
          column <- 0..2,
          do: [
            %{x: Nx.slice(whole(), [2 * row, 2 * column], [2, 2])},
            Nx.tensor([2 * column + row])
          ]

    shardings = [%{0 => [0], -1 => [1]}, %{0 => [1, 0]}]

    fun = fn %{x: x}, y ->
      {Nx.negate(x), Nx.sum(Nx.abs(Nx.subtract(x, Nx.iota({4, 6})))),
       Nx.subtract(y, Nx.iota({6}))}
    end

    results = Rexla.shard_jit(fun, @grid, input_shardings: shardings).(args)

    for {[%{x: x}, _y], {negated, error, offset}} <- Enum.zip(args, results) do
      assert Nx.to_list(negated) == Nx.to_list(Nx.negate(x))
      assert {Nx.to_number(error), Nx.to_list(offset)} == {0, [0]}
    end

    assert length(results) == 6
  end

  test "where the result's sharding cannot be inferred, it can be given" do
    gather = &Nx.gather(&1, Nx.tensor([[3], [0]]))

    assert_raise ArgumentError,
                 "cannot infer how the result of gather is sharded: give :output_shardings",
                 fn -> on_rows(gather) end

    assert lists(on_rows(gather, output_shardings: [%{0 => [0]}])) == [
             [[18, 19, 20, 21, 22, 23]],
             [[0, 1, 2, 3, 4, 5]]
           ]
  end

  test "mistakes are named" do
    x = Nx.iota({3})

    for {options, args, message} <- [
          {[input_shardings: [%{}]], [[x]], ~r/expected 2 lists of arguments/},
          {[], [[x], [x]], ~r/expected :input_shardings to be a list of 1 maps/},
          {[input_shardings: [%{0 => [1]}]], [[x], [x]], ~r/expected mesh axes below 1/},
          {[input_shardings: [%{0 => [0, 0]}]], [[x], [x]], ~r/no axis twice/},
          {[input_shardings: [%{1 => [0]}]], [[x], [x]], ~r/given axis \(1\) invalid/},
          {[input_shardings: [%{}]], [[x], [Nx.iota({4})]], ~r/expected device 1 to have/},
          {[input_shardings: [%{}], output_shardings: [%{0 => [0]}]], [[x], [x]],
           ~r/cannot cut axis 0 of \{3\} into 2/}
        ],
        do:
          assert_raise(ArgumentError, message, fn ->
            Rexla.shard_jit(&Nx.abs/1, @pair, options).(args)
          end)
  end
end

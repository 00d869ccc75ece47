defmodule Rexla.ScopesTest do
  use ExUnit.Case, async: true

  import Nx.Defn
  import Rexla.Test.Hooks

  alias Nx.Defn.Expr

  defmodule Block do
    defstruct []
  end

  defp run(fun, args) do
    args = Enum.map(args, &if(is_list(&1), do: Nx.tensor(&1), else: &1))
    fun |> Rexla.jit_apply(args) |> Nx.to_flat_list()
  end

  defn shifted_total(xs, n) do
    total = if Nx.any(xs > 0), do: Nx.reduce(xs, 0.0, fn a, b -> a + b end), else: 0.0
    total + n
  end

  defn scaled_maxima(x, w, flag) do
    if flag, do: Nx.window_reduce(x, 0.0, {2}, fn a, b -> max(a, b) end) * w[0], else: x[0..1]
  end

  test "a reducer in a branch leaves the function's arguments alone" do
    assert run(&shifted_total/2, [[1.0, 2.0, 3.0], 100]) == [106.0]
    assert run(&scaled_maxima/3, [[1.0, 2.0, 3.0], [2.0, 1.0], 1]) == [4.0, 6.0]
  end

  # Each holder applies `inner` to an s32 scalar, in a scope or a branch of its own.
  defp hold(:branch, x, inner), do: Expr.cond([{Nx.greater(x, 0), inner.(x)}], Nx.negate(x))

  defp hold(:predicate, x, inner) do
    y = inner.(x)
    Expr.cond([{Nx.less(x, 0), x}, {Nx.greater(y, 0), y}], Nx.negate(x))
  end

  defp hold(:body, x, inner), do: loop_once(x, inner: inner)
  defp hold(:condition, x, inner), do: count_up_to(x, inner: inner)
  defp hold(:block, x, inner), do: Nx.block(%Block{}, [x], x, fn _block, x -> inner.(x) end)
  defp hold(:reduce, x, inner), do: Nx.reduce(Nx.new_axis(x, 0), 0, &Nx.add(inner.(&1), &2))

  defp hold(:window_reduce, x, inner),
    do: x |> Nx.new_axis(0) |> Nx.window_reduce(0, {1}, &Nx.add(inner.(&1), &2)) |> Nx.squeeze()

  defnp loop_once(x, options) do
    {_, x} = while({k = 0, x}, k < 1, do: {k + 1, options[:inner].(x)})
    x
  end

  defnp count_up_to(x, options) do
    {k, _} = while({k = 0, x}, k < options[:inner].(x), do: {k + 1, x})
    k
  end

  @holders ~w(branch predicate body condition block reduce window_reduce)a

  test "every node that holds a scope works in every other, three deep" do
    for outer <- @holders, middle <- @holders, inner <- @holders do
      nest = List.foldr([outer, middle, inner], &Nx.add(&1, &1), &fn x -> hold(&1, x, &2) end)
      fun = fn floats, x -> Nx.add(nest.(x), floats) end
      assert run(fun, [[0.5, 0.25], 3]) == [6.5, 6.25], inspect([outer, middle, inner])
    end
  end

  defn leaking_reducer(xs, y), do: Nx.reduce(xs, 0, fn a, _b -> if(a > 0, do: y, else: a) end)

  test "a closed scope that uses a tensor from outside raises" do
    leaking_block = fn x, y -> Nx.block(%Block{}, [y], y, fn _block, y -> Nx.add(x, y) end) end

    for {fun, args} <- [{&leaking_reducer/2, [[1, 2], 7]}, {leaking_block, [1, 2]}],
        do: assert_raise(ArgumentError, ~r/from outside it/, fn -> run(fun, args) end)
  end

  defn used_in_and_out(x, p, q) do
    y = if p, do: observe(x, :taken), else: -x
    if(q, do: y + 1, else: 0) + y
  end

  test "a cond stays lazy when another cond's branch uses it too" do
    assert {run(&used_in_and_out/3, [5, 0, 1]), observed()} == {[-9], []}
    assert {run(&used_in_and_out/3, [5, 1, 0]), observed()} == {[5], [taken: [5]]}
  end

  defn shared_with_a_later_predicate(k) do
    tens = k * 10

    cond do
      k == 1 -> tens + 1
      tens > 25 -> tens + 2
      true -> tens + 3
    end
  end

  test "a branch computes what it shares with a predicate that is not reached" do
    assert Enum.flat_map(1..3, &run(fn k -> shared_with_a_later_predicate(k) end, [&1])) == [
             11,
             23,
             32
           ]
  end

  # Each predicate builds on the one before it, and each branch on its predicate.
  defp countdown(k, count) do
    {clauses, left} =
      Enum.map_reduce(1..count, k, fn n, left ->
        left = observe(Nx.subtract(left, 1), :predicate)
        {{Nx.less_equal(left, 0), observe(Nx.add(left, 10 * n), :branch)}, left}
      end)

    {clauses, Nx.negate(left)}
  end

  defp flat({clauses, last}), do: Expr.cond(clauses, last)
  defp nested({clauses, last}), do: List.foldr(clauses, last, &Expr.cond([&1], &2))

  test "a long cond, flat or nested, tries each predicate once and stops at the first that holds" do
    for {form, count} <- [{&flat/1, 2}, {&flat/1, 1000}, {&nested/1, 150}] do
      fun = &form.(countdown(&1, count))
      tried = fn k -> for left <- (k - 1)..max(k - count, 0)//-1, do: {:predicate, [left]} end

      for k <- [1, 2, div(count, 2), count] do
        assert run(fun, [k]) == [10 * k]
        assert observed() == tried.(k) ++ [branch: [10 * k]]
      end

      assert run(fun, [count + 5]) == [-5]
      assert observed() == tried.(count + 5)
    end
  end

  test "a vectorized cond may be long too" do
    fun = fn k ->
      flat({for(n <- 1..100, do: {Nx.equal(k, n), observe(Nx.multiply(k, n), :branch)}), k})
    end

    assert run(fun, [Nx.vectorize(Nx.tensor([3, 100, -1]), :v)]) == [9, 10_000, -1]
    assert Enum.sort(observed()) == [branch: [9, 300, -3], branch: [300, 10_000, -100]]
  end

  defn spin(x), do: while(x, x != 0, do: x * 1)

  test "a loop in a clause that is not reached never starts" do
    for form <- [&flat/1, &nested/1] do
      fun = fn k ->
        form.({for(n <- 1..80, do: {Nx.equal(k, n), Nx.add(k, n)}) ++ [{spin(k), k}], spin(k)})
      end

      assert Nx.to_number(Rexla.jit_apply(fun, [70], timeout: 10_000)) == 140
    end
  end
end

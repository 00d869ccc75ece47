defmodule RexlaTest do
  use ExUnit.Case, async: true

  import Nx.Defn
  import Rexla.Test.Tensors

  test "containers, names and vectorized axes come back as they went in" do
    x = Nx.iota({2, 3}, names: [:batch, :feature]) |> Nx.vectorize(:batch)
    fun = fn %{x: x, pair: {a, b}} -> %{total: Nx.sum(x), rest: {Nx.multiply(x, a), b, 7}} end
    assert_agrees(fun, [%{x: x, pair: {Nx.tensor(2), Nx.tensor([1.5])}}])
  end

  test "an argument that is not used is not read" do
    assert Nx.to_number(Rexla.jit_apply(fn _, y -> Nx.negate(y) end, [Nx.template({9}, :f32), 2])) ==
             -2
  end

  test "a function is traced once for each signature, unless the cache is off" do
    test = self()

    fun = fn x ->
      send(test, {:traced, Nx.shape(x)})
      Nx.negate(x)
    end

    for x <- [Nx.iota({2}), Nx.iota({2}), Nx.iota({3})], do: Rexla.jit_apply(fun, [x])
    Rexla.jit_apply(fun, [Nx.iota({3})], cache: false)
    assert Process.info(test, :messages) == {:messages, traced: {2}, traced: {3}, traced: {3}}
  end

  test "a closure's tensors are compiled in if Nx accepts them, and otherwise Nx says why not" do
    captured = Nx.tensor([1, 2], backend: Rexla.Backend)
    copied = Nx.backend_copy(captured)
    assert Nx.to_list(Rexla.jit_apply(&Nx.add(&1, copied), [10])) == [11, 12]

    assert Nx.to_list(Rexla.jit_apply(&Nx.add(&1, Nx.backend_copy(Nx.negate(captured))), [10])) ==
             [9, 8]

    assert Exception.message(catch_error(Rexla.jit_apply(&Nx.add(&1, captured), [10]))) =~
             "incompatible tensor implementations"
  end

  test "a serving runs a partition for each device" do
    test = self()

    serving =
      Nx.Serving.new(
        fn options ->
          send(test, {:device, options[:device_id]})
          Nx.Defn.jit(&Nx.multiply(&1, 2), options)
        end,
        compiler: Rexla
      )

    start_supervised!(
      {Nx.Serving, serving: serving, name: __MODULE__, partitions: true, batch_timeout: 1}
    )

    assert Nx.to_list(Nx.Serving.batched_run(__MODULE__, Nx.Batch.stack([Nx.tensor([1, 2])]))) ==
             [[2, 4]]

    for id <- 0..(System.schedulers_online() - 1), do: assert_received({:device, ^id})
  end

  defmodule Doubled do
    defstruct []
  end

  test "a block that Rexla does not know compiles its default body" do
    assert_agrees(&Nx.block(%Doubled{}, [&1], {&1, &1}, fn _block, x -> {Nx.add(x, x), x} end), [
      Nx.iota({3})
    ])
  end

  test "an eager block's body may read and capture tensors" do
    x = Nx.tensor([2, 3], backend: Rexla.Backend)

    result =
      Nx.block(%Doubled{}, [x], x, fn _block, y ->
        y |> Nx.multiply(Nx.to_number(y[0])) |> Nx.add(x)
      end)

    assert result == Nx.tensor([6, 9], backend: Rexla.Backend)
  end

  test "a GPU client is refused" do
    assert_raise ArgumentError, ~r/Rexla runs on the CPU/, fn ->
      Rexla.jit_apply(&Nx.abs/1, [1], client: :cuda)
    end
  end

  test "a function is drawn from templates" do
    dot = &Rexla.Graph.to_dot(fn x -> Nx.exp(Nx.sin(x)) end, [Nx.template({5}, :f32)], jit: &1)
    assert dot.(true) =~ "fusion"
    assert dot.(false) =~ "sin.1" and not (dot.(false) =~ "fusion")
  end

  describe "control flow" do
    defn classify(x, y) do
      shared = x * 2

      {first, second} =
        cond do
          shared > 10 -> {shared + y, y}
          y[0] > x -> if(shared > 4, do: {y * y, y}, else: {y - shared, -y})
          true -> {Nx.broadcast(x, y), y + 1}
        end

      first + second + shared
    end

    test "each branch of nested conds sees the values around it" do
      for x <- [6, 3, 1, 5], do: assert_agrees(&classify/2, [Nx.tensor(x), Nx.tensor([4, 0])])
    end

    deftransformp(scaled(x),
      do:
        Nx.block(%Doubled{}, [x, [by: 3]], x, fn _, x, options -> Nx.multiply(x, options[:by]) end)
    )

    defn scaled_around_a_branch(flag, x) do
      scaled(x) + if(flag, do: scaled(-x * 2), else: x)
    end

    test "a block with options may stand beside a cond, or inside it" do
      results =
        for flag <- [0, 1],
            do: Nx.to_number(Rexla.jit_apply(&scaled_around_a_branch/2, [flag, 5]))

      assert results == [20, -15]
    end

    defn doubling_gradient(x) do
      grad(x, fn x -> Nx.sum(elem(while({x, k = 0}, k < 3, do: {x * 2, k + 1}), 0)) end)
    end

    test "a gradient goes through a loop over f64" do
      assert Nx.to_list(Rexla.jit_apply(&doubling_gradient/1, [Nx.f64([1, 2])])) == [8.0, 8.0]
    end

    defn spin_if(flag, x) do
      if flag, do: while(x, x == x, do: x + 1), else: -x
    end

    test "a branch that is not taken does not run" do
      assert Nx.to_number(Rexla.jit_apply(&spin_if/2, [0, 5])) == -5
    end

    defn shift_along(buffer) do
      {buffer, twin, _} =
        while {buffer, twin = buffer, k = 0}, k < 90 do
          next = Nx.put_slice(buffer, [k + 1], Nx.slice(twin, [k], [2]) + 1)
          if rem(k, 3) == 0, do: {next, buffer, k + 1}, else: {next, next, k + 1}
        end

      {buffer, twin}
    end

    test "updates in place touch neither the caller's tensor nor another name for the state" do
      buffer = Nx.iota({100}, backend: Rexla.Backend)
      assert_agrees(&shift_along/1, [Nx.backend_copy(buffer)])
      Rexla.jit_apply(&shift_along/1, [buffer])
      assert Nx.to_flat_list(buffer) == Enum.to_list(0..99)
    end

    test "Nx's random bits, which are nested loops, are exact" do
      draw = fn key ->
        {Nx.Random.uniform(key, shape: {5, 7}), Nx.Random.randint(key, 0, 1000, shape: {9})}
      end

      assert_agrees(draw, [Nx.Random.key(42)], 0)
    end
  end
end

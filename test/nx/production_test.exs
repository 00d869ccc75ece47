defmodule Rexla.ProductionTest do
  use ExUnit.Case, async: false

  import Nx.Defn
  import Rexla.Test.{Nodes, Vitals}

  defnp forever(x), do: while(x, Nx.all(x < 2), do: Nx.sin(x))

  test "functions and exports take a timeout" do
    x = Nx.iota({1000}, type: :f32) |> Nx.divide(1000)
    assert_raise Rexla.TimeoutError, fn -> Rexla.jit_apply(&forever/1, [x], timeout: 10) end
    exported = Rexla.StableHLO.export(&forever/1, [x])

    assert_raise Rexla.TimeoutError, fn ->
      Rexla.StableHLO.call(exported, [x], [], timeout: 10)
    end

    assert Nx.to_number(Rexla.jit_apply(&forever/1, [3.0], timeout: 60_000)) == 3.0
  end

  defnp hooked(x), do: Nx.sum(hook(Nx.sin(x), :middle) * 0 + x)

  test "more runs than there are dirty schedulers can wait in hooks, and run things there" do
    {test, x} = {self(), Nx.broadcast(Nx.tensor(1.0, backend: Rexla.Backend), {1_000_000})}

    wait = fn _sines ->
      send(test, {:waiting, self()})
      receive do: (:go -> Nx.sum(x))
    end

    tasks =
      for _ <- 1..(4 * :erlang.system_info(:dirty_cpu_schedulers)),
          do: Task.async(fn -> Rexla.jit_apply(&hooked/1, [x], hooks: %{middle: wait}) end)

    for %{pid: pid} <- tasks, do: assert_receive({:waiting, ^pid}, 60_000)
    Enum.each(tasks, &send(&1.pid, :go))
    assert Enum.uniq(Enum.map(Task.await_many(tasks, 60_000), &Nx.to_number/1)) == [1.0e6]
  end

  test "a hook that raises frees its run" do
    fail = fn _sines -> raise "holding #{Rexla.memory().runs}" end
    x = Nx.iota({1_000_000}, type: :f32, backend: Rexla.Backend)

    assert_raise RuntimeError, ~r/holding \d{7}/, fn ->
      Rexla.jit_apply(&hooked/1, [x], hooks: %{middle: fail})
    end

    until(fn -> Rexla.memory().runs == 0 end)
  end

  @tag :linux
  @tag :soak
  @tag timeout: :infinity
  test "eager ops on 16 MB tensors stay within 400 MB" do
    peak =
      on start(), count: scale(unless_emulated(500, 60), 10_000) do
        x = Nx.broadcast(Nx.tensor(0.0, backend: Rexla.Backend), {4_000_000})
        last = Enum.reduce(1..count, x, fn _op, x -> Nx.add(x, 1) end)
        assert Nx.to_number(Nx.reduce_min(last)) == count
        megabytes("VmHWM")
      end

    assert report(peak, "Peak MB of eager ops") <= 400
  end

  test "a traced chain of 100,000 ops, and 10,000 arguments" do
    chain = &Enum.reduce(1..50_000, &1, fn _, y -> Nx.abs(Nx.add(y, &1)) end)

    assert Nx.to_flat_list(Rexla.jit_apply(chain, [Nx.tensor([1, 2])], cache: false)) == [
             50_001,
             100_002
           ]

    negate_all = &List.to_tuple(Enum.map(Tuple.to_list(&1), fn x -> Nx.negate(x) end))
    results = Rexla.jit_apply(negate_all, [List.to_tuple(Enum.to_list(1..10_000))], cache: false)
    assert Enum.map(Tuple.to_list(results), &Nx.to_number/1) == Enum.to_list(-1..-10_000//-1)
  end
end

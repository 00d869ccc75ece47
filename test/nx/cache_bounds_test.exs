defmodule Rexla.CacheBoundsTest do
  # Changes the settings of the whole node, and starts each test with empty caches.
  use ExUnit.Case, async: false

  import ExUnit.CaptureLog
  import Rexla.Test.Vitals

  setup do
    :ok = Supervisor.terminate_child(Rexla.Supervisor, Rexla.Cache)
    {:ok, _pid} = Supervisor.restart_child(Rexla.Supervisor, Rexla.Cache)
    :ok
  end

  defp configure(settings) do
    for {key, value} <- settings do
      before = Application.get_env(:rexla, key)
      Application.put_env(:rexla, key, value)
      on_exit(fn -> Application.put_env(:rexla, key, before) end)
    end
  end

  defp weights(byte, size),
    do: Nx.from_binary(:binary.copy(<<byte>>, size), :u8, backend: Nx.BinaryBackend)

  defp closure(weights), do: fn x -> Nx.reduce_max(Nx.add(weights, x)) end
  defp call(fun, options \\ []), do: Nx.to_number(Rexla.jit_apply(fun, [0], options))

  test "closures stay within the bytes, and the model that is in use outlasts them" do
    configure(cache_bytes: 20_000_000)
    model = closure(weights(200, 2_000_000))
    for _use <- 1..20, do: assert(call(model) == 200)
    :erlang.garbage_collect()
    constants = Rexla.memory().constants

    for byte <- 1..12 do
      assert call(closure(weights(byte, 2_000_000))) == byte
      assert %{cache: bytes, cache_limit: 20_000_000} = Rexla.memory()
      assert bytes in 8_000_000..20_000_000
    end

    assert Rexla.cached?(model, [0])
    assert Rexla.cached?(closure(weights(12, 2_000_000)), [0])
    refute Rexla.cached?(closure(weights(1, 2_000_000)), [0])
    assert :ets.info(:rexla_large_keys, :size) == 4
    :erlang.garbage_collect()
    until(fn -> Rexla.memory().constants < constants + 7_000_000 end)
  end

  test "a function larger than the bound is kept" do
    configure(cache_bytes: 1_000_000)
    model = closure(weights(9, 2_000_000))
    assert {call(model), call(&Nx.negate/1)} == {9, 0}
    assert Rexla.cached?(model, [0]) and Rexla.cached?(&Nx.negate/1, [0])
    assert Rexla.memory().cache in 4_000_000..4_100_000
  end

  test "what only a hook captures is counted" do
    hooked = fn x ->
      kept = :binary.copy(<<1>>, 3_000_000)
      Nx.Defn.Kernel.hook(x, fn _x -> :binary.first(kept) end)
    end

    assert call(hooked) == 0
    assert Rexla.memory().cache in 3_000_000..3_100_000
  end

  test "eager ops stay within their share of the bytes" do
    configure(cache_bytes: 800_000)

    for length <- 1..50,
        do:
          assert(
            Nx.to_number(Nx.reduce_max(Nx.iota({length}, backend: Rexla.Backend))) == length - 1
          )

    assert Rexla.memory().cache in 70_000..100_000
  end

  test "eager ops that are traced never push a function out" do
    configure(cache_size: 1)
    assert call(&Nx.negate/1) == 0
    x = Nx.tensor([[2.0, 0.0], [1.0, 1.0]], backend: Rexla.Backend)

    assert Nx.to_number(Nx.reduce(x, 0, &Nx.add/2)) == 4.0
    assert Nx.to_flat_list(Nx.window_reduce(x, 0, {1, 2}, &Nx.add/2)) == [2.0, 2.0]
    assert Nx.to_flat_list(Nx.LinAlg.triangular_solve(x, x)) == [1.0, 0.0, 0.0, 1.0]
    assert Nx.to_flat_list(Nx.logical_not(x)) == [0, 1, 0, 0]
    assert Nx.to_number(Nx.all_close(x, x)) == 1
    assert Rexla.cached?(&Nx.negate/1, [0])
  end

  test "what is compiled again after travelling is counted" do
    exported = Rexla.StableHLO.export(closure(weights(4, 2_000_000)), [0])
    travelled = put_in(exported.executable.ref, make_ref())
    assert Nx.to_number(Rexla.StableHLO.call(travelled, [1])) == 5
    assert Rexla.memory().cache in 2_000_000..2_100_000
  end

  @tag :tmp_dir
  test "the shapes of a symbolic module stay within the bytes", %{tmp_dir: folder} do
    configure(cache_bytes: 100_000)
    path = Path.join(folder, "double.mlir")

    File.write!(path, """
    func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
      %0 = stablehlo.add %x, %x : tensor<?xi32>
      return %0 : tensor<?xi32>
    }
    """)

    exported = Rexla.StableHLO.load(path)

    for length <- 1..30 do
      doubled = Rexla.StableHLO.call(exported, [Nx.tensor(Enum.to_list(1..length))])
      assert Nx.to_flat_list(doubled) == Enum.to_list(2..(2 * length)//2)
    end

    assert Rexla.memory().cache in 50_000..100_000
  end

  test "a bad setting is named" do
    for {key, value} <- [cache_bytes: "1 GB", cache_size: 0, check_recompilation: true] do
      configure([{key, value}])
      assert_raise ArgumentError, ~r/expected :#{key} to be/, fn -> call(&Nx.negate/1) end
      configure([{key, nil}])
    end
  end

  describe "check_recompilation" do
    defp warnings(fun),
      do: length(Regex.scan(~r/Rexla has compiled .* 3 times/, capture_log(fun)))

    test "warns once, at the given count, however small the cache is" do
      configure(check_recompilation: 3, cache_size: 1)
      each = fn bytes -> fn -> for byte <- bytes, do: call(closure(weights(byte, 2))) end end
      assert Enum.map([1..2, 3..3, 4..9], &warnings(each.(&1))) == [0, 1, 0]
    end

    test "sees through Nx's closures, and containers" do
      configure(check_recompilation: 3)
      with_options = fn x, options -> Nx.add(x, options[:by].first) end

      for run <- [
            &Rexla.jit_apply(Nx.Defn.grad(closure(&1)), [1.0]),
            &Rexla.jit_apply(fn x, fun -> fun.(x) end, [1, closure(&1)]),
            &Rexla.jit_apply(with_options, [1, [by: %Range{first: &1, last: 0, step: 1}]])
          ] do
        assert warnings(fn -> for byte <- 1..3, do: run.(weights(byte, 2)) end) == 1
      end
    end

    test "is silent for new shapes, for hits, without a cache, and by default" do
      assert warnings(fn -> for byte <- 1..5, do: call(closure(weights(byte, 9))) end) == 0
      configure(check_recompilation: 3)

      assert warnings(fn ->
               for n <- 1..5 do
                 Rexla.jit_apply(&Nx.sum/1, [weights(1, n)])
                 call(closure(weights(1, n)))
                 call(&Nx.negate/1)
                 call(&Nx.abs/1, cache: false)
               end
             end) == 0
    end

    test "keeps a bounded number of counts" do
      configure(check_recompilation: 3)
      for n <- 1..5000, do: Rexla.Defn.Recompilation.count(fn -> n end, [])
      assert :ets.info(:rexla_recompilations, :size) in 3000..4096
    end
  end
end

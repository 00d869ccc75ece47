defmodule Rexla.CachingTest do
  use ExUnit.Case, async: true

  import ExUnit.CaptureLog

  def forward(_event, times, metadata, test), do: send(test, {:compiled, metadata.key, times})

  defp listen do
    :telemetry.attach(self(), [:rexla, :compilation], &__MODULE__.forward/4, self())
    test = self()
    on_exit(fn -> :telemetry.detach(test) end)
  end

  test "many processes that want one function compile it once" do
    listen()

    slow = fn x ->
      Process.sleep(50)
      Nx.negate(x)
    end

    results =
      Task.async_stream(1..20, &Nx.to_number(Rexla.jit_apply(slow, [&1])), max_concurrency: 20)

    assert Enum.map(results, &elem(&1, 1)) == Enum.to_list(-1..-20//-1)

    assert_received {:compiled, ^slow,
                     %{eval_time: traced, compile_time: compiled, total_time: total}}

    assert traced >= 50_000 and total == traced + compiled
    refute_received {:compiled, ^slow, _times}
  end

  test "a process that dies while compiling does not hold the others up" do
    test = self()

    fun = fn x ->
      if self() != test, do: send(test, :tracing) && Process.sleep(:infinity)
      Nx.negate(x)
    end

    stuck = spawn(fn -> Rexla.jit_apply(fun, [1]) end)
    assert_receive :tracing, 5000
    :timer.kill_after(20, stuck)
    assert Nx.to_number(Rexla.jit_apply(fun, [1])) == -1
  end

  test "debug logs compilations and hits" do
    fun = &Nx.asinh/1

    log =
      capture_log(fn -> for _ <- 1..2, do: Rexla.jit_apply(fun, [Nx.iota({13})], debug: true) end)

    assert log =~ ~r/asinh\/1 traced in .*asinh\/1 found in the cache/s
  end

  test "EXLA's options are checked" do
    options = [
      client: :host,
      device_id: 0,
      precision: :highest,
      lazy_transfers: :always,
      garbage_collect: true
    ]

    assert Nx.to_number(Rexla.jit_apply(&Nx.abs/1, [-1], options)) == 1

    for {name, _value} = bad <- [precision: :low, lazy_transfers: true, cache: 3] do
      assert_raise ArgumentError, ~r/expected :#{name} to be/, fn ->
        Rexla.jit_apply(&Nx.abs/1, [1], [bad])
      end
    end
  end

  test "nil is false for cache and debug, and the default for the others" do
    fun = &Nx.acosh(Nx.abs(&1))
    others = [precision: nil, client: nil, device_id: nil, check: nil, timeout: nil]

    log =
      capture_log(fn ->
        assert Nx.to_number(Rexla.jit_apply(fun, [-1.0], cache: nil, debug: nil)) == 0.0
      end)

    refute log =~ inspect(fun)
    refute Rexla.cached?(fun, [1.0])
    assert Nx.to_number(Rexla.jit_apply(fun, [-1.0], others)) == 0.0
    assert Rexla.cached?(fun, [1.0])
  end

  describe "a closure over large weights" do
    @size 1_200_000

    defp summing(bytes) do
      weights = Nx.from_binary(bytes, :u8, backend: Nx.BinaryBackend)
      fn x -> Nx.sum(Nx.multiply(weights, x)) end
    end

    defp total(bytes), do: Nx.to_number(Rexla.jit_apply(summing(bytes), [Nx.s32(1)]))

    test "never shares an entry with one that differs in a byte" do
      places = [0, 40, 131_071, 131_072, 600_001, 1_179_647, 1_179_648, @size - 40, @size - 1]

      weights =
        for {at, byte} <- Enum.with_index(places, 1),
            do: <<0::size(at * 8), byte, 0::size((@size - at - 1) * 8)>>

      for _miss_then_hit <- 1..2, do: assert(Enum.map(weights, &total/1) == Enum.to_list(1..9))
    end

    test "never shares an entry with another slice of the same memory" do
      memory = :binary.copy(<<0::800, 5, 0::size((@size - 101) * 8), 1, 1, 1, 1>>)
      assert for(at <- 0..4, do: total(binary_part(memory, at, @size))) == [5, 6, 7, 8, 9]
    end

    test "is found again by its bytes, and only for its shapes" do
      bytes = :binary.copy(<<3>>, @size)
      refute Rexla.cached?(summing(bytes), [Nx.s32(1)])
      assert total(bytes) == 3 * @size
      assert Rexla.cached?(summing(:binary.copy(bytes)), [Nx.s32(1)])
      refute Rexla.cached?(summing(bytes), [Nx.f32(1)])
    end

    test "is traced again for a profile" do
      bytes = :binary.copy(<<2>>, @size)
      {_total, profile} = Rexla.profile(fn -> total(bytes) end)
      ops = Enum.flat_map(profile.modules, & &1.ops)
      assert Enum.any?(ops, &(&1.file != nil and Path.basename(&1.file) == "caching_test.exs"))
    end
  end

  describe "a cache file" do
    @describetag :tmp_dir

    # A new closure each time, as after a restart, so that only the file can be hit.
    defp scale(path, factor, x) do
      fresh = make_ref()
      Nx.to_flat_list(Rexla.jit_apply(&(fresh && Nx.multiply(&1, factor)), [x], cache: path))
    end

    test "is kept for the same graph, and replaced for another", %{tmp_dir: folder} do
      path = Path.join(folder, "new/cache")
      assert scale(path, 2, Nx.iota({3})) == [0, 2, 4]
      File.touch!(path, 0)
      assert scale(path, 2, Nx.tensor([5, 6, 7])) == [10, 12, 14]
      assert File.stat!(path, time: :posix).mtime == 0

      assert scale(path, 3, Nx.iota({3})) == [0, 3, 6]
      assert scale(path, 3, Nx.iota({2})) == [0, 3]
      assert File.ls!(Path.dirname(path)) == ["cache"]
    end

    test "that is damaged, foreign or another build's is replaced", %{tmp_dir: folder} do
      path = Path.join(folder, "cache")
      scale(path, 2, Nx.iota({3}))
      good = File.read!(path)

      flipped =
        for at <- 0..(byte_size(good) - 1)//7 do
          <<before::binary-size(^at), byte, rest::binary>> = good
          <<before::binary, byte + 1, rest::binary>>
        end

      version_1 = File.read!(Path.expand("../support/cache_v1.bin", __DIR__))

      for bad <- ["", "not a cache", binary_part(good, 0, 50), version_1 | flipped] do
        File.write!(path, bad)
        assert scale(path, 2, Nx.iota({3})) == [0, 2, 4]
        assert File.read!(path) == good
      end
    end

    test "that is the default is not written by eager ops", %{tmp_dir: folder} do
      Nx.Defn.default_options(cache: Path.join(folder, "cache"))
      x = Nx.iota({7}, backend: Rexla.Backend)
      assert Nx.to_number(Nx.reduce(x, 0, &Nx.max(&1, &2))) == 6
      assert File.ls!(folder) == []
    end

    test "that cannot be written costs only a warning", %{tmp_dir: folder} do
      assert capture_log(fn -> assert scale(folder, 2, Nx.iota({2})) == [0, 2] end) =~
               "could not write"
    end
  end
end

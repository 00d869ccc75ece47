defmodule Rexla.SchedulingTest do
  # Watches the schedulers of the whole node.
  use ExUnit.Case, async: false

  import Rexla.Test.{Graphs, Vitals}

  alias Rexla.{BinaryBuffer, Builder, Computation, Executable, Op}

  @moduletag :soak
  @moduletag timeout: :infinity

  # The longest that a process stayed on a normal scheduler, if that was 2 ms or more.
  defp longest_turn(fun) do
    :erlang.system_monitor(self(), long_schedule: 2)
    %{pid: pid} = task = Task.async(fn -> fun.() && :erlang.garbage_collect() end)
    Task.await(task, :infinity)
    :erlang.system_monitor(:undefined)

    Stream.repeatedly(fn ->
      receive do: ({:monitor, who, _, info} -> {who, info}), after: (0 -> nil)
    end)
    |> Enum.take_while(& &1)
    |> Enum.reduce(0, fn {who, info}, most ->
      if who == pid, do: max(info[:timeout], most), else: most
    end)
  end

  test "the monitor sees a scheduler that is held" do
    list = Enum.to_list(1..3_000_000)
    assert longest_turn(fn -> :ets.insert(:ets.new(:held, []), {:key, list}) end) >= 2
  end

  test "no call holds a normal scheduler" do
    <<_, unaligned::binary>> = :binary.copy(<<0>>, 40_000_001)
    large = shape({10_000_000})

    chain =
      computation([shape({8}, {:f, 32})], fn b, [x] ->
        Op.tuple(b, [Enum.reduce(1..20_000, x, fn _, y -> Op.add(Op.sin(y), x) end)])
      end)

    text = Computation.to_stablehlo(chain)
    slice = compile([large], fn _, [x] -> Op.slice(x, [0], [1], [1]) end)

    runner = fn fun ->
      executable = compile([shape({})], fn b, [x] -> fun.(b, x) end)
      fn -> Executable.run(executable, [[buffer({[0], {}})]]) end
    end

    small_product = runner.(&Op.dot(ramp(&1, &2, {128, 128}), ramp(&1, &2, {128, 128}), :default))

    calls = [
      constant: fn -> Op.constant_from_binary(Builder.new("large"), unaligned, large) end,
      parse_and_drop: fn -> Computation.parse!(text) end,
      compile_and_drop: fn ->
        Computation.compile(chain, Rexla.Client.fetch!(:host), chain.parameter_shapes)
      end,
      dump: fn -> Executable.load(Executable.dump(slice)) end,
      wide_tuple: fn ->
        computation([shape({})], fn b, [x] ->
          Enum.reduce(1..20, x, fn _, y -> Op.tuple(b, [y, y]) end) && x
        end)
      end,
      unaligned: fn -> Executable.run(slice, [[BinaryBuffer.from_binary(unaligned, large)]]) end,
      many_small: fn -> for _ <- 1..500, do: small_product.() && :ok end,
      product:
        runner.(
          &total(&1, Op.dot(ramp(&1, &2, {2000, 2000}), ramp(&1, &2, {2000, 2000}), :default))
        ),
      scalar_loop:
        runner.(
          &repeat(&1, Op.convert_element_type(&2, {:f, 64}), 1_000_000, fn _, y -> Op.erfc(y) end)
        ),
      array_loop: runner.(&repeat(&1, ramp(&1, &2, {20_000}), 2_000, fn _, y -> Op.sin(y) end)),
      svd: runner.(&elem(Op.svd(ramp(&1, &2, {200, 200}), :default), 1))
    ]

    turns = for {name, call} <- calls, do: {name, best(2, fn -> longest_turn(call) end)}
    assert Enum.filter(turns, &(elem(&1, 1) >= 2)) == []
  end

  test "200 processes on one executable get their own results, at the throughput of one" do
    executable =
      compile([shape({})], fn b, [x] ->
        total(b, Op.dot(ramp(b, x, {256, 256}), ramp(b, x, {256, 300}), :default))
      end)

    five_runs = fn number -> Enum.uniq(for _ <- 1..5, do: run_with(executable, number)) end

    slowdown =
      best(1.5, fn ->
        {alone, expected} = :timer.tc(fn -> Enum.map(1..200, five_runs) end)

        {together, got} =
          :timer.tc(fn ->
            Task.await_many(for(n <- 1..200, do: Task.async(fn -> five_runs.(n) end)), :infinity)
          end)

        assert got == expected and length(Enum.uniq(got)) > 190
        together / alone
      end)

    assert report(slowdown, "Time of 200 processes over one's") < 1.5
  end

  test "compiling and running are not stuck behind endless steps" do
    huge =
      compile([shape({})], fn b, [x] ->
        total(b, Op.max(Op.iota(b, shape({2 ** 21, 2 ** 21}), 1), x))
      end)

    callers =
      for _ <- 0..:erlang.system_info(:dirty_cpu_schedulers),
          do: spawn_link(fn -> run_with(huge, 0) end)

    until(fn -> Rexla.memory().runs > 0 end)

    count = fn ->
      executable =
        compile([shape({})], fn b, [x] ->
          total(b, repeat(b, Op.broadcast_in_dim(x, {300_000}, {}), 20, &Op.add(&2, int(&1, 1))))
        end)

      assert run_with(executable, 1) == [21 * 300_000]
    end

    assert report(
             best(100, fn -> milliseconds(count) end),
             "Milliseconds to compile and run beside endless steps"
           ) < 100

    Enum.each(callers, &(Process.unlink(&1) && Process.exit(&1, :kill)))
  end

  test "small calls need no dirty scheduler, though 200 endless loops queue for them" do
    endless = compile([shape({})], fn b, [x] -> repeat(b, x, -1, &Op.add(&2, int(&1, 1))) end)
    short = compile([shape({})], fn b, [x] -> repeat(b, x, 1000, &Op.add(&2, int(&1, 1))) end)
    callers = for _ <- 1..200, do: spawn_link(fn -> run_with(endless, 0) end)
    Process.sleep(100)

    small = fn ->
      assert run_with(short, 1) == [1001]
      assert evaluate([{[1], {}}], fn _, [x] -> Op.negate(x) end) == [-1]
    end

    assert report(
             best(20, fn -> milliseconds(small) end),
             "Milliseconds of small calls beside 200 loops"
           ) < 20

    Enum.each(callers, &(Process.unlink(&1) && Process.exit(&1, :kill)))
  end
end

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

  @tag :timed
  test "the monitor sees a scheduler that is held" do
    list = Enum.to_list(1..3_000_000)
    assert longest_turn(fn -> :ets.insert(:ets.new(:held, []), {:key, list}) end) >= 2
  end

  @tag :timed
  test "no call holds a normal scheduler" do
    <<_, unaligned::binary>> = :binary.copy(<<0>>, 40_000_001)
    large = shape({10_000_000})

    chain = chain(20_000)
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
      slow_sines:
        runner.(&total(&1, Op.dot(ramp(&1, &2, {400, 400}), ramp(&1, &2, {400, 440}), :default))),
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

  defp matmul(size) do
    compile([shape({})], fn b, [x] ->
      total(b, Op.dot(ramp(b, x, {size, size}), ramp(b, x, {size, size + 44}), :default))
    end)
  end

  defp on_200_processes(fun),
    do: Task.await_many(for(n <- 1..200, do: Task.async(fn -> fun.(n) end)), :infinity)

  test "200 processes on one executable get their own results, on no more than the threads" do
    {executable, {_instruction_set, threads}} =
      {matmul(unless_emulated(256, 110)), Rexla.Native.host()}

    Rexla.Native.set_threads(threads)
    expected = Enum.map(1..200, &run_with(executable, &1))
    assert on_200_processes(&run_with(executable, &1)) == expected
    assert length(Enum.uniq(expected)) > 190
    assert Rexla.Native.most_at_once() in 1..threads
  end

  @tag :timed
  test "200 processes have the throughput of one" do
    executable = matmul(256)
    five_runs = fn number -> for _ <- 1..5, do: run_with(executable, number) end

    slowdown =
      best(1.5, fn ->
        milliseconds(fn -> on_200_processes(five_runs) end) /
          milliseconds(fn -> Enum.each(1..200, five_runs) end)
      end)

    assert report(slowdown, "Time of 200 processes over one's") < 1.5
  end

  # Has so many processes call `fun` for ever, during `test`.
  defp beside(count, fun, test), do: beside(List.duplicate(fun, count), test)

  defp beside(funs, test) do
    callers = for fun <- funs, do: spawn_link(fn -> Stream.run(Stream.repeatedly(fun)) end)
    Process.sleep(100)
    tap(test.(), fn _ -> Enum.each(callers, &(Process.unlink(&1) && Process.exit(&1, :kill))) end)
  end

  defp loads do
    huge =
      compile([shape({})], fn b, [x] ->
        total(b, Op.max(Op.iota(b, shape({2 ** 21, 2 ** 21}), 1), x))
      end)

    loop = compile([shape({})], fn b, [x] -> repeat(b, x, -1, &Op.add(&2, int(&1, 1))) end)
    [endless_steps: {30, fn -> run_with(huge, 0) end}, loops: {200, fn -> run_with(loop, 0) end}]
  end

  test "compiling, and runs of any other length, get by endless work" do
    short = compile([shape({})], fn b, [x] -> repeat(b, x, 1000, &Op.add(&2, int(&1, 1))) end)

    for {_name, {count, load}} <- loads() do
      beside(count, load, fn ->
        executable =
          compile([shape({})], fn b, [x] ->
            total(
              b,
              repeat(b, Op.broadcast_in_dim(x, {300_000}, {}), 20, &Op.add(&2, int(&1, 1)))
            )
          end)

        assert run_with(executable, 1) == [21 * 300_000]
        assert run_with(short, 1) == [1001]
      end)
    end
  end

  test "a run ends before large compilations that began earlier" do
    {executable, chain, test} = {matmul(256), chain(100_000), self()}

    compile = fn ->
      Computation.compile(chain, Rexla.Client.fetch!(:host), chain.parameter_shapes)
      send(test, :compiled)
    end

    beside(2 * elem(Rexla.Native.host(), 1) + 2, compile, fn ->
      run_with(executable, 0)
      refute_received :compiled
    end)
  end

  test "a caller that helps with its run leaves its core when it is killed or times out" do
    {_instruction_set, threads} = Rexla.Native.host()

    endless =
      compile([shape({})], fn b, [x] ->
        total(b, repeat(b, ramp(b, x, {300_000}), -1, fn _, y -> Op.sin(y) end))
      end)

    for wait <- 1..10 do
      caller = spawn(fn -> run_with(endless, 0) end)
      Process.sleep(wait)
      Process.exit(caller, :kill)
      assert_raise Rexla.TimeoutError, fn -> run_with(endless, 0, timeout: wait) end
    end

    # A core that was kept would go to no helper.
    until(fn -> Rexla.memory().runs == 0 end)
    Rexla.Native.set_threads(threads)
    until_all = fn -> until(fn -> Rexla.Native.most_at_once() == threads end) end
    beside(1, fn -> run_with(endless, 0) end, until_all)
    assert Rexla.Native.most_at_once() == threads
  end

  test "a job's reply is taken from among other messages, and leaves them" do
    executable = matmul(600)
    expected = run_with(executable, 1)
    for number <- 1..1000, do: send(self(), {make_ref(), {:ok, number}})
    assert run_with(executable, 1) == expected
    assert Process.info(self(), :message_queue_len) == {:message_queue_len, 1000}
  end

  # Work for the calling scheduler, of some tens of microseconds at least.
  defp inline_calls do
    sum = fn b, [x] -> total(b, Op.max(Op.iota(b, shape({1000, 1000}), 1), x)) end
    executable = compile([shape({})], sum)
    # Built once, since Elixir's own part in that would count too.
    graph = computation([shape({})], &Op.tuple(&1, [sum.(&1, &2)]))
    client = Rexla.Client.fetch!(:host)

    [
      inline_runs: fn -> run_with(executable, 0) end,
      inline_compiling: fn -> Computation.compile(graph, client, graph.parameter_shapes) end
    ]
  end

  test "work on the calling scheduler counts against its process's time slice" do
    reductions = fn -> elem(Process.info(self(), :reductions), 1) end

    for {name, call} <- inline_calls() do
      before = reductions.()
      for _ <- 1..20, do: call.()
      assert reductions.() - before > 20 * 500, "#{name}"
    end
  end

  defp percentile(fun),
    do: Enum.at(Enum.sort(for _ <- 1..400, do: milliseconds(fun)), 395)

  @tag :timed
  test "timers are on time, and a short run waits little, beside any load" do
    # About a millisecond on one thread. It has no ramp, since `sin` is slow on large angles.
    short =
      compile([shape({})], fn b, [x] ->
        square = Op.add(Op.iota(b, shape({360, 360}), 0), x)
        square = Op.convert_element_type(square, {:f, 32})
        total(b, Op.dot(square, square, :default))
      end)

    # As long, but with no estimate of its work.
    loop =
      compile([shape({})], fn b, [x] ->
        total(b, repeat(b, Op.broadcast_in_dim(x, {300_000}, {}), 30, &Op.add(&2, int(&1, 1))))
      end)

    time = fn executable -> percentile(fn -> run_with(executable, 0) end) end
    report(Enum.map([short, loop], time), "99th percentiles of the short runs alone")
    chain = chain(100_000)
    text = Computation.to_stablehlo(chain)

    repeated =
      for {size, count} <- [{300, 1}, {450, 1}, {800, 1}, {450, 8}, {1500, 8}] do
        executable = matmul(size)
        {"#{count} on matmuls of #{size}", {count, fn -> run_with(executable, 0) end}}
      end

    # Its caller helps with this one's tasks.
    attended = [attended: {1, fn -> run_with(short, 0) end}]

    graphs = [
      compiling:
        {4,
         fn -> Computation.compile(chain, Rexla.Client.fetch!(:host), chain.parameter_shapes) end},
      parsing: {4, fn -> Computation.parse!(text) end},
      exporting: {4, fn -> Computation.to_stablehlo(chain) end}
    ]

    # Two library calls, and a kernel whose columns each take milliseconds.
    algebra =
      for {name, dims, type, call} <- [
            {"long FFTs", {2 ** 22}, {:c, 64}, &Op.fft(&1, 2 ** 22)},
            {"complex QR", {500, 500}, {:c, 64}, &elem(Op.qr(&1, true), 1)},
            {"narrow QR", {2 ** 22, 2}, {:f, 32}, &elem(Op.qr(&1, false), 1)}
          ] do
        executable =
          compile([shape({})], fn b, [x] ->
            ramp = Op.convert_element_type(Op.add(Op.iota(b, shape(dims), 0), x), {:f, 32})
            call.(Op.convert_element_type(Op.sin(ramp), type))
          end)

        x = BinaryBuffer.from_binary(<<0::32>>, shape({}))
        {name, {4, fn -> Executable.run(executable, [[x]]) end}}
      end

    small = chain(300)
    pictures = [drawing: {4, fn -> Rexla.Graph.to_svg(small) end}]
    inline = for {name, call} <- inline_calls(), do: {name, {8, call}}

    # The first stays on its caller, which may have helpers. The others keep getting fresh pages.
    arrays =
      for count <- [100_000, 1_000_000, 8_000_000] do
        double = compile([shape({count})], fn _, [x] -> Op.add(x, x) end)
        x = BinaryBuffer.from_binary(<<0::size(32 * count)>>, shape({count}))
        {"sums of #{count} elements", {8, fn -> Executable.run(double, [[x]]) end}}
      end

    check = fn name ->
      sleep = best(5, fn -> percentile(fn -> Process.sleep(1) end) end)
      runs = for executable <- [short, loop], do: best(20, fn -> time.(executable) end)
      report({sleep, runs}, "99th percentiles of a sleep and of the runs, beside #{name}")
      assert sleep < 5 and Enum.max(runs) < 20
    end

    all = Enum.concat([repeated, attended, graphs, loads(), algebra, pictures, inline, arrays])
    for {name, {count, load}} <- all, do: beside(count, load, fn -> check.(name) end)

    beside(for({_name, {_count, load}} <- all, do: load), fn -> check.("one of each of those") end)

    # Schedulers and workers then want all of the same processors.
    large = matmul(1500)
    busy = 2 * System.schedulers_online()
    ours = for {name, load} <- inline_calls(), count <- [1, busy], do: {name, load, count}

    for {name, load, count} <- [{"plain Elixir", fn -> Enum.to_list(1..1000) end, busy} | ours] do
      loads = List.duplicate(load, count) ++ List.duplicate(fn -> run_with(large, 0) end, 12)
      beside(loads, fn -> check.("12 matmuls and #{count} of #{name}") end)
    end
  end
end

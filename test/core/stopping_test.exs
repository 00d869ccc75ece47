defmodule Rexla.StoppingTest do
  # Reads the memory and the threads of the whole node.
  use ExUnit.Case, async: false

  import Rexla.Test.{Graphs, Vitals}

  alias Rexla.{Client, Computation, Op, TimeoutError}

  @moduletag :soak

  defp endless(:loop, b, x),
    do: total(b, repeat(b, ramp(b, x, {100_000}), -1, fn _, y -> Op.sin(y) end))

  defp endless(:scalar_loop, b, x) do
    count = fn b, state ->
      [count, held] = elements(state)
      Op.tuple(b, [Op.add(count, int(b, 1)), held])
    end

    [last, held] = elements(repeat(b, Op.tuple(b, [x, ramp(b, x, {100_000})]), -1, count))
    Op.dynamic_slice(held, [last], [1])
  end

  defp endless(:product, b, x),
    do: total(b, Op.dot(ramp(b, x, {6000, 6000}), ramp(b, Op.negate(x), {6000, 6000}), :default))

  defp endless(:reduction, b, x),
    do:
      total(
        b,
        Op.sin(
          Op.add(
            Op.iota(b, shape({2 ** 20, 2 ** 20}, {:f, 32}), 1),
            Op.convert_element_type(x, {:f, 32})
          )
        )
      )

  defp endless(:fold, b, x) do
    step = function([f: 32, f: 32], &Op.tanh(Op.subtract(&1, &2)))
    all = Op.broadcast_in_dim(Op.convert_element_type(x, {:f, 32}), {2 ** 20, 2 ** 20}, {})
    Op.add(Op.reduce(all, Op.constant_r0(b, 0, {:f, 32}), step, {0, 1}), ramp(b, x, {100_000}))
  end

  defp endless(:convolution, b, x) do
    [signal, taps] = for length <- [4_000_000, 400_000], do: ramp(b, x, {1, 1, length})
    axes = {0, 1, 2}

    Op.conv_general_dilated(
      signal,
      taps,
      [1],
      [{0, 0}],
      [1],
      [1],
      {axes, axes, axes},
      1,
      1,
      :default
    )
  end

  defp endless(:svd, b, x), do: elem(Op.svd(ramp(b, x, {4000, 4000}), :default), 0)

  defp endless(:infeed, b, x) do
    fed = fn b, y ->
      Op.add(y, hd(elements(Op.infeed(Op.create_token(b), shape({}, {:f, 32})))))
    end

    total(b, repeat(b, ramp(b, x, {100_000}), -1, fed))
  end

  defp endless(kind), do: compile([shape({})], fn b, [x] -> endless(kind, b, x) end)
  defp until_freed, do: until(fn -> Rexla.memory().runs == 0 end)

  setup do
    until_freed()
    :ok
  end

  defp kill_under_way(fun, wait) do
    caller = spawn(fun)
    Process.sleep(wait)
    assert Process.alive?(caller)
    Process.exit(caller, :kill)
  end

  for kind <- [:loop, :scalar_loop, :product, :reduction, :fold, :convolution, :svd, :infeed] do
    test "a kill or a timeout stops a #{kind}, frees its memory and leaves no message" do
      executable = endless(unquote(kind))
      kill_under_way(fn -> run_with(executable, 0) end, 50)
      until_freed()

      assert_raise TimeoutError, "the run was stopped at its timeout of 50 ms", fn ->
        run_with(executable, 0, timeout: 50)
      end

      until_freed()
      refute_received _any
    end

    @tag :timed
    test "stopping a #{kind} takes under 100 ms" do
      executable = endless(unquote(kind))

      delay =
        best(100, fn ->
          kill_under_way(fn -> run_with(executable, 0) end, 300)
          max(until_freed(), until_quiet())
        end)

      assert report(delay, "Milliseconds to stop a #{unquote(kind)}") < 100
      time_out = fn -> catch_error(run_with(executable, 0, timeout: 300)) end
      assert best(400, fn -> milliseconds(time_out) + until_freed() end) < 400
    end
  end

  defp on_graphs do
    chain = chain(100_000)
    text = Computation.to_stablehlo(chain)

    [
      compiling: fn ->
        Computation.compile(chain, Client.fetch!(:host), chain.parameter_shapes)
      end,
      parsing: fn -> Computation.parse!(text) end,
      exporting: fn -> Computation.to_stablehlo(chain) end,
      drawing: fn -> Rexla.Graph.to_dot(chain) end
    ]
  end

  # The processor time of the threads that could hold up other work.
  defp engine_time,
    do: Enum.sum(for {name, time} <- engine_threads(), name != "rexla-aside", do: time)

  # The milliseconds after which they took no more.
  defp until_quiet do
    waited =
      until(fn ->
        before = engine_time()
        Process.sleep(10)
        engine_time() - before < 500_000
      end)

    max(waited - 10, 0)
  end

  defp work_of(fun) do
    until_quiet()
    before = engine_time()
    fun.()
    until_quiet()
    engine_time() - before
  end

  @tag :linux
  test "work on a graph is left undone when its caller is killed" do
    for {name, work} <- on_graphs() do
      killed =
        work_of(fn ->
          before = engine_time()
          caller = spawn(work)
          until(fn -> engine_time() > before + 1_000_000 end)
          Process.exit(caller, :kill)
        end)

      assert killed < work_of(work) / 2, "#{name} went on"
    end
  end

  @tag :timed
  test "stopping work on a graph takes under 100 ms" do
    for {name, work} <- on_graphs() do
      half = round(milliseconds(work) / 2)
      delay = best(100, fn -> kill_under_way(work, half) && until_quiet() end)
      assert report(delay, "Milliseconds to stop #{name}") < 100
    end
  end

  test "a run that timed out takes nothing from the infeed" do
    read =
      compile([shape({})], fn b, _ -> hd(elements(Op.infeed(Op.create_token(b), shape({})))) end)

    assert_raise TimeoutError, fn -> run_with(read, 0, timeout: 1) end
    Client.to_infeed(Client.fetch!(:host), 0, [{<<7::32-native>>, shape({})}])
    assert run_with(read, 0, timeout: 60_000) == [7]
  end

  test "long steps that wait for their turn are freed too" do
    executable = endless(:reduction)

    callers =
      for _ <- 0..(elem(Rexla.Native.host(), 1) + 20),
          do: spawn(fn -> run_with(executable, 0) end)

    until(fn -> Rexla.memory().runs > 0 end)
    Enum.each(callers, &Process.exit(&1, :kill))
    until_freed()

    long =
      compile([shape({})], fn b, [x] ->
        total(b, Op.max(Op.iota(b, shape({2, 2 ** 29}), 0), x))
      end)

    assert run_with(long, 0, timeout: 60_000) == [2 ** 29]
  end

  test "a timeout must be a time" do
    assert_raise ArgumentError, ~r/expected :timeout to be/, fn ->
      run_with(endless(:loop), 0, timeout: -1)
    end
  end
end

defmodule Rexla.StoppingTest do
  # Reads the memory and the threads of the whole node.
  use ExUnit.Case, async: false

  import Rexla.Test.{Graphs, Vitals}

  alias Rexla.{Client, Op, TimeoutError}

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

  for kind <- [:loop, :scalar_loop, :product, :reduction, :infeed] do
    test "killing the caller of a #{kind} frees its memory within 100 ms" do
      executable = endless(unquote(kind))

      delay =
        best(100, fn ->
          caller = spawn(fn -> run_with(executable, 0) end)
          Process.sleep(300)
          until(fn -> Rexla.memory().runs > 0 end)
          assert Process.alive?(caller)
          Process.exit(caller, :kill)
          until_freed()
        end)

      assert report(delay, "Milliseconds to stop a #{unquote(kind)}") < 100
    end

    test "so does a timeout of a #{kind}, which raises and leaves no message" do
      executable = endless(unquote(kind))
      message = "the run was stopped at its timeout of 300 ms"

      time_out = fn ->
        assert_raise TimeoutError, message, fn -> run_with(executable, 0, timeout: 300) end
      end

      time = best(400, fn -> milliseconds(time_out) + until_freed() end)
      assert time >= 300 and time < 400
      refute_receive _any, 20
    end
  end

  test "a run that timed out takes nothing from the infeed" do
    read =
      compile([shape({})], fn b, _ -> hd(elements(Op.infeed(Op.create_token(b), shape({})))) end)

    assert_raise TimeoutError, fn -> run_with(read, 0, timeout: 1) end
    Client.to_infeed(Client.fetch!(:host), 0, [{<<7::32-native>>, shape({})}])
    assert run_with(read, 0, timeout: 60_000) == [7]
  end

  test "long steps that wait for a thread are freed too" do
    executable = endless(:reduction)

    callers =
      for _ <- 0..(2 * elem(Rexla.Native.host(), 1)), do: spawn(fn -> run_with(executable, 0) end)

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

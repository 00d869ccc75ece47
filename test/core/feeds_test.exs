defmodule Rexla.FeedsTest do
  # A device's feeds are shared by the whole node.
  use ExUnit.Case, async: false

  import Rexla.Test.Graphs

  alias Rexla.{BinaryBuffer, Client, DeviceBuffer, Executable, Op, Shape}

  defp host, do: Client.fetch!(:host)

  defp feed(value, device \\ 0),
    do: Client.to_infeed(host(), device, [{<<value::32-native>>, shape({})}])

  defp fed(shape \\ shape({}), device \\ 0) do
    :ok = Client.from_outfeed(host(), device, [shape], self(), :tag)
    assert_received {:tag, data}
    for <<value::signed-32-native <- data>>, do: value
  end

  defp start(executable, replicas \\ [[]]),
    do: Task.async(fn -> Executable.run(executable, replicas) end)

  # Outfeeds the negation of what it is fed, and uses neither token.
  defp negator(options \\ []) do
    compile(
      [],
      fn b, [] ->
        [value, token] = elements(Op.infeed(Op.create_token(b), shape({})))
        Op.outfeed(Op.negate(value), token)
        Op.outfeed(value)
      end,
      options
    )
  end

  test "a run waits for each feed" do
    task = start(negator())
    refute Task.yield(task, 20)
    feed(4)
    refute Task.yield(task, 20)
    assert fed() == [-4]
    assert [[result]] = Task.await(task)
    assert values(result) == [4]
  end

  test "a loop feeds in order, though nothing uses its result" do
    state = Shape.make_tuple_shape([shape({}), Shape.make_token_shape()])
    more? = computation([state], fn b, [s] -> Op.greater(hd(elements(s)), int(b, 0)) end)

    echo =
      computation([state], fn _, [s] ->
        [value, token] = elements(s)
        for x <- [Op.multiply(value, value), value, value], do: Op.outfeed(x, token)
        Op.infeed(token, shape({}))
      end)

    executable =
      compile([], fn b, [] ->
        Op.while(more?, echo, Op.infeed(Op.create_token(b), shape({})))
        int(b, 1)
      end)

    Enum.each([2, 3, 0], &feed/1)
    task = start(executable)
    assert Enum.flat_map(1..6, fn _ -> fed() end) == [4, 2, 2, 9, 3, 3]
    assert [[_one]] = Task.await(task)
  end

  test "tuples pass through, and tokens are arguments and results" do
    {pair, token} = {Shape.make_tuple_shape([shape({2}), shape({})]), Shape.make_token_shape()}

    relay =
      compile([token], fn _, [token] -> apply(Op, :outfeed, elements(Op.infeed(token, pair))) end)

    Client.to_infeed(host(), 0, [{[<<1::32-native, 2::32-native>>, <<3::32-native>>], pair}])
    task = start(relay, [[BinaryBuffer.from_binary(<<>>, token)]])
    assert fed(pair) == [1, 2, 3]
    assert [[%DeviceBuffer{shape: ^token}]] = Task.await(task)
  end

  if System.schedulers_online() > 1 do
    test "replicas run together, each on its own device" do
      task = start(negator(num_replicas: 2), [[], []])
      feed(7, 1)
      assert fed(shape({}), 1) == [-7]
      feed(6, 0)
      assert fed(shape({}), 0) == [-6]

      assert for([result] <- Task.await(task), do: {result.device_id, values(result)}) == [
               {0, [6]},
               {1, [7]}
             ]
    end
  end

  test "a run that is killed takes nothing with it" do
    killed = start(negator())
    refute Task.yield(killed, 20)
    Task.shutdown(killed, :brutal_kill)

    task = start(negator())
    feed(5)
    assert fed() == [-5]
    Task.await(task)
  end

  test "the wrong size or shape raises, and an outfed value waits for the right reader" do
    assert_raise ArgumentError, "expected 4 bytes for s32[], got 1", fn ->
      Client.to_infeed(host(), 0, [{<<1>>, shape({})}])
    end

    Client.to_infeed(host(), 0, [{<<1>>, shape({}, {:u, 8})}])

    assert_raise RuntimeError, "expected s32[] on the infeed of device 0, got u8[]", fn ->
      Executable.run(negator(), [[]])
    end

    task = start(negator())
    feed(1)

    assert_raise RuntimeError, "expected s32[2] on the outfeed of device 0, got s32[]", fn ->
      fed(shape({2}))
    end

    assert fed() == [-1]
    Task.await(task)
  end
end

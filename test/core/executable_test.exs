defmodule Rexla.ExecutableTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Graphs

  alias Rexla.{BinaryBuffer, Client, Computation, DeviceBuffer, Executable, Op}

  defp doubler(options \\ []), do: compile([shape({2})], fn _, [x] -> Op.add(x, x) end, options)

  # Counts up to its second argument, or forever if that is negative.
  defp counter do
    state = Rexla.Shape.make_tuple_shape([shape({}), shape({})])
    [count, limit] = for index <- 0..1, do: &Op.get_tuple_element(&1, index)
    condition = computation([state], fn _, [s] -> Op.not_equal(Op.abs(count.(s)), limit.(s)) end)

    body =
      computation([state], fn b, [s] ->
        Op.tuple(b, [Op.add(count.(s), Op.constant_r0(b, 1, {:s, 32})), limit.(s)])
      end)

    fn b, parameters -> count.(Op.while(condition, body, Op.tuple(b, parameters))) end
  end

  test "results serve as arguments, and each replica has its own" do
    [[once]] = Executable.run(doubler(), [[buffer({[1, 2], {2}})]])
    results = Executable.run(doubler(num_replicas: 2), [[once], [buffer({[5, 0], {2}})]])

    assert for([result] <- results, do: DeviceBuffer.read(result)) ==
             [buffer({[4, 8], {2}}).data, buffer({[10, 0], {2}}).data]
  end

  test "a replica's failure is raised in the caller" do
    replicas = [[buffer({[1, 2], {2}})], [BinaryBuffer.from_binary(<<1>>, shape({2}))]]

    assert_raise RuntimeError, ~r/got 1 bytes/, fn ->
      Executable.run(doubler(num_replicas: 2), replicas)
    end
  end

  describe "dumps" do
    test "load again, with their replicas" do
      loaded =
        [shape({}), shape({})]
        |> compile(counter(), num_replicas: 3)
        |> Executable.dump()
        |> Executable.load()

      results =
        Executable.run(loaded, for(limit <- 3..5, do: [buffer({[0], {}}), buffer({[limit], {}})]))

      assert for([result] <- results, do: values(result)) == [[3], [4], [5]]
    end

    test "of version 1 still open" do
      loaded = Executable.load(Client.fetch!(:host), File.read!("test/support/executable_v1.bin"))

      results =
        Executable.run(loaded, [[buffer({[1, 2, 3, 4], {4}})], [buffer({[0, -1, -1, 9], {4}})]])

      assert for([result] <- results, do: values(result)) == [[-2, 0, 1, 6], [-2, 0, 0, 1]]
    end

    test "that are damaged or newer say so" do
      <<"REXLA executable", 1::16, rest::binary>> = dump = Executable.dump(doubler())

      for size <- 18..(byte_size(dump) - 1) do
        <<head::binary-size(^size), byte, tail::binary>> = dump

        for damaged <- [head, <<head::binary, byte + 1, tail::binary>>],
            do: assert_raise(ArgumentError, ~r/damaged/, fn -> Executable.load(damaged) end)
      end

      assert_raise ArgumentError, ~r/version 2, and this Rexla reads 1/, fn ->
        Executable.load(<<"REXLA executable", 2::16, rest::binary>>)
      end
    end
  end

  test "an argument that is not aligned is read all the same" do
    <<_, data::binary>> = <<0>> <> buffer({Enum.to_list(1..100), {100}}).data
    negate = compile([shape({100})], fn _, [x] -> Op.negate(x) end)
    [[result]] = Executable.run(negate, [[BinaryBuffer.from_binary(data, shape({100}))]])
    assert DeviceBuffer.read(result) == buffer({Enum.to_list(-1..-100//-1), {100}}).data
  end

  test "wrong arguments raise" do
    run = &Executable.run(doubler(), &1)
    [[freed]] = run.([[buffer({[1, 2], {2}})]])
    DeviceBuffer.deallocate(freed)

    for {replicas, message} <- [
          {[[]], "expected arguments (s32[2]), got ()"},
          {[[buffer({[1.0, 2.0], {2}})]], "expected arguments (s32[2]), got (f64[2])"},
          {[[BinaryBuffer.from_binary(<<1>>, shape({2}))]],
           "expected argument 0 to be s32[2], which is 8 bytes, got 1 bytes"},
          {[], "expected 1 lists of arguments, one for each replica, got 0"},
          {[[freed]], "read called on deleted or donated buffer"}
        ] do
      assert_raise RuntimeError, message, fn -> run.(replicas) end
    end
  end

  test "compiling checks the root, the shapes and the device" do
    host = Client.fetch!(:host)
    bare = computation([shape({})], fn _, [x] -> x end)

    assert_raise ArgumentError, ~r/tuple at the root/, fn ->
      Computation.compile(bare, host, [shape({})])
    end

    tuple = computation([shape({})], &Op.tuple/2)

    assert_raise RuntimeError, "expected argument shapes (s32[]), got ()", fn ->
      Computation.compile(tuple, host, [])
    end

    assert_raise RuntimeError, ~r/has devices 0 to/, fn -> doubler(device_id: 9999) end
  end

  test "a result that cannot be allocated is an error, and the next run works" do
    huge = compile([shape({})], fn _, [x] -> Op.broadcast_in_dim(x, {2 ** 50}, {}) end)

    assert_raise RuntimeError, ~r/cannot allocate #{2 ** 52} bytes for broadcast/, fn ->
      Executable.run(huge, [[buffer({[1], {}})]])
    end

    assert evaluate([{[1], {}}], fn _, [x] -> Op.negate(x) end) == [-1]
  end

  test "a run that spans many time slices gives the right result" do
    assert evaluate([{[0], {}}, {[1_000_000], {}}], counter()) == [1_000_000]
  end

  test "endless loops on every dirty scheduler let other runs through, and can be killed" do
    endless = compile([shape({}), shape({})], counter())
    arguments = [[buffer({[0], {}}), buffer({[-1], {}})]]

    tasks =
      for _ <- 0..:erlang.system_info(:dirty_cpu_schedulers),
          do: Task.async(fn -> Executable.run(endless, arguments) end)

    assert Enum.all?(Task.yield_many(tasks, 50), &match?({_task, nil}, &1))
    assert evaluate([{[0], {}}, {[10], {}}], counter()) == [10]
    assert Enum.all?(tasks, &(Task.shutdown(&1, :brutal_kill) == nil))
  end

  test "many processes share one executable" do
    executable = compile([shape({})], fn b, [x] -> Op.add(Op.iota(b, shape({300_000}), 0), x) end)

    1..16
    |> Task.async_stream(&{&1, Executable.run(executable, [[buffer({[&1], {}})]])})
    |> Enum.each(fn {:ok, {offset, [[result]]}} ->
      assert DeviceBuffer.read(result) ==
               for(n <- 0..299_999, into: <<>>, do: <<n + offset::32-native>>)
    end)
  end
end

defmodule Rexla.BadInputTest do
  use ExUnit.Case, async: true

  import Rexla.Test.{Graphs, Nodes, Vitals}

  alias Rexla.{Builder, Native, Op, Shape}

  @moduletag :soak
  @moduletag :tmp_dir
  @moduletag timeout: :infinity

  # These would open a browser, wait for a run as they should, or change the node's settings.
  @left_out ~w(show from_outfeed set_threads set_memory_limit)a

  defp fuzz(folder, modules, seeds) do
    peer = start(config: [memory_limit: 100_000_000])
    require_support(peer, "fuzzer")
    call(peer, File, :cd!, [folder])
    {counts, faults} = call(peer, Rexla.Test.Fuzzer, :fuzz, [modules, @left_out, seeds])
    # That one trusts its caller to have checked the graph, and says so by a panic.
    assert Enum.reject(faults, &match?({Native, :load_optimized, _seed, {:ok, _panic}}, &1)) == []
    report(counts, "Calls of #{inspect(modules)}")
  end

  test "no op panics or hangs, whatever it is given", %{tmp_dir: folder} do
    assert %{ran: ran, refused: refused} = fuzz(folder, [Op, Rexla.Lib], 1..scale(60, 1_000))
    assert ran > 1000 and refused > 1000
  end

  test "nor does any other function, or NIF", %{tmp_dir: folder} do
    names =
      ~w(BinaryBuffer Builder Client Computation DeviceBuffer Executable Graph Native Profile Shape StableHLO)

    modules =
      Enum.filter([Rexla | Enum.map(names, &Module.concat(Rexla, &1))], &Code.ensure_loaded?/1)

    assert %{returned: returned, refused: refused} = fuzz(folder, modules, 1..scale(40, 1_000))
    assert returned > 300 and refused > 300
  end

  test "a term that nests too deep, or shares its parts without end, is refused" do
    deep = Enum.reduce(1..1_000_000, :token, fn _level, inner -> {:tuple, [inner]} end)
    wide = Enum.reduce(1..60, :token, fn _level, inner -> {:tuple, [inner, inner]} end)
    computation = function([{:f, 32}], &Op.negate/1)

    for term <- [deep, wide],
        call <- [
          &Native.builder_add(Builder.new("b").ref, nil, {:op, {:infeed, &1}}, [], []),
          &Native.encode_scalar(:f32, &1),
          &Native.parse("", [&1]),
          &Native.jax_export({[computation.ref], []}, [], [], {&1, &1})
        ],
        do: assert_raise(ArgumentError, fn -> call.(term) end)

    assert_raise ArgumentError, "a tuple is past the limit of 5000000 values", fn ->
      Enum.reduce(1..60, shape({}), fn _level, inner -> Shape.make_tuple_shape([inner, inner]) end)
    end
  end

  test "an array may have more than 2^31 elements" do
    count =
      compile([shape({})], fn b, [x] ->
        rows = Op.convert_element_type(Op.iota(b, shape({50_000, 50_000}), 0), {:s, 64})
        total(b, Op.add(rows, Op.convert_element_type(x, {:s, 64})))
      end)

    assert run_with(count, 1) == [50_000 * Enum.sum(1..50_000)]
  end

  test "and be held in memory, moved and searched" do
    size = scale(5_000, 50_000)
    {last, bytes} = {size * size - 1, shape({size, size}, {:u, 8})}
    data = IO.iodata_to_binary([:binary.copy(<<0>>, last - 1), 7, 0])

    computation =
      computation([bytes, shape({}, {:s, 64})], fn b, [x, at] ->
        moved = Op.reshape(Op.transpose(x, {1, 0}), {size * size})
        found = Rexla.Lib.argmax(b, moved, type: {:s, 64})
        Op.tuple(b, [found, Op.dynamic_slice(moved, [at], [1])])
      end)

    host = Rexla.Client.fetch!(:host)
    executable = Rexla.Computation.compile(computation, host, computation.parameter_shapes)

    arguments = [
      Rexla.BinaryBuffer.from_binary(data, bytes),
      buffer({[last - size], {}, {:s, 64}})
    ]

    [results] = Rexla.Executable.run(executable, [arguments])
    assert Enum.map(results, &values/1) == [[last - size], [7]]
  end

  test "rank and size have limits" do
    for {dims, message} <- [
          {Tuple.duplicate(1, 33), ~r/rank 33 is past the limit of 32/},
          {{2 ** 40, 2 ** 40}, ~r/too large to address/}
        ],
        do: assert_raise(RuntimeError, message, fn -> computation([shape(dims)], &Op.tuple/2) end)
  end

  test "a panic is an exception with its message, and the next call works" do
    unoptimised =
      IO.iodata_to_binary(computation([shape({1000})], fn _, [x] -> Op.negate(x) end).stored)

    assert_raise RuntimeError, ~r/panicked, which is a bug: .*negate is fused/, fn ->
      Native.load_optimized(unoptimised)
    end

    assert evaluate([{[1], {}}], fn _, [x] -> Op.negate(x) end) == [-1]
  end
end

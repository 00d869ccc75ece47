defmodule Rexla.Test.Fuzzer do
  @moduledoc """
  Calls functions with arguments drawn from their typespecs, of which some are swapped for junk. A
  call may raise anything but a panic, and must come back. Each op that results is also run.
  """

  import Rexla.Test.Graphs

  alias Rexla.{
    BinaryBuffer,
    Builder,
    Client,
    Computation,
    DeviceBuffer,
    Executable,
    Native,
    Op,
    Shape
  }

  @small [0, 0, 1, 1, 1, 2, 2, 3]
  @extreme [
    -1,
    33,
    50_000,
    2 ** 31,
    2 ** 32,
    2 ** 40,
    2 ** 62,
    2 ** 63 - 1,
    -(2 ** 63),
    2 ** 64 - 1,
    2 ** 64
  ]
  @types [f: 32, f: 32, f: 32, f: 32, s: 32, s: 32, f: 64, u: 8, pred: 8, c: 64, bf: 16, s: 4]
  @module "ENTRY e { x = f32[2] parameter(0) y = f32[2] tanh(x) }"

  @doc "Gives how many calls returned and how many ops ran, and the calls that panicked or hung."
  def fuzz(modules, left_out, seeds) do
    functions =
      for module <- modules,
          {:ok, specs} = Code.Typespec.fetch_specs(module),
          {{name, arity}, [{:type, _, :fun, [{:type, _, :product, types}, _]} | _]} <- specs,
          Code.ensure_loaded?(module) and function_exported?(module, name, arity),
          name not in left_out,
          do: {module, name, types}

    :persistent_term.put(__MODULE__, %{fixed: fixed(), junk: junk()})

    patience = Rexla.Test.Vitals.unless_emulated(20_000, 600_000)

    outcomes =
      for seed <- seeds, {module, name, _types} = function <- Enum.sort(functions) do
        task = Task.async(fn -> attempt(function, seed) end)

        case Task.yield(task, patience) || Task.shutdown(task, :brutal_kill) do
          {:ok, outcome} when is_atom(outcome) -> outcome
          other -> {module, name, seed, other || :hung}
        end
      end

    {counted, faults} = Enum.split_with(outcomes, &is_atom/1)
    {Enum.frequencies(counted), faults}
  end

  def attempt({module, name, types}, seed) do
    :rand.seed(:exsss, :erlang.phash2({module, name, seed}))

    context = %{
      module: module,
      depth: 0,
      builder: Builder.new("fuzzed"),
      type: Enum.random(@types),
      dims: dims()
    }

    result = apply(module, name, Enum.map(types, &draw(&1, context)))
    if is_struct(result, Op), do: compile_and_run(context.builder, result), else: :returned
  catch
    _kind, reason ->
      if reason == :nif_panicked or
           (is_exception(reason) and Exception.message(reason) =~ "panicked"),
         do: {:panicked, reason},
         else: :refused
  end

  defp compile_and_run(builder, op) do
    computation = Builder.build(Op.tuple(builder, [op]))
    Computation.to_stablehlo(computation)

    executable =
      Computation.compile(computation, Client.fetch!(:host), computation.parameter_shapes)

    Executable.run(executable, [[buffer({[1], {}})]], timeout: 20)
    :ran
  end

  defp draw(type, context),
    do: if(:rand.uniform(14) == 1, do: Enum.random(pool(:junk)), else: typed(type, context))

  defp typed({:ann_type, _, [_name, type]}, context), do: typed(type, context)
  defp typed({kind, _, literal}, _context) when kind in [:atom, :integer], do: literal
  defp typed({:type, _, :union, types}, context), do: typed(Enum.random(types), context)
  defp typed({:type, _, :tuple, :any}, context), do: Enum.random([context.dims, dims(), axes()])

  defp typed({:type, _, :tuple, types}, context),
    do: List.to_tuple(Enum.map(types, &draw(&1, context)))

  defp typed({:type, _, :boolean, []}, _context), do: Enum.random([true, false])
  defp typed({:type, _, :atom, []}, context), do: Rexla.Type.to_name(context.type)

  defp typed({:type, _, list, [type]}, context) when list in [:list, :nonempty_list] do
    # Some types hold lists of themselves.
    length =
      if context.depth < 3,
        do: Enum.random([tuple_size(context.dims), Enum.random(0..2)]),
        else: 0

    for _item <- 1..length//1, do: draw(type, %{context | depth: context.depth + 1})
  end

  defp typed({:type, _, kind, []}, _context)
       when kind in ~w(integer non_neg_integer pos_integer number byte)a, do: integer()

  defp typed({:type, _, kind, []}, _context) when kind in [:binary, :bitstring],
    do: damaged(fixed(:binary))

  defp typed({:type, _, :reference, []}, context),
    do: Enum.random([context.builder.ref | fixed(:references)])

  defp typed({:type, _, :keyword, []}, _context),
    do:
      Enum.random([
        [],
        [{Enum.random(~w(timeout num_replicas device_id check cache)a), integer()}]
      ])

  defp typed({:user_type, _, name, []}, context), do: named(context.module, name, context)

  defp typed({:remote_type, _, [{:atom, _, module}, {:atom, _, name}, []]}, context),
    do: named(module, name, context)

  defp typed(_other, _context), do: Enum.random([fixed(:anything), Enum.random(pool(:junk))])

  defp named(Builder, :t, context), do: context.builder
  defp named(Op, :t, context), do: operand(context)
  defp named(Shape, :t, context), do: shape(Enum.random([context.dims, dims()]), context.type)
  defp named(Shape, :dtype, _context), do: Enum.random(@types)
  defp named(String, :t, _context), do: "name"
  defp named(:elixir, :keyword, context), do: typed({:type, 0, :keyword, []}, context)

  defp named(module, :t, _context)
       when module in [Client, Executable, BinaryBuffer, DeviceBuffer], do: fixed(module)

  defp named(Computation, :t, %{type: type}) do
    Enum.random([
      fn ->
        function([type, type], Enum.random([&Op.add/2, &Op.max/2, &Op.less/2, fn x, _y -> x end]))
      end,
      fn -> function([type], Enum.random([&Op.negate/1, &Op.equal(&1, &1)])) end,
      fn -> fixed(Computation) end
    ]).()
  end

  defp named(module, name, context) do
    {:ok, types} = Code.Typespec.fetch_types(module)
    [type] = for {_kind, {^name, type, []}} <- types, do: type
    typed(type, %{context | module: module})
  end

  # All stem from one parameter, so that nothing is folded, and a huge one needs no data.
  defp operand(%{builder: builder} = context) do
    seed =
      Process.get(:seed) ||
        tap(Op.parameter(builder, 0, shape({}), "seed"), &Process.put(:seed, &1))

    dims = Enum.random([context.dims, context.dims, context.dims, {}, dims()])
    type = Enum.random([context.type, context.type, context.type, {:s, 32}])
    Op.convert_element_type(Op.add(Rexla.Lib.iota(builder, shape(dims), nil), seed), type)
  end

  defp integer, do: Enum.random(if :rand.uniform(6) == 1, do: @extreme, else: @small)
  defp axes, do: List.to_tuple(Enum.take_random(0..2, Enum.random(0..3)))

  defp dims do
    size = fn -> Enum.random([1, 2, 2, 3, 3, 17, abs(integer())]) end
    List.to_tuple(for _axis <- 1..Enum.random([0, 1, 1, 2, 2, 2, 3, 4])//1, do: size.())
  end

  defp damaged(<<>>), do: <<>>

  defp damaged(bytes) do
    at = :rand.uniform(byte_size(bytes)) - 1
    <<head::binary-size(^at), _byte, tail::binary>> = bytes
    Enum.random([bytes, head, <<head::binary, :rand.uniform(256), tail::binary>>])
  end

  defp pool(name), do: :persistent_term.get(__MODULE__)[name]
  defp fixed(:references), do: pool(:fixed).references
  defp fixed(:anything), do: pool(:fixed) |> Map.values() |> Enum.random() |> Enum.random()
  defp fixed(kind), do: Enum.random(pool(:fixed)[kind])

  defp fixed do
    [small, large] =
      for size <- [2, 1_000_000], do: compile([shape({})], fn b, [x] -> ramp(b, x, {size}) end)

    {argument, computation} = {buffer({[1], {}}), Computation.parse!(@module)}
    [[result]] = Executable.run(small, [[argument]])
    {log, _identities} = Native.profile_finish(Native.profile_start())

    %{
      Client => [Client.fetch!(:host)],
      Executable => [small, large],
      Computation => [computation, Executable.computation(small)],
      BinaryBuffer => [argument],
      DeviceBuffer => [result],
      binary: [
        <<>>,
        argument.data,
        @module,
        Executable.dump(small),
        Computation.to_stablehlo(computation, format: :bytecode),
        IO.iodata_to_binary(small.stored)
      ],
      references: [
        make_ref(),
        small.ref,
        large.ref,
        computation.ref,
        result.ref,
        log,
        Native.start(large.ref, [argument.data])
      ]
    }
  end

  defp junk do
    deep = Enum.reduce(1..20_000, :token, fn _level, inner -> {:tuple, [inner]} end)

    [
      nil,
      :atom,
      1.5,
      -1,
      2 ** 200,
      "text",
      <<255>>,
      <<1::3>>,
      [],
      [[]],
      ~c"list",
      {},
      %{},
      &abs/1
    ] ++
      [
        {50_000, 50_000},
        {2 ** 40, 2 ** 40},
        Tuple.duplicate(1, 33),
        {:f, 7},
        deep,
        self(),
        make_ref()
      ] ++
      [List.duplicate(0, 100_000), :binary.copy("x", 100_000)]
  end
end

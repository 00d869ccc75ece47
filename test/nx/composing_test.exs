defmodule Rexla.ComposingTest do
  use ExUnit.Case, async: true

  import Nx.Defn

  alias Nx.Defn.Composite
  alias Rexla.StableHLO
  alias Rexla.Test.Tensors

  @compilers [Rexla, Nx.Defn.Evaluator]

  defn layer(%{w: w, steps: steps}, x) do
    y = Nx.tanh(Nx.dot(x, w)) * steps
    %{y: y, best: Nx.argmax(y, axis: -1), size: Nx.mean(x * x)}
  end

  defp waves(dims, from \\ 0), do: Nx.sin(Nx.add(Nx.iota(dims, backend: Nx.BinaryBackend), from))
  defp parameters, do: %{w: waves({3, 2}), steps: Nx.tensor(2)}

  defp exported(options \\ []),
    do: StableHLO.export(&layer/2, [parameters(), waves({4, 3})], options)

  defp assert_close(got, expected) do
    [got, expected] = Enum.map([got, expected], &Composite.flatten_list([&1]))
    outline = &Enum.map(&1, fn x -> {x.type, x.shape, x.vectorized_axes} end)
    assert outline.(got) == outline.(expected)

    for {a, b} <- Enum.zip(got, expected),
        {a, b} <- Enum.zip(Nx.to_flat_list(a), Nx.to_flat_list(b)),
        do: assert_in_delta(a, b, 1.0e-4 * max(1, abs(b)))
  end

  # `fun` is given the layer as a function: once as it is written, and once as an export.
  defp assert_as_written(exported, fun, args) do
    expected = Rexla.jit_apply(&fun.(fn a, b -> layer(a, b) end, &1, &2), args)

    for compiler <- @compilers do
      called = &fun.(fn a, b -> StableHLO.call(exported, [a, b]) end, &1, &2)
      assert_close(Nx.Defn.jit_apply(called, args, compiler: compiler), expected)
    end
  end

  defn repeated(parameters, x, options) do
    {x, _parameters} =
      while {x, parameters}, _step <- 1..3 do
        %{y: y, size: size} = StableHLO.call(options[:module], [parameters, x])
        {if(size > 0.3, do: x * size, else: x + Nx.sum(y)), parameters}
      end

    x
  end

  describe "a call inside a function" do
    test "gives what the function that was exported does" do
      assert_as_written(exported(), &Nx.add(&1.(&2, Nx.cos(&3)).y, &1.(&2, &3).best[0]), [
        parameters(),
        waves({4, 3})
      ])
    end

    test "stands in defn, in a loop" do
      expected =
        Enum.reduce(1..3, waves({4, 3}), fn _step, x ->
          %{y: y, size: size} = layer(parameters(), x)
          if Nx.to_number(size) > 0.3, do: Nx.multiply(x, size), else: Nx.add(x, Nx.sum(y))
        end)

      for compiler <- @compilers, module <- [exported(), exported(batch: [1])] do
        fun = &repeated(&1, &2, module: module)

        assert_close(
          Nx.Defn.jit_apply(fun, [parameters(), waves({4, 3})], compiler: compiler),
          expected
        )
      end
    end

    test "fuses with what is around it" do
      sine = StableHLO.export(&Nx.sin/1, [waves({100})])
      shown = Rexla.Graph.explain(&Nx.exp(StableHLO.call(sine, [Nx.cos(&1)])), [waves({100})])
      assert [_only] = Regex.scan(~r/nest \(/, shown)
      assert shown =~ ~r/cos.*sin.*exp/s
    end

    test "is exported with it" do
      inner = exported(batch: [1])

      outer =
        StableHLO.export(
          &Nx.negate(StableHLO.call(inner, [&1, &2]).y),
          [parameters(), waves({2, 3})],
          batch: [1]
        )

      assert_close(
        StableHLO.call(outer, [parameters(), waves({9, 3})]),
        Nx.negate(layer(parameters(), waves({9, 3})).y)
      )
    end

    @tag :tmp_dir
    test "takes numbers, predicates or nothing", %{tmp_dir: folder} do
      path = Path.join(folder, "flip.hlo")
      File.write!(path, "ENTRY e { p = pred[3] parameter(0) q = pred[3] not(p) }")

      {flip, three, twice} =
        {StableHLO.load(path), StableHLO.export(fn -> Nx.tensor(3) end, []),
         StableHLO.export(&Nx.add(&1, &1), [1.0])}

      fun =
        &{StableHLO.call(flip, [&1]), Nx.add(StableHLO.call(three, []), &1),
         StableHLO.call(twice, [2])}

      for compiler <- @compilers do
        expected = {Nx.u8([1, 0, 0]), Nx.tensor([3, 4, 5]), Nx.tensor(4.0)}
        assert_close(Nx.Defn.jit_apply(fun, [Nx.u8([0, 1, 2])], compiler: compiler), expected)
      end
    end

    test "goes over vectorized axes, also on its own" do
      x = Nx.vectorize(waves({2, 5, 4, 3}), [:a, :b])
      own = %{parameters() | w: Nx.vectorize(waves({5, 3, 2}), :b)}

      for parameters <- [parameters(), own], exported <- [exported(), exported(batch: [1])] do
        assert_as_written(exported, & &1.(&2, &3), [parameters, x])
        assert_close(StableHLO.call(exported, [parameters, x]), layer(parameters, x))
      end
    end

    if Code.ensure_loaded?(Axon) do
      test "is an Axon layer that learns" do
        module = exported(vjp: true, batch: [1])

        models =
          for call <- [&layer/2, &StableHLO.call(module, [&1, &2])] do
            apply = fn x, w, _options -> call.(%{w: w, steps: Nx.tensor(1)}, x).y end

            Axon.layer(apply, [Axon.dense(Axon.input("x"), 3), Axon.param("w", {3, 2})],
              name: "own"
            )
          end

        [expected, got] =
          for model <- models do
            {init, predict} = Axon.build(model, seed: 1)
            state = init.(waves({5, 7}), Axon.ModelState.empty())

            Rexla.jit_apply(
              &grad(&1, fn data -> Nx.sum(predict.(%{state | data: data}, &2)) end),
              [state.data, waves({5, 7})]
            )
          end

        assert_close(got, expected)
      end
    end
  end

  describe "a gradient" do
    defp gradients(layer, parameters, x) do
      grad({parameters.w, x}, fn {w, x} ->
        %{y: y, size: size} = layer.(%{parameters | w: w}, Nx.exp(x))
        Nx.add(Nx.sum(Nx.multiply(y, y)), size)
      end)
    end

    @tag :tmp_dir
    test "goes through an export with a VJP, at any batch size and after it is saved", %{
      tmp_dir: folder
    } do
      path = Path.join(folder, "layer.jax")
      StableHLO.save(exported(vjp: true, batch: [1]), path)
      assert_as_written(exported(vjp: true), &gradients/3, [parameters(), waves({4, 3})])

      for rows <- [1, 9],
          do:
            assert_as_written(StableHLO.load(path), &gradients/3, [parameters(), waves({rows, 3})])
    end

    test "needs no cotangent for a result that is not used, and goes over vectorized axes" do
      module = exported(vjp: true)
      of_size = fn layer, parameters, x -> grad(x, &layer.(parameters, &1).size) end

      of_weights = fn layer, parameters, x ->
        grad(parameters.w, &Nx.sum(layer.(%{parameters | w: &1}, x).y))
      end

      vectorized =
        if Tensors.vectorized_gradients?(), do: [Nx.vectorize(waves({5, 4, 3}), :a)], else: []

      for fun <- [of_size, of_weights, &gradients/3],
          x <- [waves({4, 3}) | vectorized],
          do: assert_as_written(module, fun, [parameters(), x])
    end

    test "says how to export a VJP, but only if it needs one" do
      module = exported()
      call = &StableHLO.call(module, [&1, &2])

      assert_raise ArgumentError,
                   ~r/layer, which was exported without a VJP.*vjp_order=1.*vjp: true/,
                   fn ->
                     Rexla.jit_apply(&gradients(call, &1, &2), [parameters(), waves({4, 3})])
                   end

      frozen = fn layer, parameters, x ->
        grad(x, &Nx.multiply(Nx.sum(&1), layer.(parameters, x).size))
      end

      assert_as_written(module, frozen, [parameters(), waves({4, 3})])
    end
  end

  describe "a symbolic batch size" do
    defn statistics(x, at) do
      {total, _x} = while {total = x[0], x}, row <- x, do: {total + row / Nx.axis_size(x, 0), x}

      {total, Nx.mean(x), Nx.variance(x, axes: [1]), Nx.reshape(x, {:auto}), x[-1],
       Nx.iota(Nx.shape(x)), Nx.concatenate([x, x[0..0], Nx.reverse(x)]),
       Nx.dot(x, [1], x, [1]) |> Nx.flatten(), Nx.take(x, at), Nx.take(x, at, axis: 1),
       Nx.take_along_axis(x, Nx.argsort(x), axis: 0), Nx.slice_along_axis(x, at[0], 2, axis: 1),
       Nx.erf(x), Nx.cumulative_sum(x, axis: 1),
       Nx.pad(x, 0, [{Nx.axis_size(x, 0), 1, 0}, {0, 0, 0}]), grad(x, &Nx.mean(Nx.sin(&1) * 0.3))}
    end

    @tag :tmp_dir
    test "reaches shapes, attributes and constants, in every form", %{tmp_dir: folder} do
      exported =
        StableHLO.export(&statistics/2, [Nx.template({8, 3}, :f32), Nx.template({8}, :s32)],
          batch: [0, 1]
        )

      assert inspect(exported) =~ "statistics(f32[?,3], s32[?])"

      loaded =
        for form <- ~w(mlir mlirbc jax), path = Path.join(folder, "s.#{form}") do
          StableHLO.save(exported, path)
          StableHLO.load(path)
        end

      for rows <- [1, 5, 40], exported <- loaded do
        args = [waves({rows, 3}), Nx.remainder(Nx.iota({rows}), 3)]
        assert_close(StableHLO.call(exported, args), Rexla.jit_apply(&statistics/2, args))
      end

      assert_raise ArgumentError, ~r/the batch sizes 4 and 5 differ/, fn ->
        StableHLO.call(exported, [waves({4, 3}), Nx.iota({5})])
      end
    end

    test "is refused where the graph follows it in another way" do
      rows = &Nx.axis_size(&1, 0)

      for {fun, message} <- [
            {&if(rows.(&1) > 100, do: Nx.sin(&1), else: Nx.cos(&1)),
             ~r/has cosine.* at size 6, but sine at size 1021/},
            {&if(rows.(&1) == 1, do: Nx.sin(&1), else: Nx.cos(&1)), ~r/but sine at size 1$/},
            {&if(rows.(&1) == 50, do: Nx.sin(&1), else: Nx.cos(&1)), ~r/but sine at size 50$/},
            {&Nx.multiply(&1, :math.log(rows.(&1))),
             ~r/in constant.*, its value cannot be computed/},
            {&Nx.slice_along_axis(&1, 0, div(rows.(&1), 2)), ~r/in dynamic_slice.*, its shape/},
            {&Nx.fft(&1, axis: 0), ~r/cannot be exported: .*fft/}
          ] do
        assert_raise ArgumentError, message, fn ->
          StableHLO.export(fun, [Nx.template({50, 2}, :f32)], batch: [0])
        end
      end
    end

    test "needs one first axis" do
      for {templates, options, message} <- [
            {[1, waves({2})], [batch: [0]], ~r/argument 0 has a scalar/},
            {[waves({1}), waves({2})], [batch: [0, 1]],
             ~r/one size of first axis, got: \[1, 2\]/},
            {[waves({2}), 1], [batch: [0], stored: [0]], ~r/both :stored/},
            {[1, 1], [batch: [2]], ~r/:batch to list positions below 2/}
          ],
          do:
            assert_raise(ArgumentError, message, fn ->
              StableHLO.export(&Nx.add/2, templates, options)
            end)
    end
  end
end

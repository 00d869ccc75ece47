defmodule Rexla.WindowsTest do
  use ExUnit.Case, async: true

  import Nx.Defn
  import Rexla.Test.Tensors

  @channels_last [
    input_permutation: [0, 3, 1, 2],
    kernel_permutation: [3, 2, 0, 1],
    output_permutation: [0, 3, 1, 2]
  ]

  test "convolutions and both their gradients" do
    for {input, kernel, options} <- [
          {{2, 3, 9}, {4, 3, 2}, [kernel_dilation: [3], padding: [{2, -1}]]},
          {{2, 5, 6, 3}, {3, 3, 3, 2}, [padding: :same, strides: 2] ++ @channels_last},
          {{1, 5, 5, 4}, {3, 3, 1, 8}, [feature_group_size: 4] ++ @channels_last},
          {{1, 4, 4, 4}, {6, 2, 2, 2}, [feature_group_size: 2, input_dilation: [2, 1]]},
          {{4, 2, 5}, {4, 2, 3}, [batch_group_size: 2]},
          {{1, 2, 3, 4, 3}, {2, 2, 2, 2, 2}, []}
        ] do
      convolve = fn {x, kernel} -> Nx.conv(x, kernel, options) end

      assert_agrees(
        &{convolve.(&1), grad(&1, fn pair -> Nx.sum(Nx.sin(convolve.(pair))) end)},
        [{random(input), random(kernel)}],
        1.0e-4
      )
    end
  end

  test "windows with strides, dilations and padding" do
    for name <- [:window_sum, :window_product, :window_max, :window_min],
        options <- [
          [],
          [strides: [2, 3], padding: :same],
          [window_dilations: [2, 1], padding: [{1, 0}, {0, 2}]]
        ],
        x <- [random({5, 7}), Nx.iota({5, 7}, type: :s8)] do
      assert_agrees(&apply(Nx, name, [&1, {2, 3}, options]), [x])
    end
  end

  test "a window scatter picks the last of equal extremes, and adds to the initial value" do
    x = Nx.tensor([[1, 5, 5, 0], [5, 0, 0, 5], [0, 2, 5, 5]])

    for name <- [:window_scatter_max, :window_scatter_min],
        do:
          assert_agrees(&apply(Nx, name, [&1, &2, 100, {2, 2}, [strides: [1, 2]]]), [
            x,
            Nx.f32([[1, 2], [4, 8]])
          ])
  end

  test "windows that tile an array scatter as overlapping ones do, whatever is left over" do
    for {shape, window} <- [
          {{4, 6}, {2, 2}},
          {{5, 7}, {2, 3}},
          {{2, 8, 12, 3}, {1, 4, 4, 1}},
          {{9, 11}, {4, 5}},
          {{7}, {1}}
        ],
        name <- [:window_scatter_max, :window_scatter_min] do
      options = [strides: Tuple.to_list(window)]
      x = shape |> Nx.iota() |> Nx.multiply(37) |> Nx.remainder(11)
      source = Nx.add(Nx.iota(Nx.shape(Nx.window_max(x, window, options)), type: :f32), 1)
      assert_agrees(&apply(Nx, name, [&1, &2, 100, window, options]), [x, source])
    end
  end

  test "a pool's gradient goes to its input and never to its padding" do
    for run <- [&eagerly/2, &Rexla.jit_apply/2],
        {pool, sign} <- [window_max: -1, window_min: 1] do
      gradient = fn x ->
        grad(x, &Nx.sum(apply(Nx, pool, [&1, {3}, [strides: [2], padding: :same]])))
      end

      assert Nx.to_flat_list(run.(gradient, [Nx.multiply(Nx.f32([1, 4, 7, 2, 3]), sign)])) == [
               1.0,
               0.0,
               0.0,
               2.0,
               0.0
             ]
    end
  end

  defn halve_or_add(element, total) do
    if element > 0, do: total / 2, else: total + element
  end

  test "a window larger than its tensor raises, whatever its stride" do
    reducers =
      for name <- ~w(window_sum window_product window_max window_min window_mean)a,
          do: &apply(Nx, name, [&1, &2, &3])

    reducers = [(&Nx.window_reduce(&1, 0, &2, &3, fn a, b -> Nx.add(a, b) end)) | reducers]

    too_large = [
      {{1, 3}, []},
      {{1, 2}, [window_dilations: [1, 2]]},
      {{1, 2}, [padding: [{0, 0}, {0, -1}]]}
    ]

    for stride <- [1, 2, 5], run <- [&apply/2, &Rexla.jit_apply/2] do
      strides = [strides: [1, stride]]

      others = [
        &Nx.window_scatter_max(&1, Nx.iota({1, 1}), 0, {1, 3}, strides),
        &Nx.window_scatter_min(&1, Nx.iota({1, 1}), 0, {1, 3}, strides),
        &Nx.conv(Nx.new_axis(&1, 0), Nx.iota({1, 1, 3}), strides: stride),
        &Nx.conv(Nx.new_axis(&1, 0), Nx.iota({1, 1, 2}), strides: stride, kernel_dilation: 2)
      ]

      windows =
        for reducer <- reducers,
            {window, options} <- too_large,
            do: &reducer.(&1, window, strides ++ options)

      for fun <- windows ++ others do
        assert_raise ArgumentError, ~r/empty tensor/, fn ->
          run.(fun, [Nx.tensor([[1.0, 2.0]], backend: Rexla.Backend)])
        end
      end
    end
  end

  test "a result that does not fit Nx's template raises" do
    x = Nx.iota({3}, backend: Rexla.Backend)

    for wrong <- [[shape: {4}], [type: {:s, 64}]] do
      assert_raise ArgumentError, ~r/:reverse gives s32\[3\], where Nx expects/, fn ->
        Rexla.Backend.reverse(struct!(x, wrong), x, [0])
      end

      assert_raise ArgumentError, ~r/gives s32\[3\], where Nx expects/, fn ->
        Rexla.jit_apply(&struct!(Nx.Defn.Expr.metadata(&1, %{}), wrong), [x])
      end
    end
  end

  test "any function reduces, in order" do
    for fun <- [&Nx.subtract(&1, Nx.multiply(&2, 0.5)), &Nx.max/2] do
      for options <- [[], [axes: [0]], [axes: [2, 1], keep_axes: true]],
          do: assert_agrees(&Nx.reduce(&1, 1, options, fun), [random({3, 4, 5})])

      assert_agrees(&Nx.window_reduce(&1, 0.25, {2, 2}, [padding: :same], fun), [random({3, 4})])
    end
  end

  test "a reducer may branch, compiled or called on the backend" do
    x = random({6, 2})
    reduce = &Nx.reduce(&1, 1, [axes: [0]], fn a, b -> halve_or_add(a, b) end)
    assert_close(Rexla.jit_apply(reduce, [x]), reduce.(x))
    assert_close(reduce.(Nx.backend_copy(x, Rexla.Backend)), reduce.(x))
    assert_raise ArgumentError, ~r/Use compiler: Rexla/, fn -> eagerly(reduce, [x]) end
  end

  test "sorts are stable in both directions, with NaN greatest and zeros equal" do
    x = Nx.f32([0.0, :nan, -0.0, :neg_infinity, 2, :nan, 0.0])

    for run <- [&eagerly/2, &Rexla.jit_apply/2], type <- [:f16, :f32, :f64] do
      order =
        &Nx.to_flat_list(run.(fn x -> Nx.argsort(Nx.as_type(x, type), direction: &1) end, [x]))

      assert {order.(:asc), order.(:desc)} == {[3, 0, 2, 6, 4, 1, 5], [1, 5, 4, 0, 2, 6, 3]}
    end

    assert_agrees(&{Nx.sort(&1, axis: 1), Nx.top_k(&1, k: 3)}, [random({2, 5, 40})])
  end

  test "the highest precision keeps a convolution exact, also through StableHLO and HLO" do
    args =
      for shape <- [{1, 64, 16, 16}, {64, 64, 3, 3}], do: Nx.iota(shape, backend: Rexla.Backend)

    args = Enum.map(args, &Nx.as_type(Nx.remainder(&1, 7), :f32))
    convolve = &Nx.conv(&1, &2, padding: :same)
    exact = Rexla.jit_apply(convolve, Enum.map(args, &Nx.as_type(&1, :f64)))
    exact = Nx.to_binary(Nx.as_type(exact, :f32))

    assert Nx.to_binary(Rexla.jit_apply(convolve, args, precision: :highest)) == exact
    assert Nx.to_binary(Rexla.jit_apply(convolve, args)) != exact

    traced = Nx.Defn.debug_expr_apply(convolve, args)
    {written, _arguments, _callbacks} = Rexla.Defn.Expression.lower(traced, [], nil, :highest)

    for form <- [:text, :bytecode, :hlo] do
      read = written |> Rexla.Computation.export(form) |> Rexla.Computation.parse!()
      assert to_string(read) =~ "precision=highest"
    end
  end
end

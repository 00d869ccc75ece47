Code.require_file("../support/vitals.exs", __DIR__)

defmodule Rexla.ThreadCountsTest do
  # Sets the threads of the whole node.
  use ExUnit.Case, async: false

  import Rexla.Test.Vitals
  alias Nx.LinAlg
  alias Rexla.Native

  @moduletag :soak
  @moduletag timeout: :infinity

  @floats [:f32, :f32, :f64]
  @reals @floats ++ [:bf16, :s32, :s8]
  @types @reals ++ [:f16, :c64]

  @kinds ~w(svd qr lu eigh cholesky solve dot columns_dot rows_dot few_rows gram batch attention
            winograd convolution sum argmax scan sort top_k fft scatter put take pad pool_gradient)a

  setup do
    {_instruction_set, threads} = Native.host()
    on_exit(fn -> Native.set_threads(threads) end)
  end

  for kind <- @kinds do
    test "#{kind} of large seeded sizes has the same bits however it is cut" do
      for seed <- 1..scale(unless_emulated(4, 1), 100) do
        :rand.seed(:exsss, seed)
        {fun, args} = program(unquote(kind))
        compiled = Rexla.compile(fun, args)
        run = fn -> for out <- flatten(apply(compiled, args)), do: Nx.to_binary(out) end
        expected = on(1, run)

        different =
          for {way, threads} <- [{&on/2, 2}, {&on/2, 3}, {&as_for/2, 16}, {&as_for/2, 64}],
              way.(threads, run) != expected,
              do: threads

        assert {seed, different} == {seed, []}
      end
    end
  end

  defp flatten(results), do: Nx.Defn.Composite.flatten_list([results])

  defp on(threads, run) do
    Native.set_threads(threads)
    run.()
  end

  defp as_for(threads, run) do
    recording = Native.record_tasks(threads)

    try do
      run.()
    after
      Native.finish_tasks(recording)
    end
  end

  # Each order of magnitude is as likely as another.
  defp size(first..last//_), do: round(first * (last / first) ** :rand.uniform())
  defp sizes(ranges), do: Enum.map(ranges, &size/1)

  defp large_matrix do
    rows = size(1..6000)
    [rows, div(size(200_000..3_000_000), rows)]
  end

  defp key, do: Nx.backend_transfer(Nx.Random.key(:rand.uniform(999)), Rexla.Backend)

  # They all have the same one of these types.
  defp random(shapes, types \\ [:f32]) do
    type = Enum.random(types)

    for dims <- shapes do
      {values, _key} = Rexla.jit_apply(&Nx.Random.normal(&1, shape: List.to_tuple(dims)), [key()])
      Nx.as_type(values, type)
    end
  end

  defp indices(shape, limit),
    do: elem(Rexla.jit_apply(&Nx.Random.randint(&1, 0, limit, shape: shape), [key()]), 0)

  defp square(range, types), do: random([List.duplicate(size(range), 2)], types)

  defp positive(a), do: a |> Nx.dot([1], a, [1]) |> Nx.add(Nx.multiply(Nx.eye(Nx.shape(a)), 50))

  defp along_an_axis(fun, types) do
    axis = Enum.random(0..1)
    {&fun.(&1, axis), random([large_matrix()], types)}
  end

  defp scatter(fun, ranges) do
    [rows, width, count] = sizes(ranges)
    arrays = random([[rows, width], [count, width]], @reals)
    {&fun.(&1, &3, &2, axes: [0]), arrays ++ [indices({count, 1}, rows)]}
  end

  defp program(:svd),
    do: {&LinAlg.svd(&1, full_matrices?: false), random([sizes([400..900, 400..900])], @floats)}

  defp program(:qr), do: {&LinAlg.qr/1, random([sizes([300..3000, 50..1000])], @floats)}
  defp program(:lu), do: {&LinAlg.lu/1, square(300..1700, [:f32, :f64, :c64])}
  defp program(:eigh), do: {&LinAlg.eigh(positive(&1)), square(300..900, @floats)}
  defp program(:cholesky), do: {&LinAlg.cholesky(positive(&1)), square(300..1700, @floats)}

  defp program(:solve) do
    [rows, columns] = sizes([200..1200, 1..3000])
    {&LinAlg.solve(positive(&1), &2), random([[rows, rows], [rows, columns]])}
  end

  defp program(:dot) do
    [m, k, n] = sizes([10..3000, 30..3000, 10..3000])
    {&Nx.tanh(Nx.add(Nx.dot(&1, &2), &3)), random([[m, k], [k, n], [n]], @types)}
  end

  defp program(:columns_dot) do
    [m, k, n] = sizes([1..2000, 100..8000, 30..2000])
    {&Nx.dot(&1, [1], &2, [1]), random([[m, k], [n, k]], @types)}
  end

  defp program(:rows_dot) do
    [m, k, n] = sizes([1..1000, 300..20_000, 10..1000])
    {&Nx.dot(&1, [0], &2, [0]), random([[k, m], [k, n]], @types)}
  end

  defp program(:few_rows) do
    [m, k, n] = sizes([30..70, 500..9000, 200..2500])
    {&Nx.max(Nx.dot(&1, &2), 0), random([[m, k], [k, n]])}
  end

  defp program(:gram),
    do: {&Nx.dot(&1, [0], &1, [0]), random([sizes([100..9000, 50..1200])], @floats)}

  defp program(:batch) do
    [batch, m, k, n] = sizes([2..40, 1..400, 8..400, 8..400])
    {&Nx.dot(&1, [2], [0], &2, [1], [0]), random([[batch, m, k], [batch, k, n]])}
  end

  defp program(:attention) do
    [heads, queries, width, keys] = sizes([1..16, 1..700, 16..128, 16..1500])

    attend = fn q, k, v ->
      scores = Nx.dot(q, [2], [0], k, [2], [0])
      weights = Nx.exp(Nx.subtract(scores, Nx.reduce_max(scores, axes: [2], keep_axes: true)))
      weights = Nx.divide(weights, Nx.sum(weights, axes: [2], keep_axes: true))
      Nx.dot(weights, [2], [0], v, [1], [0])
    end

    {attend, random([[heads, queries, width], [heads, keys, width], [heads, keys, width]])}
  end

  defp program(:winograd) do
    [_, _, _, channels] = images = sizes([1..3, 7..50, 7..50, 24..400])
    channels_last = [0, 3, 1, 2]

    options = [
      padding: :same,
      input_permutation: channels_last,
      kernel_permutation: [3, 2, 0, 1],
      output_permutation: channels_last
    ]

    {&Nx.max(Nx.conv(&1, &2, options), 0), random([images, [3, 3, channels, size(24..400)]])}
  end

  defp program(:convolution) do
    [batch, side, channels, outputs, taps] = sizes([1..4, 9..90, 1..128, 1..200, 1..7])
    stride = size(1..2)

    {&Nx.conv(&1, &2, strides: stride),
     random([[batch, channels, side, side], [outputs, channels, taps, taps]])}
  end

  defp program(:sum), do: along_an_axis(&{Nx.sum(&1, axes: [&2]), Nx.sum(&1)}, @types)
  defp program(:argmax), do: along_an_axis(&Nx.argmax(&1, axis: &2), @reals)
  defp program(:scan), do: along_an_axis(&Nx.cumulative_sum(&1, axis: &2), @reals)
  defp program(:sort), do: along_an_axis(&Nx.argsort(&1, axis: &2, stable: true), @reals)
  defp program(:fft), do: along_an_axis(&Nx.fft(&1, axis: &2), @floats)

  defp program(:top_k) do
    [_rows, columns] = dims = large_matrix()
    count = size(1..columns)
    {&Nx.top_k(&1, k: count), random([dims], @reals)}
  end

  defp program(:scatter), do: scatter(&Nx.indexed_add/4, [10..500_000, 1..20, 50_000..500_000])
  defp program(:put), do: scatter(&Nx.indexed_put/4, [10..9000, 1..600, 500..9000])

  defp program(:take) do
    [rows, _columns] = dims = large_matrix()
    {&Nx.take/2, random([dims], @types) ++ [indices({rows}, rows)]}
  end

  defp program(:pad),
    do: {&Nx.pad(Nx.transpose(&1), 0, [{1, 2, 1}, {0, 3, 0}]), random([large_matrix()], @types)}

  defp program(:pool_gradient) do
    [batch, channels, side, window] = sizes([1..8, 3..64, 20..120, 2..4])
    pooled = &Nx.sum(Nx.window_max(&1, {1, 1, window, window}, strides: [1, 1, 2, 2]))
    {&Nx.Defn.grad(&1, pooled), random([[batch, channels, side, side]])}
  end
end

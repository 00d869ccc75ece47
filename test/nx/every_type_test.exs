defmodule Rexla.EveryTypeTest do
  # The property: on every type, an operation has the same bits eagerly, on dense operands, as
  # when compiled with its operands' views fused in.
  use ExUnit.Case, async: true

  @types for(kind <- [:s, :u], bits <- [2, 4, 8, 16, 32, 64], do: {kind, bits}) ++
           [f: 8, f8_e4m3fn: 8, f: 16, bf: 16, f: 32, f: 64, c: 64, c: 128]

  # Around the widths of vectors, of blocks of them, and of tiles.
  @lengths [1, 7, 8, 15, 17, 63, 65, 129, 255, 257, 513, 2047, 2049]

  @unary ~w(exp expm1 log log1p sigmoid sqrt rsqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh
            acosh atanh negate abs real imag conjugate phase is_nan is_infinity logical_not)a
  @binary ~w(add subtract multiply divide pow atan2 equal not_equal logical_and logical_or logical_xor)a
  @real_unary ~w(erf erfc erf_inv sign floor ceil round)a
  @real_binary ~w(remainder max min greater less greater_equal less_equal)a
  @integer_unary ~w(bitwise_not count_leading_zeros population_count)a
  @integer_binary ~w(quotient bitwise_and bitwise_or bitwise_xor left_shift right_shift)a

  setup do
    Nx.default_backend(Rexla.Backend)
    :ok
  end

  defp operations(type) do
    {real?, integer?} = {not Nx.Type.complex?(type), Nx.Type.integer?(type)}

    unary =
      @unary ++ if(real?, do: @real_unary, else: []) ++ if(integer?, do: @integer_unary, else: [])

    binary =
      @binary ++
        if(real?, do: @real_binary, else: []) ++ if(integer?, do: @integer_binary, else: [])

    Enum.map(unary, &{&1, fn x, _y -> apply(Nx, &1, [x]) end}) ++
      Enum.map(binary, &{&1, fn x, y -> apply(Nx, &1, [x, y]) end}) ++
      Enum.map(@types, &{"as_type #{inspect(&1)}", fn x, _y -> Nx.as_type(x, &1) end}) ++
      on_arrays() ++ if(real?, do: on_ordered_arrays(), else: [])
  end

  # Sums are of few, small integers, which every order adds up alike.
  defp on_arrays do
    small = &Nx.as_type(Nx.remainder(Nx.as_type(&1, :s8), 2), Nx.type(&1))

    [
      select: &Nx.select(Nx.equal(&1, &2), &2, Nx.negate(&1)),
      pad: fn x, y -> Nx.pad(x, y[0][0], [{1, 0, 1}, {0, 2, 0}]) end,
      join: &Nx.stack([Nx.concatenate([&1, &2]), Nx.concatenate([&2, &1])], axis: 2),
      put_slice: &Nx.put_slice(&1, [Nx.tensor(1), 0], &2[0..0]),
      take: fn x, _y -> Nx.take(x, Nx.tensor([2, 0, 9])) end,
      indexed_add: &Nx.indexed_add(small.(&1), Nx.tensor([[2], [0], [2]]), small.(&2)),
      sum: fn x, _y -> Nx.sum(small.(x), axes: [0]) end,
      product: fn x, _y -> Nx.product(small.(x), axes: [0]) end,
      any: fn x, _y -> Nx.any(x, axes: [1]) end,
      cumulative_sum: fn x, _y -> Nx.cumulative_sum(small.(x)) end,
      dot: &Nx.dot(small.(&1), [0], small.(&2[[.., 0]]), [0]),
      conv: &Nx.conv(Nx.new_axis(small.(&1), 0), Nx.new_axis(small.(&2[[.., 0..0]]), 0)),
      window_sum: fn x, _y -> Nx.window_sum(small.(x), {2, 1}, padding: :same) end,
      reduce: &Nx.reduce(&1, &2[0][0], [axes: [0]], fn a, b -> Nx.subtract(a, b) end),
      fft: fn x, _y -> Nx.fft(x) end
    ]
  end

  defp on_ordered_arrays do
    [
      clip: &Nx.clip(&1, &2[0][0], &1[1][0]),
      reduce_max: fn x, _y -> Nx.reduce_max(x, axes: [1]) end,
      argmin: fn x, _y -> Nx.argmin(x, axis: 1) end,
      cumulative_min: fn x, _y -> Nx.cumulative_min(x, axis: 1) end,
      sort: fn x, _y -> Nx.sort(x, axis: 1) end,
      top_k: fn x, _y -> elem(Nx.top_k(x), 1) end,
      window_max: fn x, _y -> Nx.window_max(x, {2, 1}, padding: :same) end,
      window_scatter: &Nx.window_scatter_min(&1, small_rows(&2), 0, {2, 1})
    ]
  end

  defp small_rows(x), do: Nx.as_type(Nx.not_equal(x[0..1], 0), Nx.type(x))

  defp random(shape, type, seed) do
    {values, key} = Nx.Random.normal(Nx.Random.key(seed), 0, 3, shape: shape)
    {other, _key} = Nx.Random.normal(key, shape: shape)
    values = Nx.select(Nx.greater(other, 2.5), Nx.divide(values, Nx.floor(Nx.sin(other))), values)
    Nx.as_type(if(Nx.Type.complex?(type), do: Nx.complex(values, other), else: values), type)
  end

  # NaNs may differ in sign and payload.
  defp bits(tensor),
    do: Nx.to_binary(Nx.select(Nx.is_nan(tensor), Nx.as_type(7, Nx.type(tensor)), tensor))

  for {type, number} <- Enum.with_index(@types) do
    test "every operation on #{inspect(type)}" do
      type = unquote(type)
      operands = Map.new(@lengths, &{&1, [random({2 * &1, 3}, type, &1), random({&1}, type, 0)]})

      for {{name, fun}, turn} <- Enum.with_index(operations(type), unquote(number)),
          offset <- [0, 6] do
        length = Enum.at(@lengths, rem(turn + offset, length(@lengths)))

        on_views = fn x, y ->
          strided = x |> Nx.transpose() |> Nx.slice([0, 0], [3, 2 * length], strides: [1, 2])
          fun.(Nx.reverse(strided, axes: [0]), Nx.broadcast(y, {3, length}))
        end

        compiled = Rexla.jit_apply(on_views, operands[length], cache: false)

        assert bits(apply(on_views, operands[length])) == bits(compiled),
               "#{name} at length #{length}"
      end
    end
  end
end

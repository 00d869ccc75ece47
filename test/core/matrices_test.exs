defmodule Rexla.MatricesTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Graphs

  alias Rexla.Op

  @tall {[1.0, 2.0, 5.0, 4.0, 3.0, 9.0], {3, 2}, {:f, 32}}

  defp assert_close(got, expected) do
    assert Enum.map(got, &length/1) == Enum.map(expected, &length/1)
    Enum.zip_with(Enum.concat(got), Enum.concat(expected), &assert_in_delta(&1, &2, 1.0e-5))
  end

  defp dot(x, y), do: Op.dot(x, y, :default)
  defp transposed(x), do: Op.transpose(x, {1, 0})

  test "fft and ifft" do
    evaluate_all([{[1, 2, 3, 4], {4}, {:c, 64}}], fn _, [x] -> [Op.fft(x, 4), Op.ifft(x, 4)] end)
    |> assert_close([[10, 0, -2, 2, -2, 0, -2, -2], [2.5, 0, -0.5, -0.5, -0.5, 0, -0.5, 0.5]])
  end

  test "cholesky reads the lower triangle of each matrix" do
    evaluate_all([{[4.0, 99.0, 2.0, 10.0, 1.0, 99.0, 0.0, 4.0], {2, 2, 2}}], fn _, [x] ->
      [Op.cholesky(x)]
    end)
    |> assert_close([[2, 0, 1, 3, 1, 0, 0, 2]])
  end

  test "qr" do
    for {full?, identity} <- [true: [1, 0, 0, 0, 1, 0, 0, 0, 1], false: [1, 0, 0, 1]] do
      evaluate_all([@tall], fn _, [x] ->
        {q, r} = Op.qr(x, full?)
        [dot(q, r), dot(transposed(q), q), Op.slice(r, [1, 0], [2, 1], [1, 1])]
      end)
      |> assert_close([elem(@tall, 0), identity, [0]])
    end
  end

  test "eigh gives vectors, then rising values, from either triangle" do
    for {lower, entries} <- [{1, [1.0, 99.0, 2.0, -2.0]}, {0, [1.0, 2.0, 99.0, -2.0]}] do
      evaluate_all([{entries, {2, 2}}], fn _, [x] ->
        {vectors, values} = Op.eigh(x, lower)
        [values, dot(Op.multiply(vectors, values, {1}), transposed(vectors))]
      end)
      |> assert_close([[-3, 2], [1, 2, 2, -2]])
    end
  end

  test "svd gives full matrices" do
    evaluate_all([{[0.0, 2.0, -3.0, 0.0, 0.0, 0.0], {3, 2}}], fn _, [x] ->
      {u, s, vt} = Op.svd(x, :highest)
      [s, Op.abs(u), u |> Op.slice([0, 0], [3, 2], [1, 1]) |> Op.multiply(s, {1}) |> dot(vt)]
    end)
    |> assert_close([[3, 2], [0, 1, 0, 1, 0, 0, 0, 0, 1], [0, 2, -3, 0, 0, 0]])
  end

  test "lu of tall, wide, singular and empty matrices" do
    lu = &evaluate_all([&1], fn _, [x] -> Tuple.to_list(Op.lu(x)) end)
    assert_close(lu.(@tall), [[5, 4, 0.6, 6.6, 0.2, 1.2 / 6.6], [1, 2], [1, 2, 0]])

    assert_close(lu.({[1.0, 2.0, 3.0, 2.0, 2.0, 2.0], {2, 3}}), [
      [2, 2, 2, 0.5, 1, 2],
      [1, 1],
      [1, 0]
    ])

    assert_close(lu.({[0.0, 1.0, 0.0, 2.0, 0.0, 4.0], {3, 2}}), [
      [0, 1, 0, 4, 0, 0.5],
      [0, 2],
      [0, 2, 1]
    ])

    assert lu.({[], {2, 0}, {:f, 32}}) == [[], [], [0, 1]]
  end

  test "triangular_solve on each side, triangle, diagonal and transform" do
    entries = for {re, im} <- [{2, 1}, {1, -1}, {3, 2}, {-1, 1}], do: %{re: re, im: im}

    for left? <- [true, false],
        lower? <- [true, false],
        unit? <- [true, false],
        transform <- [:none, :transpose, :conjugate] do
      evaluate_all([{entries, {2, 2}, {:c, 64}}, {[1, 2, 3, 4], {2, 2}, {:c, 64}}], fn b,
                                                                                       [a, sides] ->
        x = Op.triangular_solve(a, sides, left?, lower?, unit?, transform)
        [row, column] = for axis <- 0..1, do: Op.iota(b, shape({2, 2}), axis)
        [zero, one] = for value <- 0..1, do: Op.constant_r0(b, value, {:c, 64})

        a =
          Op.select(if(lower?, do: Op.less(row, column), else: Op.greater(row, column)), zero, a)

        a = if unit?, do: Op.select(Op.equal(row, column), one, a), else: a
        a = [none: a, transpose: transposed(a), conjugate: Op.conjugate(transposed(a))][transform]
        [if(left?, do: dot(a, x), else: dot(x, a))]
      end)
      |> assert_close([[1, 0, 2, 0, 3, 0, 4, 0]])
    end
  end
end

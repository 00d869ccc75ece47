defmodule Rexla.LinAlgTest do
  use ExUnit.Case, async: true

  import Nx.Defn
  import Rexla.Test.Tensors

  alias Nx.LinAlg

  setup do
    Nx.default_backend(Rexla.Backend)
    Nx.Defn.default_options(compiler: Rexla)
    :ok
  end

  defp matrices(shape, :c64),
    do: Nx.complex(matrices(shape, :f32), Nx.reverse(matrices(shape, :f32)))

  defp matrices(shape, type), do: Nx.backend_copy(random(shape, type), Rexla.Backend)

  # Both ways of running, on sizes on either side of the library's blocks.
  defp each_case(shapes, types \\ [:f32, :f64, :c64], fun) do
    for shape <- shapes,
        type <- types,
        run <- [&apply/2, &Rexla.jit_apply/2],
        do: fun.(matrices(shape, type), run)
  end

  @square [{1, 1}, {2, 3, 4, 4}, {150, 150}]
  @any @square ++ [{2, 7, 3}, {2, 3, 7}]

  test "Cholesky and eigh of Hermitian matrices" do
    each_case(@square, fn x, run ->
      positive = Nx.add(product(x, LinAlg.adjoint(x)), Nx.eye(Nx.shape(x)))
      lower = run.(&LinAlg.cholesky/1, [positive])
      assert_near(lower, Nx.tril(lower))
      assert_near(product(lower, LinAlg.adjoint(lower)), positive)

      indefinite = Nx.add(x, LinAlg.adjoint(x))
      assert_factors(indefinite, run.(&LinAlg.eigh/1, [indefinite]))
    end)
  end

  test "QR and SVD, reduced and complete" do
    for complete? <- [false, true] do
      each_case(@any, fn x, run ->
        {q, r} = run.(&LinAlg.qr(&1, mode: if(complete?, do: :complete, else: :reduced)), [x])
        assert_near(product(q, r), x)
        assert_near(r, Nx.triu(r))
        assert_orthonormal(q)
      end)

      each_case(
        @any,
        [:f32, :f64],
        &assert_factors(&1, &2.(fn x -> LinAlg.svd(x, full_matrices?: complete?) end, [&1]))
      )
    end
  end

  test "LU, solve and determinant" do
    each_case(@square, fn x, run ->
      {p, l, u} = run.(&LinAlg.lu/1, [x])
      assert_near(p |> product(l) |> product(u), x)
      assert_near(Nx.add(Nx.triu(l), Nx.tril(u, k: -1)), Nx.eye(Nx.shape(x)))

      regular = Nx.add(x, Nx.multiply(Nx.reverse(Nx.eye(Nx.shape(x)), axes: [-1]), 30))
      assert_near(product(regular, run.(&LinAlg.solve/2, [regular, x])), x)
    end)

    assert_agrees(&LinAlg.determinant/1, [random({3, 5, 5})])
  end

  test "QR and LU have Nx's signs and pivots" do
    for shape <- [{4, 4}, {5, 5}, {6, 3}, {2, 4, 4}],
        do: assert_agrees(&LinAlg.qr/1, [random(shape)], 1.0e-4)

    assert_agrees(&LinAlg.qr/1, [Nx.backend_copy(Nx.f32([[-2, 1], [0, -3]]))])
    assert_agrees(&LinAlg.lu/1, [random({5, 5})], 1.0e-4)
  end

  test "singular matrices have factors too" do
    for x <- [
          Nx.broadcast(0.0, {4, 4}),
          Nx.broadcast(2.0, {4, 4}),
          Nx.multiply(matrices({4, 4}, :f32), Nx.f32([1, 0, 1, 1]))
        ] do
      {p, l, u} = LinAlg.lu(x)
      assert_near(p |> product(l) |> product(u), x)
      {q, r} = LinAlg.qr(x)
      assert_near(product(q, r), x)
      assert_orthonormal(q)
      assert_factors(x, LinAlg.svd(x))
      assert Nx.to_number(LinAlg.determinant(x)) == 0
    end
  end

  test "a singular covariance has a Cholesky factor, and a rounded singular matrix a pinv" do
    assert Nx.to_list(LinAlg.cholesky(Nx.f32([[25, 25], [25, 25]]))) == [[5, 0], [5, 0]]
    assert :nan in Nx.to_flat_list(LinAlg.cholesky(Nx.f32([[0, 1], [1, 0]])))

    x = product(matrices({4, 2}, :f32), matrices({2, 3}, :f32))
    assert x |> LinAlg.svd() |> elem(1) |> Nx.to_list() |> List.last() == 0
    assert_near(x |> product(LinAlg.pinv(x)) |> product(x), x)
  end

  defp singular_values(x), do: x |> LinAlg.svd() |> elem(1) |> Nx.to_flat_list()

  test "a small singular value stays, if rounding the matrix cannot explain it" do
    for type <- [:f32, :bf16], values <- [[1.0e6, 0.1], [1.0e20, 1, 1.0e-10]] do
      values = Nx.tensor(values, type: type)
      x = Nx.make_diagonal(values)

      for x <- [x, Nx.reverse(x, axes: [0]), Nx.pad(x, 0, [{0, 3, 0}, {0, 0, 0}])],
          do: assert(singular_values(x) == Nx.to_list(values))
    end

    inverse = LinAlg.pinv(Nx.make_diagonal(Nx.f32([1.0e6, 0.1])))
    assert_near(inverse, Nx.make_diagonal(Nx.f32([1.0e-6, 10])))
  end

  test "singular values stay sorted, with their vectors, when noise is larger than a true one" do
    noisy = Nx.multiply(product(matrices({3, 1}, :f32), matrices({1, 3}, :f32)), 1.0e6)

    for {rows, columns} <- [{0, 0}, {2, 0}, {0, 2}],
        full? <- [true, false],
        run <- [&apply/2, &Rexla.jit_apply/2] do
      x = Nx.pad(noisy, 0, [{1, rows, 0}, {1, columns, 0}])
      x = Nx.put_slice(x, [0, 0], Nx.f32([[2 ** -20]]))
      batch = Nx.stack([x, Nx.multiply(x, 2)])
      {u, s, vt} = run.(&LinAlg.svd(&1, full_matrices?: full?), [batch])

      assert_factors(batch, {u, s, vt})
      assert_near(Nx.multiply(s[[.., 1]], 2 ** 20), Nx.f32([1, 2]))
      assert Nx.to_flat_list(s[[.., 2..3]]) == [0, 0, 0, 0]
      assert_near(Nx.multiply(u[[.., 0, 1]], vt[[.., 1, 0]]), Nx.f32([1, 1]))
    end
  end

  test "a matrix that has low rank but for rounding keeps that rank, and a bounded pinv" do
    for {type, scale} <- [f32: 1.0e6, bf16: 1.0e6, f16: 100],
        {rows, columns} <- [{4, 4}, {9, 5}, {5, 9}, {130, 130}, {200, 128}],
        zero_rows <- [0, 2] do
      left = Nx.pad(matrices({rows - zero_rows, 2}, :f64), 0, [{zero_rows, 0, 0}, {0, 0, 0}])
      exact = Nx.multiply(product(left, matrices({2, columns}, :f64)), scale)
      x = Nx.as_type(exact, type)
      [_first, second | _rest] = singular_values(exact)

      batch = Nx.vectorize(Nx.stack([x, Nx.negate(x)]), :batch)
      assert Enum.count(singular_values(batch), &(&1 != 0)) == 4

      for x <- [x, batch] do
        largest = x |> LinAlg.pinv() |> Nx.devectorize() |> Nx.abs() |> Nx.reduce_max()
        assert Nx.to_number(largest) < 1.1 / second
      end
    end
  end

  test "a singular value that overflows is infinite" do
    assert singular_values(Nx.broadcast(3.0e38, {2, 2})) == [:infinity, 0]
  end

  test "a matrix that is rank-deficient but for rounding has finite singular vectors" do
    draw = fn shape, seed ->
      {normal, _key} =
        Rexla.jit_apply(&Nx.Random.normal(&1, shape: shape, type: :f64), [Nx.Random.key(seed)])

      Nx.abs(normal)
    end

    for seed <- 1..40 do
      x = Nx.dot(draw.({40, 20}, seed), draw.({20, 40}, seed + 100))
      x = x |> Nx.multiply(1.0e6) |> Nx.as_type(:f32) |> Nx.as_type(:f64)
      assert_factors(x, LinAlg.svd(x))
    end
  end

  test "a large f32 matrix that f32 cannot factor is factored in f64" do
    lower = LinAlg.cholesky(Nx.broadcast(25.0, {150, 150}))
    assert_near(lower, Nx.pad(Nx.broadcast(5.0, {150, 1}), 0, [{0, 0, 0}, {0, 149, 0}]))
  end

  test "the scale of a matrix costs no accuracy" do
    for {type, scale} <- [f32: 1.0e30, f32: 1.0e-5, f32: 1.0e-30, f64: 1.0e250, f64: 1.0e-250] do
      {x, scale} = {matrices({150, 150}, type), Nx.tensor(scale, type: type)}
      {q, r} = LinAlg.qr(Nx.multiply(x, scale))
      assert_near(product(q, Nx.divide(r, scale)), x)
      {u, s, vt} = LinAlg.svd(Nx.multiply(x, scale))
      assert_factors(x, {u, Nx.divide(s, scale), vt})
      symmetric = Nx.add(x, Nx.transpose(x))
      {values, vectors} = LinAlg.eigh(Nx.multiply(symmetric, scale))
      assert_factors(symmetric, {Nx.divide(values, scale), vectors})
    end
  end

  test "input that is not finite, or has no factors, gives NaN" do
    for bad <- [:nan, :infinity], size <- [3, 150], name <- [:cholesky, :qr, :eigh, :svd, :lu] do
      x = Nx.put_slice(Nx.eye(size, type: :f32), [1, 0], Nx.f32([[bad, bad]]))
      results = Nx.Defn.Composite.flatten_list([apply(LinAlg, name, [x])])
      assert Enum.any?(results, &(:nan in Nx.to_flat_list(&1))), "#{name} of #{bad}"
    end

    assert Nx.to_flat_list(LinAlg.cholesky(Nx.f32([[-1]]))) == [:nan]
  end

  test "triangular solves from either side, of matrices and of vectors" do
    for lower <- [true, false],
        left <- [true, false],
        transform <- [:none, :transpose, :conjugate],
        dims <- [{2, 3, 3}, {2, 3}] do
      a = Nx.add(matrices({2, 3, 3}, :c64), Nx.multiply(Nx.eye(3), 3))
      a = Nx.backend_copy(if(lower, do: Nx.tril(a), else: Nx.triu(a)))
      options = [lower: lower, left_side: left, transform_a: transform]
      assert_agrees(&LinAlg.triangular_solve(&1, &2, options), [a, random(dims)])
    end
  end

  test "a singular triangular solve raises eagerly, and is not finite when compiled" do
    args = [Nx.f32([[1, 0], [1, 0]]), Nx.f32([1, 2])]
    assert_raise ArgumentError, ~r/singular/, fn -> apply(LinAlg, :triangular_solve, args) end
    assert [1.0, last] = Nx.to_flat_list(Rexla.jit_apply(&LinAlg.triangular_solve/2, args))
    assert last in [:nan, :infinity]
  end

  defn weighted_reconstruction(x, weights) do
    {u, s, vt} = LinAlg.svd(x, full_matrices?: false)
    {q, r} = LinAlg.qr(x)
    Nx.sum((Nx.dot(u * s, vt) + Nx.dot(q, r)) * weights)
  end

  test "a gradient through singular vectors and QR sees consistent signs" do
    # With the wrong signs, one matrix in four would still pass.
    for shape <- [{3, 3}, {4, 4}, {5, 3}], seed <- 1..4 do
      x = Nx.Random.normal_split(Nx.Random.key(seed), 0.0, 1.0, shape: shape, type: :f64)
      weights = Nx.iota(shape, type: :f64)

      gradient =
        Rexla.jit_apply(fn x, weights -> grad(x, &weighted_reconstruction(&1, weights)) end, [
          x,
          weights
        ])

      assert_close(gradient, Nx.multiply(weights, 2), 1.0e-3)
    end
  end

  test "transforms of any length, along any axis" do
    for length <- [2, 7, 16, 30, 101, 128, 131],
        name <- [:fft, :ifft],
        do: assert_agrees(&apply(Nx, name, [&1, [length: length, axis: 1]]), [random({2, 20, 3})])

    assert_agrees(&{Nx.fft2(&1), Nx.irfft(Nx.rfft(&1))}, [random({3, 6}, :f64)], 1.0e-9)
    long = matrices({3, 10_007}, :c64)
    assert_near(Nx.ifft(Nx.fft(long)), long)
  end
end

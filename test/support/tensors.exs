defmodule Rexla.Test.Tensors do
  @moduledoc "Compares Rexla, eager and compiled, with Nx's own evaluator."

  import ExUnit.Assertions

  alias Nx.Defn.Composite

  @doc "Whether Nx can differentiate a sum over a vectorized tensor."
  def vectorized_gradients?,
    do: Version.match?(to_string(Application.spec(:nx, :vsn)), ">= 0.13.0")

  @doc "Seeded values between -1 and 1, on the binary backend."
  def random(shape, type \\ :f32) do
    {values, _state} =
      Enum.map_reduce(1..Tuple.product(shape), :rand.seed_s(:exsss, :erlang.phash2(shape)), fn
        _, state -> :rand.uniform_s(state)
      end)

    values
    |> Enum.map(&(2 * &1 - 1))
    |> Nx.tensor(type: type, backend: Nx.BinaryBackend)
    |> Nx.reshape(shape)
  end

  def assert_agrees(fun, args, tolerance \\ 1.0e-5) do
    expected = Nx.with_default_backend(Nx.BinaryBackend, fn -> evaluate(fun, args) end)
    assert_close(Rexla.jit_apply(fun, args), expected, tolerance)
    assert_close(eagerly(fun, args), expected, tolerance)
  end

  def eagerly(fun, args) do
    on_rexla = Enum.map(args, &Nx.backend_copy(&1, Rexla.Backend))
    Nx.with_default_backend(Rexla.Backend, fn -> evaluate(fun, on_rexla) end)
  end

  defp evaluate(fun, args), do: Nx.Defn.jit_apply(fun, args, compiler: Nx.Defn.Evaluator)

  def assert_close(got, expected, tolerance \\ 1.0e-5) do
    [got, expected] = Enum.map([got, expected], &Composite.flatten_list([&1]))
    assert Enum.map(got, &Nx.to_template/1) == Enum.map(expected, &Nx.to_template/1)

    for {got, expected} <- Enum.zip(got, expected),
        {x, y} <- Enum.zip(Nx.to_flat_list(got), Nx.to_flat_list(expected)),
        not close?(x, y, tolerance) do
      flunk("expected #{inspect(expected)}, got #{inspect(got)}")
    end
  end

  @doc "Asserts that eigenpairs or a singular value decomposition are those of `matrix`."
  def assert_factors(matrix, {values, vectors}),
    do: assert_factors(matrix, {vectors, values, Nx.LinAlg.adjoint(vectors)})

  def assert_factors(matrix, {u, values, vt}) do
    [matrix, u, values, vt] =
      Enum.map([matrix, u, values, vt], &Nx.devectorize(&1, keep_names: false))

    kept = &Nx.slice_along_axis(&1, 0, Nx.axis_size(values, -1), axis: &2)

    assert_near(
      product(Nx.multiply(kept.(u, -1), Nx.new_axis(values, -2)), kept.(vt, -2)),
      matrix
    )

    Enum.each([u, Nx.LinAlg.adjoint(vt)], &assert_orthonormal/1)
    assert_near(Nx.abs(values), Nx.sort(Nx.abs(values), axis: -1, direction: :desc))
  end

  def assert_orthonormal(columns) do
    gram = product(Nx.LinAlg.adjoint(columns), columns)
    assert_near(gram, Nx.eye(Nx.shape(gram)))
  end

  @doc "Whatever the types and names."
  def assert_near(got, expected) do
    assert Nx.shape(got) == Nx.shape(expected)
    largest = &Nx.to_number(Nx.reduce_max(Nx.abs(&1)))
    error = largest.(Nx.subtract(Nx.flatten(got), Nx.flatten(expected)))

    assert is_number(error) and error <= 1.0e-5 * (1 + largest.(expected)),
           "expected #{inspect(expected)}, got #{inspect(got)}"
  end

  def product(a, b) do
    batch = Enum.drop(Nx.axes(a), -2)
    Nx.dot(a, [-1], batch, b, [-2], batch)
  end

  defp close?(%Complex{} = x, %Complex{} = y, tolerance),
    do: close?(x.re, y.re, tolerance) and close?(x.im, y.im, tolerance)

  defp close?(x, y, tolerance) when is_float(x) and is_float(y),
    do: abs(x - y) <= tolerance * (1 + abs(y))

  defp close?(x, y, _tolerance), do: x == y
end

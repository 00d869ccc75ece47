defmodule Rexla.Test.Programs.Steps do
  @moduledoc "What generated programs call beside `Nx`. Import it to run one that was printed."

  import Nx.Defn

  alias Nx.Defn.{Composite, Expr}
  alias Rexla.Test.Hooks

  defstruct []

  @doc "Seeded values: mostly small, and in one float tensor of twenty also the special ones."
  def argument(seed, type, shape, vectorized_axes) do
    dims = Keyword.values(vectorized_axes) ++ Tuple.to_list(shape)

    {data, _state} =
      Enum.map_reduce(1..Enum.product(dims), :rand.seed_s(:exsss, seed), fn _, state ->
        {draw, state} = :rand.uniform_s(state)
        {Rexla.Type.encode(element(draw, type, rem(seed, 20) == 0), type), state}
      end)

    data
    |> IO.iodata_to_binary()
    |> Nx.from_binary(type, backend: Rexla.Backend)
    |> Nx.reshape(List.to_tuple(dims))
    |> Nx.vectorize(vectorized_axes)
  end

  defp element(draw, {:u, _bits}, _special?), do: trunc(draw * 8)
  defp element(draw, {:s, _bits}, _special?), do: trunc(draw * 13) - 6
  defp element(draw, {:c, _bits}, _special?), do: Complex.new(draw * 6 - 3, :math.sin(draw * 99))

  defp element(draw, _float, true) when draw < 0.1,
    do: Enum.at([:nan, :infinity, :neg_infinity, -0.0], trunc(draw * 40))

  defp element(draw, _float, _special?), do: draw * 8 - 4

  @doc "The elements of `x`, cut short or repeated, as a tensor of another kind."
  def fit(x, type, shape, vectorized_axes \\ []) do
    dims = List.to_tuple(Keyword.values(vectorized_axes) ++ Tuple.to_list(shape))
    x = if Nx.Type.complex?(type), do: x, else: real(x)

    x
    |> Nx.devectorize(keep_names: false)
    |> Nx.as_type(type)
    |> resize(dims)
    |> Nx.vectorize(vectorized_axes)
  end

  defp resize(%{shape: dims} = x, dims), do: Nx.rename(x, nil)

  defp resize(x, dims) do
    {have, want} = {Nx.size(x), Tuple.product(dims)}
    flat = Nx.reshape(x, {have})
    flat = if want > have, do: Nx.tile(flat, [div(want - 1, have) + 1]), else: flat
    flat |> Nx.slice([div(Nx.size(flat) - want, 2)], [want]) |> Nx.reshape(dims)
  end

  @doc """
  Small whole numbers, whose sums are the same in any order. Integers may be larger than `limit`,
  but not so large that a convolution or a dot rounds them when it makes them floats.
  """
  def whole(%{type: {:u, _bits}} = x, _limit), do: Nx.min(x, 50)
  def whole(%{type: {:s, _bits}} = x, _limit), do: x |> Nx.min(50) |> Nx.max(-50)
  def whole(x, limit), do: x |> real() |> Nx.clip(-limit, limit) |> Nx.round()

  defp real(x), do: if(Nx.Type.complex?(x.type), do: Nx.real(x), else: x)

  @doc "`x`, made to depend on `other`."
  def mix(x, other), do: Nx.add(x, fit(other, x.type, x.shape, x.vectorized_axes))

  @doc "A cond. Each clause is a function that gives its predicate, its branch and the next clause."
  def branch(clause) do
    {clauses, last} = clauses(clause.())
    Expr.cond(clauses, last)
  end

  defp clauses({pred, branch, next}) when is_function(branch) do
    {clauses, last} = clauses(next.())
    {[{pred, branch.()} | clauses], last}
  end

  defp clauses(last), do: {[], last}

  def loop(state, condition, body), do: while_loop(state, condition: condition, body: body)

  defnp while_loop(state, options) do
    while(state, options[:condition].(state), do: options[:body].(state))
  end

  @doc "`body` inside `depth` blocks."
  def block(inputs, depth, body) do
    out = Nx.to_template(body.(inputs))

    nested =
      Enum.reduce(1..depth, body, fn _level, inner ->
        &Nx.block(%__MODULE__{}, Tuple.to_list(&1), out, fn _block, x, y -> inner.({x, y}) end)
      end)

    nested.(inputs)
  end

  @doc "Whole numbers that a gradient takes for constants."
  def stop_gradient(x), do: x |> Nx.as_type(:f32) |> whole(3) |> Nx.Defn.Kernel.stop_grad()

  def gradient(inputs, fun), do: Nx.Defn.value_and_grad(inputs, fun)

  def hook(data, label), do: Hooks.tap_with(data, &Hooks.record(label, &1))

  def runtime_call(data, label) do
    Nx.runtime_call(Nx.to_template(data), data, fn data, _options ->
      Hooks.record(label, data)
      Composite.traverse(data, &Nx.add(&1, &1))
    end)
  end
end

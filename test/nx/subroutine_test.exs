defmodule Rexla.Defn.SubroutineTest do
  use ExUnit.Case, async: true

  import Nx.Defn

  alias Rexla.Defn.Subroutine

  deftransformp layer(x, weights, factor) do
    Subroutine.call(&body/2, [x, weights], factor, Nx.to_template(x))
  end

  defp body([x, weights], factor) do
    send(self(), :traced)
    x |> Nx.multiply(weights) |> Nx.add(factor)
  end

  defnp layers(x, a, b), do: x |> layer(a, 1) |> layer(b, 1) |> layer(a, 1) |> layer(a, 2)

  defp traces do
    {:messages, messages} = Process.info(self(), :messages)
    Enum.count(messages, &(&1 == :traced))
  end

  defp run(fun, arguments, options \\ []),
    do: fun |> Rexla.jit_apply(arguments, [cache: false] ++ options) |> Nx.to_flat_list()

  setup do: %{arguments: [Nx.f32([1, 2]), Nx.f32([2, 3]), Nx.f32([5, 7])]}

  test "equal calls share a body, and each has its own operands", %{arguments: arguments} do
    assert run(&layers/3, arguments) == [68, 455]
    assert traces() == 2
    assert Process.get(Subroutine) == nil
  end

  test "they share none where each op must keep its own line", %{arguments: arguments} do
    assert run(&layers/3, arguments, check: [:nan]) == [68, 455]
    assert traces() == 4
  end

  defnp looped(x, a, b) do
    {y, _a, _b} = while {y = layer(x, a, 1), a, b}, _ <- 1..2, do: {layer(y, b, 1), a, b}
    if Nx.sum(y) > 0, do: layer(y, a, 1), else: layer(x, b, 1)
  end

  test "they work in loops, branches, gradients and on vectorized axes", %{arguments: arguments} do
    assert run(&looped/3, arguments) == [163, 1054]
    assert run(&Nx.Defn.grad(&1, fn x -> Nx.sum(layers(x, &2, &3)) end), arguments) == [40, 189]
    assert run(&layers(Nx.vectorize(&1, :rows), &2[0], &3[0]), arguments) == [68, 108]
  end
end

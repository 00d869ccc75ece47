defmodule Rexla.CompiledArgumentsTest do
  use ExUnit.Case, async: true

  alias Rexla.Defn.Signature

  defmodule Layer do
    @derive {Nx.Container, containers: [:weights, :bias]}
    defstruct [:weights, :bias]
  end

  # Maps of more than 32 keys are not stored in Nx's order, nor are small ones of atoms.
  defp parameters(first) do
    layer = &%Layer{weights: Nx.tensor([first + &1, 1]), bias: {Nx.tensor(first - &1), %{}}}
    large = Map.new(1..40, &{"layer #{&1}", layer.(&1)})
    %{zeta: large, alpha: Nx.tensor(first * 1.0), unused: Nx.tensor([first]), mu: layer.(99)}
  end

  defp pick(%{zeta: large, alpha: alpha, mu: mu}, x) do
    weights = for number <- 1..40//3, do: large["layer #{number}"].weights
    {Nx.stack(weights), elem(large["layer 17"].bias, 0), Nx.add(alpha, x), mu.weights}
  end

  defp numbers(results), do: results |> Tuple.to_list() |> Enum.map(&Nx.to_flat_list/1)

  test "each tensor of nested containers reaches its own parameter" do
    templates = [parameters(0), Nx.template({}, :s32)]
    args = [parameters(1000), Nx.tensor(7)]
    assert [_] = Signature.data(Signature.new(templates, [0]), args)

    assert numbers(apply(Rexla.compile(&pick/2, templates), args)) ==
             numbers(apply(&pick/2, args))
  end

  test "arguments that only Nx finds compatible are taken too" do
    named = Nx.template({2}, :s32, names: [:x])
    add = Rexla.compile(&Nx.add(&1.a, &2), [%{a: named}, Nx.template({}, :s32)])
    assert Nx.to_list(add.(%{a: Nx.tensor([1, 2])}, 5)) == [6, 7]
    assert Nx.to_list(add.(%{b: Nx.tensor([1, 2], names: [:x])}, Nx.tensor(5))) == [6, 7]
    assert Nx.to_number(Rexla.compile(&Nx.negate/1, [1]).(2)) == -2
  end

  test "arguments of the right size but another shape, type, name or number are refused" do
    tensor = Nx.iota({2, 3}, names: [:x, :y])
    total = Rexla.compile(&Nx.sum(elem(&1, 0)), [{tensor}])

    for wrong <- [
          {Nx.reshape(tensor, {3, 2}, names: [:x, :y])},
          {Nx.as_type(tensor, :f32)},
          {Nx.rename(tensor, [:y, :x])},
          {Nx.vectorize(Nx.new_axis(tensor, 0), :batch)},
          {tensor, tensor},
          {}
        ] do
      assert_raise ArgumentError, ~r/compatible|do not match/, fn -> total.(wrong) end
    end
  end

  test "a compiled function cannot be called while another is traced" do
    one = Nx.tensor(1)
    negate = Rexla.compile(&Nx.negate/1, [one])

    assert_raise RuntimeError, ~r/JIT compilation/, fn ->
      Rexla.jit_apply(&Nx.add(&1, negate.(one)), [one])
    end
  end
end

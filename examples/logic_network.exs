# Exports a small network of weighted Łukasiewicz logic, saves it, loads it and calls it.
#
#     elixir examples/logic_network.exs

Code.require_file("support/setup.exs", __DIR__)

defmodule Examples.Logic do
  @moduledoc """
  A truth value is an interval `[lower, upper]` on the last axis: `[0, 1]` is unknown. Operands lie
  along the axis before it. Both connectives are monotone, so they apply to each bound alone.
  """

  import Nx.Defn

  defn negation(x), do: 1 - Nx.reverse(x, axes: [-1])

  defn conjunction(operands, %{weights: weights, bias: bias}),
    do: Nx.clip(bias - Nx.dot(1 - operands, [-2], weights, [0]), 0, 1)

  defn disjunction(operands, neuron),
    do: operands |> negation() |> conjunction(neuron) |> negation()

  @doc "Flu is fever and (cough or aches) and not allergy."
  defn diagnose(neurons, facts) do
    symptoms = disjunction(Nx.stack([facts.cough, facts.aches], axis: -2), neurons.any)

    flu =
      conjunction(
        Nx.stack([facts.fever, symptoms, negation(facts.allergy)], axis: -2),
        neurons.all
      )

    %{symptoms: symptoms, flu: flu}
  end
end

neurons = %{
  any: %{weights: Nx.tensor([1.0, 0.5]), bias: Nx.tensor(1.0)},
  all: %{weights: Nx.tensor([1.0, 1.0, 0.5]), bias: Nx.tensor(1.0)}
}

patients = %{
  fever: Nx.tensor([[0.8, 0.9], [0.0, 0.2]]),
  cough: Nx.tensor([[0.7, 1.0], [0.0, 1.0]]),
  aches: Nx.tensor([[0.6, 0.8], [0.1, 0.3]]),
  allergy: Nx.tensor([[0.0, 0.2], [1.0, 1.0]])
}

path = "out/logic_network.jax"
exported = Rexla.StableHLO.export(&Examples.Logic.diagnose/2, [neurons, patients], stored: [0])
exported |> Rexla.StableHLO.inspect_module() |> Rexla.StableHLO.save(path)

%{flu: flu} = path |> Rexla.StableHLO.load() |> Rexla.StableHLO.call([patients])

for {bounds, patient} <- Enum.with_index(Nx.to_list(flu), 1),
    do: IO.puts("patient #{patient}, flu: #{inspect(Enum.map(bounds, &Float.round(&1, 2)))}")

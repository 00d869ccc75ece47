defmodule Rexla.Test.Programs.Draw do
  @moduledoc "Random choices, from the process's seeded generator."

  @types [f: 32, f: 32, f: 32, f: 32, f: 64, f: 64, f: 16, bf: 16, c: 64] ++
           [s: 32, s: 32, s: 32, s: 64, s: 16, s: 8, u: 8, u: 8, u: 16, u: 32, u: 64]

  def pick(choices), do: Enum.random(choices)
  def one_in(count), do: :rand.uniform(count) == 1
  def some(choices), do: Enum.filter(choices, fn _ -> one_in(2) end)
  def several(counts, fun), do: for(_ <- 1..pick(counts)//1, do: fun.())
  def weighted(weights), do: pick(for {choice, weight} <- weights, _ <- 1..weight//1, do: choice)

  @doc "Favours the start of the list."
  def early(choices), do: Enum.at(choices, trunc(:rand.uniform() ** 2.5 * length(choices)))

  def type, do: pick(@types)
  def vectorized_axes, do: weighted([{[], 9}, {[a: 2], 2}, {[b: 3], 1}, {[a: 2, b: 3], 1}])

  @doc "Short axes, and ones on either side of the lengths of vectors and tiles."
  def axis_length,
    do:
      pick(
        weighted([
          {1..5, 12},
          {[7, 8, 9, 15, 16, 17, 31, 33], 5},
          {[64, 65, 100, 129, 257, 1025], 2}
        ])
      )

  def shape(most) do
    dims = several([0, 1, 1, 2, 2, 2, 3, 3, 4], &axis_length/0)
    if Enum.product(dims) <= most, do: List.to_tuple(dims), else: shape(most)
  end
end

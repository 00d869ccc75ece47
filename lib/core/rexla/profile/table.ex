defmodule Rexla.Profile.Table do
  @moduledoc false
  # A profile as lines of text.

  @most_modules 5
  @longest_summary 32

  @spec lines(Rexla.Profile.t(), non_neg_integer | :infinity) :: [String.t()]
  def lines(%{modules: []}, _most_ops), do: ["nothing ran on Rexla"]

  def lines(%{modules: modules}, most_ops) do
    ops = modules |> Enum.flat_map(& &1.ops) |> Enum.sort_by(& &1.time, :desc)
    total = ops |> Enum.map(& &1.time) |> Enum.sum()
    {shown, hidden} = if most_ops == :infinity, do: {ops, []}, else: Enum.split(ops, most_ops)
    {named, unnamed} = Enum.split(modules, @most_modules)

    table =
      aligned([
        ~w(Time Share Runs GFLOP/s GB/s Op Does Source) | Enum.map(shown, &row(&1, total))
      ])

    Enum.map(named, &heading/1) ++ more(unnamed, "module") ++ table ++ more(hidden, "op")
  end

  defp heading(%{name: name, runs: runs, time: time, peak_memory: bytes}),
    do:
      "#{printable(name)}: #{count(runs, "run")} in #{duration(time)}, peak memory #{scaled(bytes, ~w(B kB MB GB))}"

  defp more([], _noun), do: []
  defp more(rest, noun), do: ["and #{count(length(rest), "more #{noun}")}"]

  defp count(1, noun), do: "1 #{noun}"
  defp count(number, noun), do: "#{number} #{noun}s"

  defp row(op, total) do
    place = op.file && Enum.join([op.file | List.wrap(op.line)], ":")

    [
      duration(op.time),
      "#{decimal(100 * op.time / max(total, 0.001))}%",
      "#{op.runs}",
      decimal(op.flops_per_second / 1.0e9),
      decimal(op.bytes_per_second / 1.0e9),
      op.name,
      shortened(op.summary),
      printable(Enum.join(List.wrap(place) ++ List.wrap(op.layer), " "))
    ]
  end

  # Figures go to the right, and the last column is not padded.
  defp aligned(rows) do
    widths =
      Enum.zip_with(rows, fn column -> column |> Enum.map(&String.length/1) |> Enum.max() end)

    for row <- rows do
      {figures, texts} = row |> Enum.zip(widths) |> Enum.split(5)

      cells =
        Enum.map(figures, fn {cell, width} -> String.pad_leading(cell, width) end) ++
          Enum.map(texts, fn {cell, width} -> String.pad_trailing(cell, width) end)

      cells |> Enum.join("  ") |> String.trim_trailing()
    end
  end

  defp shortened(text) do
    case String.split_at(text, @longest_summary) do
      {whole, ""} -> whole
      {beginning, _rest} -> beginning <> "…"
    end
  end

  defp printable(text), do: String.replace(text, ~r/\p{Cc}/u, " ")

  defp duration(microseconds), do: scaled(microseconds, ~w(µs ms s))

  defp scaled(number, [_unit | [_ | _] = larger]) when number >= 1000,
    do: scaled(number / 1000, larger)

  defp scaled(number, [unit | _larger]), do: "#{decimal(number)} #{unit}"

  defp decimal(number) when is_integer(number), do: "#{number}"
  defp decimal(number), do: :erlang.float_to_binary(number, decimals: 1)
end

defmodule Bench.SweepReport do
  @moduledoc "Prints and saves the sweep's rows. A ratio is XLA's time over Rexla's."

  import Bench.Timing, only: [digits: 1]
  alias Bench.Comparison

  @worst 10

  def print_heading(heading, seed) do
    IO.puts("#{heading}\nSeed #{seed}. Times are in ms, and a ratio is XLA's over Rexla's.\n")
    print_columns("", "", ["run", "", "", "compile", "", ""], "")
    print_columns("family", "group", ~w(XLA Rexla ratio XLA Rexla ratio), "drawn")
  end

  def print_row(%{outcome: :failed} = row) do
    cells = [milliseconds(row.xla), "FAILED", "", milliseconds(row.xla_compile), "", ""]
    print_columns(row.name, row.group, cells, row.drawn)
  end

  def print_row(row) do
    bound = if row.outcome == :cut_off, do: ">", else: ""
    runs = [milliseconds(row.xla), bound <> milliseconds(row.rexla), shown_ratio(row)]
    compiles = Enum.map([row.xla_compile, row.rexla_compile], &milliseconds/1)
    cells = runs ++ compiles ++ [digits(compile_ratio(row))]
    print_columns(row.name, row.group, cells, row.drawn)
  end

  def print_summary(rows, seed) do
    for {group, figures} <- summaries(rows) do
      IO.puts("""

      #{group}: geometric mean #{digits(figures.mean_ratio)} over #{figures.programs} programs, \
      #{figures.under_0_8} under 0.8 and #{figures.under_1_0} under 1.0; \
      mean compile ratio #{digits(figures.mean_compile_ratio)}\
      """)

      for row <- figures.worst,
          do: IO.puts("#{String.pad_leading(shown_ratio(row), 9)}  #{row.name}, #{row.drawn}")
    end

    print_list(rows, :cut_off, "Cut off, so counted at the timeout and not checked")
    print_list(rows, :failed, "FAILED, and left out of the figures")
    IO.puts("\nSEED=#{seed} repeats this sweep.")
  end

  def save(path, rows, heading, seed) do
    groups =
      for {group, figures} <- summaries(rows),
          into: %{},
          do: {group, %{figures | worst: Enum.map(figures.worst, & &1.name)}}

    report = %{seed: seed, engines: heading, groups: groups, programs: Enum.map(rows, &fields/1)}
    File.mkdir_p!(Path.dirname(path))
    File.write!(path, [:json.encode(report), ?\n])
    IO.puts("Saved as #{path}, with times in seconds.")
  end

  @doc "A line for each program: its name, its group, and XLA's milliseconds."
  def save_xla_times(path, rows) do
    lines = for row <- rows, do: "#{row.name}\t#{row.group}\t#{Float.round(row.xla * 1.0e3, 4)}\n"
    File.write!(path, lines)
  end

  defp summaries(rows) do
    timed = Enum.reject(rows, &(&1.outcome == :failed))
    groups = timed |> Enum.group_by(& &1.group) |> Enum.sort()
    together = if length(groups) > 1, do: [{"all", timed}], else: []
    for {group, members} <- groups ++ together, do: {group, figures(members)}
  end

  defp figures(rows) do
    ratios = Enum.map(rows, &ratio/1)

    %{
      programs: length(rows),
      mean_ratio: Comparison.mean_run_ratio(ratios),
      under_0_8: Enum.count(ratios, &(&1 < 0.8)),
      under_1_0: Enum.count(ratios, &(&1 < 1.0)),
      worst: rows |> Enum.sort_by(&ratio/1) |> Enum.take(@worst),
      mean_compile_ratio: rows |> Enum.map(&compile_ratio/1) |> Comparison.geometric_mean()
    }
  end

  defp fields(row) do
    known = row |> Map.from_struct() |> Map.reject(fn {_key, value} -> is_nil(value) end)

    if row.outcome == :failed,
      do: known,
      else: Map.merge(known, %{ratio: ratio(row), compile_ratio: compile_ratio(row)})
  end

  defp print_list(rows, outcome, title) do
    with [_ | _] = listed <- Enum.filter(rows, &(&1.outcome == outcome)) do
      IO.puts("\n#{title}:")

      for row <- listed,
          do: IO.puts(Enum.join(["  #{row.name}, #{row.drawn}" | List.wrap(row.problem)], ": "))
    end
  end

  defp print_columns(name, group, cells, drawn) do
    labels = [String.pad_trailing(name, 29), String.pad_trailing(group, 6)]
    line = [labels, Enum.map(cells, &String.pad_leading(&1, 8)), "  ", drawn]
    line |> IO.iodata_to_binary() |> String.trim_trailing() |> IO.puts()
  end

  defp ratio(row), do: row.xla / row.rexla
  defp compile_ratio(row), do: row.xla_compile / row.rexla_compile
  defp milliseconds(seconds), do: digits(seconds * 1.0e3)

  defp shown_ratio(%{outcome: :cut_off} = row), do: "<" <> small_digits(ratio(row))
  defp shown_ratio(row), do: small_digits(ratio(row))

  defp small_digits(ratio) when ratio < 0.01, do: :erlang.float_to_binary(ratio, decimals: 4)
  defp small_digits(ratio), do: digits(ratio)
end

defmodule Bench.Chart do
  @moduledoc "Draws the ratios as bars from 1, on a logarithmic scale."

  import Bench.Timing

  @row 16
  @label_width 270
  @least 0.25
  @greatest 16
  @doubling 80
  @width 830

  def write(path, groups) do
    lines =
      Enum.flat_map(groups, fn {title, rows} ->
        [title <> "s" | Enum.sort_by(rows, &(-&1.ratio))]
      end)

    height = (length(lines) + 3) * @row
    File.mkdir_p!(Path.dirname(path))

    File.write!(path, """
    <svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 #{@width} #{height}" width="#{@width}" font-family="sans-serif" font-size="12">
    <rect width="100%" height="100%" fill="white"/>
    <text x="#{x(1)}" y="14" text-anchor="middle">XLA's time over Rexla's</text>
    #{Enum.map_join([0.25, 0.5, 1, 2, 4, 8, 16], "\n", &rule(&1, height))}
    #{lines |> Enum.with_index(3) |> Enum.map_join("\n", fn {line, n} -> line(line, n * @row) end)}
    </svg>
    """)
  end

  defp x(ratio),
    do:
      round(
        @label_width + @doubling * :math.log2((ratio |> max(@least) |> min(@greatest)) / @least)
      )

  defp rule(ratio, height) do
    ~s(<path d="M#{x(ratio)} 36V#{height}" stroke="#{if ratio == 1, do: "#333", else: "#ddd"}"/>) <>
      ~s(<text x="#{x(ratio)}" y="31" text-anchor="middle" fill="#555">#{ratio}</text>)
  end

  defp line(%{name: name, ratio: ratio}, y) do
    {left, right} = Enum.min_max([x(1), x(ratio)])

    name =
      name
      |> String.replace("`", "")
      |> String.replace("&", "&amp;")
      |> String.replace("<", "&lt;")

    ~s(<text x="#{@label_width - 8}" y="#{y}" text-anchor="end">#{name}</text>) <>
      ~s(<rect x="#{left}" y="#{y - 10}" width="#{right - left}" height="12" fill="#{if ratio >= 1, do: "#2b7bba", else: "#d95f02"}"/>) <>
      ~s(<text x="#{right + 5}" y="#{y}">#{digits(ratio)}</text>)
  end

  defp line(title, y), do: ~s(<text x="4" y="#{y}" font-weight="bold">#{title}</text>)
end

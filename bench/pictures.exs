defmodule Bench.Pictures do
  @moduledoc "Draws graphs of about 5,000 ops whose layers share one weight, and times their viewers."

  import Bench.Timing

  @viewer_script "native/viz/viewer/test/latency.js"

  def run do
    IO.puts(
      "\n| Graph | SVG as written | SVG optimised | Viewer's slowest response |\n|---|--:|--:|--:|"
    )

    arguments = [Nx.template({64, 64}, :f32), Nx.template({8, 64}, :f32)]

    for {name, fun} <- [Deep: &layers(&1, &2, 1667), Gradient: &gradient/2, Wide: &wide/2] do
      times =
        for jit <- [false, true],
            do: format(side(fn -> Rexla.Graph.to_svg(fun, arguments, jit: jit) end).(1))

      IO.puts("| #{name} | #{Enum.join(times, " | ")} | #{viewer(fun, arguments)} |")
    end
  end

  defp layers(w, x, count),
    do: Enum.reduce(1..count, x, fn _, x -> x |> Nx.dot(w) |> Nx.tanh() |> Nx.add(x) end)

  defp gradient(w, x), do: Nx.Defn.grad(w, &Nx.sum(layers(&1, x, 358)))

  defp wide(w, x),
    do: Nx.concatenate(for n <- 1..1667, do: x |> Nx.add(n) |> Nx.dot(w) |> Nx.tanh())

  defp viewer(fun, arguments) do
    if System.find_executable("chromium") && File.dir?("native/viz/viewer/node_modules") do
      Rexla.Graph.write_html(path = Path.expand("out/large.html"), fun, arguments)
      {output, 0} = System.cmd("node", [@viewer_script, path])
      String.trim(output)
    else
      "needs Chromium"
    end
  end
end

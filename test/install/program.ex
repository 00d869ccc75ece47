defmodule Program do
  @moduledoc "What a new user tries first."

  alias Rexla.{Graph, Op, Sketch}

  if Code.ensure_loaded?(Nx) do
    import Nx.Defn

    defn norm(x), do: Nx.sqrt(Nx.sum(x * x))

    defp with_nx, do: Nx.to_number(Rexla.jit(&norm/1).(Nx.tensor([3, 4])))
  else
    defp with_nx, do: "no Nx"
  end

  def run do
    Graph.write_svg("graph.svg", Sketch.computation([[1.0]], &Op.tanh/1))
    IO.puts("defn: #{with_nx()}, ops: #{Sketch.run([6, 7], &Op.multiply/2)}")
  end
end

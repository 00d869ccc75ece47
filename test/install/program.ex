if Code.ensure_loaded?(Nx) do
  defmodule Program.WithNx do
    import Nx.Defn

    defn norm(x), do: Nx.sqrt(Nx.sum(x * x))

    def result, do: Nx.to_number(Rexla.jit(&norm/1).(Nx.tensor([3, 4])))
  end
else
  defmodule Program.WithNx do
    def result, do: "no Nx"
  end
end

defmodule Program do
  @moduledoc "What a new user tries first."

  alias Rexla.{Graph, Op, Sketch}

  def run do
    Graph.write_svg("graph.svg", Sketch.computation([[1.0]], &Op.tanh/1))
    IO.puts("defn: #{Program.WithNx.result()}, ops: #{Sketch.run([6, 7], &Op.multiply/2)}")
  end
end

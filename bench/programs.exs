defmodule Bench.Programs do
  @moduledoc "The programs of programs.py, which Rexla imports as StableHLO."

  alias Bench.Peer
  alias Rexla.{BinaryBuffer, Client, Computation, Executable}

  def workloads(xla), do: for(name <- Peer.call(xla, :programs), do: {name, &load(&1, name)})

  defp load(xla, name) do
    {_answer, files} = Peer.call_for_files(xla, :load_program, [name])
    stablehlo(files)
  end

  @doc "Rexla's side of a module and its inputs. The options are those of a run."
  def stablehlo([text | data], options \\ []) do
    %{parameter_shapes: shapes} = module = Computation.parse!(text)
    compile = fn -> Computation.compile(module, Client.fetch!(:host), shapes) end
    {executable, inputs} = {compile.(), Enum.zip_with(data, shapes, &BinaryBuffer.from_binary/2)}
    {compile, fn -> hd(Executable.run(executable, [inputs], options)) end}
  end
end

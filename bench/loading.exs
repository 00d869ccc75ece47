defmodule Bench.Loading do
  @moduledoc """
  Reads and parses modules of about 100 MB. Each is loaded by a VM of its own, whose peak memory
  is read from Linux's `/proc`.
  """

  alias Rexla.{Builder, Computation, Op, Shape}

  @bytes 100_000_000

  def run do
    folder = Path.join(System.tmp_dir!(), "rexla-loading-#{System.pid()}")
    File.mkdir_p!(folder)
    IO.puts("\n| Module | Size | Load | Peak memory over size |\n|---|---|---|---|")

    for {name, make} <- modules() do
      File.write!(path = Path.join(folder, "module"), make.())
      {time, peak} = load(path)
      size = File.stat!(path).size

      IO.puts(
        "| #{name} | #{div(size, 1_000_000)} MB | #{div(time, 1000)} ms | #{Float.round(peak / size, 1)} |"
      )
    end

    File.rm_rf!(folder)
  end

  defp modules do
    [
      {"Weights, as text", fn -> Computation.to_stablehlo(weights(div(@bytes, 8))) end},
      {"Weights, as bytecode",
       fn -> Computation.to_stablehlo(weights(div(@bytes, 4)), format: :bytecode) end},
      {"Weights, as HLO", fn -> Computation.to_hlo(weights(div(@bytes, 12))) end},
      {"Ops, as text", fn -> Computation.to_stablehlo(chain(div(@bytes, 75))) end},
      {"Ops, as HLO", fn -> Computation.to_hlo(chain(div(@bytes, 65))) end}
    ]
  end

  defp weights(count) do
    builder = Builder.new("weights")
    shape = Shape.make_shape({:f, 32}, {div(count, 50_000), 1000})

    rest =
      for _ <- 2..Tuple.product(shape.dims), into: <<>>, do: <<:rand.normal()::float-32-native>>

    layers =
      for n <- 1..50, do: Op.constant_from_binary(builder, <<n::float-32-native>> <> rest, shape)

    Builder.build(Op.tuple(builder, layers))
  end

  defp chain(count) do
    x = Op.parameter(Builder.new("chain"), 0, Shape.make_shape({:f, 32}, {8, 128, 768}), "x")
    Builder.build(Enum.reduce(1..count, x, fn _, y -> Op.multiply(y, x) end))
  end

  defp load(path) do
    script = """
    kilobytes = fn -> hd(Regex.run(~r/VmHWM:\\s*\\K\\d+/, File.read!("/proc/self/status"))) |> String.to_integer() end
    Rexla.Computation.parse("")
    before = kilobytes.()
    {time, _computation} = :timer.tc(fn -> Rexla.Computation.parse!(File.read!(hd(System.argv()))) end)
    IO.write("\#{time} \#{(kilobytes.() - before) * 1024}")
    """

    {output, 0} =
      System.cmd("elixir", ["-pa", Application.app_dir(:rexla, "ebin"), "-e", script, "--", path])

    output |> String.split() |> Enum.map(&String.to_integer/1) |> List.to_tuple()
  end
end

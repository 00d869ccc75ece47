defmodule Bench.Threads do
  @moduledoc "What a second thread gains on large, compute-bound work."

  import Bench.Timing

  @kernels ~r/^product 1024|^convolution 3|^attention|^f64 exp/

  def report(xla) do
    {_instruction_set, usual} = Rexla.Native.host()
    IO.puts("\n| Kernel | One thread | Two threads | Gain |\n|---|--:|--:|--:|")

    for {name, load} <- Bench.Kernels.workloads(), name =~ @kernels do
      {_compile, run} = load.(xla)
      on = fn threads -> &(Rexla.Native.set_threads(threads) && in_new_process(run).(&1)) end
      [one, two] = batches([on.(1), on.(2)])
      IO.puts("| #{name} | #{format(one)} | #{format(two)} | #{digits(one / two)} |")
    end

    Rexla.Native.set_threads(usual)
  end
end

defmodule Bench.Peaks do
  @moduledoc "Matmuls and memory-bound kernels, as shares of the most that the host can do."

  import Bench.Timing

  @matmuls ~r/^matmul (1024|128)|^convolution 3/
  @memory_bound ~r/^(Adam|softmax|layer norm|column sum|transpose|take|matmul 1,)/

  def report([%{profile: %{peaks: peaks}} | _rest] = rows) do
    lines =
      for {pattern, amount, peak, unit} <- [
            {@matmuls, :flops, peaks.flops_per_second, "GFLOP/s"},
            {@memory_bound, :bytes, peaks.bytes_per_second, "GB/s"}
          ],
          %{name: name, time: time, profile: %{modules: [%{ops: ops}]}} <- rows,
          name =~ pattern do
        rate = Enum.sum(for op <- ops, do: op[amount] * op.runs) / time

        "| #{name} | #{digits(rate / 1.0e9)} #{unit} | #{digits(peak / 1.0e9)} #{unit} | #{round(100 * rate / peak)}% |"
      end

    if lines != [],
      do:
        IO.puts(
          Enum.join(
            ["\n| Kernel | Rate | Host's peak | Share |\n|---|--:|--:|--:|" | lines],
            "\n"
          )
        )
  end
end

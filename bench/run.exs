# Prints the tables of docs/performance.md. Run it with `make bench`, on an idle machine.

Code.require_file("../examples/support/models.exs", __DIR__)

for file <- ~w(timing xla workloads kernels latency loading pictures),
    do: Code.require_file("#{file}.exs", __DIR__)

only = Enum.join(System.argv(), " ")
xla = Bench.XLA.start()
{instruction_set, threads} = Rexla.Native.host()

IO.puts(
  "Rexla on #{threads} threads with #{instruction_set}, XLA from jaxlib #{Bench.XLA.call(xla, :version)}\n"
)

case Enum.filter(Bench.Workloads.all(), &(elem(&1, 0) =~ only)) do
  [] -> :ok
  workloads -> Bench.Kernels.report(workloads, xla)
end

Port.close(xla)
IO.puts("")
if "eager" =~ only, do: Bench.Latency.eager_add()
if "MiniLM" =~ only, do: Bench.Latency.mini_lm()
if "loading" =~ only, do: Bench.Loading.run()
if "pictures" =~ only, do: Bench.Pictures.run()

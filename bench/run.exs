# Prints the tables of docs/performance.md. Run it with `make bench`, on an idle machine.

Code.require_file("../examples/support/models.exs", __DIR__)

for file <- ~w(timing xla comparison kernels models programs latency loading pictures),
    do: Code.require_file("#{file}.exs", __DIR__)

only = Regex.compile!(Enum.join(System.argv(), " "), "i")
xla = Bench.XLA.start()
{instruction_set, threads} = Rexla.Native.host()

IO.puts(
  "Rexla on #{threads} threads with #{instruction_set}, XLA from jaxlib #{Bench.XLA.call(xla, :version)}"
)

models? = Code.ensure_loaded?(Bumblebee)
unless models?, do: IO.puts("Bumblebee is not installed, so the models are left out.")

for {title, workloads} <- [
      {"Kernel", Bench.Kernels.workloads()},
      {"Model", if(models?, do: Bench.Models.workloads(), else: [])},
      {"Program", Bench.Programs.workloads(xla)}
    ] do
  Bench.Comparison.report(
    title,
    Enum.filter(workloads, &("#{title} #{elem(&1, 0)}" =~ only)),
    xla
  )
end

Port.close(xla)
IO.puts("")
if "eager" =~ only, do: Bench.Latency.eager_add()
if models? and "profiler" =~ only, do: Bench.Latency.profiler()
if "loading" =~ only, do: Bench.Loading.run()
if "pictures" =~ only, do: Bench.Pictures.run()

# Measures the fixed workloads. Run it with `make bench-fixed`, on an idle machine.

Code.require_file("../examples/support/models.exs", __DIR__)

for file <-
      ~w(protocols timing peer comparison kernels models programs) ++
        ~w(chart peaks engines memory latency loading pictures weights precision) ++
        ~w(generation language threads),
    do: Code.require_file("#{file}.exs", __DIR__)

only = Regex.compile!(Enum.join(System.argv(), " "), "i")
xla = Bench.Peer.start(System.find_executable("python"), "xla.py")
IO.puts(Bench.Comparison.heading(xla))

models? = Code.ensure_loaded?(Bumblebee)
unless models?, do: IO.puts("Bumblebee is not installed, so the models are left out.")

groups =
  for {title, workloads} <- [
        {"Kernel", Bench.Kernels.workloads()},
        {"Model", if(models?, do: Bench.Models.workloads(), else: [])},
        {"Recurrent", if(models?, do: Bench.Models.recurrent_workloads(), else: [])},
        {"Program", Bench.Programs.workloads(xla)}
      ],
      chosen = Enum.filter(workloads, &("#{title} #{elem(&1, 0)}" =~ only)),
      chosen != [],
      do: {title, Bench.Comparison.report(title, chosen, xla)}

if groups != [], do: Bench.Chart.write("out/speed.svg", groups)
with {_title, rows} <- List.keyfind(groups, "Kernel", 0), do: Bench.Peaks.report(rows)
Bench.Threads.report(xla, only)
Port.close(xla)

if models? and "engines" =~ only, do: Bench.Engines.report()
if models? and "memory" =~ only, do: Bench.Memory.report()

if models?, do: Bench.Language.report(only)

if models? and "precision" =~ only, do: Bench.Precision.report()
if "weights" =~ only, do: Bench.Weights.report()
if "eager" =~ only, do: Bench.Latency.eager()
if models? and "profiler" =~ only, do: Bench.Latency.profiler()
if "loading" =~ only, do: Bench.Loading.run()
if "pictures" =~ only, do: Bench.Pictures.run()

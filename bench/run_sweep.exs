# Measures a program from each family of sweep/. Run it with `make bench`, on an idle machine.

Code.require_file("../examples/support/setup.exs", __DIR__)

for file <- ~w(timing peer comparison programs sweep sweep_report),
    do: Code.require_file("#{file}.exs", __DIR__)

alias Bench.{Comparison, Peer, Sweep, SweepReport}

seed =
  case Integer.parse(System.get_env("SEED", "#{:rand.uniform(1_000_000)}")) do
    {seed, ""} when seed >= 0 -> seed
    _other -> raise "expected SEED to be a whole number, got: #{System.get_env("SEED")}"
  end

only = Regex.compile!(Enum.join(System.argv(), " "), "i")
keep = System.get_env("KEEP")
xla = Peer.start(System.find_executable("python"), "xla.py")

case Sweep.families(xla, only) do
  [] ->
    IO.puts("No family of the sweep matches #{Regex.source(only)}.")

  families ->
    if keep, do: File.mkdir_p!(keep)
    heading = Comparison.heading(xla)
    SweepReport.print_heading(heading, seed)

    rows =
      for family <- families do
        row = Sweep.measure(xla, family, seed)
        SweepReport.print_row(row)
        if keep, do: Peer.call(xla, :keep, [Path.join(keep, row.name)])
        row
      end

    SweepReport.print_summary(rows, seed)
    SweepReport.save("out/sweep-#{seed}.json", rows, heading, seed)
    if keep, do: SweepReport.save_xla_times(Path.join(keep, "times.tsv"), rows)
    if Enum.any?(rows, &(&1.outcome == :failed)), do: exit({:shutdown, 1})
end

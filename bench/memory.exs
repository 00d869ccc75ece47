defmodule Bench.Memory do
  @moduledoc """
  The memory that a model's runs take, against the least that they could. Each model has a VM of
  its own, whose resident size is read from Linux's `/proc`.
  """

  import Bench.Timing

  def report do
    IO.puts(
      "\n| Model | Weights and inputs | Largest live set | Taken by runs | Over the least |"
    )

    IO.puts("|---|--:|--:|--:|--:|")

    for {name, _make} <- Bench.Models.all(), not (name =~ "training") do
      [given, live, taken] = in_new_vm([], "Bench.Memory.measure(#{inspect(name)})")
      cells = Enum.map_join([given, live, taken], " | ", &"#{digits(&1 / 1.0e6)} MB")
      IO.puts("| #{name} | #{cells} | #{round(100 * (taken - live) / (given + live))}% |")
    end
  end

  @doc "What `call` prints, as JSON, in a VM that also has these scripts."
  def in_new_vm(more, call) do
    paths = Enum.flat_map(:code.get_path(), &["-pa", to_string(&1)])
    files = ~w(../examples/support/models timing peer comparison models memory) ++ more
    scripts = Enum.flat_map(files, &["-r", Path.join(__DIR__, &1 <> ".exs")])
    start = ["-e", "Application.ensure_all_started([:rexla, :bumblebee])"]
    {output, 0} = System.cmd("elixir", paths ++ start ++ scripts ++ ["-e", call])
    :json.decode(output)
  end

  @doc "Prints the bytes of the arguments, of the live set, and of the growth over three runs."
  def measure(name) do
    {_name, make} = List.keyfind!(Bench.Models.all(), name, 0)
    {fun, args} = Task.await(Task.async(make), :infinity)
    compiled = Rexla.compile(fun, args)
    given = args |> Nx.Defn.Composite.flatten_list() |> Enum.map(&Nx.byte_size/1) |> Enum.sum()

    before = settled_resident()
    for _run <- 1..3, do: apply(compiled, args)
    taken = peak_resident() - before

    {_result, %{modules: [module]}} = Rexla.profile(fn -> apply(compiled, args) end)
    IO.write(:json.encode([given, max(module.peak_memory - given, 0), taken]))
  end

  @doc "The resident size once the VM has given back what it had freed. The peak starts from there."
  def settled_resident do
    :erlang.garbage_collect()
    Process.sleep(12_000)
    File.write!("/proc/self/clear_refs", "5")
    peak_resident()
  end

  def peak_resident do
    [kilobytes] = Regex.run(~r/VmHWM:\s*\K\d+/, File.read!("/proc/self/status"))
    String.to_integer(kilobytes) * 1024
  end
end

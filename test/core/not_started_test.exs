defmodule Rexla.NotStartedTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Nodes

  # Evaluates each expression as under a release's `eval`: nothing is started, or even loaded.
  defp assert_each(cases) do
    peer = start(start: false, config: [memory_limit: 70_000_000])
    call(peer, :logger, :set_primary_config, [:level, :warning])

    for {code, expected} <- cases do
      assert {code, elem(call(peer, Code, :eval_string, [code]), 0)} == {code, expected}

      for application <- [:rexla, :nx, :telemetry],
          function <- [:stop, :unload],
          do: call(peer, Application, function, [application])
    end
  end

  test "graphs, feeds, pictures and profiles work, with the settings" do
    assert_each([
      {"Rexla.memory().limit", 70_000_000},
      {"Rexla.Sketch.run([1, 2], &Rexla.Op.add/2)", 3},
      {"elem(Rexla.profile(fn -> Rexla.Sketch.run([1, 2], &Rexla.Op.add/2) end), 0)", 3},
      {~s|Rexla.Graph.to_dot(Rexla.Sketch.computation([1], &Rexla.Op.negate/1)) =~ "negate"|,
       true},
      {"""
       byte = Rexla.Shape.make_shape({:u, 8}, {})
       Rexla.Client.to_infeed(Rexla.Client.fetch!(:host), 0, [{<<7>>, byte}])
       Rexla.Sketch.run([], &Rexla.Op.infeed(Rexla.Op.create_token(&1), byte))
       """, {7, :token}},
      {"""
       1..8
       |> Task.async_stream(fn _ -> Rexla.memory().limit end, max_concurrency: 8, timeout: :infinity)
       |> Enum.uniq()
       """, [ok: 70_000_000]}
    ])
  end

  @tag :nx
  test "eager ops, functions, checks and exports work" do
    two = "Nx.from_binary(<<2>>, :u8, backend: Nx.BinaryBackend)"
    held = "%{#{two} | data: %Rexla.Backend{bytes: <<2>>}}"

    assert_each([
      {"Nx.to_number(Nx.exp(Nx.tensor(0, backend: Rexla.Backend)))", 1.0},
      {"Nx.to_list(Nx.negate(Nx.as_type(#{held}, :s8)))", [-2]},
      {"Nx.to_number(Nx.reduce(#{held}, Nx.tensor(1, backend: Nx.BinaryBackend), &Nx.add/2))", 3},
      {~s|inspect(#{held}) =~ "Rexla.Backend"|, true},
      {"Nx.to_number(Rexla.jit(&Nx.add/2).(1, 2))", 3},
      {"Nx.to_number(Rexla.compile(&Nx.add/2, [0, 0]).(1, 2))", 3},
      {"Application.load(:nx); Nx.to_number(Nx.Defn.jit(&Nx.add/2, compiler: Rexla).(1, 2))", 3},
      {"Rexla.cached?(&Nx.add/2, [1, 2])", false},
      {"try do Rexla.jit(&Nx.log/1, check: [:nan]).(-1) rescue e -> e.__struct__ end",
       Rexla.CheckError},
      {"Nx.to_number(elem(Rexla.profile(fn -> Rexla.jit(&Nx.add/2).(1, 2) end), 0))", 3},
      {~s|Rexla.Graph.to_dot(&Nx.tanh/1, [1.0]) =~ "tanh"|, true},
      {~s|Rexla.to_mlir_module(&Nx.tanh/1, [1.0]).mlir_module =~ "tanh"|, true},
      {"Nx.to_number(Rexla.StableHLO.call(Rexla.StableHLO.export(&Nx.add/2, [0, 0]), [1, 2]))",
       3},
      {"""
       defmodule AtCompileTime do
         @sum Nx.to_number(Rexla.jit(&Nx.add/2).(1, 2))
         def sum, do: @sum
       end

       AtCompileTime.sum()
       """, 3}
    ])
  end

  test "an application that cannot start says why" do
    on start(start: false, config: [threads: 0]) do
      :logger.set_primary_config(:level, :none)

      assert_raise RuntimeError, ~r/needs the :rexla application.*expected :threads to be/s, fn ->
        Rexla.Sketch.run([1, 2], &Rexla.Op.add/2)
      end
    end
  end
end

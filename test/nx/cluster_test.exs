defmodule Rexla.ClusterTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Nodes

  @moduletag timeout: Rexla.Test.Vitals.unless_emulated(120_000, 900_000)

  # The nodes find each other through a port mapper of their own, on the loopback interface.
  setup do
    {:ok, socket} = :gen_tcp.listen(0, ip: {127, 0, 0, 1})
    {:ok, port} = :inet.port(socket)
    :gen_tcp.close(socket)
    epmd = Path.join([:code.root_dir(), "erts-#{:erlang.system_info(:version)}", "bin/epmd"])
    command = ~s("$0" -address 127.0.0.1 -port #{port} & read end_of_test; kill $!)
    Port.open({:spawn_executable, "/bin/sh"}, [:stderr_to_stdout, args: ["-c", command, epmd]])

    Rexla.Test.Vitals.until(fn ->
      match?({:ok, _}, :gen_tcp.connect({127, 0, 0, 1}, port, []))
    end)

    cookie = to_charlist(Base.encode16(:rand.bytes(16)))

    args =
      ~w(-start_epmd false -connect_all false -kernel inet_dist_use_interface {127,0,0,1} -setcookie)c ++
        [cookie]

    env = [{~c"ERL_EPMD_PORT", ~c"#{port}"}]
    %{start: &start(name: &1, host: ~c"127.0.0.1", longnames: true, args: args, env: env)}
  end

  test "tensors, functions, executables and exports outlive the node that made them", %{
    start: start
  } do
    [maker, user] = Enum.map([:maker, :user], start)

    on maker do
      x = Nx.tensor([1.0, 2.0], backend: Rexla.Backend)
      weights = Nx.iota({2, 5000}, type: :f32)
      model = &Nx.reduce_max(Nx.dot(&1, weights))

      executable =
        compile([shape({})], fn b, [n] -> repeat(b, n, 100, &Rexla.Op.add(&2, int(&1, 1))) end)

      [[buffer]] = Rexla.Executable.run(executable, [[buffer({[1], {}})]])

      things =
        {x, Rexla.compile(model, [x]), Rexla.jit(model), executable, buffer,
         Rexla.StableHLO.export(model, [x])}

      :erpc.call(:"user@127.0.0.1", :persistent_term, :put, [:things, things])
    end

    :peer.stop(maker)

    on user do
      {x, compiled, jitted, executable, buffer, exported} = :persistent_term.get(:things)
      assert Nx.to_flat_list(Nx.add(x, x)) == [2.0, 4.0]

      for call <- [compiled, compiled, jitted, &Rexla.StableHLO.call(exported, [&1])],
          do: assert(Nx.to_number(call.(x)) == 4999 + 2 * 9999)

      assert [[result]] = Rexla.Executable.run(executable, [[buffer]])
      assert values(result) == [201]
      assert run_with(Rexla.Executable.load(Rexla.Executable.dump(executable)), 0) == [100]
      assert Rexla.StableHLO.mlir_module(exported) =~ "stablehlo.dot_general"
      assert Rexla.Graph.to_dot(executable) =~ "while"
      assert Rexla.Graph.to_dot(exported, jit: false) =~ "dot"
    end
  end

  test "a model on two nodes serves a third, and goes on when one is killed", %{start: start} do
    [client | servers] = Enum.map([:client, :first, :second], start)
    Enum.each(servers, &Process.unlink/1)

    [_all, serving] =
      Regex.run(~r/```elixir\n(# On each node.*?)```/s, File.read!("docs/production.md"))

    for server <- servers do
      on server, serving: serving do
        {{:ok, supervisor}, _binding} = Code.eval_string(serving)
        Process.unlink(supervisor)
        assert Node.connect(:"client@127.0.0.1")
      end
    end

    on client do
      request =
        &Nx.to_flat_list(
          Nx.Serving.batched_run({:distributed, Scorer}, Nx.Batch.stack([Nx.tensor([&1, 1.0])]))
        )

      members = fn -> Enum.uniq(Enum.map(:pg.get_members(Nx.Serving.PG, Scorer), &node/1)) end
      until(fn -> length(members.()) == 2 end)
      for n <- 1..20, do: assert(request.(n) == [2.0 * n + 3])

      # Requests to the first node now stay in flight.
      first = :"first@127.0.0.1"
      :sys.suspend({Scorer, first})
      callers = for n <- 1..40, do: {n, spawn_monitor(fn -> exit({:answer, request.(n)}) end)}

      queued = fn ->
        :erpc.call(first, Process, :info, [
          :erpc.call(first, Process, :whereis, [Scorer]),
          :message_queue_len
        ])
      end

      until(fn -> queued.() != {:message_queue_len, 0} end)
      System.cmd("sh", ["-c", "kill -9 #{:erpc.call(first, System, :pid, [])}"])

      outcomes =
        for {n, {_pid, monitor}} <- callers do
          receive do
            {:DOWN, ^monitor, _, _, {:answer, answer}} ->
              assert(answer == [2.0 * n + 3]) && :answered

            {:DOWN, ^monitor, _, _, {reason, {Nx.Serving, _function, _args}}} ->
              reason
          end
        end

      assert Enum.sort(Enum.uniq(outcomes)) == [:answered, :noconnection]
      until(fn -> members.() == [:"second@127.0.0.1"] end)
      for n <- 1..20, do: assert(request.(n) == [2.0 * n + 3])
    end
  end
end

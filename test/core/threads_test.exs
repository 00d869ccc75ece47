defmodule Rexla.ThreadsTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Nodes

  @moduletag :linux

  defp results(peer) do
    on peer do
      alias Rexla.Op
      add = function([f: 32, f: 32], &Op.add/2)

      evaluate_all([{[3], {}}], fn b, [x] ->
        [wide, square] = [ramp(b, x, {unless_emulated(700, 70), 1100}), ramp(b, x, {1100, 1100})]
        zero = Op.constant_r0(b, 0, {:f, 32})

        [
          total(b, square),
          Op.reduce(wide, zero, add, {0}),
          Op.dot(wide, square, :default),
          Op.dot(ramp(b, x, {2, 1100}), square, :default),
          Op.sort(Op.reshape(square, {1_210_000}), function([f: 32, f: 32], &Op.less/2), 0),
          Op.fft(Op.convert_element_type(wide, {:c, 64}), 1100)
        ]
      end)
      |> Enum.map(&:erlang.md5(:erlang.term_to_binary(&1)))
    end
  end

  test "the setting gives the number of threads, and changes no bit" do
    [one, two, eight] =
      for threads <- [1, 2, 8] do
        peer = start(config: [threads: threads])
        results = results(peer)
        workers = on(peer, do: Enum.count(engine_threads(), &(elem(&1, 0) =~ ~r/^rexla-\d/)))
        assert on(peer, do: Rexla.Native.most_at_once()) in 1..threads
        assert workers == threads
        results
      end

    assert one == two and two == eight
  end

  test "idle threads go to sleep" do
    peer = start(config: [threads: 8])
    results(peer)

    on peer do
      # Each of its turns at a processor adds to a thread's time.
      workers = fn -> Enum.filter(engine_threads(), &(elem(&1, 0) =~ ~r/^rexla-\d/)) end

      until(fn ->
        before = workers.()
        Process.sleep(300)
        workers.() == before
      end)

      assert length(workers.()) == 8
    end
  end

  # A folder stands in for the cgroup, in a mount namespace that only the peer sees.
  @tag :namespaces
  @tag :tmp_dir
  test "threads and memory follow the cgroup", %{tmp_dir: folder} do
    files = [
      "cgroup.controllers": "cpu memory",
      "cpu.max": "100000 100000",
      "memory.max": "1000000000",
      "memory.current": "0",
      "memory.stat": "anon 0"
    ]

    for {name, text} <- files, do: File.write!("#{folder}/#{name}", text <> "\n")
    File.write!("#{folder}/membership", "0::/\n")

    mounts =
      ~s(mount --bind "$CGROUP" /sys/fs/cgroup && mount --bind "$CGROUP/membership" /proc/$$/cgroup)

    peer =
      start(
        shell: ~s(exec unshare -Urm sh -c '#{mounts} && exec "$@"' sh "$@"),
        env: [{~c"CGROUP", to_charlist(folder)}]
      )

    assert on(peer, do: {elem(Rexla.Native.host(), 1), Rexla.memory().limit}) == {1, 800_000_000}
  end
end

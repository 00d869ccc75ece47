defmodule Rexla.ReloadTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Nodes

  # As `recompile` does in IEx.
  test "what was compiled still runs after the modules are purged and loaded again" do
    on start(), nx?: Code.ensure_loaded?(Nx) do
      dims = unless_emulated({1500, 1500}, {200, 200})

      product = fn b, [x] ->
        total(b, Rexla.Op.dot(ramp(b, x, dims), ramp(b, x, dims), :default))
      end

      executable = compile([shape({})], product)

      eager = fn ->
        nx? and Nx.to_number(Nx.exp(Nx.tensor(1.0, backend: Rexla.Backend)))
      end

      jitted = fn ->
        nx? and Nx.to_number(Rexla.jit_apply(&Nx.exp/1, [1.0]))
      end

      results = fn ->
        {run_with(executable, 1), run_with(compile([shape({})], product), 1), eager.(), jitted.()}
      end

      before = results.()

      for _reload <- 1..3 do
        spawn(fn -> run_with(executable, 1) end)
        Process.sleep(10)

        for module <- Application.spec(:rexla, :modules), module != Rexla.Application do
          :code.purge(module)
          :code.delete(module)
          :code.purge(module)
        end

        :erlang.garbage_collect()
        assert results.() == before
      end
    end
  end
end

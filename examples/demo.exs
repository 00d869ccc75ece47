# Trains a small network twice: built op by op, and written in defn where Nx is present.

Code.require_file("demo/task.exs", __DIR__)
Code.require_file("demo/with_ops.exs", __DIR__)
Demo.Task.train("Rexla.Op", "op.svg", Demo.WithOps)

if Code.ensure_loaded?(Rexla.Backend) do
  Code.require_file("demo/with_defn.exs", __DIR__)
  Demo.Task.train("defn", "defn.svg", Demo.WithDefn)
else
  IO.puts("Nx is not available, so the Nx parts did not run.")
end

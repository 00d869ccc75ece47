Code.require_file("../support/graphs.exs", __DIR__)
Code.require_file("../support/peer.exs", __DIR__)
jax? = Rexla.Test.Peer.available?()

System.at_exit(fn _status ->
  unless jax?, do: IO.puts("JAX is not available, so the tests against XLA did not run.")

  case Application.spec(:nx, :vsn) do
    nil -> IO.puts("Nx is not available, so the Nx tests did not run.")
    version -> IO.puts("The Nx tests ran, on Nx #{version}.")
  end
end)

ExUnit.start(exclude: if(jax?, do: [], else: [:jax]))

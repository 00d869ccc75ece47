Code.require_file("../support/graphs.exs", __DIR__)

System.at_exit(fn _status ->
  case Application.spec(:nx, :vsn) do
    nil -> IO.puts("Nx is not available, so the Nx tests did not run.")
    version -> IO.puts("The Nx tests ran, on Nx #{version}.")
  end
end)

ExUnit.start()

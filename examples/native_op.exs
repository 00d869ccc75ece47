# Puts a function of the C library into a compiled function, with a gradient. It needs `cc`.
#
#     elixir examples/native_op.exs

Code.require_file("support/setup.exs", __DIR__)

# A project would build this with elixir_make, or write it in Rust with Rustler.
File.mkdir_p!("out")
linking = if :os.type() == {:unix, :darwin}, do: ~w(-undefined dynamic_lookup), else: []
headers = "-I#{:code.root_dir()}/erts-#{:erlang.system_info(:version)}/include"
source = Path.join(__DIR__, "support/bessel.c")

{_output, 0} =
  System.cmd(
    System.get_env("CC", "cc"),
    [headers, source | ~w(-O2 -shared -fPIC -lm -o out/bessel.so)] ++ linking
  )

defmodule Bessel.Native do
  def load, do: :erlang.load_nif(~c"out/bessel", 0)
  def bessel(_order, _floats), do: :erlang.nif_error(:not_loaded)
end

defmodule Bessel do
  import Nx.Defn

  defn j0(x), do: custom_grad(j(x, 0), [x], fn gradient -> [-gradient * j(x, 1)] end)

  deftransformp j(x, order) do
    x = Nx.as_type(x, :f32)

    Nx.runtime_call(Nx.to_template(x), x, [order: order], fn x, options ->
      options[:order]
      |> Bessel.Native.bessel(Nx.to_binary(x))
      |> Nx.from_binary(:f32, backend: Rexla.Backend)
      |> Nx.reshape(x)
    end)
  end
end

:ok = Bessel.Native.load()
x = Nx.tensor([0.0, 1.0, 2.4048])
both = Rexla.jit(&{Bessel.j0(&1), Nx.Defn.grad(&1, fn x -> Nx.sum(Bessel.j0(x)) end)})
{values, slopes} = both.(x)

show = &inspect(for number <- Nx.to_list(&1), do: Float.round(number, 4) + 0.0)
IO.puts("J0 of #{show.(x)}: #{show.(values)}")
IO.puts("Its slopes: #{show.(slopes)}")

defmodule Rexla.JaxProgramsTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Peer

  alias Rexla.{Arrays, Client, Computation, Executable}

  @moduletag :jax
  @folder "tmp/jax_programs"
  @programs for [_, name] <-
                  Regex.scan(~r/^@program.*\ndef (\w+)/m, File.read!("test/interop/programs.py")),
                do: name

  setup_all do
    File.rm_rf!(@folder)
    File.mkdir_p!(@folder)
    python(["test/interop/peer.py", "write", @folder])
    :ok
  end

  for name <- @programs, form <- ~w(mlir mlirbc export hlo optimised) do
    test "#{name} as #{form} gives what XLA does" do
      base = Path.join(@folder, unquote(name))
      computation = Computation.parse!(File.read!("#{base}.#{unquote(form)}"))

      executable =
        Computation.compile(computation, Client.fetch!(:host), computation.parameter_shapes)

      [results] = Executable.run(executable, [arrays("#{base}.in.npz")])

      assert_alike(
        Enum.map(results, &Arrays.from_device/1),
        arrays("#{base}.out.npz"),
        2.0e-5,
        base
      )
    end
  end
end

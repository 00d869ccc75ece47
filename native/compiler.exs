defmodule Mix.Tasks.Compile.RexlaNif do
  @moduledoc false
  # Builds the NIF with cargo, always in release mode, and puts it in the application's `priv`.

  use Mix.Task.Compiler

  @workspace Path.dirname(__DIR__)

  @impl true
  def run(_args) do
    cargo =
      System.find_executable("cargo") ||
        Mix.raise("Rexla needs cargo to build its engine. Install Rust from https://rustup.rs")

    target = Path.expand(System.get_env("CARGO_TARGET_DIR", "target"), @workspace)
    {built, installed} = library_names(:os.type())
    built = Path.join([target, "release", built])

    unless File.exists?(built), do: Mix.shell().info("Compiling Rexla's engine (a few minutes)")
    arguments = ~w(build --quiet --locked --release --package rexla-nif --target-dir) ++ [target]

    case System.cmd(cargo, arguments, cd: @workspace) do
      {_output, 0} -> install(built, Path.join([Mix.Project.app_path(), "priv", installed]))
      {_output, status} -> Mix.raise("cargo could not build Rexla's engine (status #{status})")
    end
  end

  defp library_names({:win32, _}), do: {"rexla_nif.dll", "rexla_nif.dll"}
  defp library_names({:unix, :darwin}), do: {"librexla_nif.dylib", "rexla_nif.so"}
  defp library_names({:unix, _}), do: {"librexla_nif.so", "rexla_nif.so"}

  defp install(built, installed) do
    if File.read(installed) == File.read(built) do
      {:noop, []}
    else
      # Writing over a library that a running VM has mapped would crash that VM.
      File.mkdir_p!(Path.dirname(installed))
      File.cp!(built, installed <> ".new")
      File.rename!(installed <> ".new", installed)
      {:ok, []}
    end
  end
end

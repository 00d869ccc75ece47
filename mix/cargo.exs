defmodule Rexla.Build.Cargo do
  @moduledoc false
  # Builds the NIF from source, always in release mode.

  alias Rexla.Build.Target

  @doc "Gives the library's path."
  @spec build!(Path.t(), Target.t()) :: Path.t()
  def build!(root, target) do
    cargo = find!(root)
    folder = Path.expand(System.get_env("CARGO_TARGET_DIR", "target"), root)
    triple = if target.cross?, do: [target.triple], else: []

    arguments =
      ~w(rustc --locked --release --lib --package rexla-nif --color never --target-dir) ++
        [folder | Enum.map(triple, &"--target=#{&1}")] ++ ["--" | target.link_options]

    options = [:exit_status, :stderr_to_stdout, :binary, :hide, line: 4096, env: env(target)]
    port = Port.open({:spawn_executable, cargo}, [args: arguments, cd: root] ++ options)

    case relay(port, []) do
      {0, _lines} -> Path.join([folder | triple] ++ ["release", Target.library_name(target)])
      {_status, lines} -> Mix.raise(explain(lines, target))
    end
  end

  defp find!(root) do
    manifest = File.read!(Path.join(root, "Cargo.toml"))
    [_line, oldest] = Regex.run(~r/^rust-version = "(.+)"/m, manifest)
    needs = "Rexla needs Rust #{oldest} or later to build its engine"

    cargo =
      System.find_executable("cargo") || Mix.raise("#{needs}: install it from https://rustup.rs")

    {output, _status} = System.cmd(cargo, ["--version"], cd: root, stderr_to_stdout: true)

    case Regex.run(~r/^cargo (\d+\.\d+\.\d+)/m, output) do
      nil ->
        Mix.raise("#{needs}, but cargo does not run: try `rustup default stable`")

      [_line, found] ->
        if Version.match?(found, ">= #{oldest}.0"),
          do: cargo,
          else: Mix.raise("#{needs}, but cargo is #{found}: run `rustup update`")
    end
  end

  # For musl, Rust links the C library statically by default, and then makes no shared library.
  defp env(%Target{triple: triple}) do
    if triple =~ "musl",
      do: [{~c"RUSTFLAGS", ~c"#{System.get_env("RUSTFLAGS")} -Ctarget-feature=-crt-static"}],
      else: []
  end

  # Shows cargo's progress, and any wait for its lock. With nothing to do, it shows nothing.
  defp relay(port, lines) do
    receive do
      {^port, {:exit_status, status}} ->
        {status, lines}

      {^port, {:data, {_ending, "    Finished" <> _time}}} ->
        relay(port, lines)

      {^port, {:data, {_ending, line}}} ->
        if lines == [], do: Mix.shell().info("Building Rexla's engine, which can take minutes")
        Mix.shell().info(String.replace_invalid(line))
        relay(port, [line | lines])
    end
  end

  defp explain(lines, %Target{triple: triple}) do
    said? = fn text -> Enum.any?(lines, &String.contains?(&1, text)) end

    cond do
      said?.("target may not be installed") ->
        "Rexla is being built for #{triple}: run `rustup target add #{triple}`"

      said?.("error: linker `") ->
        "Rust found no linker for #{triple}: install a C compiler, such as gcc, for it"

      true ->
        "cargo could not build Rexla's engine, for the reasons above"
    end
  end
end

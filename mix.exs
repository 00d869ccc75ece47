Code.require_file("mix/compiler.exs", __DIR__)

defmodule Rexla.MixProject do
  use Mix.Project

  @compile {:no_warn_undefined, Rexla.Build.Download}

  # Used by examples and benchmarks when they are installed.
  @companions [:axon, :bumblebee, :kino]

  def project do
    nx = nx_source()
    parts = if nx == :none, do: ["core"], else: ["core", "nx"]

    [
      app: :rexla,
      version: "0.1.0",
      description: "A tensor compiler for Elixir: an Nx backend and defn compiler for the CPU",
      elixir: "~> 1.17",
      nx_source: nx,
      deps: deps(nx),
      package: package(),
      name: "Rexla",
      docs: docs(),
      build_path: "_build/nx_#{nx}",
      # Mix leaves Erlang's own folder out when it consolidates, which would hide implementations.
      consolidate_protocols:
        not Enum.any?(installed_applications(nx), &installed_in?(:code.lib_dir(), &1)),
      compilers: [:rexla_nif | Mix.compilers()],
      elixirc_paths: Enum.map(parts, &"lib/#{&1}"),
      test_paths: Enum.map(parts, &"test/#{&1}")
    ]
  end

  def application do
    [
      mod: {Rexla.Application, []},
      extra_applications: [:logger | installed_applications(nx_source())],
      env: [cache_size: 2048, add_backend_on_inspect: true]
    ]
  end

  def cli, do: [preferred_envs: [docs: :docs, "hex.publish": :docs]]

  @doc "What cargo reads to build the NIF."
  def engine_files do
    ~w(Cargo.toml Cargo.lock native/*/Cargo.toml native/*/build.rs native/*/src/**/*.rs) ++
      ~w(native/viz/viewer/*.{js,css,html} native/viz/viewer/vendor/*)
  end

  defp deps(:hex) do
    ex_doc = if Mix.env() == :docs, do: [{:ex_doc, "~> 0.38", only: :docs}], else: []
    [{:nx, ">= 0.12.1 and < 0.14.0"} | ex_doc]
  end

  defp deps(_source), do: []

  # Each pattern matches only files. Hex refuses one that matches nothing.
  defp package do
    own = ~w(README.md CONTRIBUTING.md LICENSE NOTICE mix.exs mix/*.exs lib/**/*.ex docs/**/*.*)

    prebuilt =
      if File.dir?(Path.join(__DIR__, "prebuilt")), do: ["prebuilt/*/checksums"], else: []

    [licenses: ["Apache-2.0"], links: %{}, files: own ++ engine_files() ++ prebuilt]
  end

  defp docs do
    guides =
      ~w(installing from-exla language-models building-graphs stablehlo pictures production)

    [
      main: "readme",
      extras:
        ["README.md", "docs/tour.livemd"] ++
          Enum.map(guides ++ ~w(numerics performance examples architecture), &"docs/#{&1}.md") ++
          ["CONTRIBUTING.md", "LICENSE", "NOTICE"],
      assets: %{"docs/pictures" => "pictures", "docs" => "docs"},
      groups_for_modules: [
        Nx: [Rexla, Rexla.Backend, Rexla.Memory],
        "Language models": [Rexla.Quantization, Rexla.GGUF, Rexla.GGUF.Tensor],
        StableHLO: [Rexla.StableHLO, Rexla.StableHLO.Export],
        "Pictures and profiles": [Rexla.Graph, Rexla.Profile],
        "Building graphs": [Rexla.Builder, Rexla.Op, Rexla.Lib, Rexla.Shape, Rexla.Sketch],
        "Running graphs":
          [Rexla.Computation, Rexla.Executable, Rexla.Client] ++
            [Rexla.BinaryBuffer, Rexla.DeviceBuffer],
        Errors: [Rexla.CheckError, Rexla.GGUF.Error, Rexla.ParseError, Rexla.TimeoutError]
      ]
    ]
  end

  # Listing an installed application keeps it on the code path and consolidates its protocols.
  defp installed_applications(:installed) do
    [
      :nx,
      :telemetry | if(Mix.env() == :prod, do: [], else: Enum.filter(@companions, &installed?/1))
    ]
  end

  defp installed_applications(_source), do: []

  defp nx_source do
    case System.get_env("REXLA_NX", "") do
      "" -> detect_nx_source()
      source when source in ["installed", "hex", "none"] -> String.to_atom(source)
      other -> Mix.raise("REXLA_NX must be installed, hex or none, got: #{inspect(other)}")
    end
  end

  defp detect_nx_source do
    cond do
      installed?(:nx) -> :installed
      Code.ensure_loaded?(Hex) or hex_can_be_had?() -> :hex
      true -> :none
    end
  end

  # Mix offers to install Hex for a dependency that needs it. Rexla asks for Nx whether or not another
  # has yet, so that its dependencies are the same on the next run.
  defp hex_can_be_had? do
    if Mix.Project.get() not in [nil, __MODULE__] and :persistent_term.get(__MODULE__, nil) == nil do
      Code.require_file("mix/download.exs", __DIR__)
      :persistent_term.put(__MODULE__, Rexla.Build.Download.hex_is_reachable?(System.get_env()))
    end

    :persistent_term.get(__MODULE__, false)
  end

  # Asking whether Nx loads would also find a parent project's build of it.
  defp installed?(app) do
    separator = if match?({:win32, _}, :os.type()), do: ";", else: ":"
    erl_libs = String.split(System.get_env("ERL_LIBS", ""), separator, trim: true)

    Enum.any?([:code.lib_dir() | erl_libs], &installed_in?(&1, app))
  end

  defp installed_in?(folder, app) do
    case File.ls(folder) do
      {:ok, names} -> Enum.any?(names, &File.exists?(Path.join([folder, &1, "ebin/#{app}.app"])))
      {:error, _reason} -> false
    end
  end
end

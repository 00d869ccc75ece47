for file <- ~w(target cargo prebuilt), do: Code.require_file("../../mix/#{file}.exs", __DIR__)

defmodule Rexla.BuildTest do
  # Changes PATH.
  use ExUnit.Case, async: false

  import ExUnit.CaptureIO

  alias Rexla.Build.{Cargo, Prebuilt, Target}
  alias Rexla.Test.Environment

  @moduletag :tmp_dir
  @host "x86_64-pc-linux-gnu"

  describe "the target" do
    test "is the host's, whatever compiler is set" do
      for {host, triple} <- [
            {@host, "x86_64-unknown-linux-gnu"},
            {"aarch64-alpine-linux-musl", "aarch64-unknown-linux-musl"},
            {"x86_64-suse-linux", "x86_64-unknown-linux-gnu"},
            {"aarch64-apple-darwin24.1.0", "aarch64-apple-darwin"},
            {"amd64-portbld-freebsd14.1", "x86_64-unknown-freebsd"},
            {"win32", "x86_64-pc-windows-msvc"}
          ] do
        assert Target.new(%{"CC" => "clang", "TARGET_ARCH" => ""}, host) == %Target{
                 triple: triple
               }
      end
    end

    test "is the one that Nerves describes" do
      for {arch, cpu, abi, triple} <- [
            {"aarch64", "cortex_a72", "gnu", "aarch64-unknown-linux-gnu"},
            {"arm", "cortex_a7", "gnueabihf", "armv7-unknown-linux-gnueabihf"},
            {"arm", "arm1176jzf_s", "gnueabihf", "arm-unknown-linux-gnueabihf"},
            {"riscv64", "baseline_rv64", "gnu", "riscv64gc-unknown-linux-gnu"},
            {"x86_64", "x86_64", "musl", "x86_64-unknown-linux-musl"}
          ] do
        env = %{
          "TARGET_ARCH" => arch,
          "TARGET_CPU" => cpu,
          "TARGET_OS" => "linux",
          "TARGET_ABI" => abi
        }

        assert Target.new(env, "win32") == %Target{triple: triple, cross?: true}
      end

      assert Target.new(%{"CROSSCOMPILE" => "/sdk/bin/armv6-nerves-linux-gnueabihf"}).triple ==
               "arm-unknown-linux-gnueabihf"
    end

    test "is linked by its own compiler, unless cargo has been given one" do
      env = %{"CARGO_BUILD_TARGET" => "a-b", "CC" => "a-gcc -m64", "LDFLAGS" => "--sysroot=/sdk"}

      assert Target.new(env).link_options ==
               ["-Clinker=a-gcc", "-Clink-arg=-m64", "-Clink-arg=--sysroot=/sdk"]

      assert Target.new(Map.put(env, "CARGO_TARGET_A_B_LINKER", "ld")).link_options == []
    end
  end

  describe "a build from source" do
    setup %{tmp_dir: folder} do
      Environment.put(%{"PATH" => folder, "CARGO_TARGET_DIR" => folder, "RUSTFLAGS" => nil})
      File.write!("#{folder}/Cargo.toml", ~s(rust-version = "1.95"\n))
    end

    defp install_cargo(folder, version, build \\ "") do
      script = ~s(if [ "$1" = --version ]; then echo "#{version}"; else #{build}\n:; fi)
      File.write!("#{folder}/cargo", "#!/bin/sh\n#{script}\n")
      File.chmod!("#{folder}/cargo", 0o755)
    end

    defp refusal(folder, env \\ %{}) do
      build = fn -> Cargo.build!(folder, Target.new(env, @host)) end
      elem(with_io(fn -> assert_raise(Mix.Error, build).message end), 0)
    end

    test "names the cure for what is missing", %{tmp_dir: folder} do
      needs = "Rexla needs Rust 1.95 or later to build its engine"
      assert refusal(folder) == "#{needs}: install it from https://rustup.rs"

      install_cargo(folder, "cargo 1.100.0-nightly", "echo target may not be installed; exit 1")
      assert refusal(folder, %{"CARGO_BUILD_TARGET" => "a-b"}) =~ "run `rustup target add a-b`"

      install_cargo(folder, "cargo 1.94.1 (abc 2026-01-15)")
      assert refusal(folder) == "#{needs}, but cargo is 1.94.1: run `rustup update`"

      install_cargo(folder, "error: rustup could not choose a version")
      assert refusal(folder) =~ "rustup default stable"
    end

    test "shows progress only when there is work", %{tmp_dir: folder} do
      build = fn env -> with_io(fn -> Cargo.build!(folder, Target.new(env, @host)) end) end
      install_cargo(folder, "cargo 1.95.0", "echo '    Finished `release`'")
      assert build.(%{}) == {"#{folder}/release/librexla_nif.so", ""}

      install_cargo(folder, "cargo 1.95.0", ~s(echo "$RUSTFLAGS $*"))
      {library, output} = build.(%{"CROSSCOMPILE" => "x86_64-nerves-linux-musl", "CC" => "x-gcc"})
      assert library == "#{folder}/x86_64-unknown-linux-musl/release/librexla_nif.so"
      assert output =~ ~r/^Building.*-crt-static .* --target=\S+-musl -- -Clinker=x-gcc$/s
    end
  end

  describe "a prebuilt library" do
    setup %{tmp_dir: folder} do
      target = Target.new(%{}, @host)

      store = fn contents ->
        File.write!("#{folder}/built", contents)
        Path.join(Prebuilt.store!(folder, target, "#{folder}/built"), "rexla_nif.so")
      end

      File.write!("#{folder}/Cargo.lock", "as built")
      {:ok, store: store, find: fn -> Prebuilt.find!(folder, target) end}
    end

    test "serves only its own target and sources", %{tmp_dir: folder, store: store, find: find} do
      assert find.() == nil
      assert store.("code") == find.()
      assert Prebuilt.find!(folder, Target.new(%{}, "aarch64-pc-linux-gnu")) == nil
      File.write!("#{folder}/Cargo.lock", "changed")
      assert find.() == nil
    end

    test "is refused when it or its checksums are damaged", %{store: store, find: find} do
      for file <- ["rexla_nif.so", "checksums"] do
        File.write!(Path.join(Path.dirname(store.("code")), file), "{other")
        assert_raise Mix.Error, ~r/does not match its checksum.*REXLA_BUILD=source/, find
      end
    end

    @tag :glibc
    test "is passed over if it needs a newer C library", %{store: store, find: find} do
      assert store.("GLIBC_2.2.5 GLIBC_2.17") == find.()
      store.("GLIBC_2.17 GLIBC_2.999")
      assert find.() == nil
    end
  end

  @tag :glibc
  test "the library needs only the C library, and is under 25 MB" do
    library = Application.app_dir(:rexla, "priv/rexla_nif.so")
    {needed, 0} = System.cmd("ldd", [library])

    names =
      for line <- String.split(needed, "\n", trim: true),
          do: Path.basename(hd(String.split(line)))

    assert "libc.so.6" in names

    assert Enum.reject(names, &(&1 =~ ~r/^(linux-vdso|ld-linux|lib(c|m|dl|rt|util|pthread)\.)/)) ==
             []

    assert File.stat!(library).size < 25_000_000
  end
end

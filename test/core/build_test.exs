for file <- ~w(target cargo download prebuilt),
    do: Code.require_file("../../mix/#{file}.exs", __DIR__)

defmodule Rexla.BuildTest do
  # Changes PATH.
  use ExUnit.Case, async: false

  import ExUnit.CaptureIO

  alias Rexla.Build.{Cargo, Download, Prebuilt, Target}
  alias Rexla.Test.{Environment, Server}

  @moduletag :tmp_dir
  @host "x86_64-pc-linux-gnu"

  test "Hex can be had if its list of releases can, unless Mix is offline" do
    Environment.put(%{"no_proxy" => "*"})
    mirror = %{"HEX_BUILDS_URL" => Server.start(fn _target -> Server.response("2.2.1") end)}
    refute Download.hex_is_reachable?(Map.put(mirror, "HEX_OFFLINE", "1"))
    refute_received {:requested, _target}
    assert Download.hex_is_reachable?(mirror)
    assert_received {:requested, "/installs/hex.csv"}

    refusing = Server.start(fn _target -> "HTTP/1.1 403 No\r\ncontent-length: 0\r\n\r\n" end)
    refute Download.hex_is_reachable?(%{"HEX_BUILDS_URL" => refusing})
  end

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

    test "shows progress only when there is work, and takes the path from cargo", %{
      tmp_dir: folder
    } do
      build = fn env ->
        with_io(fn -> Cargo.build!(folder, Target.new(env, @host), "it must") end)
      end

      made =
        ~s(echo '{"reason":"compiler-artifact","filenames":["a/rexla_nif.dll.lib","a/rexla_nif.dll"]}')

      install_cargo(folder, "cargo 1.95.0", "#{made}; echo '    Finished `release`'")
      assert build.(%{}) == {"a/rexla_nif.dll", ""}

      install_cargo(folder, "cargo 1.95.0", ~s(#{made}; echo "$RUSTFLAGS $*"))

      {_library, output} =
        build.(%{"CROSSCOMPILE" => "x86_64-nerves-linux-musl", "CC" => "x-gcc"})

      assert output =~
               ~r/^Building.*, since it must\n.*-crt-static .* --target=\S+-musl -- -Clinker=x-gcc$/s

      install_cargo(folder, "cargo 1.95.0")
      assert refusal(folder) =~ "cargo built no shared library"
    end
  end

  describe "a prebuilt library" do
    setup %{tmp_dir: folder} do
      target = Target.new(%{}, @host)

      store = fn contents ->
        File.write!("#{folder}/built", contents)
        Path.join(Prebuilt.store!(folder, target, "#{folder}/built"), "rexla_nif.so")
      end

      File.write!("#{folder}/Cargo.lock", "as\nbuilt")
      {:ok, store: store, find: fn -> Prebuilt.find!(folder, target) end}
    end

    test "serves only its own target and sources", %{tmp_dir: folder, store: store, find: find} do
      assert find.() == {:build, "it has no prebuilt NIF for x86_64-unknown-linux-gnu"}
      assert {:ok, store.("code")} == find.()
      assert {:build, _none} = Prebuilt.find!(folder, Target.new(%{}, "aarch64-pc-linux-gnu"))
      File.write!("#{folder}/Cargo.lock", "changed")
      assert {:build, "its sources have changed" <> _} = find.()
    end

    test "is not put off by dotfiles or by Windows's line ends", %{
      tmp_dir: folder,
      store: store,
      find: find
    } do
      library = store.("code")
      File.write!("#{folder}/Cargo.lock", "as\r\nbuilt")
      File.mkdir_p!("#{folder}/native/nif/src")
      File.write!("#{folder}/native/nif/src/._lib.rs", "")
      assert find.() == {:ok, library}
    end

    test "is refused when it or its checksums are damaged", %{store: store, find: find} do
      for file <- ["rexla_nif.so", "checksums"] do
        File.write!(Path.join(Path.dirname(store.("code")), file), "{other")
        assert_raise Mix.Error, ~r/does not match its checksum.*REXLA_BUILD=source/, find
      end
    end

    @tag :glibc
    test "is passed over if it needs a newer C library", %{store: store, find: find} do
      assert {:ok, store.("GLIBC_2.2.5 GLIBC_2.17")} == find.()
      store.("GLIBC_2.17 GLIBC_2.999")
      assert find.() == {:build, "the prebuilt NIF needs a newer glibc"}
    end
  end

  describe "a library that is downloaded" do
    setup %{tmp_dir: folder} do
      proxies =
        for name <- ~w(http_proxy https_proxy no_proxy),
            own <- [name, String.upcase(name)],
            do: own

      Environment.put(
        Map.put(Map.from_keys(["REXLA_PREBUILT_URL" | proxies], nil), "XDG_CACHE_HOME", folder)
      )

      target = Target.new(%{}, @host)
      File.write!("#{folder}/built", "code")
      stored = Prebuilt.store!(folder, target, "#{folder}/built", "licences")
      File.rm!("#{stored}/rexla_nif.so")

      find = fn url ->
        System.put_env("REXLA_PREBUILT_URL", url)
        Prebuilt.find!(folder, target)
      end

      {:ok, find: find, archive: File.read!("#{stored}/rexla_nif-#{target.triple}.tar.gz")}
    end

    test "is cached with its notices, and fetched again if that is damaged", %{
      find: find,
      archive: archive
    } do
      url = Server.start(fn _target -> Server.response(archive) end)
      assert {:ok, library} = find.("#{url}/v1/")
      assert_received {:requested, "/v1/rexla_nif-x86_64-unknown-linux-gnu.tar.gz"}
      assert File.read!(Path.join(Path.dirname(library), "NOTICES")) == "licences"
      assert find.(url) == {:ok, library}
      refute_received {:requested, _target}
      File.write!(library, "co")
      assert {find.(url), File.read!(library)} == {{:ok, library}, "code"}
    end

    @tag :capture_log
    test "gives way to cargo, with the reason", %{find: find, archive: archive} do
      missing =
        Server.start(fn _target -> "HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n" end)

      cut =
        Server.start(fn _target ->
          Server.response(binary_part(archive, 0, 9), byte_size(archive))
        end)

      untrusted = Server.start(fn _target -> Server.response(archive) end, tls: true)

      for {url, cause} <- [
            {"", "REXLA_PREBUILT_URL does not say"},
            {"nowhere", "could not be downloaded"},
            {missing, "status 404"},
            {cut, "could not be downloaded"},
            {untrusted, ~r/unknown_ca|cacerts/}
          ] do
        assert {:build, reason} = find.(url)
        assert reason =~ cause
      end
    end

    test "stops the build if its checksum is wrong", %{
      tmp_dir: folder,
      find: find,
      archive: archive
    } do
      url = Server.start(fn _target -> Server.response(binary_part(archive, 0, 40)) end)
      assert_raise Mix.Error, ~r/^http.*tar.gz does not match its checksum/, fn -> find.(url) end
      refute File.exists?("#{folder}/rexla")
    end

    test "goes through a proxy, unless its host is exempt", %{find: find, archive: archive} do
      direct =
        Server.start(fn _target -> "HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n" end)

      proxy = Server.start(fn _target -> Server.response(archive) end)
      System.put_env(%{"HTTP_PROXY" => proxy, "no_proxy" => "example.org, localhost"})
      assert {:build, reason} = find.(direct)
      assert reason =~ "status 403"
      System.put_env("no_proxy", "host")
      assert {:ok, _library} = find.(direct)
    end
  end

  @tag :glibc
  test "the library needs only the C library, and is under 25 MB" do
    library = Application.app_dir(:rexla, "priv/rexla_nif.so")
    {section, 0} = System.cmd("readelf", ["--dynamic", library])
    names = List.flatten(Regex.scan(~r/\(NEEDED\).*\[(.+)\]/, section, capture: :all_but_first))
    assert "libc.so.6" in names

    assert Enum.reject(names, &(&1 =~ ~r/^(ld-linux|lib(c|m|dl|rt|util|pthread)\.)/)) ==
             []

    assert File.stat!(library).size < 25_000_000
  end
end

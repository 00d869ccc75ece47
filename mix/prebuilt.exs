defmodule Rexla.Build.Prebuilt do
  @moduledoc false
  # A package has `prebuilt/TRIPLE/checksums` for each target, and the library is beside it or is
  # downloaded. One checksum is of the sources it was built from, so a change to them is never ignored.

  @compile {:no_warn_undefined, :crypto}

  alias Rexla.Build.{Download, Target}

  @doc "The library for a target, or why cargo must build it. Raises if it is damaged."
  @spec find!(Path.t(), Target.t()) :: {:ok, Path.t()} | {:build, String.t()}
  def find!(root, target) do
    library = Path.join(folder(root, target), Target.nif_name(target))

    with {:ok, manifest} <- manifest!(root, target, library),
         {:ok, library} <-
           if(File.exists?(library), do: {:ok, library}, else: cached!(manifest, target)) do
      bytes = File.read!(library)
      if digest(bytes) != manifest.library, do: damaged!(library)

      if loads?(bytes, target),
        do: {:ok, library},
        else: {:build, "the prebuilt NIF needs a newer glibc"}
    end
  end

  @doc """
  Keeps a library that was built from the sources as they are now, with an archive of it and its
  notices, which is to be published under `REXLA_PREBUILT_URL`. Gives its folder.
  """
  @spec store!(Path.t(), Target.t(), Path.t(), iodata) :: Path.t()
  def store!(root, target, built, notices \\ "") do
    {folder, bytes} = {folder(root, target), File.read!(built)}
    files = [{~c"#{Target.nif_name(target)}", bytes}, {~c"NOTICES", IO.iodata_to_binary(notices)}]
    archive = Path.join(folder, archive_name(target))
    File.mkdir_p!(folder)
    for {name, contents} <- files, do: File.write!(Path.join(folder, name), contents)
    :ok = :erl_tar.create(archive, files, [:compressed])

    manifest = [
      library: digest(bytes),
      sources: sources_digest(root),
      archive: digest(File.read!(archive)),
      url: System.get_env("REXLA_PREBUILT_URL", "")
    ]

    File.write!(
      Path.join(folder, "checksums"),
      Enum.map(manifest, &:io_lib.format("~0p.~n", [&1]))
    )

    folder
  end

  defp folder(root, target), do: Path.join([root, "prebuilt", target.triple])

  defp archive_name(target), do: "rexla_nif-#{target.triple}.tar.gz"

  defp manifest!(root, target, library) do
    path = Path.join(folder(root, target), "checksums")

    case {:file.consult(path), File.exists?(library)} do
      {{:ok, [{:library, _}, {:sources, sources} | _] = manifest}, _here?} ->
        if sources == sources_digest(root),
          do: {:ok, Map.new(manifest)},
          else: {:build, "its sources have changed since the prebuilt NIF was made"}

      {{:error, :enoent}, false} ->
        {:build, "it has no prebuilt NIF for #{target.triple}"}

      _unreadable ->
        damaged!(library)
    end
  end

  defp cached!(manifest, target) do
    cache = System.get_env("XDG_CACHE_HOME") || Path.expand("~/.cache")
    library = Path.join([cache, "rexla/prebuilt", manifest.library, Target.nif_name(target)])
    base = System.get_env("REXLA_PREBUILT_URL", Map.get(manifest, :url, ""))

    cond do
      File.exists?(library) and digest(File.read!(library)) == manifest.library ->
        {:ok, library}

      base == "" ->
        {:build, "REXLA_PREBUILT_URL does not say where to download the prebuilt NIF"}

      true ->
        download!("#{String.trim_trailing(base, "/")}/#{archive_name(target)}", manifest, library)
    end
  end

  defp download!(url, manifest, library) do
    shown = URI.to_string(%{URI.parse(url) | userinfo: nil})

    case Download.get(url) do
      {:ok, archive} ->
        if digest(archive) != manifest[:archive], do: damaged!(shown)
        {:ok, files} = :erl_tar.extract({:binary, archive}, [:compressed, :memory])
        File.mkdir_p!(Path.dirname(library))

        # Another build may read the cache meanwhile.
        for {name, contents} <- files, path = Path.join(Path.dirname(library), name) do
          File.write!("#{path}.#{System.pid()}", contents)
          File.rename!("#{path}.#{System.pid()}", path)
        end

        {:ok, library}

      {:error, reason} ->
        {:build, "#{shown} could not be downloaded (#{reason})"}
    end
  end

  @spec damaged!(String.t()) :: no_return
  defp damaged!(file) do
    Mix.raise(
      "#{file} does not match its checksum: fetch Rexla again, " <>
        "or set REXLA_BUILD=source to build it with cargo"
    )
  end

  # Patterns are matched from inside the root, whose own name may hold a bracket or a star. Editors
  # leave dotfiles, and git on Windows changes line ends; neither changes the engine.
  defp sources_digest(root) do
    patterns = Enum.map(Rexla.MixProject.engine_files(), &String.to_charlist/1)
    files = Enum.flat_map(patterns, &:filelib.wildcard(&1, String.to_charlist(root)))

    digest(
      for file <- Enum.sort(files), not String.contains?("#{file}", "/.") do
        [file, 0, digest(String.replace(File.read!(Path.join(root, file)), "\r\n", "\n"))]
      end
    )
  end

  defp digest(data) do
    Mix.ensure_application!(:crypto)
    Base.encode16(:crypto.hash(:sha256, data), case: :lower)
  end

  # A library that was built against a newer glibc than the host's would fail only when loaded.
  defp loads?(bytes, %Target{cross?: false}) do
    with getconf when getconf != nil <- System.find_executable("getconf"),
         {"glibc " <> _ = own, 0} <-
           System.cmd(getconf, ["GNU_LIBC_VERSION"], stderr_to_stdout: true) do
      newest(bytes, ~r/GLIBC_2\.(\d+)/) <= newest(own, ~r/2\.(\d+)/)
    else
      _no_glibc -> true
    end
  end

  defp loads?(_bytes, %Target{cross?: true}), do: true

  defp newest(text, pattern),
    do:
      Enum.max([
        0 | for([_all, minor] <- Regex.scan(pattern, text), do: String.to_integer(minor))
      ])
end

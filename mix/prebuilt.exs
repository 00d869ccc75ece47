defmodule Rexla.Build.Prebuilt do
  @moduledoc false
  # The NIFs that a package carries, each in `prebuilt/TRIPLE/`. A manifest has the library's
  # SHA-256, and that of the sources it was built from, so that a change to them is never ignored.

  alias Rexla.Build.Target

  @doc "The library for a target, unless there is none that suits. Raises if it is damaged."
  @spec find!(Path.t(), Target.t()) :: Path.t() | nil
  def find!(root, target) do
    {library, manifest} = paths(root, target)

    if File.exists?(library) do
      bytes = File.read!(library)

      case :file.consult(manifest) do
        {:ok, [library: checksum, sources: sources]} ->
          if checksum != digest(bytes), do: damaged!(library)
          if sources == sources_digest(root) and loads?(bytes, target), do: library

        _unreadable ->
          damaged!(library)
      end
    end
  end

  @doc "Keeps a library that was built from the sources as they are now. Gives its folder."
  @spec store!(Path.t(), Target.t(), Path.t()) :: Path.t()
  def store!(root, target, built) do
    {library, manifest} = paths(root, target)
    File.mkdir_p!(Path.dirname(library))
    File.cp!(built, library)

    File.write!(manifest, """
    {library, <<"#{digest(File.read!(library))}">>}.
    {sources, <<"#{sources_digest(root)}">>}.
    """)

    Path.dirname(library)
  end

  defp paths(root, target) do
    folder = Path.join([root, "prebuilt", target.triple])
    {Path.join(folder, Target.nif_name(target)), Path.join(folder, "checksums")}
  end

  @spec damaged!(Path.t()) :: no_return
  defp damaged!(library) do
    Mix.raise(
      "#{library} does not match its checksum: fetch Rexla again, " <>
        "or set REXLA_BUILD=source to build it with cargo"
    )
  end

  # Patterns are matched from inside the root, whose own name may hold a bracket or a star.
  defp sources_digest(root) do
    patterns = Enum.map(Rexla.MixProject.engine_files(), &String.to_charlist/1)
    files = Enum.flat_map(patterns, &:filelib.wildcard(&1, String.to_charlist(root)))
    digest(for file <- Enum.sort(files), do: [file, 0, digest(File.read!(Path.join(root, file)))])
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

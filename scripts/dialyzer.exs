# Runs Dialyzer on lib/. Its table of library types is cached for each set of versions.

Enum.each([:dialyzer, :syntax_tools], &Mix.ensure_application!/1)

nx = if Mix.Project.config()[:nx_source] == :none, do: [], else: [:nx, :complex, :telemetry]

folders =
  for app <- [:erts, :kernel, :stdlib, :elixir, :logger, :mix | nx],
      do: :code.lib_dir(app) ++ ~c"/ebin"

cache = Path.join(System.get_env("XDG_CACHE_HOME", Path.expand("~/.cache")), "rexla")
table = Path.join(cache, "dialyzer-#{:erlang.phash2({System.version(), folders})}.plt")

unless File.exists?(table) do
  IO.puts("Building Dialyzer's table, once")
  File.mkdir_p!(cache)
  :dialyzer.run(analysis_type: :plt_build, output_plt: ~c"#{table}.new", files_rec: folders)
  File.rename!("#{table}.new", table)
end

warnings =
  :dialyzer.run(
    init_plt: String.to_charlist(table),
    files_rec: [String.to_charlist(Mix.Project.compile_path())],
    warnings: [:unknown, :error_handling]
  )

# Axon and Bumblebee are optional, and so not in the table.
optional? = fn
  {_tag, _place, {:unknown_function, {module, _name, _arity}}} ->
    inspect(module) =~ ~r/^(Axon|Bumblebee)\b/

  _other ->
    false
end

warnings = Enum.reject(warnings, optional?)
Enum.each(warnings, &IO.puts(:dialyzer.format_warning(&1, filename_opt: :fullpath)))
IO.puts("Dialyzer: #{length(warnings)} warnings")
if warnings != [], do: System.halt(1)

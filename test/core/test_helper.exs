for file <- ~w(environment graphs nodes peer pictures server snippets vitals),
    do: Code.require_file("../support/#{file}.exs", __DIR__)

installed? = &(System.find_executable(&1) != nil)

# Tests with one of these tags need something that not every machine has.
needs = [
  nx: {"Nx", Code.ensure_loaded?(Nx)},
  jax: {"JAX", Rexla.Test.Peer.available?()},
  browser:
    {"Chromium and the viewer's tools",
     installed?.("chromium") and File.dir?("native/viz/viewer/node_modules")},
  graphviz: {"Graphviz", installed?.("dot")},
  linux: {"Linux", File.exists?("/proc/self/schedstat")},
  glibc: {"glibc", to_string(:erlang.system_info(:system_architecture)) =~ "linux-gnu"},
  namespaces:
    {"unshare",
     installed?.("unshare") and
       match?({_, 0}, System.cmd("unshare", ~w(-Urm true), stderr_to_stdout: true))},
  real_processor: {"a real processor", Rexla.Test.Vitals.unless_emulated(true, false)},
  axon: {"Axon", Code.ensure_loaded?(Axon)},
  bumblebee: {"Bumblebee", Code.ensure_loaded?(Bumblebee)},
  kino: {"Kino", Code.ensure_loaded?(Kino)}
]

missing = for {tag, {name, false}} <- needs, do: {tag, name}

cures = [
  nx: "Install Hex, or put a compiled Nx in ERL_LIBS",
  jax: "Run `make test-with-jax`",
  browser: "Install chromium, and run `make viewer-tools`",
  graphviz: "Install it",
  axon: "Put a compiled one in ERL_LIBS",
  bumblebee: "Put a compiled one in ERL_LIBS",
  kino: "Put a compiled one in ERL_LIBS"
]

System.at_exit(fn _status ->
  for {tag, name} <- missing,
      do:
        IO.puts("The tests that need #{name} did not run.#{if cures[tag], do: " #{cures[tag]}."}")

  if version = Application.spec(:nx, :vsn), do: IO.puts("The Nx tests ran, on Nx #{version}.")
end)

# What asserts a bound on time is for `make soak`, on an idle machine.
ExUnit.start(exclude: [:timed | Keyword.keys(missing)])

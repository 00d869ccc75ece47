# Outside a Mix project, Rexla comes from this checkout and Nx from Hex.
unless Code.ensure_loaded?(Rexla),
  do: Mix.install([{:rexla, path: Path.expand("../..", __DIR__)}])

defmodule Rexla do
  @moduledoc """
  A `defn` compiler for the CPU. It fuses a function's operations into a few vectorised,
  multi-threaded kernels.

      Nx.default_backend(Rexla.Backend)
      Nx.Defn.default_options(compiler: Rexla)

  A function is compiled once for each combination of argument types and shapes. Its results
  live on `Rexla.Backend`; its arguments may live on any backend.

  ## Options

    * `:cache` - `true`, the default, keeps the compiled function in memory, and `false` or `nil`
      does not. A path also keeps its optimised graph in that file, which is checked when it is read.
    * `:hooks` - functions for named hooks. They run in the calling process.
    * `:check` - a list of `:nan` and `:bounds`. The first op that makes a NaN, or is given an index
      out of range, raises a `Rexla.CheckError` that names its source line.
    * `:timeout` - milliseconds after which a run is stopped, and raises a `Rexla.TimeoutError`.
      Compiling does not count.
    * `:debug` - logs cache hits and timings, unless it is `false`, the default, or `nil`.
    * `:client` and `:device_id` - see `Rexla.Client`. Both are checked, and change nothing.
    * `:precision` - `:highest` keeps convolutions from Winograd's algorithm, which is faster and
      [errs a little more](numerics.md). `:default` and `:high` allow it.

    * `:lazy_transfers` - accepted as in EXLA. Arguments that are not used are never read.

  Other options are ignored, since libraries pass their own through.

  ## Caching

  The cache is bounded in count and in bytes, and drops what is least used. `memory/0` reports its
  size. A closure is compiled anew whenever a tensor that it captures changes, so pass such tensors
  as arguments. With `config :rexla, check_recompilation: 10`, Rexla warns of a function that it has
  compiled 10 times for the same shapes.

  ## Telemetry

  Each compilation emits `[:rexla, :compilation]`, with `:eval_time` (tracing), `:compile_time`
  and `:total_time` in microseconds, and in its metadata the function as `:key` and its arguments as
  `:templates`.

  ## Configuration

  `config :rexla` takes `:threads`, `:memory_limit`, `:cache_size`, `:cache_bytes`,
  `:check_recompilation` and `:add_backend_on_inspect`, which
  [Running in production](production.md#settings) describes. Rexla starts its application on first
  use if nothing has, as under a release's `eval` or at compile time.
  """

  @behaviour Nx.Defn.Compiler

  alias Rexla.Defn

  # Finding so many tensors takes about as long as a thread does to wake up.
  @many_arguments 100

  @doc """
  A version of `fun` that is compiled when it is called.

      iex> softplus = Rexla.jit(&Nx.log1p(Nx.exp(&1)))
      iex> Nx.to_flat_list(softplus.(Nx.tensor([-200.0, 20.0])))
      [0.0, 20.0]

  """
  @spec jit(function, keyword) :: function
  def jit(fun, options \\ []), do: Nx.Defn.jit(fun, with_compiler(options))

  @doc """
  Compiles `fun` and applies it to `args`.

      iex> Nx.to_number(Rexla.jit_apply(&Nx.dot/2, [Nx.tensor([1, 2]), Nx.tensor([3, 4])]))
      11

  """
  @spec jit_apply(function, list, keyword) :: term
  def jit_apply(fun, args, options \\ []),
    do: Nx.Defn.jit_apply(fun, args, with_compiler(options))

  @doc """
  Compiles `fun` now, for arguments like `templates`. Calls then skip the cache.

      iex> total = Rexla.compile(&Nx.sum/1, [Nx.template({3}, :s32)])
      iex> Nx.to_number(total.(Nx.tensor([1, 2, 3])))
      6

  """
  @spec compile(function, list, keyword) :: function
  def compile(fun, templates, options \\ []) do
    # Nx gives back only its own function, which checks the arguments.
    {caller, tag} = {self(), make_ref()}
    options = [{Defn.Signature, &send(caller, {tag, &1})} | with_compiler(options)]
    checking = Nx.Defn.compile(fun, templates, options)
    {program, checked} = receive do: ({^tag, compiled} -> compiled)

    if signature = Defn.Signature.new(templates, program.used_arguments) do
      has_many? = length(program.used_arguments) > @many_arguments

      Nx.Defn.Compiler.fun(length(templates), fn args ->
        if has_many?, do: Rexla.Native.announce(program.executable)
        data = if !Nx.Defn.Compiler.current(), do: Defn.Signature.data(signature, args)
        if data, do: Defn.run_on(program, data, checked), else: apply(checking, args)
      end)
    else
      checking
    end
  end

  @doc """
  Whether `fun` has been compiled for arguments like `args`, which may be templates.

      iex> fun = &Nx.cbrt(Nx.cosh(&1))
      iex> Rexla.cached?(fun, [1.0])
      false
      iex> Rexla.jit_apply(fun, [2.0])
      iex> Rexla.cached?(fun, [1.0])
      true

  """
  @spec cached?(function, list, keyword) :: boolean
  def cached?(fun, args, options \\ []) do
    {key, vars, _trace, checked} = Defn.Interception.intercept(fun, args, options)
    Defn.cached?(key, vars, checked)
  end

  @doc """
  Calls `fun`, and gives its result with a `Rexla.Profile` of all that ran meanwhile.

  It records every process of this node, so the work of an `Nx.Serving` is included. Afterwards it
  traces each function again to find its source lines.

      iex> softplus = Rexla.jit(&Nx.log1p(Nx.exp(&1)))
      iex> {_result, %{modules: modules}} = Rexla.profile(fn -> softplus.(Nx.tensor([1.0])) end)
      iex> "exp, log1p" in for(module <- modules, op <- module.ops, do: op.summary)
      true

  """
  @spec profile((-> result)) :: {result, Rexla.Profile.t()} when result: term
  def profile(fun), do: Defn.Profiling.record(fun)

  @doc """
  What the engine holds on this node.

      iex> %Rexla.Memory{runs: runs, limit: limit} = Rexla.memory()
      iex> runs <= limit
      true

  """
  @spec memory() :: Rexla.Memory.t()
  defdelegate memory, to: Rexla.Memory, as: :now

  @doc """
  A version of `fun` that takes a list of arguments for each device of `mesh`, and gives a result
  for each. `fun` sees whole tensors, of which each device has a shard.

  A sharding maps a tensor's axes to the mesh axes that cut them, and `%{}` cuts nothing.
  `:input_shardings` has one for each tensor among the arguments. Those of the results follow from
  them, unless `:output_shardings` gives them. The other options are those of `jit/2`.

      iex> mesh = %Nx.Mesh{name: "pair", shape: {2}}
      iex> centre = Rexla.shard_jit(&Nx.subtract(&1, Nx.mean(&1)), mesh, input_shardings: [%{0 => [0]}])
      iex> Enum.map(centre.([[Nx.tensor([1, 2])], [Nx.tensor([3, 6])]]), &Nx.to_flat_list/1)
      [[-2.0, -1.0], [0.0, 3.0]]

  """
  @spec shard_jit(function, Nx.Mesh.t(), keyword) :: ([list] -> list)
  def shard_jit(fun, mesh, options \\ []),
    do: Nx.Defn.shard_jit(fun, mesh, with_compiler(options))

  @doc """
  The StableHLO text of `fun` for arguments like `args`, as EXLA gives it.

  The module takes only the `:used_inputs`, which are positions among the flattened arguments.
  `Rexla.StableHLO` has exports that can be saved and called.

      iex> %{mlir_module: text, used_inputs: used} = Rexla.to_mlir_module(fn _x, y -> Nx.sin(y) end, [1.0, 2.0])
      iex> {text =~ "stablehlo.sine", used}
      {true, MapSet.new([1])}

  """
  @spec to_mlir_module(function, list, keyword) :: %{
          mlir_module: String.t(),
          used_inputs: MapSet.t(non_neg_integer),
          output_container: term
        }
  def to_mlir_module(fun, args, options \\ []) do
    Rexla.Application.ensure_started()

    outputs =
      if options[:within_defn_compiler], do: fun.(args), else: Nx.Defn.debug_expr_apply(fun, args)

    {computation, used} = Rexla.StableHLO.Tracing.on_used_arguments(outputs)
    templates = Nx.Defn.Composite.traverse(outputs, &Nx.to_template/1)

    %{
      mlir_module: Rexla.Computation.to_stablehlo(computation),
      used_inputs: MapSet.new(used),
      output_container: templates
    }
  end

  # Nx reads its own settings before it calls a compiler, and has none until it is loaded.
  defp with_compiler(options) do
    Rexla.Application.ensure_started()
    Keyword.put(options, :compiler, __MODULE__)
  end

  @impl true
  @spec __jit__(term, list, (list -> term), [[(-> Rexla.Backend.tensor())]], keyword) :: list
  def __jit__(key, vars, fun, args_list, options),
    do: __compile__(key, vars, fun, options).(args_list)

  @impl true
  @spec __compile__(term, list, (list -> term), keyword) :: (list -> list)
  def __compile__(key, vars, fun, options) do
    checked = Defn.Options.new(options)
    program = Defn.fetch(key, vars, fun, checked)
    if observer = options[Defn.Signature], do: observer.({program, checked})
    fn args_list -> Enum.map(args_list, &Defn.run(program, &1, checked)) end
  end

  @impl true
  @spec __shard_jit__(term, Nx.Mesh.t(), list, (list -> term), [list], keyword) :: list
  defdelegate __shard_jit__(key, mesh, vars, fun, args_list, options),
    to: Rexla.Sharding,
    as: :run

  @impl true
  @spec __partitions_options__(keyword) :: [keyword]
  def __partitions_options__(options) do
    client = Rexla.Client.fetch!(options[:client] || :host)
    for id <- 0..(client.device_count - 1), do: Keyword.put(options, :device_id, id)
  end

  @impl true
  @spec __to_backend__(keyword) :: {Rexla.Backend, []}
  def __to_backend__(_options), do: {Rexla.Backend, []}
end

defmodule Rexla do
  @moduledoc """
  A `defn` compiler for the CPU. It fuses a function's operations into a few vectorised,
  multi-threaded kernels.

      Nx.default_backend(Rexla.Backend)
      Nx.Defn.default_options(compiler: Rexla)

  A function is compiled once for each combination of argument types and shapes. Its results
  live on `Rexla.Backend`; its arguments may live on any backend.

  ## Options

    * `:cache` - `false` compiles anew and keeps nothing. The default is `true`.
    * `:client` - `:host`, the only one.

  Other options are ignored, since libraries pass their own through.

  ## Configuration

  Under `config :rexla`:

    * `:threads` - how many threads share one kernel. It is read at start, and defaults to the
      number of cores.
    * `:cache_size` - how many compiled functions are kept, and how many eager ops. The default
      is 2048.
    * `:add_backend_on_inspect` - whether an inspected tensor names its backend. The default is
      `true`.

  """

  @behaviour Nx.Defn.Compiler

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
  def compile(fun, templates, options \\ []),
    do: Nx.Defn.compile(fun, templates, with_compiler(options))

  defp with_compiler(options), do: Keyword.put(options, :compiler, __MODULE__)

  @impl true
  @spec __jit__(term, list, (list -> term), [[(-> Nx.Tensor.t())]], keyword) :: list
  def __jit__(key, vars, fun, args_list, options),
    do: __compile__(key, vars, fun, options).(args_list)

  @impl true
  @spec __compile__(term, list, (list -> term), keyword) :: (list -> list)
  def __compile__(key, vars, fun, options) do
    program = Rexla.Defn.fetch(key, vars, fun, options)
    fn args_list -> Enum.map(args_list, &Rexla.Defn.run(program, &1)) end
  end

  @impl true
  @spec __partitions_options__(keyword) :: [keyword]
  def __partitions_options__(options), do: [options]

  @impl true
  @spec __to_backend__(keyword) :: {Rexla.Backend, []}
  def __to_backend__(_options), do: {Rexla.Backend, []}
end

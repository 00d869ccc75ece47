defmodule Rexla.Defn do
  @moduledoc false
  # A compiled numerical function: how to get one, and how to call it.

  require Logger

  alias Rexla.{Backend, Cache, Computation, Deadline, DiskCache, Garbage, Native, Run}
  alias Rexla.Defn.{Callbacks, Expression, Options, Recompilation, SourceLines}
  alias Rexla.Defn.{Subroutine, Template}

  @tables [:rexla_functions, :rexla_eager_ops]

  @enforce_keys [:executable, :stored, :used_arguments, :callbacks, :outputs]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          executable: reference,
          stored: [binary],
          used_arguments: [non_neg_integer],
          callbacks: Callbacks.t(),
          outputs: term
        }

  @spec fetch(term, list, (list -> term), Options.t()) :: t
  def fetch(key, vars, trace, %Options{cache: false} = options),
    do: build(key, vars, trace, options)

  def fetch(key, vars, trace, %Options{table: table} = options) do
    templates = Enum.map(vars, &Template.new/1)
    cache_key = cache_key(key, templates, options)

    if program = Cache.get(table, cache_key) do
      debug(options, key, "found in the cache")
      program
    else
      Cache.put_once(table, cache_key, fn ->
        program = build(key, vars, trace, options)
        Recompilation.count(key, templates)
        {program, native_bytes(program, options)}
      end)
    end
  end

  # An executable that is read from a file has constants of its own, beside the traced graph's.
  defp native_bytes(%__MODULE__{stored: stored}, %Options{cache: cache}),
    do:
      Cache.Entry.native_bytes(stored) +
        if(is_binary(cache), do: IO.iodata_length(stored), else: 0)

  @spec cached?(term, list, Options.t()) :: boolean
  def cached?(key, vars, options),
    do: Cache.member?(options.table, cache_key(key, Enum.map(vars, &Template.new/1), options))

  defp cache_key(key, templates, %Options{hooks: hooks, check: check} = options),
    do: Cache.Key.new({key, templates, Map.keys(hooks), check, options.precision, options.cache})

  @doc "The executables of all traced functions that are in the cache."
  @spec executables() :: [reference]
  def executables, do: Enum.flat_map(@tables, &Cache.fields(&1, :executable))

  @doc "What an executable was compiled from, if it is still in the cache."
  @spec origin(reference) ::
          {function, templates :: list, hooks :: [atom], [Rexla.CheckError.check()],
           Rexla.Op.precision()}
          | nil
  def origin(executable) do
    case Enum.flat_map(@tables, &Cache.keys_of(&1, %{executable: executable})) do
      [{fun, templates, hooks, checks, precision, _cache} | _] ->
        {fun, templates, hooks, checks, precision}

      [] ->
        nil
    end
  end

  defp build(key, vars, trace, options),
    do: Garbage.shedding(fn -> trace_and_compile(key, vars, trace, options) end)

  defp trace_and_compile(key, vars, trace, options) do
    # A profile finds the lines of a cached function afterwards.
    located? = options.check != [] or (options.cache == false and Native.is_profiling())

    {eval_time, {expressions, lines}} =
      :timer.tc(fn ->
        if located?,
          do: SourceLines.gather(key, vars, trace),
          else: {Subroutine.sharing(fn -> trace.(vars) end), nil}
      end)

    {compile_time, program} = :timer.tc(fn -> compile(expressions, options, lines) end)

    times = %{
      eval_time: eval_time,
      compile_time: compile_time,
      total_time: eval_time + compile_time
    }

    metadata = %{key: key, templates: Enum.map(vars, &Template.new/1)}
    :telemetry.execute([:rexla, :compilation], times, metadata)
    debug(options, key, "traced in #{eval_time} µs and compiled in #{compile_time} µs")
    program
  end

  defp debug(%Options{debug: true}, key, text), do: Logger.debug("Rexla: #{inspect(key)} #{text}")
  defp debug(%Options{}, _key, _text), do: :ok

  @doc "Compiles a container of traced expressions."
  @spec compile(term, Options.t(), SourceLines.t() | nil) :: t
  def compile(expressions, %Options{cache: cache} = options \\ %Options{}, lines \\ nil) do
    {computation, used_arguments, callbacks} =
      Expression.lower(expressions, Map.keys(options.hooks), lines, options.precision)

    computation = Computation.with_checks(computation, options.check)

    %__MODULE__{
      executable:
        if(is_binary(cache),
          do: DiskCache.compile(computation, cache),
          else: Native.compile(computation.ref)
        ),
      stored: computation.stored,
      used_arguments: used_arguments,
      callbacks: callbacks,
      outputs: Template.new(expressions)
    }
  end

  @spec run(t, [(-> Backend.tensor())], Options.t()) :: term
  def run(%__MODULE__{} = program, lazy_arguments, %Options{} = options) do
    lazy_arguments = List.to_tuple(lazy_arguments)
    data = Enum.map(program.used_arguments, &Backend.bytes(elem(lazy_arguments, &1).()))
    run_on(program, data, options)
  end

  @doc "Takes the data of only the arguments that it uses."
  @spec run_on(t, [binary], Options.t()) :: term
  def run_on(%__MODULE__{callbacks: callbacks} = program, arguments, %Options{} = options) do
    serve = &Callbacks.answer(callbacks, options.hooks, &1, &2)
    deadline = Deadline.new(options.timeout)
    results = Run.execute(program.executable, program.stored, arguments, serve, deadline)

    Template.fill(program.outputs, results)
  end
end

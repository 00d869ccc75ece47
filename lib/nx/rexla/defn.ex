defmodule Rexla.Defn do
  @moduledoc false
  # A compiled numerical function: how to get one, and how to call it.

  require Logger

  alias Rexla.{Backend, Cache, Computation, Deadline, DiskCache, Native, Run}
  alias Rexla.Defn.{Callbacks, Expression, Options, SourceLines, Template}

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

  def fetch(key, vars, trace, options) do
    cache_key = cache_key(key, vars, options)

    if program = Cache.get(:rexla_functions, cache_key) do
      debug(options, key, "found in the cache")
      program
    else
      Cache.put_once(:rexla_functions, cache_key, fn -> build(key, vars, trace, options) end)
    end
  end

  @spec cached?(term, list, Options.t()) :: boolean
  def cached?(key, vars, options),
    do: Cache.get(:rexla_functions, cache_key(key, vars, options)) != nil

  defp cache_key(key, vars, %Options{hooks: hooks, check: check, cache: cache}),
    do: {key, Enum.map(vars, &Template.new/1), Map.keys(hooks), check, cache}

  @doc "What an executable was compiled from, if it is still in the cache."
  @spec origin(reference) ::
          {function, templates :: list, hooks :: [atom], [Rexla.CheckError.check()]} | nil
  def origin(executable) do
    case Cache.keys_of(:rexla_functions, %{executable: executable}) do
      [key | _] -> Tuple.delete_at(key, 4)
      [] -> nil
    end
  end

  defp build(key, vars, trace, options) do
    # A profile finds the lines of a cached function afterwards.
    located? = options.check != [] or (options.cache == false and Native.is_profiling())

    {eval_time, {expressions, lines}} =
      :timer.tc(fn ->
        if located?, do: SourceLines.gather(key, vars, trace), else: {trace.(vars), nil}
      end)

    {compile_time, program} = :timer.tc(fn -> compile(expressions, options, lines) end)

    times = %{
      eval_time: eval_time,
      compile_time: compile_time,
      total_time: eval_time + compile_time
    }

    :telemetry.execute([:rexla, :compilation], times, %{key: key})
    debug(options, key, "traced in #{eval_time} µs and compiled in #{compile_time} µs")
    program
  end

  defp debug(%Options{debug: true}, key, text), do: Logger.debug("Rexla: #{inspect(key)} #{text}")
  defp debug(%Options{}, _key, _text), do: :ok

  @doc "Compiles a container of traced expressions."
  @spec compile(term, Options.t(), SourceLines.t() | nil) :: t
  def compile(expressions, %Options{cache: cache} = options \\ %Options{}, lines \\ nil) do
    {computation, used_arguments, callbacks} =
      Expression.lower(expressions, Map.keys(options.hooks), lines)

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
  def run(%__MODULE__{callbacks: callbacks} = program, lazy_arguments, %Options{} = options) do
    lazy_arguments = List.to_tuple(lazy_arguments)
    arguments = Enum.map(program.used_arguments, &Backend.bytes(elem(lazy_arguments, &1).()))
    serve = &Callbacks.answer(callbacks, options.hooks, &1, &2)
    deadline = Deadline.new(options.timeout)
    results = Run.execute(program.executable, program.stored, arguments, serve, deadline)

    Template.fill(program.outputs, results)
  end
end

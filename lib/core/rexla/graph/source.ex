defmodule Rexla.Graph.Source do
  @moduledoc false
  # The graphs of whatever can be drawn. An optimised one that is missing is made only on demand.

  alias Rexla.{Computation, Executable, Native}

  defstruct [:written, :optimized]

  @type t :: %__MODULE__{written: reference | nil, optimized: reference | nil}

  @spec new(Rexla.Graph.source(), list) :: t
  def new(%Executable{} = executable, []), do: compiled(Executable.ref(executable))
  def new(%{computation: %Computation{} = computation}, []), do: new(computation, [])

  def new(%Computation{} = computation, []) do
    ref = Computation.ref(computation)
    {ops, _bytes, _flops, _runs?} = Native.census(ref)

    if List.keymember?(ops, "fusion", 0),
      do: %__MODULE__{optimized: ref},
      else: %__MODULE__{written: ref}
  end

  # XLA's header says that it has compiled a module, even one in which it fused nothing.
  def new(bytes, []) when is_binary(bytes) do
    computation = Computation.parse!(bytes)

    if bytes =~ ~r/HloModule [^\n]*is_scheduled=true/,
      do: %__MODULE__{optimized: computation.ref},
      else: new(computation, [])
  end

  if Mix.Project.config()[:nx_source] != :none do
    def new(fun, args) when is_function(fun) and is_list(args) do
      case Rexla.Defn.Retrace.function(fun, args) do
        %Computation{ref: ref} -> %__MODULE__{written: ref}
        executable -> compiled(executable)
      end
    end
  end

  def new(source, args) do
    raise ArgumentError,
          "expected a computation, an executable, a module, or (with Nx) a function and its " <>
            "arguments, got: #{inspect(source)} with arguments #{inspect(args)}"
  end

  @doc "Gives nothing for a module that cannot run."
  @spec optimized(t) :: reference | nil
  def optimized(%__MODULE__{optimized: nil, written: written}) do
    {_ops, _bytes, _flops, runs?} = Native.census(written)
    if runs?, do: compiled(Native.compile(written)).optimized
  end

  def optimized(%__MODULE__{optimized: optimized}), do: optimized

  defp compiled(executable),
    do: %__MODULE__{
      written: Native.written(executable),
      optimized: elem(Native.optimized(executable), 0)
    }
end

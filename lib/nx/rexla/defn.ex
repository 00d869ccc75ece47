defmodule Rexla.Defn do
  @moduledoc false
  # A compiled numerical function: how to get one, and how to call it.

  alias Nx.Defn.Composite
  alias Rexla.{Backend, Cache, Client, Executable, Native}

  @enforce_keys [:executable, :used_arguments, :outputs]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          executable: reference,
          used_arguments: [non_neg_integer],
          outputs: Nx.Container.t()
        }

  @spec fetch(term, list, (list -> term), keyword) :: t
  def fetch(key, vars, trace, options) do
    Client.fetch!(Keyword.get(options, :client, :host))

    case Keyword.get(options, :cache, true) do
      true ->
        key = {key, Enum.map(vars, &without_data/1)}

        Cache.get(:rexla_functions, key) ||
          Cache.put(:rexla_functions, key, compile(trace.(vars)))

      false ->
        compile(trace.(vars))

      other ->
        raise ArgumentError, "expected :cache to be true or false, got: #{inspect(other)}"
    end
  end

  @doc "Compiles a container of traced expressions."
  @spec compile(Nx.Container.t()) :: t
  def compile(expressions) do
    {computation, used_arguments} = Rexla.Defn.Expression.lower(expressions)

    %__MODULE__{
      executable: Native.compile(computation.ref),
      used_arguments: used_arguments,
      outputs: without_data(expressions)
    }
  end

  @spec run(t, [(-> Nx.Tensor.t())]) :: Nx.Container.t()
  def run(%__MODULE__{} = program, lazy_arguments) do
    lazy_arguments = List.to_tuple(lazy_arguments)
    arguments = Enum.map(program.used_arguments, &Backend.bytes(elem(lazy_arguments, &1).()))
    results = Executable.execute(program.executable, arguments)

    {outputs, []} =
      Composite.traverse(program.outputs, results, fn template, [bytes | rest] ->
        {%{template | data: %Backend{bytes: bytes}}, rest}
      end)

    outputs
  end

  defp without_data(container),
    do: Composite.traverse(container, &%{&1 | data: %Nx.TemplateBackend{}})
end

defmodule Rexla.Computation do
  @moduledoc """
  A finished graph, from `Rexla.Builder.build/1`. `to_string/1` and `inspect/1` list its
  instructions.
  """

  alias Rexla.{Client, Executable, Native, Shape}

  @enforce_keys [:ref, :output_shape, :parameter_shapes]
  defstruct @enforce_keys

  @type t :: %__MODULE__{ref: reference, output_shape: Shape.t(), parameter_shapes: [Shape.t()]}

  @doc """
  Optimises and compiles a computation whose root is a flat tuple.

  `argument_shapes` are those of its parameters. The options are `:device_id`, `:num_replicas`,
  `:num_partitions` (which must be 1) and `:use_spmd` (which has no effect).
  See `Rexla.Executable.run/3` for an example.
  """
  @spec compile(t, Client.t(), [Shape.t()], keyword) :: Executable.t()
  def compile(%__MODULE__{} = computation, %Client{} = client, argument_shapes, options \\ []) do
    check_root!(computation.output_shape)
    check_arguments!(computation.parameter_shapes, argument_shapes)
    replicas = Keyword.get(options, :num_replicas, 1)

    unless is_integer(replicas) and replicas > 0 and options[:num_partitions] in [nil, 1] do
      raise ArgumentError,
            "expected a positive :num_replicas and one partition, got: #{inspect(options)}"
    end

    %Executable{
      client: client,
      ref: Native.compile(computation.ref),
      source: computation.ref,
      output_shape: computation.output_shape,
      parameter_shapes: argument_shapes,
      num_replicas: replicas,
      num_partitions: 1,
      device_id: if(replicas > 1, do: -1, else: Client.device_id!(client, options[:device_id]))
    }
  end

  defp check_root!(shape) do
    unless tuple?(shape) and not Enum.any?(elem(shape.dtype, 1), &tuple?/1) do
      raise ArgumentError,
            "can only compile computations with a tuple at the root (and only at the root), " <>
              "got: #{shape}"
    end
  end

  defp check_arguments!(parameters, arguments) do
    if parameters != arguments do
      raise "expected argument shapes #{Shape.make_tuple_shape(parameters)}, " <>
              "got #{Shape.make_tuple_shape(arguments)}"
    end

    if tuple = Enum.find(parameters, &tuple?/1) do
      raise ArgumentError, "can only compile computations that take arrays, got: #{tuple}"
    end
  end

  defp tuple?(%Shape{dtype: dtype}), do: match?({:tuple, _}, dtype)

  @doc false
  @spec from_native(Native.described()) :: t
  def from_native({ref, output, parameters}) do
    %__MODULE__{
      ref: ref,
      output_shape: Shape.get_shape_info(output),
      parameter_shapes: Enum.map(parameters, &Shape.get_shape_info/1)
    }
  end

  defimpl String.Chars do
    @spec to_string(Rexla.Computation.t()) :: String.t()
    def to_string(computation), do: Native.to_text(computation.ref)
  end

  defimpl Inspect do
    import Inspect.Algebra

    @spec inspect(Rexla.Computation.t(), Inspect.Opts.t()) :: Inspect.Algebra.t()
    def inspect(computation, %{limit: limit}) do
      lines = computation |> to_string() |> String.trim_trailing() |> String.split("\n")
      {shown, hidden} = if limit == :infinity, do: {lines, []}, else: Enum.split(lines, limit)
      lines = if hidden == [], do: shown, else: shown ++ ["... #{length(hidden)} more lines"]
      text = Enum.reduce(lines, "#Rexla.Computation<", &line(&2, &1))
      line(nest(text, 2), ">")
    end
  end
end

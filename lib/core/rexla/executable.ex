defmodule Rexla.Executable do
  @moduledoc """
  A compiled computation, from `Rexla.Computation.compile/4`. Any number of processes may run
  one at the same time.
  """

  alias Rexla.{BinaryBuffer, Client, Computation, DeviceBuffer, Native, Shape}

  @enforce_keys [:client, :ref, :output_shape, :parameter_shapes] ++
                  [:num_replicas, :num_partitions, :device_id]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          client: Client.t(),
          ref: reference,
          output_shape: Shape.t(),
          parameter_shapes: [Shape.t()],
          num_replicas: pos_integer,
          num_partitions: pos_integer,
          device_id: integer
        }

  @doc """
  Runs on one list of buffers for each replica, and gives one list of results for each.

      iex> alias Rexla.{BinaryBuffer, Builder, Client, Computation, DeviceBuffer, Op, Shape}
      iex> shape = Shape.make_shape({:u, 8}, {3})
      iex> builder = Builder.new("square")
      iex> x = Op.parameter(builder, 0, shape, "x")
      iex> computation = Builder.build(Op.tuple(builder, [Op.multiply(x, x)]))
      iex> executable = Computation.compile(computation, Client.fetch!(:host), [shape])
      iex> [[squares]] = Rexla.Executable.run(executable, [[BinaryBuffer.from_binary(<<1, 2, 3>>, shape)]])
      iex> DeviceBuffer.read(squares)
      <<1, 4, 9>>

  """
  @spec run(t, [[BinaryBuffer.t() | DeviceBuffer.t()]], keyword) :: [[DeviceBuffer.t()]]
  def run(%__MODULE__{} = executable, replicas, _options \\ []) when is_list(replicas) do
    %{client: client, output_shape: %Shape{dtype: {:tuple, shapes}}} = executable

    if length(replicas) != executable.num_replicas do
      raise "expected #{executable.num_replicas} lists of arguments, one for each replica, " <>
              "got #{length(replicas)}"
    end

    for buffers <- replicas do
      results = execute(executable.ref, arguments!(buffers, executable.parameter_shapes))

      Enum.zip_with(
        results,
        shapes,
        &DeviceBuffer.place_on_device(&1, &2, client, max(executable.device_id, 0))
      )
    end
  end

  defp arguments!(buffers, expected) when is_list(buffers) do
    shapes = Enum.map(buffers, & &1.shape)

    if shapes != expected do
      raise "expected arguments #{Shape.make_tuple_shape(expected)}, " <>
              "got #{Shape.make_tuple_shape(shapes)}"
    end

    Enum.map(buffers, fn
      %BinaryBuffer{data: data} -> Rexla.Type.pad(data)
      %DeviceBuffer{} = buffer -> DeviceBuffer.read(buffer)
    end)
  end

  @doc "The optimised graph that the executable runs, with its fusions."
  @spec computation(t) :: Computation.t()
  def computation(%__MODULE__{ref: ref}),
    do: ref |> Native.optimized() |> Computation.from_native()

  @doc false
  @spec execute(reference, [binary], (non_neg_integer, [binary] -> [binary]) | nil) :: [binary]
  def execute(ref, arguments, answer \\ nil),
    do: ref |> Native.start(arguments) |> finish(arguments, answer)

  # While a run is paused the process is an ordinary one again: it can be preempted or killed.
  defp finish(results, _arguments, _answer) when is_list(results), do: results

  defp finish({run, call, sent}, arguments, answer),
    do: run |> Native.resume(arguments, answer.(call, sent)) |> finish(arguments, answer)

  defp finish(run, arguments, answer),
    do: run |> Native.resume(arguments, nil) |> finish(arguments, answer)
end

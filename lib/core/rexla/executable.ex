defmodule Rexla.Executable do
  @moduledoc """
  A compiled computation, from `Rexla.Computation.compile/4`. Any number of processes may run
  one at the same time, on any node: one that has travelled is compiled again on its first run.
  """

  alias Rexla.{BinaryBuffer, Client, Computation, Deadline, DeviceBuffer, Feeds}
  alias Rexla.{Native, Portable, Run, Shape}

  @enforce_keys [:client, :ref, :stored, :output_shape, :parameter_shapes] ++
                  [:num_replicas, :num_partitions, :device_id]
  @derive {Inspect, only: [:parameter_shapes, :output_shape, :num_replicas, :device_id]}
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          client: Client.t(),
          ref: reference,
          stored: [binary],
          output_shape: Shape.t(),
          parameter_shapes: [Shape.t()],
          num_replicas: pos_integer,
          num_partitions: pos_integer,
          device_id: integer
        }

  @magic "REXLA executable"
  @version 1

  @doc """
  Runs on one list of buffers for each replica, and gives one list of results for each.

  Replicas run at the same time, on devices 0, 1 and so on, and share them if there are too few.
  After `:timeout` milliseconds the run is stopped, and raises a `Rexla.TimeoutError`.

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
  def run(%__MODULE__{} = executable, replicas, options \\ []) when is_list(replicas) do
    Rexla.Application.ensure_started()
    deadline = Deadline.new(Deadline.timeout!(options[:timeout]))

    if length(replicas) != executable.num_replicas do
      raise "expected #{executable.num_replicas} lists of arguments, one for each replica, " <>
              "got #{length(replicas)}"
    end

    case Enum.map(replicas, &arguments!(&1, executable.parameter_shapes)) do
      [arguments] -> [run_on(executable, executable.device_id, arguments, deadline)]
      several -> run_together(executable, several, deadline)
    end
  end

  defp run_on(executable, device_id, arguments, deadline) do
    %{ref: ref, stored: stored, output_shape: %Shape{dtype: {:tuple, shapes}}} = executable
    results = Run.execute(ref, stored, arguments, &serve(device_id, &1, &2, deadline), deadline)

    {results, []} =
      Enum.map_reduce(shapes, results, fn
        %Shape{dtype: :token}, results -> {<<>>, results}
        _array, [data | results] -> {data, results}
      end)

    Enum.zip_with(
      results,
      shapes,
      &DeviceBuffer.place_on_device(&1, &2, executable.client, device_id)
    )
  end

  # The first replica to fail stops the others, and raises in the caller.
  defp run_together(executable, replicas, deadline) do
    run = fn {arguments, number} ->
      try do
        {number,
         run_on(executable, rem(number, executable.client.device_count), arguments, deadline)}
      rescue
        error -> {:error, error, __STACKTRACE__}
      end
    end

    replicas
    |> Enum.with_index()
    |> Task.async_stream(run,
      max_concurrency: length(replicas),
      ordered: false,
      timeout: :infinity
    )
    |> Enum.map(fn
      {:ok, {:error, error, stacktrace}} -> reraise error, stacktrace
      {:ok, numbered} -> numbered
    end)
    |> List.keysort(0)
    |> Enum.map(&elem(&1, 1))
  end

  defp serve(device_id, {:infeed, shapes}, [], deadline),
    do: Enum.map(shapes, &Feeds.take({:infeed, device_id}, Shape.get_shape_info(&1), deadline))

  defp serve(device_id, {:outfeed, shapes}, sent, deadline) do
    for {data, shape} <- Enum.zip(sent, shapes),
        do: Feeds.offer({:outfeed, device_id}, data, Shape.get_shape_info(shape), deadline)

    []
  end

  defp arguments!(buffers, expected) when is_list(buffers) do
    shapes = Enum.map(buffers, & &1.shape)

    if shapes != expected do
      raise "expected arguments #{Shape.make_tuple_shape(expected)}, " <>
              "got #{Shape.make_tuple_shape(shapes)}"
    end

    Enum.flat_map(buffers, fn
      %{shape: %Shape{dtype: :token}} -> []
      %BinaryBuffer{data: data} -> [Rexla.Type.pad(data)]
      %DeviceBuffer{} = buffer -> [DeviceBuffer.read(buffer)]
    end)
  end

  @doc """
  The executable as a binary, which `load/2` reads on any machine and in any later release.

      iex> computation = Rexla.Sketch.computation([[1.0, 2.0]], &{Rexla.Op.exp(Rexla.Op.sin(&1))})
      iex> executable = Rexla.Computation.compile(computation, Rexla.Client.fetch!(:host), computation.parameter_shapes)
      iex> Rexla.Executable.load(Rexla.Executable.dump(executable)).output_shape
      #Rexla.Shape<(f64[2])>

  """
  @spec dump(t) :: binary
  def dump(%__MODULE__{num_replicas: replicas, device_id: device_id, stored: stored}) do
    body = [<<replicas::32, device_id::signed-32>>, stored]
    IO.iodata_to_binary([@magic, <<@version::16>>, :erlang.md5(body), body])
  end

  @doc """
  The executable of a `dump/1`. It is compiled again, for this machine.

      iex> Rexla.Executable.load("something else")
      ** (ArgumentError) expected a binary from Rexla.Executable.dump/1

  """
  @spec load(Client.t(), binary) :: t
  def load(%Client{} = client \\ Client.fetch!(:host), dump) when is_binary(dump) do
    {replicas, device_id, graph} = open!(dump)
    computation = graph |> Native.from_bytes() |> Computation.from_native()
    # The machine that wrote it may have had more devices.
    options = [num_replicas: replicas, device_id: Integer.mod(device_id, client.device_count)]
    Computation.compile(computation, client, computation.parameter_shapes, options)
  end

  defp open!(<<@magic, @version::16, rest::binary>>) do
    with <<checksum::binary-size(16), body::binary>> <- rest,
         <<replicas::32, device_id::signed-32, graph::binary>> <- body,
         ^checksum <- :erlang.md5(body) do
      {replicas, device_id, graph}
    else
      _ -> raise ArgumentError, "the dumped executable is damaged or cut short"
    end
  end

  defp open!(<<@magic, version::16, _rest::binary>>) do
    raise ArgumentError,
          "the dumped executable has format version #{version}, and this Rexla reads #{@version}"
  end

  defp open!(_other), do: raise(ArgumentError, "expected a binary from Rexla.Executable.dump/1")

  @doc """
  The optimised graph that the executable runs, with its fusions.

      iex> computation = Rexla.Sketch.computation([[1.0, 2.0]], &{Rexla.Op.exp(Rexla.Op.sin(&1))})
      iex> executable = Rexla.Computation.compile(computation, Rexla.Client.fetch!(:host), computation.parameter_shapes)
      iex> to_string(Rexla.Executable.computation(executable)) =~ "fusion"
      true

  """
  @spec computation(t) :: Computation.t()
  def computation(%__MODULE__{} = executable),
    do: executable |> ref() |> Native.optimized() |> Computation.from_native()

  @doc false
  @spec ref(t) :: reference
  def ref(%__MODULE__{ref: ref, stored: stored}), do: Portable.executable(ref, stored)
end

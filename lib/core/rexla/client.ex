defmodule Rexla.Client do
  @moduledoc """
  Where computations run. Rexla has one client, `:host`.

  It has a device for each scheduler, so that `Nx.Serving` can run that many partitions. A device
  is only a number with an infeed and an outfeed: all of them share the CPU and its memory.
  """

  alias Rexla.{DeviceBuffer, Feeds, Shape}

  @enforce_keys [:ref, :platform, :name, :device_count, :default_device_id]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          ref: :host,
          platform: :host,
          name: :host,
          device_count: pos_integer,
          default_device_id: 0
        }

  @doc """
  The name of the default client.

      iex> Rexla.Client.default_name()
      :host

  """
  @spec default_name() :: :host
  def default_name, do: :host

  @doc """
  The client of the given name.

      iex> Rexla.Client.fetch!(:host).platform
      :host

      iex> Rexla.Client.fetch!(:cuda)
      ** (ArgumentError) unknown client :cuda: Rexla runs on the CPU, whose client is :host

  """
  @spec fetch!(atom) :: t
  def fetch!(:host),
    do: %__MODULE__{
      ref: :host,
      platform: :host,
      name: :host,
      device_count: System.schedulers_online(),
      default_device_id: 0
    }

  def fetch!(name) do
    raise ArgumentError,
          "unknown client #{inspect(name)}: Rexla runs on the CPU, whose client is :host"
  end

  @doc """
  The number of devices of each platform.

      iex> Rexla.Client.get_supported_platforms() == %{host: System.schedulers_online()}
      true

  """
  @spec get_supported_platforms() :: %{host: pos_integer}
  def get_supported_platforms, do: %{host: fetch!(:host).device_count}

  @doc """
  Queues values for `Rexla.Op.infeed/2` on a device, and returns at once.

  The data of a tuple is that of its arrays, one after another or in a list. A run that asks for
  another shape than the next in the queue raises, and that value is dropped.

      iex> pair = Rexla.Shape.make_shape({:u, 8}, {2})
      iex> Rexla.Client.to_infeed(Rexla.Client.fetch!(:host), 0, [{<<1, 2>>, pair}])
      iex> Rexla.Sketch.run([], &Rexla.Op.infeed(Rexla.Op.create_token(&1), pair))
      {[1, 2], :token}

  """
  @spec to_infeed(t, non_neg_integer, [{binary | [binary], Shape.t()}]) :: :ok
  def to_infeed(%__MODULE__{} = client, device_id, values) when is_list(values),
    do: Feeds.queue({:infeed, device_id!(client, device_id)}, Enum.flat_map(values, &split/1))

  defp split({data, %Shape{} = shape}) do
    data = IO.iodata_to_binary(data)
    Shape.check_size!(shape, data)

    {arrays, <<>>} =
      Enum.map_reduce(Shape.arrays(shape), data, fn array, data ->
        {own, rest} = :erlang.split_binary(data, Shape.byte_size(array))
        {{own, array}, rest}
      end)

    arrays
  end

  @doc """
  Waits for a value of each shape from `Rexla.Op.outfeed/2`, and sends it to `pid` as `{ref, data}`.

  If the next value has another shape, this raises and leaves it there.

      iex> Task.start(Rexla.Sketch, :run, [[true], &Rexla.Op.outfeed(&2, Rexla.Op.create_token(&1))])
      iex> flag = Rexla.Shape.make_shape({:pred, 8}, {})
      iex> Rexla.Client.from_outfeed(Rexla.Client.fetch!(:host), 0, [flag], self(), :fed)
      iex> receive do: ({:fed, data} -> data)
      <<1>>

  """
  @spec from_outfeed(t, non_neg_integer, [Shape.t()], pid, term) :: :ok
  def from_outfeed(%__MODULE__{} = client, device_id, shapes, pid, ref) when is_list(shapes) do
    feed = {:outfeed, device_id!(client, device_id)}

    Enum.each(shapes, fn shape ->
      arrays = Enum.map(Shape.arrays(shape), &Feeds.take(feed, &1))
      send(pid, {ref, IO.iodata_to_binary(arrays)})
    end)
  end

  @doc """
  A copy of a buffer that can be freed on its own, as a reference.

      iex> {host, shape} = {Rexla.Client.fetch!(:host), Rexla.Shape.make_shape({:u, 8}, {})}
      iex> buffer = Rexla.DeviceBuffer.place_on_device(<<7>>, shape, host, 0)
      iex> ref = Rexla.Client.copy_buffer_to_device(host, buffer, 0)
      iex> Rexla.DeviceBuffer.deallocate(buffer)
      iex> ref |> Rexla.DeviceBuffer.from_ref(host, 0, shape) |> Rexla.DeviceBuffer.read()
      <<7>>

  """
  @spec copy_buffer_to_device(t, DeviceBuffer.t(), non_neg_integer) :: reference
  def copy_buffer_to_device(%__MODULE__{} = client, buffer, device_id),
    do:
      DeviceBuffer.place_on_device(DeviceBuffer.read(buffer), buffer.shape, client, device_id).ref

  @doc false
  @spec device_id!(t, term) :: non_neg_integer
  def device_id!(%__MODULE__{default_device_id: id}, nil), do: id
  def device_id!(%__MODULE__{device_count: count}, id) when id in 0..(count - 1)//1, do: id

  def device_id!(%__MODULE__{name: name, device_count: count}, id),
    do: raise("client #{inspect(name)} has devices 0 to #{count - 1}, got device #{inspect(id)}")
end

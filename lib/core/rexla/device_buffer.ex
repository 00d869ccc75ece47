defmodule Rexla.DeviceBuffer do
  @moduledoc """
  A result of `Rexla.Executable.run/3`, which can be an argument too.

  Its data is an ordinary binary, so placing and reading copy nothing, and the garbage collector
  frees it. `deallocate/1` makes it unusable, but the memory stays for as long as the struct does.
  """

  alias Rexla.{Client, Native, Shape}

  # The reference shares the data, which is here too so that the collector sees its size.
  @enforce_keys [:ref, :client_name, :device_id, :shape, :data]
  @derive {Inspect, except: [:data]}
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          ref: reference,
          client_name: atom,
          device_id: non_neg_integer,
          shape: Shape.t(),
          data: binary
        }

  @doc """
  A buffer that holds `data`.

      iex> {host, pair} = {Rexla.Client.fetch!(:host), Rexla.Shape.make_shape({:u, 8}, {2})}
      iex> buffer = Rexla.DeviceBuffer.place_on_device(<<1, 2>>, pair, host, 0)
      iex> buffer.shape
      #Rexla.Shape<u8[2]>

  """
  @spec place_on_device(bitstring, Shape.t(), Client.t(), non_neg_integer) :: t
  def place_on_device(data, shape, client, device_id) when is_bitstring(data),
    do: data |> Rexla.Type.pad() |> Native.buffer_new() |> from_ref(client, device_id, shape)

  @doc """
  The buffer behind a reference, such as `Rexla.Client.copy_buffer_to_device/3` gives.

      iex> {host, pair} = {Rexla.Client.fetch!(:host), Rexla.Shape.make_shape({:u, 8}, {2})}
      iex> buffer = Rexla.DeviceBuffer.place_on_device(<<1, 2>>, pair, host, 0)
      iex> Rexla.DeviceBuffer.from_ref(buffer.ref, host, 0, Rexla.Shape.make_shape({:u, 16}, {})).shape
      #Rexla.Shape<u16[]>

  """
  @spec from_ref(reference, Client.t(), non_neg_integer, Shape.t()) :: t
  def from_ref(ref, %Client{} = client, device_id, %Shape{} = shape) when is_reference(ref) do
    data = data!(ref)
    Shape.check_size!(shape, data)
    device_id = Client.device_id!(client, device_id)

    %__MODULE__{
      ref: ref,
      client_name: client.name,
      device_id: device_id,
      shape: shape,
      data: data
    }
  end

  @doc """
  The first `bytes` of the data, or all of it if that is negative or too many.

      iex> {host, pair} = {Rexla.Client.fetch!(:host), Rexla.Shape.make_shape({:u, 8}, {2})}
      iex> buffer = Rexla.DeviceBuffer.place_on_device(<<1, 2>>, pair, host, 0)
      iex> {Rexla.DeviceBuffer.read(buffer), Rexla.DeviceBuffer.read(buffer, 1)}
      {<<1, 2>>, <<1>>}

  """
  @spec read(t, integer) :: binary
  def read(%__MODULE__{ref: ref, data: data}, bytes \\ -1) when is_integer(bytes) do
    data = if Native.is_here(ref), do: data!(ref), else: data
    if bytes in 0..byte_size(data), do: binary_part(data, 0, bytes), else: data
  end

  @doc """
  Marks the buffer as freed, for every process that has it. On another node it does nothing.

      iex> {host, pair} = {Rexla.Client.fetch!(:host), Rexla.Shape.make_shape({:u, 8}, {2})}
      iex> buffer = Rexla.DeviceBuffer.place_on_device(<<1, 2>>, pair, host, 0)
      iex> {Rexla.DeviceBuffer.deallocate(buffer), Rexla.DeviceBuffer.deallocate(buffer)}
      {:ok, :already_deallocated}

  """
  @spec deallocate(t) :: :ok | :already_deallocated
  def deallocate(%__MODULE__{ref: ref}),
    do:
      if(not Native.is_here(ref) or Native.buffer_free(ref), do: :ok, else: :already_deallocated)

  defp data!(ref),
    do: Native.buffer_data(ref) || raise("read called on deleted or donated buffer")
end

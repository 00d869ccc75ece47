defmodule Rexla.DeviceBuffer do
  @moduledoc """
  A result of `Rexla.Executable.run/3`, which can be an argument too.

  Its data is an ordinary binary, so placing and reading copy nothing, and the garbage collector
  frees it. `deallocate/1` only marks it as no longer usable.

      iex> shape = Rexla.Shape.make_shape({:u, 8}, {3})
      iex> buffer = Rexla.DeviceBuffer.place_on_device(<<1, 2, 3>>, shape, Rexla.Client.fetch!(:host), 0)
      iex> Rexla.DeviceBuffer.read(buffer, 2)
      <<1, 2>>
      iex> {Rexla.DeviceBuffer.deallocate(buffer), Rexla.DeviceBuffer.deallocate(buffer)}
      {:ok, :already_deallocated}

  """

  alias Rexla.{Client, Shape}

  @enforce_keys [:ref, :client_name, :device_id, :shape, :data]
  @derive {Inspect, except: [:data]}
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          ref: :atomics.atomics_ref(),
          client_name: atom,
          device_id: non_neg_integer,
          shape: Shape.t(),
          data: binary
        }

  @freed 1

  @doc "A buffer that holds `data`."
  @spec place_on_device(bitstring, Shape.t(), Client.t(), non_neg_integer) :: t
  def place_on_device(data, %Shape{} = shape, %Client{} = client, device_id)
      when is_bitstring(data) do
    if byte_size(data) != Shape.byte_size(shape) do
      raise ArgumentError,
            "expected #{Shape.byte_size(shape)} bytes for #{shape}, got #{byte_size(data)}"
    end

    %__MODULE__{
      ref: :atomics.new(1, []),
      client_name: client.name,
      device_id: Client.device_id!(client, device_id),
      shape: shape,
      data: Rexla.Type.pad(data)
    }
  end

  @doc "The first `bytes` of the data, or all of it if that is negative or too many."
  @spec read(t, integer) :: binary
  def read(%__MODULE__{ref: ref, data: data}, bytes \\ -1) when is_integer(bytes) do
    cond do
      :atomics.get(ref, 1) == @freed -> raise "read called on deleted or donated buffer"
      bytes in 0..byte_size(data) -> binary_part(data, 0, bytes)
      true -> data
    end
  end

  @doc "Marks the buffer as freed, for every process that has it."
  @spec deallocate(t) :: :ok | :already_deallocated
  def deallocate(%__MODULE__{ref: ref}),
    do: if(:atomics.exchange(ref, 1, @freed) == @freed, do: :already_deallocated, else: :ok)
end

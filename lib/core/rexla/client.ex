defmodule Rexla.Client do
  @moduledoc """
  Where computations run. Rexla has one client, `:host`.

  It has a device for each scheduler, so that `Nx.Serving` can run that many partitions. A device
  is only a number: all of them share the CPU and its memory.
  """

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

  @doc false
  @spec device_id!(t, term) :: non_neg_integer
  def device_id!(%__MODULE__{default_device_id: id}, nil), do: id
  def device_id!(%__MODULE__{device_count: count}, id) when id in 0..(count - 1)//1, do: id

  def device_id!(%__MODULE__{name: name, device_count: count}, id),
    do: raise("client #{inspect(name)} has devices 0 to #{count - 1}, got device #{inspect(id)}")
end

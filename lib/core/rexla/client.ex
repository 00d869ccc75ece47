defmodule Rexla.Client do
  @moduledoc """
  Where computations run. Rexla has one client, `:host`, with one device: the CPU.
  """

  @enforce_keys [:ref, :platform, :name, :device_count, :default_device_id]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          ref: :host,
          platform: :host,
          name: :host,
          device_count: 1,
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
      device_count: 1,
      default_device_id: 0
    }

  def fetch!(name) do
    raise ArgumentError,
          "unknown client #{inspect(name)}: Rexla runs on the CPU, whose client is :host"
  end

  @doc """
  The number of devices of each platform.

      iex> Rexla.Client.get_supported_platforms()
      %{host: 1}

  """
  @spec get_supported_platforms() :: %{host: 1}
  def get_supported_platforms, do: %{host: 1}

  @doc false
  @spec device_id!(t, term) :: non_neg_integer
  def device_id!(%__MODULE__{default_device_id: id}, given) when given in [nil, id], do: id

  def device_id!(%__MODULE__{name: name}, given),
    do: raise("client #{inspect(name)} has only device 0, got device #{inspect(given)}")
end

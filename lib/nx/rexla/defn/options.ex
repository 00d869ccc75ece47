defmodule Rexla.Defn.Options do
  @moduledoc false
  # Checks the options that `Rexla` documents. Libraries pass others through, which are ignored.

  alias Rexla.{CheckError, Client, Deadline}

  defstruct cache: true, check: [], debug: false, hooks: %{}, timeout: :infinity

  @type t :: %__MODULE__{
          cache: boolean | String.t(),
          check: [CheckError.check()],
          debug: boolean,
          hooks: %{atom => function},
          timeout: timeout
        }

  @choices [
    debug: [false, true],
    precision: [:default, :high, :highest],
    lazy_transfers: [:opt_in, :always, :never]
  ]

  @spec new(keyword) :: t
  def new(options) do
    Client.device_id!(Client.fetch!(options[:client] || :host), options[:device_id])
    Enum.each(options, &check!/1)
    hooks = Map.filter(Map.new(options[:hooks] || []), fn {_name, fun} -> fun end)

    %{
      struct(__MODULE__, options)
      | hooks: hooks,
        check: CheckError.checks!(options[:check]),
        timeout: Deadline.timeout!(options[:timeout])
    }
  end

  defp check!({:cache, cache}) when not is_boolean(cache) and not is_binary(cache),
    do:
      raise(ArgumentError, "expected :cache to be true, false or a path, got: #{inspect(cache)}")

  for {name, choices} <- @choices do
    defp check!({unquote(name), value}) when value not in unquote(choices) do
      raise ArgumentError,
            "expected #{inspect(unquote(name))} to be one of #{inspect(unquote(choices))}, " <>
              "got: #{inspect(value)}"
    end
  end

  defp check!(_option), do: :ok
end

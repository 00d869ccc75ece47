defmodule Rexla.Defn.Options do
  @moduledoc false
  # Checks the options that `Rexla` documents. Libraries pass others through, which are ignored.

  alias Rexla.{CheckError, Client, Deadline}

  defstruct cache: true,
            check: [],
            debug: false,
            hooks: %{},
            precision: :default,
            timeout: :infinity,
            table: :rexla_functions

  @type t :: %__MODULE__{
          cache: boolean | String.t(),
          check: [CheckError.check()],
          debug: boolean,
          hooks: %{atom => function},
          precision: Rexla.Op.precision(),
          timeout: timeout,
          table: Rexla.Cache.table()
        }

  @choices [
    debug: [false, true],
    precision: [:default, :high, :highest],
    lazy_transfers: [:opt_in, :always, :never]
  ]

  @doc "The options for an eager op that is traced. The default ones may name a model's cache file."
  @spec eager() :: keyword
  def eager, do: [{__MODULE__, :rexla_eager_ops}, cache: true, on_conflict: :force]

  @spec new(keyword) :: t
  def new(options) do
    Rexla.Application.ensure_started()
    Client.device_id!(Client.fetch!(options[:client] || :host), options[:device_id])
    Enum.each(options, &check!/1)
    hooks = Map.filter(Map.new(options[:hooks] || []), fn {_name, fun} -> fun end)

    %__MODULE__{
      cache: Keyword.get(options, :cache, true) || false,
      debug: options[:debug] || false,
      table: Keyword.get(options, __MODULE__, :rexla_functions),
      hooks: hooks,
      precision: options[:precision] || :default,
      check: CheckError.checks!(options[:check]),
      timeout: Deadline.timeout!(options[:timeout])
    }
  end

  defp check!({name, nil}) when name in [:cache, :debug, :precision], do: :ok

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

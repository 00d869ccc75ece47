defmodule Rexla.Build.Download do
  @moduledoc false
  # Fetches a file over HTTP, with TLS verified and through the proxy that the environment names.

  @compile {:no_warn_undefined, [:httpc, :inets]}

  @doc "Whether Mix could install Hex. It waits a few seconds at most."
  @spec hex_is_reachable?(%{String.t() => String.t()}) :: boolean
  def hex_is_reachable?(env) do
    base = env["HEX_BUILDS_URL"] || env["HEX_MIRROR"] || "https://builds.hex.pm"

    env["HEX_OFFLINE"] not in ["1", "true"] and
      match?({:ok, _list}, get(base <> "/installs/hex.csv", connect_timeout: 2000, timeout: 3000))
  end

  @spec get(String.t(), keyword) :: {:ok, binary} | {:error, String.t()}
  def get(url, timeouts \\ [connect_timeout: 15_000, timeout: 300_000]) do
    Enum.each([:asn1, :crypto, :public_key, :ssl, :inets], &Mix.ensure_application!/1)
    {:ok, _started} = Application.ensure_all_started([:ssl, :inets])
    # A profile of its own leaves the project's use of httpc alone.
    {:ok, client} = :inets.start(:httpc, profile: __MODULE__)

    try do
      options =
        [ssl: :httpc.ssl_verify_host_options(true)] ++
          timeouts ++
          use_proxy(URI.parse(url))

      case :httpc.request(:get, {url, []}, options, [body_format: :binary], __MODULE__) do
        {:ok, {{_version, 200, _phrase}, _headers, body}} -> {:ok, body}
        {:ok, {{_version, status, _phrase}, _headers, _body}} -> {:error, "status #{status}"}
        {:error, reason} -> {:error, inspect(reason)}
      end
    rescue
      # As on a system with no certificates.
      error -> {:error, Exception.message(error)}
    after
      :inets.stop(:httpc, client)
    end
  end

  defp use_proxy(%URI{scheme: scheme, host: host}) do
    exempt = String.split(variable("no_proxy"), [",", " "], trim: true)
    exempt? = &(&1 == "*" or String.ends_with?(".#{host}", "." <> String.trim_leading(&1, ".")))
    address = variable("#{scheme}_proxy")

    if address == "" or Enum.any?(exempt, exempt?) do
      []
    else
      proxy = URI.parse(if address =~ "://", do: address, else: "http://" <> address)
      route = {{String.to_charlist(proxy.host), proxy.port}, []}
      :ok = :httpc.set_options([proxy: route, https_proxy: route], __MODULE__)

      for [user, password] <- [String.split(proxy.userinfo || "", ":", parts: 2)],
          do: {:proxy_auth, {~c"#{URI.decode(user)}", ~c"#{URI.decode(password)}"}}
    end
  end

  defp variable(name), do: System.get_env(name) || System.get_env(String.upcase(name), "")
end

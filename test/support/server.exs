defmodule Rexla.Test.Server do
  @moduledoc "An HTTP server on localhost, which ends with the process that started it."

  @compile {:no_warn_undefined, :ssl}

  @doc """
  Gives its URL. `answer` makes the response from a request's target, and the caller is sent
  `{:requested, target}`. With `tls`, it has a certificate that nobody trusts.
  """
  def start(answer, options \\ []) do
    {transport, scheme, own} =
      if options[:tls], do: {:ssl, "https", certificate()}, else: {:gen_tcp, "http", []}

    {:ok, listener} = transport.listen(0, [:binary, active: false, ip: {127, 0, 0, 1}] ++ own)

    {:ok, {_address, port}} =
      if(options[:tls], do: :ssl, else: :inet).sockname(listener)

    owner = self()
    spawn(fn -> serve(transport, listener, answer, owner) end)
    "#{scheme}://localhost:#{port}"
  end

  def response(body, length \\ nil),
    do: [
      "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: #{length || byte_size(body)}\r\n\r\n",
      body
    ]

  defp certificate do
    Enum.each([:asn1, :crypto, :public_key, :ssl], &Mix.ensure_application!/1)
    {:ok, _started} = Application.ensure_all_started(:ssl)
    key = [key: {:namedCurve, :secp256r1}, digest: :sha256]
    [log_level: :none] ++ apply(:public_key, :pkix_test_data, [%{root: key, peer: key}])
  end

  defp serve(transport, listener, answer, owner) do
    with {:ok, socket} <- accept(transport, listener),
         {:ok, request} <- transport.recv(socket, 0) do
      [_method, target | _rest] = String.split(request)
      send(owner, {:requested, target})
      transport.send(socket, answer.(target))
      transport.close(socket)
      serve(transport, listener, answer, owner)
    end
  end

  defp accept(:gen_tcp, listener), do: :gen_tcp.accept(listener)

  defp accept(:ssl, listener),
    do:
      with(
        {:ok, socket} <- :ssl.transport_accept(listener),
        do: :ssl.handshake(socket)
      )
end

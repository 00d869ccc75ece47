defmodule Rexla.Test.Nodes do
  @moduledoc "VMs of their own, for tests of what a whole node does."

  @doc """
  Starts Rexla with `:config` on a VM that stops with the test. `:shell` is a command that is to
  start it, as `"$@"`. With `start: false` Rexla is only on the code path. Other options are those
  of `:peer`.
  """
  def start(options \\ []) do
    {config, options} = Keyword.pop(options, :config, [])
    {shell, options} = Keyword.pop(options, :shell, ~s(exec "$@"))
    {start?, options} = Keyword.pop(options, :start, true)
    exec = Enum.map(["-c", shell, "sh", System.find_executable("erl")], &to_charlist/1)
    defaults = %{connection: :standard_io, exec: {~c"/bin/sh", exec}, wait_boot: 60_000}
    peer = elem(:peer.start_link(Map.merge(defaults, Map.new(options))), 1)

    call(peer, :code, :add_pathsa, [Enum.reverse(:code.get_path())])
    call(peer, :application, :set_env, [[rexla: config], [persistent: true]])
    application = if start?, do: :rexla, else: :logger
    {:ok, _started} = call(peer, :application, :ensure_all_started, [application])
    for file <- ~w(graphs vitals), do: require_support(peer, file)
    peer
  end

  def require_support(peer, file), do: call(peer, Code, :require_file, ["#{file}.exs", __DIR__])

  def call(peer, module, function, args), do: :peer.call(peer, module, function, args, :infinity)

  @doc "Evaluates a block on a peer, with the variables of `binding`."
  defmacro on(peer, binding \\ [], do: block) do
    code =
      quote do
        import ExUnit.Assertions
        import Rexla.Test.{Graphs, Vitals}
        # The other variables may be too large to send back.
        (fn -> unquote(block) end).()
      end

    quote do: eval(unquote(peer), unquote(Macro.escape(code)), unquote(binding))
  end

  def eval(peer, code, binding), do: elem(call(peer, Code, :eval_quoted, [code, binding]), 0)
end

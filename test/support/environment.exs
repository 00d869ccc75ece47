defmodule Rexla.Test.Environment do
  @moduledoc "Changes the VM's environment for one test, which cannot be async."

  def put(changes) do
    before = Map.new(changes, fn {name, _value} -> {name, System.get_env(name)} end)
    System.put_env(changes)
    ExUnit.Callbacks.on_exit(fn -> System.put_env(before) end)
  end

  @doc "Temporary files go to `folder`, and the only programs are those in it."
  def without_desktop(folder),
    do: put(%{"TMPDIR" => folder, "DISPLAY" => nil, "WAYLAND_DISPLAY" => nil, "PATH" => folder})
end

defmodule Rexla.Defn.SourceLines.Frames do
  @moduledoc false
  # Reads stack frames, and tells the user's from those of libraries.

  @type frame :: Exception.stacktrace_entry()

  @libraries [:erts, :kernel, :stdlib, :compiler, :elixir, :logger, :nx, :complex, :rexla, :axon]

  @spec library?(module) :: boolean
  def library?(module), do: is_map_key(libraries(), module)

  defp libraries do
    with nil <- :persistent_term.get(__MODULE__, nil) do
      Enum.each(@libraries, &Application.load/1)
      modules = Enum.flat_map(@libraries, &(Application.spec(&1, :modules) || []))

      tap(
        Map.from_keys(modules ++ :erlang.pre_loaded(), true),
        &:persistent_term.put(__MODULE__, &1)
      )
    end
  end

  @doc "Empty for a module that has gone, as the compiler's own do at any moment."
  @spec info(module, :functions | :compile) :: keyword
  def info(module, key) do
    module.module_info(key)
  rescue
    UndefinedFunctionError -> []
  end

  @doc "The innermost frame of the user's that has a line."
  @spec first_of_user([frame]) :: frame | nil
  def first_of_user(frames),
    do: Enum.find(frames, &(match?({_, _, _, [_ | _]}, &1) and not library?(elem(&1, 0))))

  @spec place(frame | nil) :: [file: String.t(), line: pos_integer]
  def place(nil), do: []
  def place({_module, _name, _arity, []}), do: []

  def place({_module, _name, _arity, at}),
    do: [file: Path.relative_to_cwd(to_string(at[:file])), line: at[:line]]

  @doc "What a `defn` was called, given the name of the function that holds its body."
  @spec defn_name(atom) :: String.t() | nil
  def defn_name(name) do
    case Atom.to_string(name) do
      "__defn:" <> rest -> String.replace_suffix(rest, "__", "")
      _plain -> nil
    end
  end
end

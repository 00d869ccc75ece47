defmodule Rexla.Defn.SourceLines.TailCalls do
  @moduledoc false
  # Finds the line of a function's last expression, which runs after its frame has left the stack.
  # It reads the module's debug information, or the source of a script, which has none.

  alias Rexla.Defn.SourceLines.Frames

  @definers [:def, :defp, :defn, :defnp, :deftransform, :deftransformp]

  @doc "A closure is recognised by the lines that it has been `seen` on. Gives nothing if in doubt."
  @spec place(mfa, [Frames.frame()]) :: [file: String.t(), line: pos_integer] | nil
  def place({module, name, arity}, seen) do
    with {file, code} <- debug_info(module) || source(module, seen),
         [body] <- bodies(code, name, arity, Enum.map(seen, &Frames.place(&1)[:line])),
         line when is_integer(line) <- last_line(body) do
      [
        file: if(seen == [], do: Path.relative_to_cwd(file), else: Frames.place(hd(seen))[:file]),
        line: line
      ]
    else
      _unknown -> nil
    end
  end

  defp debug_info(module) do
    with [_ | _] = path <- :code.which(module),
         {:ok, {_module, debug_info: {:debug_info_v1, backend, data}}} <-
           :beam_lib.chunks(path, [:debug_info]),
         {:ok, info} <- backend.debug_info(:elixir_v1, module, data, []) do
      {info.relative_file,
       for {{name, _arity}, kind, _meta, clauses} <- info.definitions,
           {_meta, args, _guards, body} <- clauses do
         {kind, [], [{name, [], args}, [do: body]]}
       end}
    else
      _none -> nil
    end
  end

  defp source(module, seen) do
    file =
      Frames.place(List.first(seen))[:file] || to_string(Frames.info(module, :compile)[:source])

    with {:ok, text} <- File.read(file),
         true <- String.valid?(text),
         {:ok, code} <- Code.string_to_quoted(text, emit_warnings: false),
         do: {file, code}
  end

  defp bodies(code, name, arity, seen) do
    if String.starts_with?(Atom.to_string(name), "-") do
      closure_bodies(code, seen)
    else
      names = [Atom.to_string(name), Frames.defn_name(name)]

      found =
        for {definer, _meta, [head, [{:do, body} | _]]} when definer in @definers <-
              Macro.prewalker(code),
            {own, _meta, args} when is_atom(own) <- [
              with({:when, _, [call | _]} <- head, do: call)
            ],
            length(List.wrap(args)) == arity and Atom.to_string(own) in names,
            do: {Atom.to_string(own), body}

      # In debug information a `defn` is there twice, and its own name only wraps its body.
      for {own, body} <- found,
          own == hd(names) or not List.keymember?(found, hd(names), 0),
          covers?(body, seen),
          do: body
    end
  end

  defp closure_bodies(_code, []), do: []

  # In `defn`, loops and branches are closures too.
  defp closure_bodies(code, seen) do
    around =
      for {kind, _meta, [_ | _]} = node when kind in [:fn, :while, :cond, :if] <-
            Macro.prewalker(code),
          covers?(node, seen),
          do: node

    case Enum.reverse(around) do
      [{:fn, meta, [{:->, _, [_args, body]}]} | outer] ->
        # The line on which one starts also belongs to the one around it.
        if Enum.all?(seen, &(&1 == meta[:line])) and
             Enum.any?(outer, &(Enum.max(lines(&1)) > Enum.max([0 | lines(body)]))),
           do: [],
           else: [body]

      _other ->
        []
    end
  end

  defp covers?(code, seen), do: Enum.uniq(seen) -- lines(code) == []

  defp lines(code),
    do:
      for({_, meta, _} when is_list(meta) <- Macro.prewalker(code), line = meta[:line], do: line)

  defp last_line({:__block__, _meta, [_ | _] = expressions}),
    do: last_line(List.last(expressions))

  defp last_line({:|>, _meta, [_piped, call]}), do: last_line(call)
  defp last_line({_call, meta, args}) when is_list(args), do: meta[:line]
  defp last_line(_value), do: nil
end

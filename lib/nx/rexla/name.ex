defmodule Rexla.Name do
  @moduledoc false
  # A user's key or layer name, which may be any term, as text. Saved exports go by these names.

  @spec text(term) :: String.t()
  def text(atom) when is_atom(atom), do: Atom.to_string(atom)
  def text(term), do: if(is_binary(term) and String.valid?(term), do: term, else: inspect(term))
end

defmodule Rexla.ParseError do
  @moduledoc """
  Why a file is not StableHLO or HLO.

  In text it has a `:line`, a `:column` and an `:excerpt`. In a binary format those are `nil`, and
  `:offset` gives the byte.
  """

  defexception [:reason, :offset, :line, :column, :excerpt]

  @type t :: %__MODULE__{
          reason: String.t(),
          offset: non_neg_integer,
          line: pos_integer | nil,
          column: pos_integer | nil,
          excerpt: String.t() | nil
        }

  @impl true
  @spec message(t) :: String.t()
  def message(%{line: nil} = error), do: "byte #{error.offset}: #{error.reason}"

  def message(error),
    do: "line #{error.line}, column #{error.column}: #{error.reason}\n#{error.excerpt}"
end

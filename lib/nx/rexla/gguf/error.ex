defmodule Rexla.GGUF.Error do
  @moduledoc "Why a file is not GGUF, or holds something that Rexla does not know."

  defexception [:path, :reason]

  @type t :: %__MODULE__{path: String.t(), reason: String.t()}

  @impl true
  @spec message(t) :: String.t()
  def message(error), do: "cannot read #{error.path}: #{error.reason}"

  @doc false
  @spec raise!(String.t(), String.t()) :: no_return
  def raise!(path, reason), do: raise(__MODULE__, path: path, reason: reason)

  @doc false
  @spec quoted(term) :: String.t()
  def quoted(from_the_file), do: inspect(from_the_file, limit: 8, printable_limit: 80)
end

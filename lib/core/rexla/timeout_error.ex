defmodule Rexla.TimeoutError do
  @moduledoc "Raised by a run that is still going after its `:timeout`. The run has been stopped."

  defexception [:timeout]

  @type t :: %__MODULE__{timeout: non_neg_integer}

  @impl true
  @spec message(t) :: String.t()
  def message(%{timeout: timeout}), do: "the run was stopped at its timeout of #{timeout} ms"
end

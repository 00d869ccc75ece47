defmodule Rexla.CheckError do
  @moduledoc """
  Raised by a function that was compiled with the `:check` option, at the first op that fails.

    * `:nan` - the op made a NaN. One that only passes a NaN on does not fail.
    * `:bounds` - the op was given an index that it would clamp, or drop.

  `:op` is the op's name in the graph. `:file`, `:line` and `:layer` are `nil` where unknown.
  """

  defexception [:message, :check, :op, :layer, :file, :line]

  @type check :: :nan | :bounds
  @type t :: %__MODULE__{
          message: String.t(),
          check: check,
          op: String.t(),
          layer: String.t() | nil,
          file: String.t() | nil,
          line: non_neg_integer | nil
        }

  @doc false
  @spec checks!(term) :: [check]
  def checks!(nil), do: []

  def checks!(option) do
    unless is_list(option) and Enum.all?(option, &(&1 in [:nan, :bounds])) do
      raise ArgumentError,
            "expected :check to be a list of :nan and :bounds, got: #{inspect(option)}"
    end

    :lists.usort(option)
  end
end

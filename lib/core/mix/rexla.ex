defmodule Mix.Rexla do
  @moduledoc false
  # What the Mix tasks share.

  @doc "Turns the errors that a bad file causes into a plain message and a failing exit status."
  @spec about(Path.t(), (-> result)) :: result when result: term
  def about(path, fun) do
    fun.()
  rescue
    error in File.Error ->
      Mix.raise(Exception.message(error))

    error in [ArgumentError, RuntimeError, Rexla.CheckError, Rexla.ParseError] ->
      Mix.raise("#{path}: #{Exception.message(error)}")
  end
end

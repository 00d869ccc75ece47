defmodule Rexla.Defn.Interception do
  @moduledoc false
  # What Nx would hand a compiler for a function. It tells only a compiler, so this poses as one.

  alias Rexla.Defn.Options

  @spec intercept(function, list, keyword) ::
          {key :: function, vars :: list, trace :: (list -> term), Options.t()}
  def intercept(fun, args, options) do
    Rexla.Application.ensure_started()
    Nx.Defn.compile(fun, args, Keyword.put(options, :compiler, __MODULE__))
  catch
    {__MODULE__, key, vars, trace, options} -> {key, vars, trace, Options.new(options)}
  end

  @spec __compile__(function, list, (list -> term), keyword) :: no_return
  def __compile__(key, vars, trace, options), do: throw({__MODULE__, key, vars, trace, options})
end

alias Rexla.Graph.{Drawable, Source}

defimpl Drawable, for: Function do
  @spec source(function, term) :: Source.t() | nil
  def source(fun, args) when is_list(args) do
    case Rexla.Defn.Retrace.function(fun, args) do
      %Rexla.Computation{ref: ref} -> %Source{written: ref}
      executable -> Source.compiled(executable)
    end
  end

  def source(_fun, _args), do: nil
end

defimpl Drawable, for: Rexla.StableHLO.Export do
  @spec source(Rexla.StableHLO.Export.t(), term) :: Source.t() | nil
  def source(exported, args), do: Drawable.source(exported.computation, args)
end

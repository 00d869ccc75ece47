alias Rexla.{Computation, Executable, Native}
alias Rexla.Graph.{Drawable, Source}

defprotocol Rexla.Graph.Drawable do
  @moduledoc false
  # Whatever can be drawn. The Nx parts add functions and exports.

  @fallback_to_any true

  @doc "Gives nothing for what cannot be drawn with these arguments."
  @spec source(t, term) :: Source.t() | nil
  def source(drawable, args)
end

defimpl Drawable, for: Executable do
  @spec source(Executable.t(), term) :: Source.t() | nil
  def source(executable, args),
    do: if(args == [], do: Source.compiled(Executable.ref(executable)))
end

defimpl Drawable, for: Computation do
  @spec source(Computation.t(), term) :: Source.t() | nil
  def source(computation, []) do
    ref = Computation.ref(computation)
    {ops, _bytes, _flops, _runs?} = Native.census(ref)
    if List.keymember?(ops, "fusion", 0), do: %Source{optimized: ref}, else: %Source{written: ref}
  end

  def source(_computation, _args), do: nil
end

defimpl Drawable, for: BitString do
  # XLA's header says that it has compiled a module, even one in which it fused nothing.
  @spec source(bitstring, term) :: Source.t() | nil
  def source(bytes, []) when is_binary(bytes) do
    computation = Computation.parse!(bytes)

    if bytes =~ ~r/HloModule [^\n]*is_scheduled=true/,
      do: %Source{optimized: computation.ref},
      else: Drawable.source(computation, [])
  end

  def source(_bits, _args), do: nil
end

defimpl Drawable, for: Any do
  @spec source(term, term) :: nil
  def source(_other, _args), do: nil
end

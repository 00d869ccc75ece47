defmodule Rexla.Defn.Wrappers do
  @moduledoc false
  # Looks through the closures that Nx puts around a function when it jits or compiles it.

  # Nx's other closures, such as those of gradients, do something to the function inside.
  @transparent ~w(-fun/ -jit/ -compile/ -__compile__/)

  @doc "The function that was jitted, or what Rexla compiled it to, or else `fun` itself."
  @spec inside(function) :: function | Rexla.Defn.t()
  def inside(fun), do: unwrap(fun, @transparent)

  @doc "The function as the user wrote it. It may take more arguments, which Nx has fixed."
  @spec written(function) :: function
  def written(fun),
    do: with(%Rexla.Defn{} <- unwrap(fun, ["-to_lazy_params/" | @transparent]), do: fun)

  defp unwrap(%Rexla.Defn{} = program, _names), do: program

  defp unwrap(fun, names) do
    info = Function.info(fun)
    inner = Enum.find(info[:env], &(is_function(&1) or is_struct(&1, Rexla.Defn)))

    wrapper? =
      info[:module] in [Nx.Defn, Nx.Defn.Compiler, Rexla] and
        String.starts_with?("#{info[:name]}", names)

    if wrapper? and inner != nil, do: unwrap(inner, names), else: fun
  end
end

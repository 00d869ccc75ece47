# Inputs on which other tensor libraries have gone wrong. They are kept beside the checkout.
path = Path.expand("../../../shared/regressions.exs", __DIR__)

if File.exists?(path) do
  {cases, _binding} = Code.eval_file(path)
  :persistent_term.put(Rexla.RegressionsTest, cases)

  defmodule Rexla.RegressionsTest do
    use ExUnit.Case, async: true

    for {name, _kind, _fun, expected} <- cases do
      test name do
        {_name, _kind, fun, _expected} =
          List.keyfind(:persistent_term.get(__MODULE__), unquote(name), 0)

        Nx.default_backend(Rexla.Backend)
        assert Nx.to_flat_list(fun.()) == unquote(expected)
        assert Nx.to_flat_list(Rexla.jit_apply(fun, [])) == unquote(expected)
        Nx.Defn.default_options(compiler: Rexla)
        assert Nx.to_flat_list(fun.()) == unquote(expected)
      end
    end
  end
else
  IO.puts("#{path} is not there, so its cases did not run.")
end

defmodule Rexla.NxDoctestTest do
  # Nx's own examples, on Rexla. The defaults that they need are global.
  use ExUnit.Case, async: false

  import Rexla.Test.Doctests, only: [allow_differences: 1]

  setup_all do
    backend = Nx.global_default_backend(Rexla.Backend)
    options = Nx.Defn.global_default_options(compiler: Rexla)
    Application.put_env(:rexla, :add_backend_on_inspect, false)

    on_exit(fn ->
      Nx.global_default_backend(backend)
      Nx.Defn.global_default_options(options)
      Application.put_env(:rexla, :add_backend_on_inspect, true)
    end)
  end

  doctest Nx
  doctest Nx.LinAlg
  doctest Nx.Random

  last_place = "another maths library rounds the last place differently"
  inverse = "Nx's erf_inv has only f32's accuracy"
  double = "the documented digits hold the rounding of an f32 factorisation, and Rexla's is f64"
  vectors = "signs, and the basis for a repeated value, depend on the method"

  f64 = {:of_each, 2 * 2 ** -52}
  f32 = {:of_each, 2 * 2 ** -23}
  solved = {:of_largest, 3.0e-5}

  allow_differences([
    {"Nx.acosh/1", f64, last_place},
    {"Nx.asin/1", f64, last_place},
    {"Nx.atan/1", f64, last_place},
    {"Nx.cosh/1", f64, last_place},
    {"Nx.erfc/1", f64, last_place},
    {"Nx.exp/1", f64, last_place},
    {"Nx.expm1/1", f64, last_place},
    {"Nx.log/1", f64, last_place},
    {"Nx.log1p/1", f64, last_place},
    {"Nx.sinh/1", f64, last_place},
    {"Nx.tan/1", f64, last_place},
    {"Nx.logsumexp/2", f32, last_place},
    {"Nx.erf_inv/1", f32, inverse},
    {"Nx.Random.gumbel/2", f32, last_place},
    {"Nx.Random.normal/4", f32, inverse},
    {"Nx.Random.multivariate_normal/4", {:of_largest, 1.0e-6}, inverse},
    {"Nx.LinAlg.cholesky/1", solved, double},
    {"Nx.LinAlg.determinant/1", solved, double},
    {"Nx.LinAlg.least_squares/3", solved, double},
    {"Nx.LinAlg.lu/1", solved, double},
    {"Nx.LinAlg.matrix_power/2", solved, double},
    {"Nx.LinAlg.pinv/2", solved, double},
    {"Nx.LinAlg.qr/2", solved, double},
    {"Nx.LinAlg.solve/2", solved, double},
    {"Nx.LinAlg.eigh/2", :reconstruction, vectors},
    {"Nx.LinAlg.svd/2", :reconstruction, vectors}
  ])
end

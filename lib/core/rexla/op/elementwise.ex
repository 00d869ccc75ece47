defmodule Rexla.Op.Elementwise do
  @moduledoc false
  # The elementwise functions of `Rexla.Op`. A row has the engine's name for the op, what it
  # means, and the arguments and the result of its doctest.

  @type row :: {atom, meaning :: String.t(), arguments :: list, result :: list}

  @spec binary() :: [row]
  def binary do
    [
      {:add, "The sum", [[1, 2], 10], [11, 12]},
      {:subtract, "The difference", [[1, 2], 10], [-9, -8]},
      {:multiply, "The product", [[1, 2], 10], [10, 20]},
      {:divide, "The quotient. Integers truncate, and dividing one by zero sets every bit",
       [-7, [2, 0]], [-3, -1]},
      {:remainder, "The remainder, with the sign of `x`", [[7, -7], 2], [1, -1]},
      {:power, "`x` to the power of `y`", [2, [3, 10]], [8, 1024]},
      {:atan2, "The angle of the point whose ordinate is `x` and whose abscissa is `y`",
       [0.0, [1.0, -1.0]], [0.0, 3.141592653589793]},
      {:max, "The greater value, or NaN if either is", [[1.0, :nan], 2.0], [2.0, :nan]},
      {:min, "The lesser value, or NaN if either is", [[1.0, :nan], 2.0], [1.0, :nan]},
      {:bitwise_and, "The bits set in both", [[5, 6], 3], [1, 2]},
      {:bitwise_or, "The bits set in either", [[4, 1], 3], [7, 3]},
      {:bitwise_xor, "The bits set in exactly one", [[5, 3], 3], [6, 0]},
      {:left_shift, "`x` shifted left by `y` bits", [1, [4, 32]], [16, 0]},
      {:right_shift_arithmetic, "`x` shifted right by `y` bits, repeating its top bit",
       [[16, -16], 2], [4, -4]},
      {:right_shift_logical, "`x` shifted right by `y` bits, filling with zeros", [[16, -16], 28],
       [0, 15]},
      {:equal, "Whether `x == y`", [[1, 2, 3], 2], [false, true, false]},
      {:not_equal, "Whether `x != y`", [[1, 2, 3], 2], [true, false, true]},
      {:greater, "Whether `x > y`", [[1, 2, 3], 2], [false, false, true]},
      {:less, "Whether `x < y`", [[1, 2, 3], 2], [true, false, false]},
      {:greater_equal, "Whether `x >= y`", [[1, 2, 3], 2], [false, true, true]},
      {:less_equal, "Whether `x <= y`", [[1, 2, 3], 2], [true, true, false]}
    ]
  end

  @spec unary() :: [row]
  def unary do
    [
      {:abs, "The absolute value", [[-2, 3]], [2, 3]},
      {:negate, "The negation", [[-2, 3]], [2, -3]},
      {:sign, "The sign", [[-2, 0, 3]], [-1, 0, 1]},
      {:floor, "The floor", [[-1.5, 1.5]], [-2.0, 1.0]},
      {:ceil, "The ceiling", [[-1.5, 1.5]], [-1.0, 2.0]},
      {:round, "The nearest integer, halves away from zero,", [[-2.5, 0.4]], [-3.0, 0.0]},
      {:exp, "The exponential", [[0.0, :neg_infinity]], [1.0, 0.0]},
      {:expm1, "`exp(x) - 1`", [[1.0e-20, :neg_infinity]], [1.0e-20, -1.0]},
      {:log, "The natural logarithm", [[1.0, 2.0]], [0.0, 0.6931471805599453]},
      {:log1p, "`log(1 + x)`", [[1.0e-20, -1.0]], [1.0e-20, :neg_infinity]},
      {:sigmoid, "`1 / (1 + exp(-x))`", [[0.0, :infinity]], [0.5, 1.0]},
      {:sqrt, "The square root", [[9.0, -1.0]], [3.0, :nan]},
      {:rsqrt, "`1 / sqrt(x)`", [[4.0, 0.0]], [0.5, :infinity]},
      {:cbrt, "The cube root", [[8.0, -27.0]], [2.0, -3.0]},
      {:sin, "The sine", [[0.0, 1.5707963267948966]], [0.0, 1.0]},
      {:cos, "The cosine", [[0.0, 3.141592653589793]], [1.0, -1.0]},
      {:asin, "The inverse sine", [[0.0, 1.0]], [0.0, 1.5707963267948966]},
      {:acos, "The inverse cosine", [[1.0, -1.0]], [0.0, 3.141592653589793]},
      {:atan, "The inverse tangent", [[0.0, 1.0]], [0.0, 0.7853981633974483]},
      {:sinh, "The hyperbolic sine", [[0.0, 1.0]], [0.0, 1.1752011936438014]},
      {:cosh, "The hyperbolic cosine", [[0.0, 1.0]], [1.0, 1.5430806348152437]},
      {:tanh, "The hyperbolic tangent", [[0.0, -50.0]], [0.0, -1.0]},
      {:asinh, "The inverse hyperbolic sine", [[0.0, 0.75]], [0.0, 0.6931471805599453]},
      {:acosh, "The inverse hyperbolic cosine", [[1.0, 1.25]], [0.0, 0.6931471805599453]},
      {:atanh, "The inverse hyperbolic tangent", [[0.0, 1.0]], [0.0, :infinity]},
      {:erf, "The error function", [[0.0, 1.0]], [0.0, 0.8427007929497149]},
      {:erfc, "`1 - erf(x)`", [[0.0, -10.0]], [1.0, 2.0]},
      {:erf_inv, "The inverse error function", [[0.0, -1.0]], [0.0, :neg_infinity]},
      {:bitwise_not, "The complement", [[0, 5]], [-1, -6]},
      {:count_leading_zeros, "The number of leading zero bits", [[1, -1]], [31, 0]},
      {:population_count, "The number of set bits", [[7, -1]], [3, 32]},
      {:real, "The real part", [[%{re: 1.0, im: 2.0}]], [1.0]},
      {:imag, "The imaginary part", [[%{re: 1.0, im: 2.0}]], [2.0]},
      {:conjugate, "The complex conjugate", [[%{re: 1.0, im: 2.0}]], [%{re: 1.0, im: -2.0}]}
    ]
  end

  @spec example(row) :: String.t()
  def example({name, _meaning, arguments, result}) do
    show = &inspect(&1, charlists: :as_lists)

    """
        iex> Sketch.run(#{show.(arguments)}, &Op.#{name}/#{length(arguments)})
        #{show.(result)}
    """
  end
end

defmodule Bench.Workloads do
  @moduledoc "The workloads in defn. workloads.py has the same functions in JAX."

  import Nx.Defn

  @million 1_048_576
  @large {4 * @million}
  @rows {4096, 1024}

  @doc "Each as `{name, function, type, input shapes}`."
  def all do
    [
      {"GELU 16K", :gelu, :f32, [{16_384}]},
      {"GELU 4M", :gelu, :f32, [@large]},
      {"Adam update 4M", :adam, :f32, List.duplicate(@large, 4)},
      {"25-op polynomial 4M", :polynomial, :f32, [@large]},
      {"f64 exp(x) * sin(y) 1M", :exp_sin, :f64, [{@million}, {@million}]},
      {"softmax 4096×1024", :softmax, :f32, [@rows]},
      {"layer norm 4096×1024", :layer_norm, :f32, [@rows, {1024}, {1024}]},
      {"argmax 4096×1024", :argmax, :f32, [@rows]},
      {"cumulative sum 4096×1024", :cumulative_sum, :f32, [@rows]},
      {"column sum 4096×1024", :column_sum, :f32, [@rows]},
      {"product 64³", :product, :f32, [{64, 64}, {64, 64}]},
      {"product 1024³", :product, :f32, [{1024, 1024}, {1024, 1024}]},
      {"f64 product 1024³", :product, :f64, [{1024, 1024}, {1024, 1024}]},
      {"product 128, 384, 1536", :product, :f32, [{128, 384}, {384, 1536}]},
      {"product 8, 768, 3072", :product, :f32, [{8, 768}, {768, 3072}]},
      {"product 1, 768, 3072 [K, N]", :product, :f32, [{1, 768}, {768, 3072}]},
      {"product 1, 768, 3072 [N, K]", :product_transposed, :f32, [{1, 768}, {3072, 768}]},
      {"attention 12×512×64", :attention, :f32, List.duplicate({12, 512, 64}, 3)}
    ]
  end

  defn gelu(x) do
    x * (0.5 * (1 + Nx.tanh(0.7978845608028654 * (x + 0.044715 * x ** 3))))
  end

  defn adam(weights, gradient, mean, variance) do
    mean = 0.9 * mean + 0.1 * gradient
    variance = 0.999 * Nx.abs(variance) + 0.001 * gradient * gradient
    step = mean / 0.65 / (Nx.sqrt(variance / 0.01) + 1.0e-8)
    {weights - 0.001 * step, mean, variance}
  end

  deftransform polynomial(x) do
    Enum.reduce(12..1//-1, Nx.multiply(x, 0.05), fn degree, total ->
      total |> Nx.add(1 / (degree + 1)) |> Nx.multiply(x)
    end)
  end

  defn exp_sin(x, y) do
    Nx.exp(x) * Nx.sin(y)
  end

  defn softmax(x) do
    powers = Nx.exp(x - Nx.reduce_max(x, axes: [-1], keep_axes: true))
    powers / Nx.sum(powers, axes: [-1], keep_axes: true)
  end

  defn layer_norm(x, scale, shift) do
    mean = Nx.mean(x, axes: [-1], keep_axes: true)
    variance = Nx.mean((x - mean) ** 2, axes: [-1], keep_axes: true)
    (x - mean) * Nx.rsqrt(variance + 1.0e-5) * scale + shift
  end

  def argmax(x), do: Nx.argmax(x, axis: 1)
  def cumulative_sum(x), do: Nx.cumulative_sum(x, axis: 1)
  def column_sum(x), do: Nx.sum(x, axes: [0])
  def product(a, b), do: Nx.dot(a, b)
  def product_transposed(a, b), do: Nx.dot(a, Nx.transpose(b))

  defn attention(query, key, value) do
    weights = softmax(Nx.dot(query, [2], [0], key, [2], [0]) * 0.125)
    Nx.dot(weights, [2], [0], value, [1], [0])
  end
end

defmodule Bench.Kernels do
  @moduledoc "The kernels in defn. kernels.py has the same functions in JAX."

  import Nx.Defn

  @million 1_048_576
  @large {4 * @million}
  @rows {4096, 1024}

  @image {8, 56, 56, 64}
  @filters {3, 3, 64, 64}
  @table {30_000, 128}
  @table_rows {:s32, {16_384}, 30_000}

  def workloads,
    do: for({name, function, inputs} <- all(), do: {name, &load(&1, function, inputs)})

  defp load(xla, function, inputs) do
    specs =
      for input <- inputs,
          do: if(is_atom(List.first(Tuple.to_list(input)) || 0), do: input, else: {:f32, input})

    lists = for spec <- specs, do: spec |> Tuple.to_list() |> List.update_at(1, &Tuple.to_list/1)
    {_answer, data} = Bench.Peer.call_for_files(xla, :load_kernel, [function, lists])

    tensors =
      Enum.zip_with(specs, data, fn spec, data ->
        type = with :covariance <- elem(spec, 0), do: :f32
        data |> Nx.from_binary(type) |> Nx.reshape(elem(spec, 1))
      end)

    Bench.Comparison.defn(Function.capture(__MODULE__, function, length(inputs)), tensors)
  end

  # An input is the shape of normal f32 numbers, or another kind with its shape and any limit.
  defp all do
    [
      {"GELU 16K", :gelu, [{16_384}]},
      {"GELU 4M", :gelu, [@large]},
      {"Adam update 4M", :adam, List.duplicate(@large, 4)},
      {"25-op polynomial 4M", :polynomial, [@large]},
      {"f64 exp(x) * sin(y) 1M", :exp_sin, List.duplicate({:f64, {@million}}, 2)},
      {"softmax 4096×1024", :softmax, [@rows]},
      {"layer norm 4096×1024", :layer_norm, [@rows, {1024}, {1024}]},
      {"argmax 4096×1024", :argmax, [@rows]},
      {"cumulative sum 4096×1024", :cumulative_sum, [@rows]},
      {"column sum 4096×1024", :column_sum, [@rows]},
      {"matmul 64³", :matmul, [{64, 64}, {64, 64}]},
      {"matmul 1024³", :matmul, [{1024, 1024}, {1024, 1024}]},
      {"f64 matmul 1024³", :matmul, List.duplicate({:f64, {1024, 1024}}, 2)},
      {"matmul 128, 384, 1536", :matmul, [{128, 384}, {384, 1536}]},
      {"matmul 8, 768, 3072", :matmul, [{8, 768}, {768, 3072}]},
      {"matmul 1, 768, 3072 [K, N]", :matmul, [{1, 768}, {768, 3072}]},
      {"matmul 1, 768, 3072 [N, K]", :matmul_transposed, [{1, 768}, {3072, 768}]},
      {"attention 12×512×64", :attention, List.duplicate({12, 512, 64}, 3)},
      {"convolution 3×3 of 8×56×56×64", :convolution, [@image, @filters]},
      {"convolution, input gradient", :input_gradient, [@image, @filters, @image]},
      {"convolution, kernel gradient", :kernel_gradient, [@image, @filters, @image]},
      {"depthwise 3×3 of 8×56×56×128", :convolution, [{8, 56, 56, 128}, {3, 3, 1, 128}]},
      {"max pool of 8×112×112×64", :max_pool, [{8, 112, 112, 64}]},
      {"transpose 2048×2048", :transpose, [{2048, 2048}]},
      {"take 16,384 of 30,000×128", :take, [@table, @table_rows]},
      {"indexed add of the same", :indexed_add, [@table, @table_rows, {16_384, 128}]},
      {"sort 1M", :sort, [{@million}]},
      {"argsort 1M", :argsort, [{@million}]},
      {"top 10 of 64×50,000", :top_10, [{64, 50_000}]},
      {"100,000 scalar steps", :scalar_loop, [{}]},
      {"1,000 RNN steps of width 64", :recurrence, [{1000, 64}, {64, 64}]},
      {"3,000 `put_slice` steps into 5 MB", :fill, [{416}]},
      {"normal random numbers 4M", :normal, [{:u32, {2}, 1000}]},
      {"FFT 256×4096", :fft, [{256, 4096}]},
      {"nearest of 64 centres, 20,000×32", :nearest, [{20_000, 32}, {64, 32}]},
      {"Cholesky 512×512", :cholesky, [{:covariance, {512, 512}}]},
      {"QR 512×512", :qr, [{512, 512}]},
      {"eigh 512×512", :eigh, [{:covariance, {512, 512}}]},
      {"SVD 512×512", :svd, [{512, 512}]}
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
  def matmul(a, b), do: Nx.dot(a, b)
  def matmul_transposed(a, b), do: Nx.dot(a, Nx.transpose(b))

  defn attention(query, key, value) do
    weights = softmax(Nx.dot(query, [2], [0], key, [2], [0]) * 0.125)
    Nx.dot(weights, [2], [0], value, [1], [0])
  end

  deftransform convolution(x, kernel) do
    Nx.conv(x, kernel,
      padding: :same,
      feature_group_size: div(Nx.axis_size(x, 3), Nx.axis_size(kernel, 2)),
      input_permutation: [0, 3, 1, 2],
      kernel_permutation: [3, 2, 0, 1],
      output_permutation: [0, 3, 1, 2]
    )
  end

  defn input_gradient(x, kernel, slope) do
    grad(x, &Nx.sum(convolution(&1, kernel) * slope))
  end

  defn kernel_gradient(x, kernel, slope) do
    grad(kernel, &Nx.sum(convolution(x, &1) * slope))
  end

  def max_pool(x),
    do:
      Nx.window_max(x, {1, 3, 3, 1},
        strides: [1, 2, 2, 1],
        padding: [{0, 0}, {1, 1}, {1, 1}, {0, 0}]
      )

  def transpose(x), do: Nx.transpose(x)
  def take(table, rows), do: Nx.take(table, rows)
  def indexed_add(table, rows, updates), do: Nx.indexed_add(table, Nx.new_axis(rows, 1), updates)
  def sort(x), do: Nx.sort(x)
  def argsort(x), do: Nx.argsort(x, stable: true)
  def top_10(x), do: Nx.top_k(x, k: 10)

  defn scalar_loop(x) do
    {y, _x} = while({y = x, x}, _step <- 1..100_000, do: {y * 0.999 + x, x})
    y
  end

  defn recurrence(inputs, weights) do
    {state, _weights} =
      while {state = inputs[0], weights}, input <- inputs do
        {Nx.tanh(Nx.dot(state, weights) * 0.1 + input), weights}
      end

    state
  end

  defn fill(row) do
    {buffer, _row} =
      while {buffer = Nx.broadcast(0.0, {3000, Nx.size(row)}), row}, index <- 0..2999 do
        {Nx.put_slice(buffer, [index, 0], Nx.new_axis(row + index, 0)), row}
      end

    buffer
  end

  def normal(key), do: Nx.Random.normal_split(key, 0.0, 1.0, shape: @large)
  def fft(x), do: Nx.fft(x)

  defn nearest(points, centres) do
    Nx.argmin(Nx.sum((Nx.new_axis(points, 1) - centres) ** 2, axes: [2]), axis: 1)
  end

  def cholesky(a), do: Nx.LinAlg.cholesky(a)
  def qr(a), do: Nx.LinAlg.qr(a)
  def eigh(a), do: Nx.LinAlg.eigh(a)
  def svd(a), do: Nx.LinAlg.svd(a)
end

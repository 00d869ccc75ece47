defmodule Rexla.Lowering.Windows do
  @moduledoc false
  # Operations that slide a window. All but convolution reduce a view of the windows.

  @behaviour Rexla.Lowering

  import Rexla.Lowering.Operand

  alias Rexla.{Backend, Builder, Instruction, Lib, Op, Shape}

  @combiners [window_sum: :add, window_product: :multiply, window_max: :max, window_min: :min]
  @scatters [window_scatter_max: :max, window_scatter_min: :min]
  @operations [:conv, :window_reduce | Keyword.keys(@combiners ++ @scatters)]

  @impl true
  @spec operations() :: [atom]
  def operations, do: @operations

  @impl true
  @spec lower(Builder.t(), atom, Backend.tensor(), list) :: Op.t()
  def lower(_builder, :conv, %{type: type}, [x, kernel, options]) do
    dilate = fn {low, high}, dilation -> {low, high, dilation - 1} end

    convolution =
      Instruction.fields(:convolution,
        input_order: options[:input_permutation],
        kernel_order: options[:kernel_permutation],
        output_order: options[:output_permutation],
        padding: Enum.zip_with(options[:padding], options[:input_dilation], dilate),
        strides: options[:strides],
        kernel_dilations: options[:kernel_dilation],
        feature_groups: options[:feature_group_size],
        batch_groups: options[:batch_group_size],
        highest_precision: options[:precision] == :highest
      )

    Instruction.add({:convolution, convolution}, [cast(x, type), cast(kernel, type)])
  end

  def lower(_builder, :window_reduce, %{type: type}, [x, initial, window, options, step]) do
    initial = cast(initial, type)

    x
    |> cast(type)
    |> windows(initial, window, options)
    |> Op.reduce(initial, step, List.to_tuple(axes(window)))
  end

  # Each window sends its value to the last of its extreme elements. Padding is never chosen.
  def lower(builder, name, %{type: type} = out, [x, source, initial, window, options]) do
    combiner = Keyword.fetch!(@scatters, name)
    size = Nx.size(x)
    index_type = if size < 2 ** 31, do: {:s, 32}, else: {:s, 64}
    nowhere = Op.constant_r0(builder, -1, index_type)

    values = windows(x.data, identity(builder, combiner, x.type), window, options)
    places = List.to_tuple(Enum.map(axes(window), &(&1 + tuple_size(window))))
    is_extreme = Op.equal(values, reduce(values, combiner, axes(window)), places)

    chosen =
      builder
      |> Op.iota(Shape.make_shape(index_type, {size}), 0)
      |> Op.reshape(x.shape)
      |> windows(nowhere, window, options)
      |> then(&Op.select(Op.bitwise_or(is_extreme, Op.not_equal(values, values)), &1, nowhere))
      |> reduce(:max, axes(window))

    {sliding, padding} = sliding(window, options)
    request = {:unpool, sliding, padding, Tuple.to_list(out.shape)}
    Instruction.request(nil, nil, request, [chosen, cast(source, type), cast(initial, type)], [])
  end

  def lower(builder, name, %{type: type}, [x, window, options]) do
    combiner = Keyword.fetch!(@combiners, name)

    x
    |> cast(type)
    |> windows(identity(builder, combiner, type), window, options)
    |> reduce(combiner, axes(window))
  end

  defp windows(op, padding_value, window, options) do
    {%{sizes: sizes, dilations: dilations} = sliding, padding} = sliding(window, options)
    padded = Op.pad(op, padding_value, padding)
    check_fit!(Enum.zip_with(sizes, dilations, &((&1 - 1) * &2 + 1)), Op.get_shape(padded).dims)
    Instruction.add({:windows, sliding}, [padded])
  end

  defp sliding(window, options) do
    dilations = options[:window_dilations] || List.duplicate(1, tuple_size(window))
    fields = [sizes: Tuple.to_list(window), strides: options[:strides], dilations: dilations]

    {Instruction.fields(:window, fields),
     for({low, high} <- options[:padding], do: {low, high, 0})}
  end

  # Nx counts one place for a window that is too large by less than its stride.
  defp check_fit!(spans, dims) do
    if Enum.any?(Enum.zip_with(spans, Tuple.to_list(dims), &>/2)) do
      raise ArgumentError,
            "window dimensions would result in empty tensor: a window that spans " <>
              "#{inspect(List.to_tuple(spans))} does not fit in the padded shape #{inspect(dims)}"
    end
  end

  defp identity(builder, :add, type), do: Op.constant_r0(builder, 0, type)
  defp identity(builder, :multiply, type), do: Op.constant_r0(builder, 1, type)
  defp identity(builder, :max, type), do: Lib.min_number(builder, type)
  defp identity(builder, :min, type), do: Lib.max_number(builder, type)
end

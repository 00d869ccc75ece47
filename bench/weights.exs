defmodule Bench.Weights do
  @moduledoc "One row times weights that no cache holds, as in decoding, beside the same in f32."

  import Bench.Timing
  import Nx.Defn

  @inner 4096
  @columns 14_336
  @group 32

  def report do
    IO.puts("\n| Weights | Stored [K, N] | Beside f32 | Stored [N, K] | Beside f32 |")
    IO.puts("|---|--:|--:|--:|--:|")

    kinds = [
      {"f32", :f32, nil},
      {"bf16", :bf16, nil},
      {"int8, a scale for each column", :s8, @inner},
      {"4-bit, a scale for each column", :s4, @inner},
      {"4-bit, a scale for each #{@group}", :s4, @group},
      {"The same, by an int8 row in groups", :s4, {:rounded, @group}}
    ]

    columns =
      for transposed? <- [false, true] do
        [plain | _narrow] = times = kinds |> Enum.map(&side(&1, transposed?)) |> batches()
        for time <- times, do: "#{format(time)} | #{digits(plain / time)}"
      end

    for {{name, _type, _group}, by_rows, by_columns} <- Enum.zip([kinds | columns]),
        do: IO.puts("| #{name} | #{by_rows} | #{by_columns} |")
  end

  defp side({_name, {_kind, bits} = type, group}, transposed?) do
    {rounded?, size} = with size when is_integer(size) <- group || @inner, do: {nil, size}

    arrange = fn groups, size ->
      if transposed?, do: {@columns, groups, size}, else: {groups, size, @columns}
    end

    # Each of these bytes is a part of an ordinary number in every type.
    bytes = :binary.copy(<<0x3C, 0x3D, 0x3E, 0x3F>>, div(@inner * @columns * bits, 32))
    weights = bytes |> Nx.from_binary(type) |> Nx.reshape(arrange.(div(@inner, size), size))
    scales = Nx.broadcast(Nx.f32(0.5), arrange.(div(@inner, size), 1))
    args = [Nx.broadcast(Nx.f32(1), {1, @inner}), weights, scales]

    compiled =
      Rexla.compile(
        &decode(&1, &2, &3,
          scaled?: group != nil,
          rounded?: rounded? != nil,
          transposed?: transposed?
        ),
        args
      )

    in_new_process(fn -> apply(compiled, args) end)
  end

  defp side({name, type, group}, transposed?),
    do: side({name, Nx.Type.normalize!(type), group}, transposed?)

  defnp in_int8(row) do
    groups = Nx.reshape(row, {:auto, @group})
    scales = Nx.reduce_max(Nx.abs(groups), axes: [1], keep_axes: true) / 127
    Nx.reshape(Nx.as_type(Nx.round(groups / scales), :s8) * scales, row)
  end

  defnp decode(row, weights, scales, options) do
    row = if options[:rounded?], do: in_int8(row), else: row
    wide = Nx.as_type(weights, :f32)
    wide = if options[:scaled?], do: wide * scales, else: wide

    if options[:transposed?],
      do: Nx.dot(row, [1], Nx.reshape(wide, {@columns, @inner}), [1]),
      else: Nx.dot(row, Nx.reshape(wide, {@inner, @columns}))
  end
end

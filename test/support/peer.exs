defmodule Rexla.Test.Peer do
  @moduledoc "XLA, through JAX, and how to compare arrays with what it gives."

  import ExUnit.Assertions

  alias Rexla.{Arrays, Npy, Op}

  def python(arguments) do
    {output, status} = System.cmd("python3", ["-B" | arguments], stderr_to_stdout: true)
    assert status == 0, output
    output
  end

  def available? do
    System.find_executable("python3") != nil and
      match?(
        {_, 0},
        System.cmd("python3", ["-c", "import jax, flatbuffers, gguf"], stderr_to_stdout: true)
      )
  end

  def arrays(path), do: Npy.decode!(File.read!(path))

  @doc "Floats may differ by `tolerance` times the largest of them."
  def assert_alike(got, expected, tolerance, context) do
    assert Enum.map(got, & &1.shape) == Enum.map(expected, & &1.shape), context

    for {{got, expected}, index} <- Enum.with_index(Enum.zip(got, expected)) do
      {values, wanted} = {numbers(got), numbers(expected)}

      margin =
        tolerance * (wanted |> Enum.filter(&is_float/1) |> Enum.reduce(0, &max(abs(&1), &2)))

      differs? = fn {a, b} ->
        if is_float(a) and is_float(b), do: abs(a - b) > margin, else: a != b
      end

      difference = Enum.find(Enum.zip(values, wanted), differs?)
      assert difference == nil, "#{context}, result #{index}: #{inspect(difference)}"
    end
  end

  defp numbers(%{shape: %{dtype: {kind, _bits}}, data: data}) when kind in [:pred, :s, :u],
    do: [data]

  defp numbers(buffer) do
    for <<part::binary-size(8) <-
            Arrays.transform(buffer, fn _, x -> Op.convert_element_type(x, {:c, 128}) end).data>> do
      case part do
        <<x::float-native>> -> x
        <<bits::64-native>> -> if Bitwise.band(bits, 2 ** 52 - 1) == 0, do: part, else: :nan
      end
    end
  end
end

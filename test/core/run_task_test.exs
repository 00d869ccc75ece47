defmodule Rexla.RunTaskTest do
  use ExUnit.Case, async: true

  import ExUnit.CaptureIO
  import Rexla.Test.Graphs

  alias Rexla.Npy
  alias Rexla.Test.Peer

  @moduletag :tmp_dir

  setup %{tmp_dir: folder} do
    at = &Path.join(folder, &1)

    File.write!(at.("add"), """
    func.func @main(%x: tensor<?x2xf32>, %y: tensor<?x2xf32>) -> (tensor<?x2xf32>, tensor<?x2xbf16>) {
      %0 = stablehlo.add %x, %y : tensor<?x2xf32>
      %1 = stablehlo.convert %x : (tensor<?x2xf32>) -> tensor<?x2xbf16>
      return %0, %1 : tensor<?x2xf32>, tensor<?x2xbf16>
    }
    """)

    File.write!(at.("x.npy"), Npy.encode(floats([1.0, 2.5])))
    {:ok, at: at}
  end

  defp floats(values), do: buffer({values, {div(length(values), 2), 2}, {:f, 32}})
  defp task(arguments), do: capture_io(fn -> Mix.Tasks.Rexla.Run.run(arguments) end)

  test "runs on files, and prints and saves the results", %{at: at} do
    File.write!(at.("y.npz"), Npy.encode_all([floats([10.0, :infinity])]))

    output =
      task([at.("add"), at.("x.npy"), "-i", at.("y.npz"), "-o", at.("out.npz"), "--runs", "3"])

    assert ["result 0: f32[1,2] {11.0, inf}", "result 1: bf16[1,2] {1.0, 2.5}", times, ""] =
             String.split(output, "\n")

    assert times =~ ~r/^read [\d.]+ ms, compile [\d.]+ ms, run [\d.]+ ms \(median of 3/
    assert Peer.arrays(at.("out.npz")) == [floats([11.0, :infinity]), floats([1.0, 2.5])]
  end

  test "random arguments follow the seed and the size", %{at: at} do
    first_line = &hd(String.split(task([at.("add"), "--size", "20", "--seed", &1]), "\n"))
    assert first_line.("1") =~ ~r/^result 0: f32\[20,2\] {-?[01]\..*, \.\.\.}$/
    assert first_line.("1") == first_line.("1")
    assert first_line.("1") != first_line.("2")
  end

  test "mistakes get a plain message", %{at: at} do
    File.write!(at.("short.npy"), binary_slice(File.read!(at.("x.npy")), 0..-2//1))
    File.write!(at.("empty.npz"), Npy.encode_all([]))
    File.write!(at.("nothing.npy"), "")

    for {arguments, message} <- [
          {[], ~r/^usage/},
          {[at.("missing")], ~r/could not read file/},
          {[at.("x.npy")], ~r/x.npy: .*expected StableHLO/},
          {[at.("add"), at.("add")], ~r/add: this is not a whole .npy/},
          {[at.("add"), at.("short.npy")], ~r/short.npy: expected 8 bytes for f32\[1,2\], got 7/},
          {[at.("add"), at.("empty.npz")], ~r/empty.npz: .* holds no arrays/},
          {[at.("add"), "-i", at.("empty.npz")], ~r/empty.npz: .* holds no arrays/},
          {[at.("add"), at.("x.npy"), at.("empty.npz"), at.("x.npy")], ~r/holds no arrays/},
          {[at.("add"), at.("nothing.npy")], ~r/nothing.npy: this is not a whole/},
          {[at.("add"), at.("x.npy")], ~r/add: cannot run on \(f32\[1,2\]\)/},
          {[at.("add"), "-o", at.("out.npy")], ~r/holds one array, and there are 2/},
          {[at.("add"), "--runs", "0"], ~r/1 or more/}
        ] do
      assert_raise Mix.Error, message, fn -> task(arguments) end
    end
  end

  test "a loop that never ends is given up on" do
    doubles_until_100 = "native/formats/tests/formats/samples/layer.mlir"

    assert_raise Mix.Error, ~r/layer.mlir: .*50 ms/, fn ->
      task([doubles_until_100, "--timeout", "50"])
    end
  end

  test "long work shows its progress, and short work does not" do
    said = &capture_io(:stderr, fn -> Mix.Rexla.with_progress("Waiting", &1, &2) end)
    assert said.(10, fn -> Process.sleep(500) end) =~ ~r/^Waiting \(\d+ s so far\)$/m
    refute said.(60_000, fn -> :ok end) =~ "Waiting"
  end

  @tag :jax
  test "arrays are read in either byte order and either layout", %{at: at} do
    script = """
    import numpy as np, sys
    x = np.arange(1, 7, dtype="f4").reshape(3, 2)
    np.savez(sys.argv[1], x.astype(">f4"), np.asfortranarray(x), np.array([1 + 2j], ">c8"))
    """

    Peer.python(["-c", script, at.("odd.npz")])
    matrix = floats([1, 2, 3, 4, 5, 6])

    assert Peer.arrays(at.("odd.npz")) == [
             matrix,
             matrix,
             buffer({[%{re: 1, im: 2}], {1}, {:c, 64}})
           ]
  end
end

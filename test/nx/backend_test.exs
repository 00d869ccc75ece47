defmodule Rexla.BackendTest do
  # The cache's size is global.
  use ExUnit.Case, async: false

  setup do
    Nx.default_backend(Rexla.Backend)
    :ok
  end

  test "a tensor is a plain value that copies to and from other backends" do
    tensor = Nx.tensor([1, 2, 3])
    revived = tensor |> :erlang.term_to_binary() |> :erlang.binary_to_term()

    assert Nx.backend_copy(Nx.add(revived, Nx.tensor(1, backend: Nx.BinaryBackend))) ==
             Nx.tensor([2, 3, 4], backend: Nx.BinaryBackend)

    assert Nx.backend_deallocate(tensor) == :ok
    assert Nx.to_binary(tensor, limit: 1) == <<1::32-native>>
  end

  test "from_binary shares an aligned binary and realigns any other" do
    data = :binary.copy(<<1, 0, 0, 0>>, 1000)

    referenced =
      &:binary.referenced_byte_size(
        Nx.to_binary(Nx.from_binary(binary_part(data, &1, 400), :u32))
      )

    assert {referenced.(8), referenced.(1)} == {4000, 400}
  end

  test "sub-byte tensors keep their bits, and print" do
    sum = Nx.add(Nx.s4([7, -8, 3]), Nx.s4([1, -1, 2]))
    assert Nx.to_binary(sum) == <<-8::4, 7::4, 5::4>>
    assert inspect(sum) =~ "[-8, 7, 5]"
  end

  test "inspect names the backend and keeps to its limit" do
    assert inspect(Nx.iota({9}), limit: 2) ==
             "#Nx.Tensor<\n  s32[9]\n  Rexla.Backend\n  [0, 1, ...]\n>"
  end

  test "batches repeat or discard what is left over" do
    batches =
      &(Nx.iota({5})
        |> Nx.to_batched(2, leftover: &1)
        |> Enum.map(fn batch -> Nx.to_list(batch) end))

    assert batches.(:repeat) == [[0, 1], [2, 3], [4, 0]]
    assert batches.(:discard) == [[0, 1], [2, 3]]
  end

  test "slices at different starts share one program" do
    tensor = Nx.iota({2000})
    Nx.add(tensor[0], 0)
    before = :ets.info(:rexla_eager_ops, :size)
    assert Nx.to_number(Enum.reduce(0..1999, Nx.tensor(0), &Nx.add(&2, tensor[&1]))) == 1_999_000
    assert :ets.info(:rexla_eager_ops, :size) == before
  end

  test "the cache stays within its size" do
    size = Application.fetch_env!(:rexla, :cache_size)
    Application.put_env(:rexla, :cache_size, 10)
    on_exit(fn -> Application.put_env(:rexla, :cache_size, size) end)

    for length <- 1..50,
        do: assert(Nx.to_number(Nx.sum(Nx.broadcast(Nx.u16(1), {length}))) == length)

    assert :ets.info(:rexla_eager_ops, :size) in 9..10
  end

  test "a raw address is refused, with the reason" do
    assert_raise ArgumentError, ~r/garbage collector/, fn -> Nx.to_pointer(Nx.iota({2})) end
    pointer = %Nx.Pointer{kind: :local, address: 8, data_size: 4}

    assert_raise ArgumentError, ~r/crash the VM/, fn ->
      Nx.from_pointer(Rexla.Backend, pointer, :u8, {4})
    end
  end

  if File.dir?("/dev/shm") do
    test "a tensor passes through shared memory" do
      pointer = Nx.to_pointer(Nx.f32([[1, 2, 3]]), mode: :ipc, permissions: 0o640)
      path = "/dev/shm/#{pointer.handle}"
      assert Bitwise.band(File.stat!(path).mode, 0o777) == 0o640

      import_as = &Nx.from_pointer(Rexla.Backend, &1, :f32, &2, names: [:x], unlink: true)
      assert_raise ArgumentError, ~r/expected 16 bytes/, fn -> import_as.(pointer, {4}) end

      assert_raise ArgumentError, ~r/shared memory name/, fn ->
        import_as.(%{pointer | handle: "../x"}, {3})
      end

      assert import_as.(pointer, {3}) == Nx.tensor([1.0, 2.0, 3.0], names: [:x])
      refute File.exists?(path)
    end
  end
end

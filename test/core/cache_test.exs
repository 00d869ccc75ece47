defmodule Rexla.CacheTest do
  use ExUnit.Case, async: true

  alias Rexla.Cache.{Entry, Eviction, Key}

  # A table is its entries and its eviction state. An entry is named by its id.
  defp add({entries, eviction}, entry, limits) do
    entries = [entry | entries]
    {ids, eviction} = Eviction.admit(eviction, entry, length(entries), limits, fn -> entries end)
    {Enum.reject(entries, &(&1.id in ids)), eviction}
  end

  defp table(entries, limits),
    do: entries |> Enum.reduce({[], %Eviction{}}, &add(&2, &1, limits)) |> elem(0)

  defp ids(entries, limits), do: entries |> table(limits) |> Enum.map(& &1.id) |> Enum.sort()

  defp entry(id, bytes, options \\ []) do
    entry = %{Entry.new(nil, 0) | id: id, own_bytes: bytes, binaries: options[:binaries] || %{}}
    for _use <- 1..(options[:uses] || 0)//1, do: Entry.count_use(entry.uses)
    entry
  end

  describe "a full table" do
    @limits %{count: 100, bytes: 100}

    test "drops the least used, and of those the oldest" do
      entries = [entry(1, 30, uses: 5), entry(2, 30), entry(3, 30), entry(4, 30)]
      assert ids(entries, @limits) == [1, 3, 4]
      assert ids(entries, %{@limits | count: 2}) == [1, 4]
      assert ids(entries, %{@limits | count: 1}) == [4]
    end

    test "drops what was once busy in the end" do
      stream = &[entry(0, 10, uses: 1000) | for(id <- 1..&1, do: entry(id, 10))]
      assert 0 in ids(stream.(50), @limits)
      refute 0 in ids(stream.(100), @limits)
    end

    test "keeps one entry that passes the bound, beside the others" do
      assert ids([entry(1, 40), entry(2, 500), entry(3, 40)], @limits) == [1, 2, 3]
      assert ids([entry(1, 500), entry(2, 40), entry(3, 500)], @limits) == [2, 3]
      assert ids([entry(1, 500), entry(2, 60), entry(3, 60)], @limits) == [3]
      assert ids([entry(1, 500, uses: 9), entry(2, 60), entry(3, 60)], @limits) == [1, 3]
    end

    test "counts shared weights once" do
      sharing = for id <- 1..5, do: entry(id, 4, binaries: %{1 => 80})
      assert ids(sharing, @limits) == [1, 2, 3, 4, 5]
      assert Entry.total(sharing) == 100
    end
  end

  test "an entry counts all that a closure keeps alive" do
    slice = binary_part(:binary.copy(<<1>>, 1_000_000), 500, 1000)
    list = Enum.to_list(1..10_000)
    assert Entry.bytes(Entry.new(fn -> {slice, slice, list} end, 5000)) in 1_165_000..1_166_000
  end

  test "a constant counts by its size, and a graph by more" do
    builder = Rexla.Builder.new("weights")
    shape = Rexla.Shape.make_shape({:u, 8}, {1_000_000})
    constant = Rexla.Op.constant_from_binary(builder, :binary.copy(<<1>>, 1_000_000), shape)
    assert Entry.native_bytes(Rexla.Builder.build(constant).stored) in 1_008_000..1_020_000
  end

  test "a large key finds its own memory or a copy, and nothing that differs by a byte" do
    weights = :binary.copy(<<7>>, 20_000_000)
    <<before::binary-size(12_345_678), _byte, rest::binary>> = weights
    changed = <<before::binary, 8, rest::binary>>
    candidates = [changed: Key.new({changed}).pieces, same: Key.new({weights}).pieces]

    assert Key.find(Key.new({weights}), candidates) == :same
    assert Key.find(Key.new({:binary.copy(weights)}), candidates) == :same
    assert Key.find(Key.new({:binary.copy(changed)}), candidates) == :changed
    assert Key.find(Key.new({weights}), Keyword.delete(candidates, :same)) == nil

    # A normal scheduler compares addresses, and leaves the bytes to a dirty one.
    assert Rexla.Native.same_bytes_briefly(weights, weights)
    assert Rexla.Native.same_bytes_briefly(weights, changed) == nil
  end
end

defmodule Rexla.CacheTest do
  use ExUnit.Case, async: true

  alias Rexla.Cache.{Binaries, Entry, Eviction, Key}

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

  describe "a large binary" do
    test "has an identity that no copy and no other slice has" do
      memory = :binary.copy(:rand.bytes(200_063))

      identities = fn ->
        for at <- 0..63, do: Binaries.identity(binary_part(memory, at, 200_000))
      end

      assert length(Enum.uniq(identities.())) == 64
      assert identities.() == identities.()
      assert Binaries.identity(memory) not in [nil, Binaries.identity(:binary.copy(memory))]
    end

    test "has none where it might be another slice" do
      repeating = :binary.copy(<<1, 2, 3, 4>>, 100_000)
      assert Binaries.identity(binary_part(repeating, 4, 399_996)) == nil
      assert Binaries.identity(binary_part(:rand.bytes(400_000), 0, 200_000)) == nil
    end

    # Reductions stand for time here: each chunk that is read is charged for.
    test "is not read to find its own key, and a copy is read with pauses" do
      weights = :binary.copy(<<7>>, 20_000_000)
      candidates = [found: Key.new(fn -> weights end).pieces, other: Key.new({weights}).pieces]
      [same, copy] = for bytes <- [weights, :binary.copy(weights)], do: Key.new({bytes})

      cost = fn key ->
        {:reductions, before} = Process.info(self(), :reductions)
        assert Key.find(key, candidates) == :other
        elem(Process.info(self(), :reductions), 1) - before
      end

      assert cost.(same) < 4000
      assert cost.(copy) > 20_000
    end
  end
end

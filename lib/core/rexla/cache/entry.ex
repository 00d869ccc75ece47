defmodule Rexla.Cache.Entry do
  @moduledoc false
  # What a cached value costs, and how much it is used.
  #
  # `binaries` has the whole allocation behind each binary that it holds, since a slice keeps all of
  # that alive. They go by address, so that entries which share weights pay for them once.

  alias Rexla.Cache.Binaries

  @enforce_keys [:id, :uses, :own_bytes, :binaries]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          id: integer,
          uses: :atomics.atomics_ref(),
          own_bytes: non_neg_integer,
          binaries: Binaries.allocations()
        }

  # The count stops here, so a hit on a busy entry writes nothing that other cores must fetch.
  @most_uses 63

  # The engine does not report an executable's size. These fit the growth of the resident size
  # over many copies of programs of 1 to 2,000 ops, to within a factor of 1.5. Where small programs
  # share the pages of their machine code, as on Linux, they take less.
  @bytes_per_executable 8_000
  @bytes_per_stored_byte 40

  @spec new(term, non_neg_integer) :: t
  def new(held, native_bytes) do
    {heap_bytes, binaries} = Binaries.measure(held)

    %__MODULE__{
      id: System.unique_integer([:monotonic]),
      uses: :atomics.new(1, []),
      own_bytes: heap_bytes + native_bytes,
      binaries: binaries
    }
  end

  @doc "An estimate of the constants, graphs and plan that come of a graph stored on this node."
  @spec native_bytes([binary]) :: pos_integer
  def native_bytes(stored) do
    Enum.reduce(stored, @bytes_per_executable, fn piece, sum ->
      # A large constant is a view of the engine's memory, with only a handle behind it.
      constant? = :binary.referenced_byte_size(piece) < byte_size(piece)
      sum + byte_size(piece) * if(constant?, do: 1, else: @bytes_per_stored_byte)
    end)
  end

  @doc "What an entry adds to others, which hold the allocations `shared`."
  @spec bytes(t, Binaries.allocations()) :: non_neg_integer
  def bytes(%__MODULE__{own_bytes: own, binaries: binaries}, shared \\ %{}) do
    for {address, size} <- binaries,
        not is_map_key(shared, address),
        reduce: own,
        do: (sum -> sum + size)
  end

  @spec total([t]) :: non_neg_integer
  def total(entries) do
    {sizes, _shared} =
      Enum.map_reduce(entries, %{}, &{bytes(&1, &2), Map.merge(&2, &1.binaries)})

    Enum.sum(sizes)
  end

  @spec count_use(:atomics.atomics_ref()) :: :ok
  def count_use(uses),
    do: if(:atomics.get(uses, 1) < @most_uses, do: :atomics.add(uses, 1, 1), else: :ok)

  @spec uses(t) :: non_neg_integer
  def uses(%__MODULE__{uses: uses}), do: :atomics.get(uses, 1)

  @spec halve_uses(t) :: :ok
  def halve_uses(entry), do: :atomics.put(entry.uses, 1, div(uses(entry), 2))
end

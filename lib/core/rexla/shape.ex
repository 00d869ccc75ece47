defmodule Rexla.Shape do
  @moduledoc """
  The element type and dimensions of an array, a tuple of shapes, or a token.

  An element type is one of Nx's, such as `{:f, 32}`, or `{:pred, 8}` for the result of a
  comparison. Data is row-major and native-endian.
  """

  alias Rexla.Type

  @enforce_keys [:ref, :dims, :dtype]
  defstruct [:ref, :dims, :dtype]

  @type dtype :: {:pred | :s | :u | :f | :bf | :f8_e4m3fn | :c, pos_integer}
  @typedoc "One element. A complex one is a `Complex`, or any map with its two fields."
  @type element ::
          number
          | :nan
          | :infinity
          | :neg_infinity
          | %{:re => term, :im => term, optional(atom) => term}
  @type t :: %__MODULE__{
          ref: term,
          dims: tuple,
          dtype: dtype | {:tuple, [t]} | :token
        }

  @nesting_limit 64
  @parts_limit 5_000_000

  @doc """
  The shape of an array.

      iex> Rexla.Shape.make_shape({:f, 32}, {2, 3})
      #Rexla.Shape<f32[2,3]>

  """
  @spec make_shape(dtype, tuple) :: t
  def make_shape(dtype, dims) when is_tuple(dims) do
    sizes = Tuple.to_list(dims)

    unless Enum.all?(sizes, &(is_integer(&1) and &1 >= 0)) do
      raise ArgumentError,
            "expected dimensions to be non-negative integers, got: #{inspect(dims)}"
    end

    %__MODULE__{ref: {:array, {Type.to_name(dtype), sizes}}, dims: dims, dtype: dtype}
  end

  @doc """
  The shape of a tuple. Tuples may nest, #{@nesting_limit} deep.

      iex> scalar = Rexla.Shape.make_shape({:s, 32}, {})
      iex> to_string(Rexla.Shape.make_tuple_shape([scalar, scalar]))
      "(s32[], s32[])"

  """
  @spec make_tuple_shape([t]) :: t
  def make_tuple_shape(shapes) when is_list(shapes) do
    ref = {:tuple, Enum.map(shapes, fn %__MODULE__{ref: ref} -> ref end)}

    count_parts!(ref, 0, 0)
    %__MODULE__{ref: ref, dims: {length(shapes)}, dtype: {:tuple, shapes}}
  end

  defp count_parts!(_ref, depth, _parts) when depth > @nesting_limit,
    do: raise(ArgumentError, "tuples nest past the limit of #{@nesting_limit}")

  # A tuple that holds the last one twice, again and again, soon has too many to visit.
  defp count_parts!(_ref, _depth, @parts_limit),
    do: raise(ArgumentError, "a tuple is past the limit of #{@parts_limit} values")

  defp count_parts!({:tuple, refs}, depth, parts),
    do: Enum.reduce(refs, parts + 1, &count_parts!(&1, depth + 1, &2))

  defp count_parts!(_array_or_token, _depth, parts), do: parts + 1

  @doc """
  The shape of the token that feeds take and give. It holds no data.

      iex> Rexla.Shape.make_token_shape()
      #Rexla.Shape<token[]>

  """
  @spec make_token_shape() :: t
  def make_token_shape, do: %__MODULE__{ref: :token, dims: {}, dtype: :token}

  @doc """
  The size of the data, summed over a tuple's elements.

      iex> Rexla.Shape.byte_size(Rexla.Shape.make_shape({:f, 32}, {2, 3}))
      24

  """
  @spec byte_size(t) :: non_neg_integer
  def byte_size(%__MODULE__{dtype: {:tuple, shapes}}),
    do: shapes |> Enum.map(&__MODULE__.byte_size/1) |> Enum.sum()

  def byte_size(%__MODULE__{dtype: :token}), do: 0

  def byte_size(%__MODULE__{dtype: {_kind, bits}, dims: dims}),
    do: div(Tuple.product(dims) * bits + 7, 8)

  @doc """
  An element type's name in HLO.

      iex> Rexla.Shape.dtype_to_charlist({:bf, 16})
      ~c"bf16"

  """
  @spec dtype_to_charlist(dtype | :token) :: charlist
  def dtype_to_charlist(:token), do: ~c"token"
  def dtype_to_charlist(dtype), do: dtype |> Type.to_name() |> Atom.to_charlist()

  @doc """
  The element type that has a name in HLO.

      iex> Rexla.Shape.charlist_to_dtype(~c"pred")
      {:pred, 8}

  """
  @spec charlist_to_dtype(charlist) :: dtype | :token
  def charlist_to_dtype(~c"token"), do: :token
  def charlist_to_dtype(name) when is_list(name), do: Type.from_name(name)

  @doc false
  @spec get_shape_info(Rexla.Native.shape()) :: t
  def get_shape_info({:array, {name, sizes}} = ref),
    do: %__MODULE__{ref: ref, dims: List.to_tuple(sizes), dtype: Type.from_name(name)}

  def get_shape_info({:tuple, refs}), do: make_tuple_shape(Enum.map(refs, &get_shape_info/1))
  def get_shape_info(:token), do: make_token_shape()

  @doc false
  @spec arrays(t) :: [t]
  def arrays(%__MODULE__{dtype: {:tuple, shapes}}), do: Enum.flat_map(shapes, &arrays/1)
  def arrays(%__MODULE__{dtype: :token}), do: []
  def arrays(%__MODULE__{} = array), do: [array]

  @doc false
  @spec check_size!(t, bitstring) :: :ok
  def check_size!(shape, data) do
    case {__MODULE__.byte_size(shape), Kernel.byte_size(data)} do
      {size, size} -> :ok
      {size, got} -> raise ArgumentError, "expected #{size} bytes for #{shape}, got #{got}"
    end
  end

  defimpl String.Chars do
    @spec to_string(Rexla.Shape.t()) :: String.t()
    def to_string(%{dtype: {:tuple, shapes}}), do: "(#{Enum.join(shapes, ", ")})"
    def to_string(%{ref: {:array, {name, sizes}}}), do: "#{name}[#{Enum.join(sizes, ",")}]"
    def to_string(%{ref: :token}), do: "token[]"
  end

  defimpl Inspect do
    @spec inspect(Rexla.Shape.t(), Inspect.Opts.t()) :: String.t()
    def inspect(shape, _options), do: "#Rexla.Shape<#{shape}>"
  end
end

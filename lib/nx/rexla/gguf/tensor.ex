defmodule Rexla.GGUF.Tensor do
  @moduledoc """
  A tensor in a GGUF file, which has not been read yet.

  `Nx.to_tensor/1` reads it, as does passing it to a compiled function. A quantised one becomes f32.
  The `:shape` is in Nx's order, which is the reverse of the file's.
  """

  import Kernel, except: [byte_size: 1]

  alias Rexla.GGUF.{Blocks, Error}
  alias Rexla.Quantization.Weights

  defstruct [:name, :type, :shape, :path, :offset]

  @type type :: :f32 | :f16 | :bf16 | :q8_0 | :q4_0 | :q5_0 | :q4_k | :q5_k | :q6_k
  @type t :: %__MODULE__{
          name: String.t(),
          type: type,
          shape: tuple,
          path: String.t() | nil,
          offset: non_neg_integer
        }

  @doc false
  @spec byte_size(t) :: pos_integer
  def byte_size(%__MODULE__{type: type, shape: shape}),
    do: div(Tuple.product(shape), Blocks.length(type)) * Blocks.bytes(type)

  @doc false
  @spec reader(t) :: Blocks.reader()
  def reader(%__MODULE__{} = tensor), do: &bytes!(tensor.path, tensor.offset + &1, &2)

  @doc false
  @spec bytes!(String.t(), non_neg_integer, non_neg_integer) :: binary
  def bytes!(path, offset, count) do
    case File.open!(path, [:read, :raw], &:file.pread(&1, offset, count)) do
      {:ok, <<bytes::binary-size(^count)>>} -> bytes
      {:error, reason} -> raise File.Error, reason: reason, action: "read file", path: path
      _fewer when count == 0 -> <<>>
      _fewer -> Error.raise!(path, "it has been truncated since it was opened")
    end
  end

  @doc false
  @spec to_tensor(t) :: Nx.t()
  def to_tensor(%__MODULE__{type: type, shape: shape} = tensor) do
    rows = div(Tuple.product(shape), Blocks.length(type))

    case Blocks.decode(reader(tensor), byte_size(tensor), type, rows) do
      %Nx.Tensor{} = floats -> floats
      weights -> Rexla.jit_apply(&Weights.to_floats/1, [weights], Rexla.Defn.Options.eager())
    end
    |> Nx.reshape(shape)
  end

  defimpl Nx.LazyContainer do
    def traverse(tensor, acc, fun) do
      type = if Blocks.length(tensor.type) == 1, do: tensor.type, else: :f32
      fun.(Nx.template(tensor.shape, type), fn -> @for.to_tensor(tensor) end, acc)
    end
  end
end

defmodule Rexla.Backend do
  @moduledoc """
  An Nx backend that runs each operation at once, on the kernels that `Rexla` uses for `defn`.

      iex> tensor = Nx.tensor([1, 2, 3], backend: Rexla.Backend)
      iex> tensor |> Nx.multiply(tensor) |> Nx.to_flat_list()
      [1, 4, 9]

  A tensor's data is an ordinary binary. Converting to and from binaries copies nothing, the
  garbage collector frees it, and it can be stored in ETS or sent to another node.

  The only option is `client: :host`.
  """

  @behaviour Nx.Backend

  alias Nx.Tensor
  alias Rexla.{Eager, Lowering, Native, Type}

  @enforce_keys [:bytes]
  defstruct [:bytes]

  @type t :: %__MODULE__{bytes: binary}

  @impl true
  @spec init(keyword) :: keyword
  def init(options) do
    Rexla.Client.fetch!(Keyword.validate!(options, client: :host)[:client])
    options
  end

  ## Data in and out

  @doc false
  @spec bytes(Tensor.t()) :: binary
  def bytes(%Tensor{data: %__MODULE__{bytes: bytes}}), do: bytes

  def bytes(%Tensor{} = elsewhere),
    do: elsewhere |> Nx.devectorize() |> Nx.to_binary() |> Type.pad()

  @impl true
  @spec from_binary(Tensor.t(), bitstring, keyword) :: Tensor.t()
  def from_binary(%Tensor{type: {_kind, bits}} = out, data, _options) do
    bytes = Type.pad(data)
    holding(out, if(Native.is_aligned(bytes, bits), do: bytes, else: :binary.copy(bytes)))
  end

  @impl true
  @spec to_binary(Tensor.t(), non_neg_integer) :: bitstring
  def to_binary(%Tensor{type: {_kind, bits}} = tensor, limit) do
    size = min(limit, Nx.flat_size(tensor)) * bits
    <<data::bitstring-size(^size), _rest::bitstring>> = bytes(tensor)
    data
  end

  @impl true
  @spec backend_copy(Tensor.t(), module, keyword) :: Tensor.t()
  def backend_copy(tensor, Tensor, options), do: backend_copy(tensor, Nx.BinaryBackend, options)

  def backend_copy(tensor, backend, options),
    do: backend.from_binary(tensor, to_binary(tensor, Nx.flat_size(tensor)), options)

  @impl true
  @spec backend_transfer(Tensor.t(), module, keyword) :: Tensor.t()
  def backend_transfer(tensor, backend, options), do: backend_copy(tensor, backend, options)

  @impl true
  @spec backend_deallocate(Tensor.t()) :: :ok
  def backend_deallocate(_tensor), do: :ok

  @impl true
  @spec to_batched(Tensor.t(), Tensor.t(), keyword) :: Enumerable.t()
  def to_batched(out, %Tensor{type: {_kind, bits}} = tensor, options) do
    data = to_binary(tensor, Nx.size(tensor))
    size = Nx.size(out) * bits

    last_start =
      if options[:leftover] == :repeat, do: bit_size(data) - 1, else: bit_size(data) - size

    Stream.map(0..last_start//size, fn start ->
      case data do
        <<_::size(^start), batch::bitstring-size(^size), _::bitstring>> ->
          from_binary(out, batch, [])

        <<_::size(^start), rest::bitstring>> ->
          from_binary(out, <<rest::bitstring, data::bitstring-size(size - bit_size(rest))>>, [])
      end
    end)
  end

  @impl true
  @spec inspect(Tensor.t(), Inspect.Opts.t()) :: Inspect.Algebra.t()
  def inspect(%Tensor{type: {kind, bits}} = tensor, options) when bits < 8,
    # Nx can print only whole bytes.
    do: tensor |> Nx.as_type({kind, 8}) |> __MODULE__.inspect(options)

  def inspect(tensor, options) do
    limit = if options.limit == :infinity, do: Nx.flat_size(tensor), else: options.limit + 1
    values = Nx.Backend.inspect(tensor, to_binary(tensor, limit), options)

    if Application.get_env(:rexla, :add_backend_on_inspect),
      do: Inspect.Algebra.line("Rexla.Backend", values),
      else: values
  end

  defp holding(out, bytes), do: %{out | data: %__MODULE__{bytes: bytes}}

  ## Operations that need more than to be run

  @impl true
  @spec constant(Tensor.t(), Type.value(), keyword) :: Tensor.t()
  def constant(%Tensor{shape: {}} = out, value, _options),
    do: holding(out, Type.encode(value, out.type))

  def constant(out, value, options),
    do: broadcast(out, constant(%{out | shape: {}, names: []}, value, options), out.shape, [])

  @impl true
  @spec eye(Tensor.t(), keyword) :: Tensor.t()
  def eye(out, _options), do: Eager.run(:eye, out, [])

  @impl true
  @spec iota(Tensor.t(), non_neg_integer | nil, keyword) :: Tensor.t()
  def iota(out, axis, _options), do: Eager.run(:iota, out, [axis])

  @impl true
  @spec reshape(Tensor.t(), Tensor.t()) :: Tensor.t()
  def reshape(out, tensor), do: holding(out, bytes(tensor))

  @impl true
  @spec squeeze(Tensor.t(), Tensor.t(), list) :: Tensor.t()
  def squeeze(out, tensor, _axes), do: reshape(out, tensor)

  @impl true
  @spec slice(Tensor.t(), Tensor.t(), list, list, list) :: Tensor.t()
  def slice(out, tensor, starts, lengths, strides),
    do: Eager.run(:slice, out, [tensor, as_operands(starts), lengths, strides])

  @impl true
  @spec put_slice(Tensor.t(), Tensor.t(), term, term) :: Tensor.t()
  def put_slice(out, tensor, starts, update),
    do: Eager.run(:put_slice, out, [tensor, as_operands(starts), update])

  # As operands, starts stay out of the signature, and one program serves them all.
  defp as_operands(starts) do
    Enum.map(starts, fn
      %Tensor{} = start -> start
      start -> holding(%Tensor{type: {:s, 64}, shape: {}, names: []}, <<start::64-native>>)
    end)
  end

  @impl true
  @spec block(struct, Tensor.t() | tuple, list, function) :: Tensor.t() | tuple
  def block(block, out, args, default) do
    {tensors, options} = Enum.split_while(args, &(not is_list(&1)))

    if Lowering.Blocks.native?(block) do
      Eager.run(:block, out, [block | tensors])
    else
      body = &apply(default, [block | Tuple.to_list(&1)] ++ options)
      Rexla.jit_apply(body, [List.to_tuple(tensors)], on_conflict: :force)
    end
  end

  @impl true
  @spec from_pointer(term, tuple, tuple, keyword, keyword) :: no_return
  def from_pointer(_pointer, _type, _shape, _backend_options, _options),
    do: Lowering.unsupported!(:from_pointer)

  @impl true
  @spec to_pointer(Tensor.t(), keyword) :: no_return
  def to_pointer(_tensor, _options), do: Lowering.unsupported!(:to_pointer)

  ## Every other callback is one operation

  for {name, arity} <- Nx.Backend.behaviour_info(:callbacks),
      not Module.defines?(__MODULE__, {name, arity}) do
    args = Macro.generate_arguments(arity - 1, __MODULE__)
    types = Enum.map(args, fn _arg -> quote(do: term) end)

    @impl true
    @spec unquote(name)(Tensor.t(), unquote_splicing(types)) :: Tensor.t()
    def unquote(name)(out, unquote_splicing(args)),
      do: Eager.run(unquote(name), out, unquote(args))
  end
end

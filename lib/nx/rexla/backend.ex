defmodule Rexla.Backend do
  @moduledoc """
  An Nx backend that runs each operation at once, on the kernels that `Rexla` uses for `defn`.

      iex> tensor = Nx.tensor([1, 2, 3], backend: Rexla.Backend)
      iex> tensor |> Nx.multiply(tensor) |> Nx.to_flat_list()
      [1, 4, 9]

  A tensor's data is an ordinary binary. Converting to and from binaries copies nothing, the
  garbage collector frees it, and it can be stored in ETS or sent to another node.

  The options are `:client` and `:device_id`, which are checked and change nothing.

  ## Pointers

  `Nx.to_pointer(tensor, mode: :ipc)` copies the data to a shared memory object, on Linux.
  `:permissions` are its mode bits, `0o400` by default. `Nx.from_pointer/5` copies it back, and
  with `unlink: true` removes the object, which otherwise lasts until the machine restarts.
  """

  @behaviour Nx.Backend

  alias Nx.Defn.Expr
  alias Nx.Tensor
  alias Rexla.{Client, Eager, Lowering, Native, Shape, SharedMemory, Traced, Type}
  alias Rexla.Defn.Options

  @enforce_keys [:bytes]
  defstruct [:bytes]

  @type t :: %__MODULE__{bytes: binary}

  @typedoc "A tensor on any backend. Nx's own type admits no backend that has fields."
  @type tensor :: %Tensor{}

  # For the same reason, no result matches Nx's types for the callbacks.
  @dialyzer :no_behaviours

  @impl true
  @spec init(keyword) :: keyword
  def init(options) do
    Rexla.Application.ensure_started()
    given = Keyword.validate!(options, [:device_id, client: :host])
    Client.device_id!(Client.fetch!(given[:client]), given[:device_id])
    options
  end

  ## Data in and out

  @doc false
  @spec bytes(tensor()) :: binary
  def bytes(%Tensor{data: %__MODULE__{bytes: bytes}}), do: bytes

  def bytes(%Tensor{} = elsewhere),
    do: elsewhere |> Nx.devectorize() |> Nx.to_binary() |> Type.pad()

  @impl true
  @spec from_binary(tensor(), bitstring, keyword) :: tensor()
  def from_binary(%Tensor{type: {_kind, bits}} = out, data, _options) do
    bytes = Type.pad(data)
    holding(out, if(Native.is_aligned(bytes, bits), do: bytes, else: :binary.copy(bytes)))
  end

  @impl true
  @spec to_binary(tensor(), non_neg_integer) :: bitstring
  def to_binary(%Tensor{type: {_kind, bits}} = tensor, limit) do
    size = min(limit, Nx.flat_size(tensor)) * bits
    <<data::bitstring-size(^size), _rest::bitstring>> = bytes(tensor)
    data
  end

  @impl true
  @spec backend_copy(tensor(), module, keyword) :: tensor()
  def backend_copy(tensor, Tensor, options), do: backend_copy(tensor, Nx.BinaryBackend, options)

  def backend_copy(tensor, backend, options),
    do: backend.from_binary(tensor, to_binary(tensor, Nx.flat_size(tensor)), options)

  @impl true
  @spec backend_transfer(tensor(), module, keyword) :: tensor()
  def backend_transfer(tensor, backend, options), do: backend_copy(tensor, backend, options)

  @impl true
  @spec backend_deallocate(tensor()) :: :ok
  def backend_deallocate(_tensor), do: :ok

  @impl true
  @spec to_batched(tensor(), tensor(), keyword) :: Enumerable.t()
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
  @spec inspect(tensor(), Inspect.Opts.t()) :: Inspect.Algebra.t()
  def inspect(%Tensor{type: {kind, bits}} = tensor, options) when bits < 8,
    # Nx can print only whole bytes.
    do: tensor |> Nx.as_type({kind, 8}) |> __MODULE__.inspect(options)

  def inspect(tensor, options) do
    limit = if options.limit == :infinity, do: Nx.flat_size(tensor), else: options.limit + 1
    values = Nx.Backend.inspect(tensor, to_binary(tensor, limit), options)

    if Application.get_env(:rexla, :add_backend_on_inspect, true),
      do: Inspect.Algebra.line("Rexla.Backend", values),
      else: values
  end

  @doc false
  @spec holding(tensor(), binary) :: tensor()
  # Newer versions of Nx let an argument be marked for reuse, which a result must not inherit.
  if Map.has_key?(Tensor.__struct__(), :donatable?) do
    def holding(out, bytes), do: %{out | data: %__MODULE__{bytes: bytes}, donatable?: false}
  else
    def holding(out, bytes), do: %{out | data: %__MODULE__{bytes: bytes}}
  end

  @impl true
  @spec from_pointer(struct, Nx.Type.t(), tuple, keyword, keyword) :: tensor()
  def from_pointer(pointer, type, shape, backend_options, options) do
    data = SharedMemory.read(pointer, Shape.byte_size(Shape.make_shape(type, shape)), options)
    from_binary(Nx.template(shape, type, names: options[:names]), data, init(backend_options))
  end

  @impl true
  @spec to_pointer(tensor(), keyword) :: struct
  def to_pointer(tensor, options), do: SharedMemory.write(bytes(tensor), options)

  ## Operations that need more than to be run

  @impl true
  @spec constant(tensor(), Shape.element(), keyword) :: tensor()
  def constant(%Tensor{shape: {}} = out, value, _options),
    do: holding(out, Type.encode(value, out.type))

  def constant(out, value, options),
    do: broadcast(out, constant(%{out | shape: {}, names: []}, value, options), out.shape, [])

  @impl true
  @spec eye(tensor(), keyword) :: tensor()
  def eye(out, _options), do: Eager.run(:eye, out, [])

  @impl true
  @spec iota(tensor(), non_neg_integer | nil, keyword) :: tensor()
  def iota(out, axis, _options), do: Eager.run(:iota, out, [axis])

  @impl true
  @spec reshape(tensor(), tensor()) :: tensor()
  def reshape(out, tensor), do: holding(out, bytes(tensor))

  @impl true
  @spec squeeze(tensor(), tensor(), list) :: tensor()
  def squeeze(out, tensor, _axes), do: reshape(out, tensor)

  @impl true
  @spec slice(tensor(), tensor(), list, list, list) :: tensor()
  def slice(out, tensor, starts, lengths, strides),
    do: Eager.run(:slice, out, [tensor, as_operands(starts), lengths, strides])

  @impl true
  @spec put_slice(tensor(), tensor(), term, term) :: tensor()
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
  @spec block(struct, tensor() | tuple, list, function) :: tensor() | tuple
  def block(%name{} = block, out, args, default) do
    {tensors, options} = Enum.split_while(args, &(not is_list(&1)))

    if Lowering.native_block?(block, tensors),
      do: Eager.run(name, out, [block | tensors]),
      else: default_body(tensors, &apply(default, [block | &1] ++ options))
  end

  # A body that reads or captures tensors cannot be traced, but runs op by op. Any other mistake
  # in it is raised again that way.
  defp default_body(tensors, body) do
    compiled(tensors, body)
  rescue
    _untraceable -> Nx.with_default_backend(__MODULE__, fn -> body.(tensors) end)
  end

  @impl true
  @spec reduce(tensor(), tensor(), tensor(), keyword, function) :: tensor()
  def reduce(out, tensor, initial, options, fun) do
    {out, fun} = {holding(out, <<>>), Traced.traceable(fun)}
    compiled([tensor, initial], fn [x, initial] -> Expr.reduce(out, x, initial, options, fun) end)
  end

  @impl true
  @spec window_reduce(tensor(), tensor(), tensor(), tuple, keyword, function) :: tensor()
  def window_reduce(out, tensor, initial, window, options, fun) do
    {out, fun} = {holding(out, <<>>), Traced.traceable(fun)}

    compiled([tensor, initial], fn [x, initial] ->
      Expr.window_reduce(out, x, initial, window, options, fun)
    end)
  end

  @impl true
  @spec triangular_solve(tensor(), tensor(), tensor(), keyword) :: tensor()
  def triangular_solve(out, a, b, options) do
    if Nx.to_number(compiled([a], fn [a] -> Nx.all(Nx.take_diagonal(a)) end)) == 0 do
      raise ArgumentError, "can't solve for singular matrix"
    end

    Eager.run(:triangular_solve, out, [a, b, options])
  end

  # `fun` is part of the cache's key, so it must not hold any tensor's data.
  defp compiled(tensors, fun),
    do: Rexla.jit_apply(&fun.(Tuple.to_list(&1)), [List.to_tuple(tensors)], Options.eager())

  ## Every other callback is one operation

  for {name, arity} <- Nx.Backend.behaviour_info(:callbacks),
      not Module.defines?(__MODULE__, {name, arity}) do
    args = Macro.generate_arguments(arity - 1, __MODULE__)
    types = Enum.map(args, fn _arg -> quote(do: term) end)

    @impl true
    @spec unquote(name)(tensor(), unquote_splicing(types)) :: tensor()
    def unquote(name)(out, unquote_splicing(args)),
      do: Eager.run(unquote(name), out, unquote(args))
  end
end

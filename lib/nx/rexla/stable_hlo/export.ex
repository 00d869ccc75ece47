defmodule Rexla.StableHLO.Export do
  @moduledoc """
  A function as StableHLO, from `Rexla.StableHLO.export/3` or `Rexla.StableHLO.load/1`.

  `:name` and `:computation` may be read. The other fields are private.
  """

  alias Rexla.{Backend, Cache, Client, Computation, Deadline, Executable, Native, Run, Shape}
  alias Rexla.Lowering.Operand
  alias Rexla.StableHLO.{StoredStructure, Structure}

  @enforce_keys [:name, :computation, :inputs, :outputs, :kept, :executable]
  defstruct @enforce_keys ++ [:file]

  @typedoc "`inputs` are the positional arguments and the named ones, and the module takes the `kept` leaves."
  @type t :: %__MODULE__{
          name: String.t(),
          computation: Computation.t(),
          inputs: {list, map},
          outputs: term,
          kept: [non_neg_integer],
          executable: Executable.t() | nil,
          file: {binary, Native.facts()} | nil
        }

  @doc false
  @spec new(String.t(), Computation.t(), term, term, [non_neg_integer] | nil) :: t
  def new(name, computation, inputs, outputs, kept \\ nil) do
    {taken, given} = arrays(computation)
    kept = kept || Enum.with_index(Structure.leaves(inputs), fn _leaf, index -> index end)

    unless match?({positional, %{}} when is_list(positional), inputs) and
             length(kept) == length(taken) and
             length(Structure.leaves(outputs)) == length(given) do
      raise ArgumentError, "the containers that this file describes do not fit its module"
    end

    runs? = computation.symbolic == nil and elem(Native.census(computation.ref), 3)
    executable = if runs?, do: compile(computation, computation.parameter_shapes)

    %__MODULE__{
      name: name,
      computation: computation,
      inputs: inputs,
      outputs: outputs,
      kept: kept,
      executable: executable
    }
  end

  @doc false
  @spec from_file(binary, Computation.t(), Native.facts()) :: t
  def from_file(bytes, computation, facts) do
    {inputs, outputs, kept} =
      case {StoredStructure.read(facts.attributes), facts.signature} do
        {{inputs, outputs}, _signature} ->
          {inputs, outputs, nil}

        {nil, {{:tuple, [{_sequence, positional}, named]}, outputs, kept}} ->
          {Structure.from_nesting({:tuple, [{:list, positional}, named]}),
           Structure.from_nesting(outputs), kept}

        {nil, _none} ->
          [inputs, outputs] =
            for side <- Tuple.to_list(arrays(computation)),
                do: Enum.map(side, fn _shape -> %Structure{} end)

          {{inputs, %{}},
           if(match?([_only], outputs), do: hd(outputs), else: List.to_tuple(outputs)), nil}
      end

    %{new(facts.name, computation, inputs, outputs, kept) | file: {bytes, facts}}
  end

  @doc false
  @spec arrays(Computation.t()) :: {taken :: [Shape.t()], given :: [Shape.t()]}
  def arrays(%Computation{parameter_shapes: parameters, output_shape: results}),
    do: {Enum.flat_map(parameters, &Shape.arrays/1), Shape.arrays(results)}

  @doc false
  @spec text(t) :: String.t()
  def text(%__MODULE__{file: {bytes, %{format: format}}}) when format != :hlo,
    do: Native.module_text(bytes)

  def text(%__MODULE__{computation: computation}), do: Computation.to_stablehlo(computation)

  @doc false
  @spec encode(t, Native.form()) :: binary
  def encode(%__MODULE__{file: {bytes, %{format: form}}}, form), do: bytes

  def encode(
        %__MODULE__{executable: nil, file: {bytes, %{format: :jax_export, artifact: at}}},
        :bytecode
      ),
      do: :binary.part(bytes, at)

  def encode(%__MODULE__{executable: nil} = exported, :text), do: text(exported)

  def encode(%__MODULE__{inputs: {positional, named}, outputs: outputs} = exported, form) do
    inputs = without_unused({positional, named}, exported.kept)

    nestings =
      {Structure.to_nesting({List.to_tuple(elem(inputs, 0)), elem(inputs, 1)}),
       Structure.to_nesting(Structure.bare(outputs))}

    Computation.export(
      exported.computation,
      form,
      [StoredStructure.attribute(inputs, outputs)],
      nestings
    )
  end

  defp without_unused(inputs, kept) do
    {kept, indices} =
      {MapSet.new(kept), Enum.with_index(Structure.leaves(inputs), fn _leaf, index -> index end)}

    Structure.fill(inputs, indices, &if(&2 in kept, do: &1))
  end

  @doc false
  @spec call(t, list, map, timeout) :: term
  def call(%__MODULE__{inputs: {positional, keywords}} = exported, args, named, timeout) do
    if length(args) != length(positional),
      do: raise(ArgumentError, "expected #{length(positional)} arguments, got #{length(args)}")

    leaves =
      List.to_tuple(
        Structure.gather(positional, args, "args") ++ Structure.gather(keywords, named, "named")
      )

    {expected, _given} = arrays(exported.computation)
    tensors = Enum.zip_with(exported.kept, expected, &argument!(elem(leaves, &1), &2, exported))
    executable = exported.executable || specialized(exported.computation, tensors)
    arguments = Enum.map(tensors, &Backend.bytes/1)
    deadline = Deadline.new(timeout)
    results = Run.execute(executable.ref, executable.stored, arguments, &refuse_feed/2, deadline)

    Structure.fill(
      exported.outputs,
      Enum.zip(Shape.arrays(executable.output_shape), results),
      &result/2
    )
  end

  defp argument!({path, value}, %Shape{dtype: dtype} = expected, exported) do
    tensor =
      cond do
        is_boolean(value) ->
          Nx.tensor(value, backend: Backend)

        is_number(value) and (is_integer(value) or Nx.Type.float?(nx_type(dtype))) ->
          Nx.tensor(value, type: nx_type(dtype), backend: Backend)

        is_number(value) or is_struct(value, Nx.Tensor) or is_struct(value, Complex) ->
          Nx.devectorize(Nx.to_tensor(value))

        true ->
          raise ArgumentError, "expected #{path} to be a tensor, got: #{inspect(value, limit: 3)}"
      end

    unless tensor.type == nx_type(dtype) and
             (tensor.shape == expected.dims or exported.computation.symbolic != nil) do
      wanted =
        if exported.computation.symbolic,
          do: "of type #{Shape.dtype_to_charlist(dtype)}",
          else: expected

      raise ArgumentError, "expected #{path} to be #{wanted}, got #{Operand.shape(tensor)}"
    end

    if dtype == {:pred, 8}, do: Nx.not_equal(Nx.backend_copy(tensor, Backend), 0), else: tensor
  end

  defp specialized(computation, tensors) do
    {shapes, []} =
      Enum.map_reduce(computation.parameter_shapes, tensors, fn
        %Shape{dtype: :token} = token, tensors ->
          {token, tensors}

        %Shape{dtype: dtype}, [tensor | tensors] ->
          {Shape.make_shape(dtype, tensor.shape), tensors}
      end)

    key = {computation.ref, shapes}

    Cache.get(:rexla_functions, key) ||
      Cache.put_once(:rexla_functions, key, fn -> compile(computation, shapes) end)
  end

  defp compile(computation, shapes),
    do: Computation.compile(computation, Client.fetch!(:host), shapes)

  defp result(
         %Structure{names: names, vectorized: axes},
         {%Shape{dtype: dtype, dims: dims}, data}
       ) do
    # Nx has no empty tensors, and says so here.
    template = Nx.template(dims, nx_type(dtype))
    template = if axes == [], do: template, else: Nx.vectorize(template, axes)
    Backend.holding(if(names, do: Nx.rename(template, names), else: template), data)
  end

  @spec refuse_feed(term, term) :: no_return
  defp refuse_feed(_service, _sent),
    do: raise("a module with feeds runs through Rexla.Executable.run/3")

  defp nx_type({:pred, 8}), do: {:u, 8}
  defp nx_type(dtype), do: dtype

  defimpl Inspect do
    @spec inspect(Rexla.StableHLO.Export.t(), Inspect.Opts.t()) :: String.t()
    def inspect(exported, _options),
      do: "#Rexla.StableHLO.Export<#{Rexla.StableHLO.Summary.signature(exported)}>"
  end
end

defmodule Rexla.Test.Programs.Interpreter do
  @moduledoc """
  Runs a traced expression eagerly: each op on `Rexla.Backend`, once it is needed, and all control
  flow in Elixir. It shares no code with the compiler's scopes.

  `Nx.Defn.Evaluator` would not do. It hands reducers to the backend, which compiles them, and it
  drops the vectorized axes of what callbacks get.
  """

  alias Nx.Defn.{Composite, Expr, Tree}
  alias Nx.Tensor
  alias Rexla.Backend

  def run(expression, args) do
    parameters = args |> Composite.flatten_list() |> Enum.map(&plain/1)
    {result, _known} = as_traced(expression, %{parameters: parameters})
    result
  end

  defp closed(expression, parameters),
    do: expression |> values(%{parameters: parameters}) |> elem(0)

  # `known` holds the scope's parameters, and each node that has run, by id.
  defp values(container, known) do
    {values, known} = Enum.map_reduce(Composite.flatten_list([container]), known, &value/2)
    {List.flatten(values), known}
  end

  defp as_traced(container, known) do
    Composite.traverse(container, known, fn node, known ->
      {tensor, known} = value(node, known)
      {%{node | data: tensor.data}, known}
    end)
  end

  defp value(%Tensor{data: %Expr{id: id, op: op, args: args}} = node, known) do
    case known do
      %{^id => value} ->
        {value, known}

      %{} ->
        {value, known} = compute(op, args, plain(node), known)
        value = if match?({:tuple, _size}, node.type), do: value, else: hd(List.wrap(value))
        {value, Map.put(known, id, value)}
    end
  end

  defp plain(tensor) do
    tensor = Nx.devectorize(tensor)
    %{tensor | names: Enum.map(tensor.names, fn _ -> nil end)}
  end

  defp compute(:parameter, [position], _out, known),
    do: {Enum.at(known.parameters, position), known}

  defp compute(:constant, [number], out, known), do: {Backend.constant(out, number, []), known}

  defp compute(:tensor, [tensor], _out, known),
    do: {Nx.backend_copy(plain(tensor), Backend), known}

  defp compute(:iota, [axis], out, known), do: {Backend.iota(out, axis, []), known}
  defp compute(:eye, [], out, known), do: {Backend.eye(out, []), known}
  defp compute(:metadata, [inner, _metadata], _out, known), do: values(inner, known)

  defp compute(:elem, [tuple, index], _out, known) do
    {values, known} = values(tuple, known)
    {Enum.at(values, index), known}
  end

  defp compute(:cond, [[], last], _out, known), do: values(last, known)

  defp compute(:cond, [[{pred, branch} | clauses], last], out, known) do
    {pred, known} = value(pred, known)
    if true?(pred), do: values(branch, known), else: compute(:cond, [clauses, last], out, known)
  end

  defp compute(:while, [initial, _parameters, condition, body], _out, known) do
    {state, known} = values(initial, known)
    {loop(state, condition, body), known}
  end

  defp compute(:block, [block, inputs, body, fun], _out, known) do
    {inputs, known} = values(List.to_tuple(inputs), known)

    if Rexla.Lowering.native_block?(block, inputs) do
      out = Composite.traverse(body, &plain/1)
      {Composite.flatten_list([Backend.block(block, out, inputs, fun)]), known}
    else
      {closed(body, inputs), known}
    end
  end

  defp compute(op, [data, {:named, _name, fun} | _], _out, known) when op in [:hook, :io_call],
    do: values(data, call_hook(fun, data, known))

  defp compute(:token, [%{hooks: hooks}], _out, known),
    do: {[], List.foldr(hooks, known, &call_hook(&1.callback, &1.expr, &2))}

  defp compute(:attach_token, [token, data], _out, known),
    do: values(data, elem(value(token, known), 1))

  defp compute(:runtime_call, [data, fun, _template, options], _out, known) do
    {input, known} = as_traced(data, known)
    {Enum.map(Composite.flatten_list([fun.(input, options)]), &plain/1), known}
  end

  defp compute(:reduce, [x, initial, options, fun], out, known) do
    {[x, initial], known} = values({x, initial}, known)
    reduced = Enum.sort(options[:axes] || Nx.axes(x))
    rows = x |> Nx.as_type(out.type) |> Nx.transpose(axes: (Nx.axes(x) -- reduced) ++ reduced)
    rows = Enum.chunk_every(scalars(rows), div(Nx.size(x), Nx.size(out)))
    {fold(rows, Nx.as_type(initial, out.type), fun, out), known}
  end

  defp compute(:window_reduce, [x, initial, window, options, fun], out, known) do
    {values, known} = values({x, initial}, known)
    [x, initial] = Enum.map(values, &Nx.as_type(&1, out.type))
    padded = Nx.pad(x, initial, for({low, high} <- options[:padding], do: {low, high, 0}))
    at = Map.new(Enum.zip(positions(padded.shape), scalars(padded)))
    scale = &Enum.zip_with(&1, &2, fn index, by -> index * by end)

    rows =
      for place <- positions(out.shape) do
        for offset <- positions(window) do
          start = scale.(place, options[:strides])
          Map.fetch!(at, Enum.zip_with(start, scale.(offset, options[:window_dilations]), &+/2))
        end
      end

    {fold(rows, initial, fun, out), known}
  end

  defp compute(op, _args, out, known) do
    {args, known} = Tree.apply_args(out, known, &value/2)
    {apply(Backend, op, [out | args]), known}
  end

  defp call_hook(fun, data, known) do
    {input, known} = as_traced(data, known)
    fun.(input)
    known
  end

  # The loops that Nx builds for gradients can give a wider type than they take.
  defp loop(state, condition, body) do
    if true?(hd(closed(condition, state))) do
      body
      |> closed(state)
      |> Enum.zip_with(state, &Nx.as_type(&1, &2.type))
      |> loop(condition, body)
    else
      state
    end
  end

  defp true?(pred), do: Nx.to_number(pred) != 0

  defp fold(rows, initial, %Tensor{data: %Expr{args: [_parameters, body, _mfa]}}, out) do
    step = &Nx.as_type(hd(closed(body, [&1, &2])), out.type)
    totals = for row <- rows, into: <<>>, do: Nx.to_binary(Enum.reduce(row, initial, step))
    Backend.from_binary(out, totals, [])
  end

  defp scalars(%Tensor{type: {_kind, bits}} = x) do
    for <<element::bitstring-size(bits) <- Nx.to_binary(x)>>,
      do: Backend.from_binary(%{x | shape: {}, names: []}, element, [])
  end

  defp positions(shape) do
    List.foldr(Tuple.to_list(shape), [[]], fn size, rest ->
      for index <- 0..(size - 1), others <- rest, do: [index | others]
    end)
  end
end

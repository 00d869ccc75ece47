defmodule Rexla.Test.Doctests do
  @moduledoc """
  Lets listed doctests of Nx print other digits, provided that their values hold.

  A doctest stops at its first difference. Once that has been checked by value, the doctest runs
  again with `inspect` giving the documented text for that one result, until it reaches its end.
  """

  import ExUnit.Assertions

  @most_that_may_differ_in_nx 50

  @doc "Call after `doctest`, with `{function, check, reason}` for each that may differ."
  defmacro allow_differences(differences) do
    quote bind_quoted: [differences: differences] do
      for {test, 1} <- Module.definitions_in(__MODULE__, :def),
          {function, check, _reason} <- differences,
          String.starts_with?("#{test}", "doctest #{function} ") do
        defoverridable [{test, 1}]

        def unquote(test)(context),
          do:
            Rexla.Test.Doctests.run(unquote(function), unquote(Macro.escape(check)), fn ->
              super(context)
            end)
      end
    end
  end

  def install do
    :persistent_term.put(__MODULE__, :counters.new(1, []))

    Inspect.Opts.default_inspect_fun(fn term, options ->
      case Process.get(__MODULE__) do
        nil ->
          Inspect.inspect(term, options)

        accepted ->
          accepted[inspect(term, inspect_fun: &Inspect.inspect/2)] ||
            Inspect.inspect(term, options)
      end
    end)
  end

  def run(function, check, doctest, accepted \\ %{}) do
    case attempt(doctest, accepted, if(check == :reconstruction, do: [:eigh, :svd], else: [])) do
      {:ok, _decompositions} ->
        if accepted != %{} and function =~ ~r/^Nx\.[a-z]/, do: count_difference()

      {%ExUnit.AssertionError{left: got, right: documented} = error, decompositions}
      when is_binary(got) and is_binary(documented) ->
        if is_map_key(accepted, got) or skeleton(got) != skeleton(documented), do: raise(error)
        check!(check, got, documented, decompositions)
        run(function, check, doctest, Map.put(accepted, got, documented))

      {error, _decompositions} ->
        raise error
    end
  end

  defp count_difference do
    counter = :persistent_term.get(__MODULE__)
    :counters.add(counter, 1, 1)
    assert :counters.get(counter, 1) <= @most_that_may_differ_in_nx
  end

  # Runs in another process, so that this one can trace the decompositions that it makes.
  defp attempt(doctest, accepted, traced) do
    session = :trace.session_create(:doctest, self(), [])
    Code.ensure_loaded!(Nx.LinAlg)

    for name <- traced,
        do:
          :trace.function(session, {Nx.LinAlg, name, 2}, [{:_, [], [{:return_trace}]}], [:local])

    task =
      Task.async(fn ->
        Process.put(__MODULE__, accepted)
        :trace.process(session, self(), true, [:call])

        try do
          doctest.()
          :ok
        rescue
          error -> error
        end
      end)

    outcome = Task.await(task, :infinity)
    delivered = :trace.delivered(session, :all)
    assert_receive {:trace_delivered, :all, ^delivered}, 10_000
    :trace.session_destroy(session)
    {outcome, decompositions()}
  end

  defp decompositions do
    receive do
      {:trace, _pid, :call, {_module, _name, [matrix, _options]}} ->
        receive do
          {:trace, _pid, :return_from, _function, factors} ->
            [{matrix, factors} | decompositions()]
        after
          0 -> []
        end
    after
      0 -> []
    end
  end

  defp check!(:reconstruction, _got, _documented, decompositions) do
    assert decompositions != []

    for {matrix, factors} <- decompositions,
        do: Rexla.Test.Tensors.assert_factors(matrix, factors)
  end

  defp check!({measure, tolerance}, got, documented, _decompositions) do
    largest = documented |> numbers() |> Enum.map(&abs/1) |> Enum.max()

    for {x, y} <- Enum.zip(numbers(got), numbers(documented)) do
      size = if measure == :of_each, do: abs(y), else: largest
      assert abs(x - y) <= tolerance * size, "expected #{documented}, got #{got}"
    end
  end

  defp number_pattern, do: ~r/-?\d+\.\d+(?:e-?\d+)?/
  defp skeleton(text), do: String.replace(text, number_pattern(), "#")

  defp numbers(text),
    do: for([number] <- Regex.scan(number_pattern(), text), do: String.to_float(number))
end

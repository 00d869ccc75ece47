defmodule Mix.Tasks.Rexla.Run do
  @shortdoc "Runs a StableHLO or HLO module"

  @moduledoc """
  Runs StableHLO as text or bytecode, a `jax.export` file, or HLO text.

      mix rexla.run FILE [INPUT ...] [OPTIONS]

  Each input is a `.npy` or `.npz` file, and their arrays are the arguments, in order. A file
  without arrays is an error. With no input at all, the arguments are random: floats from -1 to 1,
  and integers from 0 to 7.

  It prints the first elements of each result, and how long each step took.

  ## Options

    * `--output FILE`, `-o FILE` - saves the results: all of them in a `.npz` file, or the only one
      in a `.npy`. Types that NumPy lacks are widened.
    * `--input FILE`, `-i FILE` - another way to give an input.
    * `--runs N` - how many runs to time. The default is 1.
    * `--seed N` - seeds the random arguments. The default is 0.
    * `--size N` - stands for each symbolic size of the random arguments. The default is 1.
    * `--timeout MS` - gives up on a run after this long. A loop may never end on random arguments.

  """

  use Mix.Task

  import Mix.Rexla

  alias Rexla.{Arrays, AtomicFile, BinaryBuffer, Client, Computation, Executable, Npy, Shape}

  @requirements ["app.config"]
  @switches [
    output: :string,
    input: :keep,
    runs: :integer,
    seed: :integer,
    size: :integer,
    timeout: :integer
  ]
  @shown_elements 32

  @impl true
  @spec run([String.t()]) :: :ok
  def run(arguments) do
    {options, paths} =
      OptionParser.parse!(arguments, strict: @switches, aliases: [o: :output, i: :input])

    if paths == [], do: Mix.raise("usage: mix rexla.run FILE [INPUT ...] [--output FILE]")

    for name <- [:runs, :size, :timeout],
        Keyword.get(options, name, 1) < 1,
        do: Mix.raise("expected --#{name} to be 1 or more")

    {:ok, _started} = Application.ensure_all_started(:rexla)
    run(hd(paths), tl(paths) ++ Keyword.get_values(options, :input), options)
  end

  defp run(path, inputs, options) do
    {read_time, {computation, facts}} =
      timed("Reading #{path}", fn -> about(path, fn -> read!(path) end) end)

    arrays = Enum.flat_map(inputs, fn input -> about(input, fn -> arrays!(input) end) end)

    about(path, fn ->
      arguments =
        if inputs == [],
          do: random_arguments(computation, facts, options),
          else: arguments(computation, facts, arrays)

      shapes = Enum.map(arguments, & &1.shape)

      {compile_time, executable} =
        timed("Compiling", fn ->
          Computation.compile(computation, Client.fetch!(:host), shapes)
        end)

      {times, results} = repeat(executable, arguments, options)

      results =
        for result <- results, result.shape.dtype != :token, do: Arrays.from_device(result)

      Enum.with_index(
        results,
        &Mix.shell().info("result #{&2}: #{Arrays.show(&1, @shown_elements)}")
      )

      Mix.shell().info(
        "read #{ms(read_time)}, compile #{ms(compile_time)}, run #{run_time(times)}"
      )

      if output = options[:output], do: save(output, results), else: :ok
    end)
  end

  defp timed(doing, fun), do: with_progress(doing, fn -> :timer.tc(fun) end)

  defp repeat(executable, arguments, options) do
    runs = Keyword.get(options, :runs, 1)
    limits = Keyword.take(options, [:timeout])

    with_progress(if(runs == 1, do: "Running", else: "Running #{runs} times"), fn ->
      Enum.map_reduce(1..runs, nil, fn _run, _earlier ->
        {time, [results]} = :timer.tc(&Executable.run/3, [executable, [arguments], limits])
        {time, results}
      end)
    end)
  end

  defp read!(path) do
    case Computation.read(File.read!(path)) do
      {:ok, computation, facts} -> {computation, facts}
      {:error, error} -> raise error
    end
  end

  defp arrays!(path) do
    with [] <- Npy.decode!(File.read!(path)),
         do: raise(ArgumentError, "this .npz file holds no arrays")
  end

  defp random_arguments(%Computation{parameter_shapes: parameters}, facts, options) do
    shapes =
      for {shape, sizes} <- Enum.zip(parameters, facts.symbolic || parameters),
          shape.dtype != :token do
        if facts.symbolic,
          do:
            Shape.make_shape(
              shape.dtype,
              List.to_tuple(Enum.map(sizes, &(&1 || options[:size] || 1)))
            ),
          else: shape
      end

    {arrays, _state} =
      Enum.map_reduce(shapes, :rand.seed_s(:exsss, options[:seed] || 0), &Arrays.random/2)

    with_tokens(parameters, arrays)
  end

  # A jax.export file's module leaves out the arguments that it does not use.
  defp arguments(%Computation{parameter_shapes: parameters}, facts, arrays) do
    case facts.signature do
      {inputs, _outputs, kept} when length(arrays) > length(kept) ->
        given =
          if length(arrays) == leaf_count(inputs),
            do: Enum.map(kept, &Enum.at(arrays, &1)),
            else: arrays

        with_tokens(parameters, given)

      _all_are_taken ->
        with_tokens(parameters, arrays)
    end
  end

  defp leaf_count(:leaf), do: 1
  defp leaf_count(:none), do: 0

  defp leaf_count({:dictionary, entries}),
    do: leaf_count({:list, Enum.map(entries, &elem(&1, 1))})

  defp leaf_count({_sequence, items}), do: items |> Enum.map(&leaf_count/1) |> Enum.sum()

  defp with_tokens([%Shape{dtype: :token} = token | parameters], arrays),
    do: [BinaryBuffer.from_binary(<<>>, token) | with_tokens(parameters, arrays)]

  defp with_tokens([_parameter | parameters], [array | arrays]),
    do: [array | with_tokens(parameters, arrays)]

  defp with_tokens(_parameters, arrays), do: arrays

  defp save(path, results) do
    case {String.downcase(Path.extname(path)), results} do
      {".npy", [only]} ->
        AtomicFile.write!(path, Npy.encode(only))

      {".npy", _several} ->
        Mix.raise("a .npy file holds one array, and there are #{length(results)}: use .npz")

      _npz ->
        AtomicFile.write!(path, Npy.encode_all(results))
    end
  end

  defp run_time([only]), do: ms(only)

  defp run_time(times),
    do:
      "#{ms(Enum.at(Enum.sort(times), div(length(times), 2)))} (median of #{length(times)}, best #{ms(Enum.min(times))})"

  defp ms(microseconds), do: "#{:erlang.float_to_binary(microseconds / 1000, decimals: 3)} ms"
end

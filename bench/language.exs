defmodule Bench.Language do
  @moduledoc "Language models through Bumblebee, beside llama.cpp, which llama.py runs."

  import Bench.Timing
  import Nx.Defn
  alias Bench.{Generation, Peer}
  alias Rexla.{GGUF, Quantization}

  @compile {:no_warn_undefined, [Axon, Axon.Quantization, Bumblebee]}

  @steps 48
  @window 512
  @windows 4

  @parts [:speed, :larger, :batches, :quality, :memory]

  def available?, do: System.get_env("ENGINES_PYTHON") != nil and Code.ensure_loaded?(Bumblebee)

  def report(only) do
    case {Enum.filter(@parts, &("language #{&1}" =~ only)), available?()} do
      {[], _available?} ->
        :ok

      {_parts, false} ->
        IO.puts("\nENGINES_PYTHON is not set, so language models are left out.")

      {parts, true} ->
        with_peer(fn peer ->
          IO.puts("\nllama.cpp is that of llama-cpp-python #{Peer.call(peer, :version)}.")
          for part <- parts, do: apply(__MODULE__, part, [peer])
        end)
    end
  end

  def larger_model, do: load(with_peer(&file(&1, "Q8_0", "")))

  defp with_peer(fun) do
    peer = Peer.start(System.fetch_env!("ENGINES_PYTHON"), "llama.py", PYTHONSAFEPATH: 1)
    tap(fun.(peer), fn _result -> Port.close(peer) end)
  end

  defp folder,
    do: elem(Examples.Models.repository("HuggingFaceTB/SmolLM2-135M-Instruct"), 1)

  defp file(peer, kind, folder \\ folder()) do
    cache = :filename.basedir(:user_cache, "rexla/gguf")
    File.mkdir_p!(cache)
    Peer.call(peer, :file, [cache, folder, kind])
  end

  defp checkpoint(options \\ []),
    do: with({:ok, info} <- Bumblebee.load_model({:local, folder()}, options), do: info)

  defp load(path), do: with({:ok, info} <- GGUF.load_model(path, progress: false), do: info)

  # Each with the file that llama.cpp is given.
  defp forms do
    [
      {"f32", "F32", fn _path -> checkpoint() end},
      {"bf16", "BF16", fn _path -> checkpoint(type: :bf16) end},
      {"`:int8`", "Q8_0", fn _path -> Quantization.quantize(checkpoint(), type: :int8) end},
      {"`:int4`", "Q4_0", fn _path -> Quantization.quantize(checkpoint(), type: :int4) end}
    ] ++ files()
  end

  defp files, do: for(kind <- ~w(Q8_0 Q4_0 Q4_K_M), do: {"#{kind} file", kind, &load/1})

  def speed(peer) do
    by_axon = fn _path ->
      %{model: model, params: params} = info = checkpoint()
      {model, params} = Axon.Quantization.quantize(model, params)
      %{info | model: model, params: params}
    end

    others = [
      {"f16", "F16", fn _path -> checkpoint(type: :f16) end},
      {"`Axon.Quantization`", "Q8_0", by_axon}
    ]

    speeds(peer, "SmolLM2-135M", Enum.take(forms(), 4), folder(), [128, 1024])
    speeds(peer, "SmolLM2-135M", files() ++ others, folder(), [128])
  end

  def larger(peer), do: speeds(peer, "1.2B random weights", files(), "", [128])

  defp speeds(peer, title, forms, folder, prompts) do
    IO.puts(
      "\n| #{title} | Prompt | Prefill | llama.cpp | Ratio | Decoding | llama.cpp | Ratio |"
    )

    IO.puts("|---" <> String.duplicate("|--:", 7) <> "|")

    for {name, kind, make} <- forms do
      path = file(peer, kind, folder)
      info = make.(path)
      Peer.call(peer, :load, [path, false])

      for prompt <- prompts do
        theirs = fn -> Peer.call(peer, :generate, [prompt, @steps]) end
        [ours, theirs] = medians([Generation.compile(info, prompt, @steps), theirs])

        cells =
          Enum.zip_with(
            ours,
            theirs,
            &"#{digits(1 / &1)} | #{digits(1 / &2)} | #{digits(&2 / &1)}"
          )

        IO.puts("| #{name} | #{prompt} | #{Enum.join(cells, " | ")} |")
      end
    end
  end

  def batches(_peer) do
    sampling = [strategy: %{type: :multinomial_sampling, top_k: 40, top_p: 0.9}]
    settings = [[], sampling, [batch: 2], [batch: 8], [batch: 16]]
    IO.puts("\n| Tokens a second | Greedy | Top-k and top-p | 2 sequences | 8 | 16 |")
    IO.puts("|---|--:|--:|--:|--:|--:|")

    for {name, _kind, make} <- Enum.take(forms(), 4) do
      info = make.(nil)
      times = medians(for options <- settings, do: Generation.compile(info, 32, 32, options))

      cells =
        Enum.zip_with(settings, times, fn own, [_, step] -> digits((own[:batch] || 1) / step) end)

      IO.puts("| #{name} | #{Enum.join(cells, " | ")} |")
    end
  end

  # Of each figure that each side gives, over three turns. After a first that does not count, Rexla moves
  # its weights to huge pages, which must not slow the peer.
  defp medians(sides) do
    {microseconds, _figures} = :timer.tc(fn -> Enum.each(sides, & &1.()) end)
    Process.sleep(div(microseconds, 2000))

    turns =
      for _turn <- 1..3, do: for(side <- sides, do: tap(side.(), fn _ -> Process.sleep(100) end))

    Enum.zip_with(turns, fn own -> Enum.zip_with(own, &median/1) end)
  end

  def quality(peer) do
    windows =
      peer |> Peer.call(:text, [folder(), @window * @windows]) |> Enum.chunk_every(@window)

    IO.puts("\n| Weights | Perplexity | llama.cpp | Logits apart | llama.cpp's from its f32 |")
    IO.puts("|---|--:|--:|--:|--:|")

    Enum.reduce(forms(), nil, fn {name, kind, make}, exact ->
      path = file(peer, kind)
      %{model: model, params: params} = make.(path)
      {_init, predict} = Axon.build(model)
      logits = Rexla.jit(&Nx.as_type(predict.(&1, %{"input_ids" => &2}).logits[0], :f32))
      ours = Nx.stack(for tokens <- windows, do: logits.(params, Nx.u32([tokens])))
      Peer.call(peer, :load, [path, true])

      theirs =
        for(tokens <- windows, do: elem(Peer.call_for_files(peer, :logits, [tokens]), 1))
        |> IO.iodata_to_binary()
        |> Nx.from_binary(:f32)
        |> Nx.reshape(ours)

      figures =
        Enum.map([ours, theirs], &perplexity(&1, Nx.u32(windows))) ++
          [distance(ours, theirs), distance(theirs, exact || theirs)]

      cells =
        Enum.map_join(figures, " | ", &:erlang.float_to_binary(Nx.to_number(&1), decimals: 3))

      IO.puts("| #{name} | #{cells} |")
      exact || theirs
    end)
  end

  defnp perplexity(logits, tokens) do
    {logits, next} = {logits[[.., 0..-2//1]], Nx.new_axis(tokens[[.., 1..-1//1]], 2)}
    chosen = Nx.take_along_axis(logits, next, axis: 2)
    Nx.exp(Nx.mean(Nx.logsumexp(logits, axes: [2])) - Nx.mean(chosen))
  end

  defnp distance(a, b), do: Nx.sqrt(Nx.mean((a - b) ** 2))

  def memory(peer) do
    IO.puts("\n| File | Its size | Cache | Peak over an idle VM | Over both |")
    IO.puts("|---|--:|--:|--:|--:|")

    for {title, folder} <- [{"135M", folder()}, {"1.2B", ""}], kind <- ~w(Q8_0 Q4_0 Q4_K_M) do
      path = file(peer, kind, folder)
      call = "Bench.Language.measure_memory(#{inspect(path)})"
      [cache, peak] = Bench.Memory.in_new_vm(~w(generation language), call)
      size = File.stat!(path).size
      cells = Enum.map_join([size, cache, peak], " | ", &"#{digits(&1 / 1.0e6)} MB")
      IO.puts("| #{title}, #{kind} | #{cells} | #{round(100 * peak / (size + cache) - 100)}% |")
    end
  end

  @doc "Prints the bytes of the cache, and of the growth from before loading."
  def measure_memory(path) do
    before = Bench.Memory.settled_resident()
    %{spec: spec} = info = load(path)
    Generation.compile(info, 128, @steps).()
    features = spec.num_blocks * spec.num_attention_heads * spec.attention_head_size
    IO.write(:json.encode([8 * features * (129 + @steps), Bench.Memory.peak_resident() - before]))
  end
end

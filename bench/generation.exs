defmodule Bench.Generation do
  @moduledoc "Times Bumblebee's generation, by the hook through which a serving streams its tokens."

  alias Bumblebee.Text.{Generation, GenerationConfig}

  @compile {:no_warn_undefined, [Bumblebee, Generation]}

  @steps 4

  @doc """
  A function that generates once. It gives the seconds for each token of the prompt, and for each step
  after it. Takes the `:batch`, and a `:strategy`.
  """
  def compile(info, prompt, steps, options \\ []) do
    generate = build(info, prompt, steps, fn _token -> send(self(), {:token, now()}) end, options)

    fn ->
      start = now()
      generate.()
      times = for _token <- 0..steps, do: receive(do: ({:token, time} -> time))
      [(hd(times) - start) / prompt, (List.last(times) - hd(times)) / steps]
    end
  end

  @doc """
  For measuring the prefill of 128 tokens, or the #{@steps} steps after it, alone. It gives a function that
  starts a generation, and calls its argument with a function that does that part.
  """
  def part(info, part) do
    wait = fn -> receive do: ({:go, from} -> Process.put(:from, from)) end

    # The tokens in between leave the run too, but wait for no other process.
    hook = fn _token ->
      before = Process.put(:tokens, Process.get(:tokens, 0) + 1) || 0
      if before in [0, @steps], do: send(Process.get(:from), :token) && wait.()
    end

    generate = build(info, 128, @steps, hook, [])

    fn measure ->
      owner = self()

      generator =
        spawn(fn ->
          # A serving's process has long since moved the parameters to its old heap.
          for _ <- 1..2, do: :erlang.garbage_collect(self(), type: :minor)
          send(owner, :ready) && wait.()
          generate.()
        end)

      receive do: (:ready -> :ok)
      go_on = fn -> send(generator, {:go, self()}) && receive(do: (:token -> :ok)) end
      if part == :decoding, do: go_on.()
      measured = measure.(go_on)
      Process.exit(generator, :kill)
      measured
    end
  end

  defp build(%{model: model, params: params, spec: spec}, prompt, steps, hook, options) do
    config =
      Bumblebee.configure(GenerationConfig,
        max_new_tokens: steps + 1,
        pad_token_id: 0,
        strategy: options[:strategy] || %{type: :greedy_search}
      )

    batch = options[:batch] || 1
    ids = Nx.add(Nx.iota({batch, prompt}, type: :u32), 1000)

    inputs = %{
      "input_ids" => ids,
      "attention_mask" => Nx.fill(ids, 1),
      "seed" => Nx.iota({batch}, type: :s64)
    }

    generate = Generation.build_generate(model, spec, config)
    compiled = Rexla.compile(generate, [params, inputs], hooks: %{token: hook}, cache: false)
    fn -> compiled.(params, inputs) end
  end

  defp now, do: System.monotonic_time(:microsecond) / 1.0e6
end

defmodule Bench.Generation do
  @moduledoc "Times Bumblebee's generation, by the hook through which a serving streams its tokens."

  alias Bumblebee.Text.{Generation, GenerationConfig}

  @compile {:no_warn_undefined, [Bumblebee, Generation]}

  @doc """
  A function that generates once. It gives the seconds for each token of the prompt, and for each step
  after it. Takes the `:batch`, and a `:strategy`.
  """
  def compile(%{model: model, params: params, spec: spec}, prompt, steps, options \\ []) do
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

    hooks = %{token: fn _token -> send(self(), {:token, now()}) end}
    generate = Generation.build_generate(model, spec, config)
    compiled = Rexla.compile(generate, [params, inputs], hooks: hooks, cache: false)

    fn ->
      start = now()
      compiled.(params, inputs)
      times = for _token <- 0..steps, do: receive(do: ({:token, time} -> time))
      [(hd(times) - start) / prompt, (List.last(times) - hd(times)) / steps]
    end
  end

  defp now, do: System.monotonic_time(:microsecond) / 1.0e6
end

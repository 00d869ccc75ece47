Code.require_file("../support/gguf_files.exs", __DIR__)

defmodule Rexla.GGUFTest do
  use ExUnit.Case, async: true

  import Rexla.Test.Tensors

  alias Rexla.GGUF
  alias Rexla.Quantization.Weights
  alias Rexla.Test.GGUFFiles, as: Files

  @compile {:no_warn_undefined, [Axon, Axon.ModelState, Bumblebee]}
  @moduletag :tmp_dir

  setup %{tmp_dir: folder} do
    path = Path.join(folder, "model.gguf")
    %{save: &tap(path, fn path -> File.write!(path, &1) end)}
  end

  defp every_type do
    floats =
      for {name, number, type} <- [{"f32", 0, :f32}, {"f16", 1, :f16}, {"bf16", 30, :bf16}],
          do: {name, number, {2, 3, 5}, Nx.to_binary(random({2, 3, 5}, type))}

    floats ++
      for {type, _} <- Files.quantized_types(), do: Files.random("#{type}", type, {19, 768}, 0.1)
  end

  test "reads each kind of metadata, and a tensor only when it is asked for", %{save: save} do
    metadata = %{"text" => "naïve", "yes" => true, "nested" => [[1, 2], [3]], "half" => 0.5}
    odd = %{"s16" => {3, <<-2::little-16>>}, "infinite" => {6, <<0, 0, 128, 127>>}}
    long = %{"tokens" => List.duplicate(String.duplicate("x", 100), 30_000)}
    tensor = random({2, 3})
    all = metadata |> Map.merge(long)
    file = GGUF.read(save.(Files.encode(Map.merge(all, odd), [Files.f32("a", tensor)])))

    assert file.metadata == Map.merge(all, %{"s16" => -2, "infinite" => :infinity})
    assert %{"a" => %GGUF.Tensor{type: :f32, shape: {2, 3}} = lazy} = file.tensors
    assert_close(Nx.to_tensor(lazy), tensor, 0)
    save.("")
    assert_raise GGUF.Error, ~r/truncated since/, fn -> Nx.to_tensor(lazy) end
  end

  @tag :jax
  test "each type has the values that the gguf package gives", %{save: save, tmp_dir: folder} do
    path = save.(Files.encode(%{}, every_type()))
    Rexla.Test.Peer.python(["test/interop/dequantize.py", path])

    for {name, tensor} <- GGUF.read(path).tensors do
      expected = folder |> Path.join(name) |> File.read!() |> Nx.from_binary(:f32)
      got = tensor |> Nx.to_tensor() |> Nx.as_type(:f32)
      assert got.shape == tensor.shape
      assert_close(Nx.flatten(got), expected, 0)
    end
  end

  test "each type is multiplied in integers, and stays about its size" do
    for {type, _} <- Files.quantized_types(), rows <- [1, 2, 3, 40] do
      {_name, _number, _shape, bytes} = Files.random("a", type, {75, 768}, 0.001)
      weights = GGUF.Blocks.decode(&binary_part(bytes, &1, &2), byte_size(bytes), type, 75)
      assert Enum.sum(for {_, part} <- weights, do: Nx.byte_size(part)) <= 1.03 * byte_size(bytes)

      # These need no rounding.
      input = {rows, 768} |> random() |> Nx.backend_copy(Rexla.Backend)
      input = input |> Nx.multiply(200) |> Nx.round() |> Nx.clip(-127, 127) |> Nx.divide(128)
      multiply = &Weights.multiply(&1, &2, :int8)
      expected = Rexla.jit_apply(&Nx.dot(&1, [1], Weights.to_floats(&2), [1]), [input, weights])
      assert Rexla.Graph.explain(multiply, [input, weights]) =~ "in integers"
      assert_close(Rexla.jit_apply(multiply, [input, weights]), expected, 2.0e-4)

      exported = Rexla.StableHLO.export(multiply, [input, weights])
      assert_close(Rexla.StableHLO.call(exported, [input, weights]), expected, 2.0e-4)
    end
  end

  test "a bad file's error names the cause", %{save: save} do
    good = Files.encode(%{"a" => 1}, [Files.random("w", :q4_0, {2, 32}, 1)])
    one = &Files.encode(%{}, [&1])
    huge = <<2 ** 60::little-64>>
    nested = Enum.reduce(1..9, 0, fn _, inner -> [inner] end)
    two = Files.encode(%{}, [{"a", 0, {9}, <<>>}, {"b", 0, {9}, <<0::512>>}])

    for {bytes, cause} <- [
          {"", "it is empty"},
          {"<html>", "not a GGUF file"},
          {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
          {<<"GGUF", 3::big-32>>, "big-endian"},
          {<<"GGUF", 7::little-32>>, "version 7"},
          {binary_part(good, 0, 40), "truncated"},
          {binary_part(good, 0, byte_size(good) - 32), ~s(truncated: tensor "w")},
          {<<"GGUF", 3::little-32>> <> huge <> <<0::64>>, "1152921504606846976 tensors"},
          {Files.encode(%{"a" => {8, huge}}, []), "a string would go past"},
          {Files.encode(%{"a" => {9, <<0::32>> <> huge}}, []), "elements of an array"},
          {Files.encode(%{"a" => {77, ""}}, []), "unknown value type 77"},
          {Files.encode(%{"a" => nested}, []), "nest past the limit"},
          {Files.encode([{"a", 1}, {"a", 2}], []), ~s(key "a" twice)},
          {Files.encode(%{"general.alignment" => 0}, []), "general.alignment is 0"},
          {one.({"w", 0, {2 ** 40, 2 ** 40}, ""}), "overflows"},
          {one.({"w", 11, {256}, ""}), "unsupported type 11 (Q3_K)"},
          {one.({"w", 2, {33}, ""}), "do not fit q4_0"},
          {two, "overlaps"}
        ] do
      error = assert_raise GGUF.Error, fn -> GGUF.read(save.(bytes)) end
      assert Exception.message(error) =~ cause
    end
  end

  describe "load_model/2" do
    @describetag :bumblebee

    @names [
      {"embedder.token_embedding", "token_embd"},
      {"language_modeling_head.output", "output"},
      {~r/decoder.blocks.(\d).output_norm/, "blk.\\1.ffn_norm"},
      {"decoder.blocks", "blk"},
      {"self_attention_norm", "attn_norm"},
      {"self_attention.", "attn_"},
      {"query", "q"},
      {"key", "k"},
      {"value", "v"},
      {"ffn.gate", "ffn_gate"},
      {"ffn.intermediate", "ffn_up"},
      {"ffn.output", "ffn_down"}
    ]
    @inputs %{"input_ids" => Nx.tensor([[3, 1, 4, 1, 5, 9]])}

    # A small random model, and what llama.cpp's converter would write for it.
    defp original(architecture, width) do
      sizes = [vocab_size: 40, hidden_size: width, intermediate_size: width, num_blocks: 2]
      heads = [num_attention_heads: 4, num_key_value_heads: 2, attention_head_size: div(width, 4)]
      rest = [rotary_embedding_base: 100, layer_norm_epsilon: 0.125, initializer_scale: 0.3]
      module = Module.concat(Bumblebee.Text, String.capitalize(architecture))
      options = [architecture: :for_causal_language_modeling] ++ sizes ++ heads ++ rest
      model = Bumblebee.build_model(Bumblebee.configure(module, options))
      {init, _predict} = Axon.build(model, compiler: Rexla, seed: 1)
      params = init.(@inputs, Axon.ModelState.empty())

      tensors =
        for {layer, parameters} <- params.data, {_name, tensor} <- parameters do
          name = Enum.reduce(@names, layer, fn {a, b}, name -> String.replace(name, a, b) end)
          stored = if name =~ "blk", do: Nx.transpose(tensor), else: tensor

          stored =
            if architecture == "llama" and name =~ ~r/attn_[qk]/,
              do:
                stored
                |> Nx.reshape({:auto, 2, div(width, 8), width})
                |> Nx.transpose(axes: [0, 2, 1, 3])
                |> Nx.reshape(stored),
              else: stored

          Files.f32(name <> ".weight", stored)
        end

      metadata =
        for {key, value} <- [
              embedding_length: width,
              feed_forward_length: width,
              block_count: 2,
              context_length: 64,
              "attention.head_count": 4,
              "attention.head_count_kv": 2,
              "attention.layer_norm_rms_epsilon": 0.125,
              "rope.freq_base": 100.0
            ],
            into: %{"general.architecture" => architecture},
            do: {"#{architecture}.#{key}", value}

      {%{model: model, params: params}, metadata, tensors}
    end

    defp logits(%{model: model, params: params}),
      do: Axon.predict(model, params, @inputs, compiler: Rexla).logits

    test "gives the logits of the model that the file was made from", %{save: save} do
      for architecture <- ["llama", "qwen3"] do
        {original, metadata, tensors} = original(architecture, 32)
        progress = &send(self(), {:progress, &1})

        {:ok, loaded} =
          GGUF.load_model(save.(Files.encode(metadata, tensors)), progress: progress)

        assert_close(logits(loaded), logits(original))
        assert_received {:progress, 1.0}
      end
    end

    test "runs quantised tensors as it does their values, and ties the head", %{save: save} do
      {_original, metadata, tensors} = original("llama", 256)

      types =
        Stream.cycle(
          q8_0: 1.0e-3,
          q4_0: 0.01,
          q5_0: 0.01,
          q4_k: 2.0e-4,
          q5_k: 1.0e-4,
          q6_k: 5.0e-5
        )

      tensors =
        for {{name, _, shape, _} = own, {type, scale}} <- Enum.zip(tensors, types),
            name != "output.weight",
            do: if(tuple_size(shape) == 2, do: Files.random(name, type, shape, scale), else: own)

      path = save.(Files.encode(metadata, tensors))

      [{:ok, rounding}, {:ok, exact}] =
        for kind <- [:int8, :float], do: GGUF.load_model(path, activations: kind)

      floats =
        for {name, tensor} <- GGUF.read(path).tensors, do: Files.f32(name, Nx.to_tensor(tensor))

      {:ok, widened} = GGUF.load_model(save.(Files.encode(metadata, floats)))

      assert_close(logits(exact), logits(widened), 1.0e-4)
      assert_close(logits(rounding), logits(widened), 0.05)
      data = exact.params.data
      assert data["language_modeling_head.output"] == data["embedder.token_embedding"]
    end

    test "divides the rotary frequencies as Llama 3's files say", %{save: save} do
      {original, metadata, tensors} = original("llama", 32)
      # With these, a base of 1 gives the frequencies of a base of 100.
      factors = Files.f32("rope_freqs.weight", Nx.pow(100, Nx.tensor([0, 0.25, 0.5, 0.75])))
      file = Files.encode(%{metadata | "llama.rope.freq_base" => 1.0}, [factors | tensors])
      {:ok, loaded} = GGUF.load_model(save.(file))
      assert_close(logits(loaded), logits(original), 1.0e-4)
    end

    test "says what it cannot load", %{save: save} do
      {_original, metadata, [first | rest] = tensors} = original("llama", 32)

      for {changes, tensors, cause} <- [
            {%{"general.architecture" => "mamba"}, tensors, ~s(architecture is "mamba")},
            {%{"llama.block_count" => 4_000_000_000}, tensors, ~s(no tensor "blk.2.attn_norm)},
            {%{"llama.embedding_length" => "wide"}, tensors, "embedding_length is"},
            {%{"llama.feed_forward_length" => 7}, tensors, "is {32, 32}, not {7, 32}"},
            {%{"llama.rope.scaling.type" => "yarn"}, tensors, "yarn"},
            {%{"split.count" => 2}, tensors, "split model"},
            {%{}, rest, elem(first, 0)},
            {%{}, [Files.f32("blk.0.attn_q.bias", random({32})) | tensors], "no place for"}
          ] do
        file = Files.encode(Map.merge(metadata, changes), tensors)
        assert {:error, %GGUF.Error{} = error} = GGUF.load_model(save.(file))
        assert Exception.message(error) =~ cause
      end

      assert {:error, %File.Error{reason: :enoent}} = GGUF.load_model("missing.gguf")
    end

    test "a damaged header loads or gives an error", %{save: save} do
      {_original, metadata, tensors} = original("qwen3", 8)
      good = Files.encode(metadata, tensors)
      length = Enum.min(for {_, tensor} <- GGUF.read(save.(good)).tensors, do: tensor.offset)

      outcomes =
        for seed <- 1..String.to_integer(System.get_env("REXLA_GGUF_SEEDS", "1500")) do
          :rand.seed(:exsss, seed)

          damaged =
            Enum.reduce(1..:rand.uniform(3), good, fn _change, file ->
              new =
                Enum.random([:rand.bytes(1), <<:rand.uniform(16) - 1>>, <<-1::64>>, <<0::32>>])

              {at, removed} =
                {:rand.uniform(length) - 1, Enum.random([byte_size(new), byte_size(new), 0])}

              binary_part(file, 0, at) <> new <> binary_slice(file, (at + removed)..-1//1)
            end)

          case GGUF.load_model(save.(damaged)) do
            {:ok, %{model: _model}} -> :ok
            {:error, %GGUF.Error{} = error} -> String.valid?(Exception.message(error))
          end
        end

      assert Enum.sort(Enum.uniq(outcomes)) == [:ok, true]
    end
  end
end

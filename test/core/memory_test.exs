defmodule Rexla.MemoryTest do
  use ExUnit.Case, async: true

  import Rexla.Test.{Nodes, Vitals}

  @moduletag :linux
  @moduletag :soak
  @moduletag timeout: :infinity

  test "a run that would pass the limit names the size and the op, and the next one works" do
    on start(config: [memory_limit: 50_000_000]) do
      wave = fn size ->
        compile([shape({})], fn b, [x] ->
          Rexla.Builder.with_location(b, [file: "net.ex", line: 7], fn -> ramp(b, x, {size}) end)
        end)
      end

      %{message: message} = assert_raise RuntimeError, fn -> run_with(wave.(20_000_000), 0) end

      assert message =~
               "out of memory (memory_limit is 50000000 bytes): cannot allocate 80000000 bytes for "

      assert message =~ "sin giving f32[20000000] at net.ex:7"
      assert run_with(wave.(1), 0) == [0.0]
      assert %Rexla.Memory{runs: 0, limit: 50_000_000} = Rexla.memory()
    end
  end

  test "the limit is for all runs together" do
    on start(config: [memory_limit: 50_000_000]) do
      hold =
        compile([shape({})], fn b, [x] ->
          total(b, repeat(b, ramp(b, x, {5_000_000}), -1, fn _, y -> Rexla.Op.sin(y) end))
        end)

      holder = spawn(fn -> run_with(hold, 0) end)
      until(fn -> Rexla.memory().runs >= 20_000_000 end)
      large = compile([shape({})], fn b, [x] -> ramp(b, x, {8_000_000}) end)
      attempt = fn -> Rexla.Executable.run(large, [[buffer({[0], {}})]]) end
      assert_raise RuntimeError, ~r/memory_limit/, attempt

      Process.exit(holder, :kill)
      until(fn -> Rexla.memory().runs == 0 end)
      assert [[%{shape: %{dims: {8_000_000}}}]] = attempt.()
    end
  end

  test "under ulimit -v, a result, an intermediate or scratch that cannot be had is an error" do
    on start(
         shell: ~s(ulimit -v 6000000; exec "$@"),
         config: [memory_limit: 2 ** 50],
         args: ~w(+S 2)c
       ) do
      alias Rexla.Op

      for {pattern, fun} <- [
            {~r/10000000000 bytes for .*sin giving/, &ramp(&1, &2, {50_000, 50_000})},
            {~r/10000000000 bytes for .*sin giving/,
             &total(&1, Op.dot(ramp(&1, &2, {50_000, 50_000}), ramp(&1, &2, {50_000}), :default))},
            {~r/bytes for cholesky/, &Op.cholesky(ramp(&1, &2, {9000, 9000}))}
          ] do
        executable = compile([shape({})], fn b, [x] -> fun.(b, x) end)
        error = assert_raise RuntimeError, pattern, fn -> run_with(executable, 0) end
        assert error.message =~ "out of memory: cannot allocate"
      end

      assert evaluate([{[1], {}}], fn _, [x] -> Op.negate(x) end) == [-1]
    end
  end

  # An emulator keeps its translation of all the machine code.
  @tag :real_processor
  test "compiling, running and dropping thousands of shapes levels off" do
    [_warm, early | later] =
      on start(), count: scale(500, 10_000) do
        alias Rexla.Op

        for round <- 1..6 do
          for number <- (round * count)..((round + 1) * count - 1) do
            dims = {rem(number, 199) + 1, rem(number, 211) + 1}
            data = :binary.copy(<<0::32>>, Tuple.product(dims))

            executable =
              compile([shape({})], fn b, [x] ->
                total(
                  b,
                  Op.multiply(
                    ramp(b, x, dims),
                    Op.constant_from_binary(b, data, shape(dims, {:f, 32}))
                  )
                )
              end)

            assert run_with(executable, number) == [0.0]
          end

          megabytes("VmRSS")
        end
      end

    report([early | later], "MB after each round of shapes")
    assert Enum.min(Enum.take(later, -2)) <= early + 20
  end

  test "long work leaves the BEAM fewer dead segments when it sheds them" do
    on start() do
      kept = fn ->
        for {:instance, _number, own} <- :erlang.system_info({:allocator, :mseg_alloc}),
            reduce: 0,
            do: (sum -> sum + own[:memkind][:status][:cached_segments])
      end

      # One scheduler, so that the work cannot leave some with another.
      :erlang.system_flag(:schedulers_online, 1)
      outgrow_heaps = fn -> length(Enum.map(1..1_000_000, &{&1})) && Process.sleep(30) end
      outgrow_heaps.()
      before = kept.()
      Rexla.Garbage.shedding(outgrow_heaps)
      assert before - kept.() >= 5
    end
  end

  test "idle scratch and dropped constants go back, and are reported meanwhile" do
    on start() do
      alias Rexla.Op
      before = megabytes("VmRSS")

      Task.await(
        Task.async(fn ->
          weights = shape({2500, 2000}, {:f, 32})

          executable =
            compile([shape({})], fn b, [x] ->
              constant = Op.constant_from_binary(b, :binary.copy(<<0::32>>, 5_000_000), weights)
              held = repeat(b, ramp(b, x, {2500, 2000}), 9, fn _, y -> Op.negate(y) end)
              total(b, Op.multiply(held, constant))
            end)

          assert run_with(executable, 0) == [0.0]
          assert %{runs: 0, scratch: scratch, constants: constants} = Rexla.memory()
          assert scratch >= 20_000_000 and constants in 20_000_000..20_001_000
        end),
        :infinity
      )

      until(fn -> match?(%{scratch: 0, constants: 0}, Rexla.memory()) end)
      until(fn -> megabytes("VmRSS") < before + 15 end)
    end
  end
end

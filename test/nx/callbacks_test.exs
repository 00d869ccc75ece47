defmodule Rexla.CallbacksTest do
  use ExUnit.Case, async: true

  import ExUnit.CaptureIO
  import Nx.Defn
  import Rexla.Test.Hooks

  defp reporting(name) do
    test = self()

    %{
      name => fn data ->
        send(test, Enum.map(Nx.Defn.Composite.flatten_list([data]), &Nx.to_flat_list/1))
      end
    }
  end

  defp messages, do: elem(Process.info(self(), :messages), 1)

  defn fill(buffer) do
    {buffer, _} =
      while {buffer, k = 0}, k < 3 do
        {buffer, k} = tap_named({buffer, k}, :step)
        {Nx.put_slice(buffer, [k], Nx.reshape(k + 1, {1})), k + 1}
      end

    buffer
  end

  test "a hook in a loop sees each state, which later updates leave alone" do
    test = self()
    hooks = %{step: &send(test, &1)}
    result = Rexla.jit_apply(&fill/1, [Nx.broadcast(0, {100})], hooks: hooks)
    assert Nx.to_list(result[0..3]) == [1, 2, 3, 0]

    assert for({buffer, k} <- messages(), do: {Nx.to_list(buffer[0..2]), Nx.to_number(k)}) ==
             [{[0, 0, 0], 0}, {[1, 0, 0], 1}, {[1, 2, 0], 2}]
  end

  test "a large argument that starts inside a byte lasts through hooks, and can be a result" do
    data = Nx.to_binary(Nx.iota({400_000}, type: :u32))
    <<_::3, shifted::binary-size(1_600_000), _::5>> = <<0::3, data::binary, 0::5>>
    x = Nx.from_binary(shifted, :u8, backend: Rexla.Backend)
    collect = fn _ -> :erlang.garbage_collect() end
    fun = &{&1, Nx.bitwise_xor(Nx.Defn.Kernel.hook(Nx.add(&1, 1), collect), &1)}
    {same, changed} = Rexla.jit_apply(fun, [x])
    assert Nx.to_binary(same) == data

    assert Nx.to_binary(changed) ==
             for(<<byte <- data>>, into: <<>>, do: <<Bitwise.bxor(byte + 1, byte)>>)
  end

  test "hooks are given anew on each call, and cost nothing when not given" do
    fun = &Nx.negate(tap_named(&1, :value))

    assert Nx.to_number(
             Rexla.jit_apply(fun, [1], hooks: %{value: fn _ -> send(self(), :first) end})
           ) == -1

    Rexla.jit_apply(fun, [2], hooks: reporting(:value))
    Rexla.jit_apply(fun, [3])
    assert messages() == [:first, [[2]]]
    refute Rexla.Graph.to_dot(fun, [1]) =~ "host_call"
  end

  defn only_if(flag, x) do
    _unused = tap_named(x * 10, :value)
    if flag, do: tap_named(x + 1, :value), else: x
  end

  test "a hook fires only where its result is used" do
    for flag <- [0, 1], do: Rexla.jit_apply(&only_if/2, [flag, 5], hooks: reporting(:value))
    assert messages() == [[[6]]]
  end

  defn shared_by_two_conds(flag, x) do
    shared = tap_named(x + 1, :value)
    if(flag, do: shared, else: x) + if(flag > 0, do: shared * 2, else: -x)
  end

  test "a hook that two conds use fires once" do
    assert Nx.to_number(Rexla.jit_apply(&shared_by_two_conds/2, [1, 5], hooks: reporting(:value))) ==
             18

    assert messages() == [[[6]]]
  end

  if function_exported?(Code.ensure_loaded!(Nx.Defn.Kernel), :create_token, 0) do
    # Tokens are deprecated, but Bumblebee uses them.
    deftransformp after_reporting(result, data) do
      kernel = &apply(Nx.Defn.Kernel, &1, &2)
      {token, _data} = kernel.(:hook_token, [kernel.(:create_token, []), data, :count])
      kernel.(:attach_token, [token, result])
    end

    defn count_on_the_side(x) do
      count = while(k = 0, k < 2, do: after_reporting(k + 1, k))
      after_reporting(x, count * 100)
    end

    test "a token keeps alive a loop whose result is not returned" do
      assert Nx.to_number(Rexla.jit_apply(&count_on_the_side/1, [7], hooks: reporting(:count))) ==
               7

      assert messages() == [[[0]], [[1]], [[200]]]
      refute Rexla.Graph.to_dot(&count_on_the_side/1, [7]) =~ "while"
    end
  end

  defn noisy(x) do
    print_value(x + 1, label: "sum") * 2
  end

  test "print_value prints" do
    assert capture_io(fn -> assert Nx.to_number(Rexla.jit_apply(&noisy/1, [4])) == 10 end) =~
             ~r/sum.*5/s
  end

  def collatz({n, steps}, options) do
    value = Nx.to_number(n)

    {Nx.tensor(if(rem(value, 2) == 0, do: div(value, 2), else: options[:factor] * value + 1)),
     Nx.add(steps, 1)}
  end

  defn steps_to_one(n) do
    {_, steps} =
      while({n, steps = 0}, n != 1,
        do: Nx.runtime_call({n, steps}, {n, steps}, [factor: 3], &collatz/2)
      )

    steps
  end

  test "a runtime call in a loop returns values, and may itself use Rexla" do
    assert Nx.to_number(Rexla.jit_apply(&steps_to_one/1, [27])) == 111
  end

  defn seen_everywhere(v, x) do
    {v, x} = tap_named({tap_named(v, :value), x}, :value)
    %{v: v} = tap_named(%{v: v, x: x}, :value)
    {v, _x} = if Nx.sum(v) > 5, do: tap_named({v, x}, :value), else: {v, x}
    {v, _k} = while({v, k = 0}, k < 1, do: tap_named({v, k + 1}, :value))
    v
  end

  test "hooks get tensors with their vectorized axes" do
    v = Nx.vectorize(Nx.iota({2, 3}, names: [nil, :row], backend: Rexla.Backend), :batch)
    [x, k] = for number <- [7, 1], do: Nx.tensor(number, backend: Rexla.Backend)
    assert Rexla.jit_apply(&seen_everywhere/2, [v, x], hooks: %{value: &send(self(), &1)}) == v
    assert messages() == [v, {v, x}, %{v: v, x: x}, {v, x}, {v, k}]
  end

  defn grow(v), do: while(v, Nx.sum(v) < 3, do: tap_named(v + 1, :value))

  test "a hook in a vectorized loop sees one entry at a time, with its other axes" do
    v = Nx.vectorize(Nx.tensor([2, 1]), :batch)
    assert Nx.to_list(Rexla.jit_apply(&grow/1, [v], hooks: reporting(:value))) == [3, 3]
    assert messages() == [[[3]], [[2]], [[3]]]
  end

  test "a runtime call takes and gives vectorized tensors, in any container" do
    v = Nx.vectorize(Nx.iota({2, 3}, backend: Rexla.Backend), :batch)
    echo = fn input, _options -> send(self(), input) end

    for wrap <- [& &1, &{&1, Nx.sum(&1)}, &%{a: &1, b: {Nx.devectorize(&1), &1}}] do
      assert Rexla.jit_apply(&Nx.runtime_call(wrap.(&1), wrap.(&1), echo), [v]) == wrap.(v)
      assert_received input
      assert input == wrap.(v)
    end
  end

  test "a runtime call must keep to its template" do
    assert_raise RuntimeError, ~r/match the given output template/, fn ->
      Rexla.jit_apply(&Nx.runtime_call(&1, &1, fn _x, _options -> Nx.iota({2}) end), [1])
    end
  end

  test "an exception in a hook reaches the caller, and the next call works" do
    run = &Rexla.jit_apply(fn x -> fill(x) end, [Nx.iota({3})], hooks: %{step: &1})
    assert_raise KeyError, fn -> run.(&Map.fetch!(Map.new(), &1)) end
    assert Nx.to_list(run.(& &1)) == [1, 2, 3]
  end
end

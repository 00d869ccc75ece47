defmodule Rexla.Builder do
  @moduledoc """
  Collects the ops of `Rexla.Op` into a `Rexla.Computation`.

      iex> builder = Rexla.Builder.new("double")
      iex> x = Rexla.Op.parameter(builder, 0, Rexla.Shape.make_shape({:f, 32}, {3}), "x")
      iex> to_string(Rexla.Builder.build(Rexla.Op.add(x, x)).output_shape)
      "f32[3]"

  An op whose operands do not fit it does not raise at once. The builder keeps the first such
  error, and `build/1` and `Rexla.Op.get_shape/1` raise it as a `RuntimeError`.
  """

  alias Rexla.{Computation, Native, Op}

  @enforce_keys [:ref, :name]
  defstruct [:ref, :parent, :name]

  @type t :: %__MODULE__{ref: reference, parent: t | nil, name: String.t()}

  @doc """
  A builder for a computation of the given name.

      iex> Rexla.Builder.new("main").name
      "main"

  """
  @spec new(String.t()) :: t
  def new(name) when is_binary(name), do: %__MODULE__{ref: Native.builder_new(name), name: name}

  @doc """
  A builder for a computation that `parent` will use, such as the body of a loop.

      iex> body = Rexla.Builder.new(Rexla.Builder.new("main"), "body")
      iex> {body.name, body.parent.name}
      {"body", "main"}

  """
  @spec new(t, String.t()) :: t
  def new(%__MODULE__{} = parent, name), do: %{new(name) | parent: parent}

  @doc """
  The computation that gives `root`. It takes every parameter of the builder.

      iex> one = Rexla.Op.constant_r0(Rexla.Builder.new("one"), 1, {:s, 32})
      iex> one |> Rexla.Builder.build() |> to_string()
      "ENTRY one {\\n  ROOT constant.0 = s32[] constant(1)\\n}\\n"

  """
  @spec build(Op.t()) :: Computation.t()
  def build(%Op{builder: builder, ref: root}),
    do: builder |> Native.builder_build(root) |> Computation.from_native()

  @doc """
  Gives the ops that `fun` adds a `:file`, a `:line` and a `:name`, each optional.

  They appear in errors, dumps and pictures, and survive optimisation.

      iex> builder = Rexla.Builder.new("example")
      iex> n = Rexla.Op.constant_r0(builder, 1, {:s, 32})
      iex> op = Rexla.Builder.with_location(builder, [file: "net.ex", line: 7], fn -> Rexla.Op.exp(n) end)
      iex> Rexla.Builder.build(op)
      ** (RuntimeError) exp(s32[]) at net.ex:7: is not defined for s32

  """
  @spec with_location(t, [file: String.t(), line: non_neg_integer, name: String.t()], (-> result)) ::
          result
        when result: term
  def with_location(%__MODULE__{ref: builder}, location, fun) when is_function(fun, 0) do
    location = Keyword.validate!(location, [:name, :file, :line])
    previous = Native.builder_locate(builder, {location[:name], location[:file], location[:line]})

    try do
      fun.()
    after
      Native.builder_locate(builder, previous)
    end
  end
end

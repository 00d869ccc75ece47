defmodule Rexla.Profile do
  @moduledoc """
  What `Rexla.profile/1` recorded. Inspecting one prints its costliest ops.

  A module is one compiled function, or one eager op. Modules and their ops are sorted by time,
  which is always in microseconds. `:time` is that of the whole call, and `:peaks` is the most that
  this host was measured to do.

  The figures are plain data. The files can be written only on the node that made the profile.
  """

  alias Rexla.{AtomicFile, Native}
  alias Rexla.Graph.Display

  @enforce_keys [:ref, :time, :modules, :peaks, :whole_timeline?]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          ref: reference,
          time: non_neg_integer,
          modules: [profiled_module],
          peaks: %{flops_per_second: float, bytes_per_second: float},
          whole_timeline?: boolean
        }

  @typedoc "`:peak_memory` counts the bytes of arguments, constants and one run's live values."
  @type profiled_module :: %{
          name: String.t(),
          runs: pos_integer,
          time: float,
          peak_memory: non_neg_integer,
          ops: [op]
        }

  @typedoc """
  `:flops` and `:bytes` are those of one run, worked out from shapes. A utilisation is a rate over
  the host's peak. A loop's own time leaves out the ops inside it.
  """
  @type op :: %{
          name: String.t(),
          summary: String.t(),
          shape: String.t(),
          layer: String.t() | nil,
          file: String.t() | nil,
          line: non_neg_integer | nil,
          runs: non_neg_integer,
          time: float,
          average_time: float,
          flops: float,
          bytes: float,
          flops_per_second: float,
          bytes_per_second: float,
          compute_utilization: float,
          memory_utilization: float
        }

  @doc """
  Writes the viewer, with each module's graph, a table of ops and a timeline.

      iex> {_sum, profile} = Rexla.profile(fn -> Rexla.Sketch.run([1, 2], &Rexla.Op.add/2) end)
      iex> path = Path.join(System.tmp_dir!(), "rexla_example.profile.html")
      iex> Rexla.Profile.write_html(profile, path)
      iex> String.starts_with?(File.read!(path), "<!doctype html>")
      true

  """
  @spec write_html(t, Path.t()) :: :ok
  def write_html(%__MODULE__{ref: ref}, path),
    do: AtomicFile.write!(path, Native.profile_html(ref))

  @doc """
  Writes the timeline as a Chrome trace, which Perfetto opens.

      iex> {_sum, profile} = Rexla.profile(fn -> Rexla.Sketch.run([1, 2], &Rexla.Op.add/2) end)
      iex> path = Path.join(System.tmp_dir!(), "rexla_example.json")
      iex> Rexla.Profile.write_trace(profile, path)
      iex> File.read!(path) =~ ~s("cat":"module")
      true

  """
  @spec write_trace(t, Path.t()) :: :ok
  def write_trace(%__MODULE__{ref: ref}, path),
    do: AtomicFile.write!(path, Native.profile_trace(ref))

  @doc """
  Shows the viewer, as `Rexla.Graph.show/3` does.

      iex> {_sum, profile} = Rexla.profile(fn -> Rexla.Sketch.run([1, 2], &Rexla.Op.add/2) end)
      iex> Rexla.Profile.show(profile)
      :ok

  """
  @spec show(t) :: :ok
  def show(%__MODULE__{ref: ref}), do: Display.show(Native.profile_html(ref))

  # `locate` gives, for some of the executables that ran, a twin that knows its source lines.
  @doc false
  @spec record((-> result), ([Native.identity()] -> %{Native.identity() => reference})) ::
          {result, t}
        when result: term
  def record(fun, locate) when is_function(fun, 0) do
    Rexla.Application.ensure_started()
    recording = Native.profile_start()

    {time, result} =
      try do
        :timer.tc(fun)
      catch
        kind, reason ->
          Native.profile_finish(recording)
          :erlang.raise(kind, reason, __STACKTRACE__)
      end

    {log, identities} = Native.profile_finish(recording)
    twins = locate.(identities)

    {ref, modules, {flops, bytes}, whole?} =
      Native.profile_report(log, Enum.map(identities, &twins[&1]))

    {result,
     %__MODULE__{
       ref: ref,
       time: time,
       modules: for(module <- by_time(modules), do: %{module | ops: by_time(module.ops)}),
       peaks: %{flops_per_second: flops, bytes_per_second: bytes},
       whole_timeline?: whole?
     }}
  end

  defp by_time(reports), do: reports |> Enum.map(&plain/1) |> Enum.sort_by(& &1.time, :desc)

  # Rustler gives a field's name as a string when the VM has no such atom yet.
  defp plain(report) do
    for {field, value} <- report,
        field not in [:__struct__, "__struct__"],
        into: %{},
        do: {:"#{field}", value}
  end

  defimpl Inspect do
    import Inspect.Algebra

    @spec inspect(Rexla.Profile.t(), Inspect.Opts.t()) :: Inspect.Algebra.t()
    def inspect(profile, %{limit: limit}) do
      lines =
        Rexla.Profile.Table.lines(
          profile,
          if(limit == :infinity, do: limit, else: min(limit, 12))
        )

      line(nest(Enum.reduce(lines, "#Rexla.Profile<", &line(&2, &1)), 2), ">")
    end
  end
end

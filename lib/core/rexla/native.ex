defmodule Rexla.Native do
  @moduledoc false
  # The functions of the `rexla-nif` crate. They raise on failure. One that ends in `_briefly` runs
  # on the calling scheduler, and gives `nil` where that would take long. One that ends in `_job`
  # runs on the engine's threads.

  alias Rexla.Job

  @on_load :load

  # In a cross build, the compiler's own VM cannot load the library.
  @compile {:autoload, false}

  @type shape :: {:array, {atom, [non_neg_integer]}} | {:tuple, [shape]} | :token
  @type id :: non_neg_integer
  @type identity :: non_neg_integer
  @type place :: {String.t() | nil, String.t() | nil, non_neg_integer | nil}
  @type described :: {reference, stored :: [binary], result :: shape, parameters :: [shape]}
  @type form :: :text | :bytecode | :jax_export | :hlo
  @type nesting ::
          :leaf | :none | {:tuple | :list, [nesting]} | {:dictionary, [{String.t(), nesting}]}
  @type attributes :: [{String.t(), String.t()}]
  @type facts :: %{
          format: form,
          name: String.t(),
          attributes: attributes,
          vjp: non_neg_integer | nil,
          symbolic: [[non_neg_integer | nil]] | nil,
          signature: {inputs :: nesting, outputs :: nesting, kept :: [non_neg_integer]} | nil,
          artifact: {offset :: non_neg_integer, length :: non_neg_integer}
        }
  @type service :: non_neg_integer | {:infeed | :outfeed, [shape]}
  @type progress :: [binary] | reference | {reference, service, sent :: [binary]}
  @type costs :: {wake :: float, call :: float, join :: float, leave :: float, steal :: float}
  @type memory :: %{
          runs: non_neg_integer,
          scratch: non_neg_integer,
          constants: non_neg_integer,
          limit: pos_integer
        }

  defp load do
    path = :filename.join(:code.priv_dir(:rexla), ~c"rexla_nif")
    with :ok <- :erlang.load_nif(path, 0), do: settle()
  end

  @spec settle() :: :ok
  def settle, do: :erlang.nif_error(:not_loaded)

  @spec set_threads(pos_integer | nil) :: :ok
  def set_threads(_threads), do: :erlang.nif_error(:not_loaded)

  @spec set_memory_limit(pos_integer | nil) :: :ok
  def set_memory_limit(_bytes), do: :erlang.nif_error(:not_loaded)

  @spec memory() :: memory
  def memory, do: :erlang.nif_error(:not_loaded)

  @spec unmap_segments() :: {}
  def unmap_segments, do: :erlang.nif_error(:not_loaded)

  @spec unmap_shared_segments() :: {}
  def unmap_shared_segments, do: :erlang.nif_error(:not_loaded)

  @spec trim_heap() :: {}
  def trim_heap, do: :erlang.nif_error(:not_loaded)

  @spec is_here(reference) :: boolean
  def is_here(_reference), do: :erlang.nif_error(:not_loaded)

  @spec host() :: {instruction_set :: String.t(), threads :: pos_integer}
  def host, do: :erlang.nif_error(:not_loaded)

  @spec encode_scalar(atom, term) :: binary
  def encode_scalar(_type, _value), do: :erlang.nif_error(:not_loaded)

  @spec show_elements({atom, [non_neg_integer]}, binary, byte) :: [String.t()]
  def show_elements(_shape, _data, _limit), do: :erlang.nif_error(:not_loaded)

  @spec is_aligned(binary, pos_integer) :: boolean
  def is_aligned(_data, _bits), do: :erlang.nif_error(:not_loaded)

  @spec same_bytes?(binary, binary) :: boolean
  def same_bytes?(a, b), do: with(nil <- same_bytes_briefly(a, b), do: same_bytes_at_length(a, b))

  @spec same_bytes_briefly(binary, binary) :: boolean | nil
  def same_bytes_briefly(_a, _b), do: :erlang.nif_error(:not_loaded)

  @spec same_bytes_at_length(binary, binary) :: boolean
  def same_bytes_at_length(_a, _b), do: :erlang.nif_error(:not_loaded)

  @spec buffer_new(binary) :: reference
  def buffer_new(_data), do: :erlang.nif_error(:not_loaded)

  @spec buffer_data(reference) :: binary | nil
  def buffer_data(_buffer), do: :erlang.nif_error(:not_loaded)

  @spec buffer_free(reference) :: boolean
  def buffer_free(_buffer), do: :erlang.nif_error(:not_loaded)

  @spec builder_new(String.t()) :: reference
  def builder_new(_name), do: :erlang.nif_error(:not_loaded)

  @spec builder_add(reference, String.t() | nil, term, [id], [reference]) :: id
  def builder_add(builder, name, request, operands, regions),
    do:
      builder_add_briefly(builder, name, request, operands, regions) ||
        builder_add_at_length(builder, name, request, operands, regions)

  @spec builder_add_briefly(reference, String.t() | nil, term, [id], [reference]) :: id | nil
  def builder_add_briefly(_builder, _name, _request, _operands, _regions),
    do: :erlang.nif_error(:not_loaded)

  @spec builder_add_at_length(reference, String.t() | nil, term, [id], [reference]) :: id
  def builder_add_at_length(_builder, _name, _request, _operands, _regions),
    do: :erlang.nif_error(:not_loaded)

  @spec builder_constant(reference, {atom, [non_neg_integer]}, binary) :: id
  def builder_constant(builder, shape, data),
    do:
      builder_constant_briefly(builder, shape, data) ||
        builder_constant_at_length(builder, shape, data)

  @spec builder_constant_briefly(reference, {atom, [non_neg_integer]}, binary) :: id | nil
  def builder_constant_briefly(_builder, _shape, _data), do: :erlang.nif_error(:not_loaded)

  @spec builder_constant_at_length(reference, {atom, [non_neg_integer]}, binary) :: id
  def builder_constant_at_length(_builder, _shape, _data), do: :erlang.nif_error(:not_loaded)

  @spec builder_locate(reference, place | nil) :: place | nil
  def builder_locate(_builder, _place), do: :erlang.nif_error(:not_loaded)

  @spec builder_shape(reference, id) :: shape
  def builder_shape(builder, id),
    do: builder_shape_briefly(builder, id) || builder_shape_at_length(builder, id)

  @spec builder_shape_briefly(reference, id) :: shape | nil
  def builder_shape_briefly(_builder, _id), do: :erlang.nif_error(:not_loaded)

  @spec builder_shape_at_length(reference, id) :: shape
  def builder_shape_at_length(_builder, _id), do: :erlang.nif_error(:not_loaded)

  @spec builder_op_name(reference, id) :: String.t()
  def builder_op_name(_builder, _id), do: :erlang.nif_error(:not_loaded)

  @spec builder_build(reference, id) :: described
  def builder_build(builder, root),
    do: builder_build_briefly(builder, root) || builder_build_at_length(builder, root)

  @spec builder_build_briefly(reference, id) :: described | nil
  def builder_build_briefly(_builder, _root), do: :erlang.nif_error(:not_loaded)

  @spec builder_build_at_length(reference, id) :: described
  def builder_build_at_length(_builder, _root), do: :erlang.nif_error(:not_loaded)

  @spec compile(reference) :: reference
  def compile(computation),
    do: compile_briefly(computation) || Job.run(&compile_job(&1, computation))

  @spec compile_briefly(reference) :: reference | nil
  def compile_briefly(_computation), do: :erlang.nif_error(:not_loaded)

  @spec compile_job(reference, reference) :: Job.started()
  def compile_job(_tag, _computation), do: :erlang.nif_error(:not_loaded)

  @spec optimized(reference) :: described
  def optimized(executable), do: Job.run(&optimized_job(&1, executable))

  @spec optimized_job(reference, reference) :: Job.started()
  def optimized_job(_tag, _executable), do: :erlang.nif_error(:not_loaded)

  @spec from_bytes(binary) :: described
  def from_bytes(bytes), do: Job.run(&from_bytes_job(&1, bytes))

  @spec from_bytes_job(reference, binary) :: Job.started()
  def from_bytes_job(_tag, _bytes), do: :erlang.nif_error(:not_loaded)

  @spec load_optimized(binary) :: reference
  def load_optimized(bytes), do: Job.run(&load_optimized_job(&1, bytes))

  @spec load_optimized_job(reference, binary) :: Job.started()
  def load_optimized_job(_tag, _bytes), do: :erlang.nif_error(:not_loaded)

  @spec parse(binary, [shape] | nil) :: {:ok, {described, facts}} | {:error, map}
  def parse(bytes, arguments), do: Job.run(&parse_job(&1, bytes, arguments))

  @spec parse_job(reference, binary, [shape] | nil) :: Job.started()
  def parse_job(_tag, _bytes, _arguments), do: :erlang.nif_error(:not_loaded)

  @spec module_text(binary) :: String.t()
  def module_text(bytes), do: Job.run(&module_text_job(&1, bytes))

  @spec module_text_job(reference, binary) :: Job.started()
  def module_text_job(_tag, _bytes), do: :erlang.nif_error(:not_loaded)

  @spec export(reference, form, attributes) :: binary
  def export(computation, form, attributes),
    do: Job.run(&export_job(&1, computation, form, attributes))

  @spec export_job(reference, reference, form, attributes) :: Job.started()
  def export_job(_tag, _computation, _form, _attributes), do: :erlang.nif_error(:not_loaded)

  @spec jax_export({[reference], [reference]}, [pos_integer], attributes, {nesting, nesting}) ::
          binary
  def jax_export(graphs, batch_sizes, attributes, nestings),
    do: Job.run(&jax_export_job(&1, graphs, batch_sizes, attributes, nestings))

  @spec jax_export_job(
          reference,
          {[reference], [reference]},
          [pos_integer],
          attributes,
          {nesting, nesting}
        ) :: Job.started()
  def jax_export_job(_tag, _graphs, _batch_sizes, _attributes, _nestings),
    do: :erlang.nif_error(:not_loaded)

  @spec census(reference) ::
          {ops :: [{String.t(), pos_integer}], constant_bytes :: non_neg_integer, flops :: float,
           runs? :: boolean}
  def census(computation), do: Job.run(&census_job(&1, computation))

  @spec census_job(reference, reference) :: Job.started()
  def census_job(_tag, _computation), do: :erlang.nif_error(:not_loaded)

  @spec to_text(reference) :: String.t()
  def to_text(computation), do: Job.run(&to_text_job(&1, computation))

  @spec to_text_job(reference, reference) :: Job.started()
  def to_text_job(_tag, _computation), do: :erlang.nif_error(:not_loaded)

  @spec with_checks(reference, [Rexla.CheckError.check()]) :: described
  def with_checks(computation, checks), do: Job.run(&with_checks_job(&1, computation, checks))

  @spec with_checks_job(reference, reference, [Rexla.CheckError.check()]) :: Job.started()
  def with_checks_job(_tag, _computation, _checks), do: :erlang.nif_error(:not_loaded)

  @spec written(reference) :: reference | nil
  def written(_executable), do: :erlang.nif_error(:not_loaded)

  @spec to_dot(reference, map) :: String.t()
  def to_dot(computation, view), do: Job.run(&to_dot_job(&1, computation, view))

  @spec to_dot_job(reference, reference, map) :: Job.started()
  def to_dot_job(_tag, _computation, _view), do: :erlang.nif_error(:not_loaded)

  @spec to_svg(reference, map) :: String.t()
  def to_svg(computation, view), do: Job.run(&to_svg_job(&1, computation, view))

  @spec to_svg_job(reference, reference, map) :: Job.started()
  def to_svg_job(_tag, _computation, _view), do: :erlang.nif_error(:not_loaded)

  @spec to_html(reference | nil, reference | nil, boolean, map) :: String.t()
  def to_html(written, optimized, jit, view),
    do: Job.run(&to_html_job(&1, written, optimized, jit, view))

  @spec to_html_job(reference, reference | nil, reference | nil, boolean, map) :: Job.started()
  def to_html_job(_tag, _written, _optimized, _jit, _view), do: :erlang.nif_error(:not_loaded)

  @spec explain(reference, :none | :ir | :machine) :: String.t()
  def explain(computation, code), do: Job.run(&explain_job(&1, computation, code))

  @spec explain_job(reference, reference, :none | :ir | :machine) :: Job.started()
  def explain_job(_tag, _computation, _code), do: :erlang.nif_error(:not_loaded)

  @spec is_profiling() :: boolean
  def is_profiling, do: :erlang.nif_error(:not_loaded)

  @spec executable_identity(reference) :: identity
  def executable_identity(_executable), do: :erlang.nif_error(:not_loaded)

  @spec profile_start() :: reference
  def profile_start, do: :erlang.nif_error(:not_loaded)

  @spec profile_finish(reference) :: {log :: reference, [identity]}
  def profile_finish(_recording), do: :erlang.nif_error(:not_loaded)

  @spec profile_report(reference, [reference | nil]) ::
          {report :: reference, modules :: [map], peaks :: {float, float}, whole? :: boolean}
  def profile_report(log, twins), do: Job.run(&profile_report_job(&1, log, twins))

  @spec profile_report_job(reference, reference, [reference | nil]) :: Job.started()
  def profile_report_job(_tag, _log, _twins), do: :erlang.nif_error(:not_loaded)

  @spec profile_html(reference, [String.t()]) :: String.t()
  def profile_html(report, advice), do: Job.run(&profile_html_job(&1, report, advice))

  @spec profile_html_job(reference, reference, [String.t()]) :: Job.started()
  def profile_html_job(_tag, _report, _advice), do: :erlang.nif_error(:not_loaded)

  @spec profile_trace(reference) :: String.t()
  def profile_trace(report), do: Job.run(&profile_trace_job(&1, report))

  @spec profile_trace_job(reference, reference) :: Job.started()
  def profile_trace_job(_tag, _report), do: :erlang.nif_error(:not_loaded)

  @spec start(reference | nil, [binary]) :: progress | :unknown
  def start(_executable, _arguments), do: :erlang.nif_error(:not_loaded)

  @spec answer_briefly(reference, [binary], [binary]) :: progress | nil
  def answer_briefly(_run, _arguments, _answer), do: :erlang.nif_error(:not_loaded)

  @spec abandon(reference) :: :ok
  def abandon(_run), do: :erlang.nif_error(:not_loaded)

  @spec attend(reference) :: Job.started()
  def attend(_job), do: :erlang.nif_error(:not_loaded)

  @spec cancel(reference) :: :ok
  def cancel(_job), do: :erlang.nif_error(:not_loaded)

  @spec announce(reference) :: :ok
  def announce(_executable), do: :erlang.nif_error(:not_loaded)

  @spec resume_briefly(reference, reference, [binary], [binary] | nil) :: Job.started() | nil
  def resume_briefly(_tag, _run, _arguments, _answer), do: :erlang.nif_error(:not_loaded)

  @spec resume_at_length(reference, reference, [binary], [binary] | nil) :: Job.started()
  def resume_at_length(_tag, _run, _arguments, _answer), do: :erlang.nif_error(:not_loaded)

  @spec most_at_once() :: non_neg_integer
  def most_at_once, do: :erlang.nif_error(:not_loaded)

  @spec scheduler_costs() :: costs | nil
  def scheduler_costs, do: :erlang.nif_error(:not_loaded)

  @spec record_tasks(pos_integer) :: reference
  def record_tasks(_threads), do: :erlang.nif_error(:not_loaded)

  @spec finish_tasks(reference) :: reference
  def finish_tasks(_recording), do: :erlang.nif_error(:not_loaded)

  @spec replay_tasks([reference], pos_integer, costs) :: float
  def replay_tasks(_runs, _threads, _costs), do: :erlang.nif_error(:not_loaded)
end

//! Draws computations, and explains how they compile.

use crate::binary::copy_to_binary;
use crate::computation::SharedComputation;
use crate::error::{Failure, guarded};
use crate::job::{Tag, on_graph};
use crate::terms::decode;
use rexla_runtime::Detail;
use rexla_vector::Target;
use rexla_viz::{Error, Stages, View};
use rustler::{Encoder, NifResult, NifUnitEnum, ResourceArc, Term};

type Graph = ResourceArc<SharedComputation>;

#[rustler::nif(schedule = "DirtyCpu")]
fn to_dot_job<'a>(tag: Tag<'a>, graph: Graph, view: Term) -> NifResult<Term<'a>> {
    draw(tag, view, move |view| rexla_viz::to_dot(&graph.0, view))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_svg_job<'a>(tag: Tag<'a>, graph: Graph, view: Term) -> NifResult<Term<'a>> {
    draw(tag, view, move |view| rexla_viz::to_svg(&graph.0, view))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_html_job<'a>(
    tag: Tag<'a>,
    written: Option<Graph>,
    optimized: Option<Graph>,
    jit: bool,
    view: Term,
) -> NifResult<Term<'a>> {
    draw(tag, view, move |view| {
        let [written, optimized] =
            [&written, &optimized].map(|graph| graph.as_ref().map(|graph| &*graph.0));
        rexla_viz::to_html(Stages { written, optimized }, jit, view)
    })
}

#[derive(NifUnitEnum)]
enum CodeOption {
    None,
    Ir,
    Machine,
}

#[rustler::nif]
fn explain_job(tag: Tag, graph: Graph, code: CodeOption) -> Term {
    let detail = match code {
        CodeOption::None => Detail::Nest,
        CodeOption::Ir => Detail::VectorIr,
        CodeOption::Machine => Detail::MachineCode,
    };
    on_graph(tag, move |env| {
        Ok(rexla_runtime::explain(&graph.0, detail, Target::of_host())?.encode(env))
    })
}

fn draw<'a>(
    tag: Tag<'a>,
    view: Term,
    draw: impl FnOnce(&View) -> rexla_viz::Result<String> + Send + 'static,
) -> NifResult<Term<'a>> {
    let view = guarded(|| decode(view, "view"))?;
    Ok(on_graph(tag, move |env| match draw(&view) {
        Ok(text) => Ok(copy_to_binary(env, text.as_bytes())?.to_term(env)),
        Err(error @ Error::NoSuchOp(_)) => Err(Failure::Argument(error.to_string())),
        Err(other) => Err(other.into()),
    }))
}

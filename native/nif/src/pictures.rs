//! Draws computations, and explains how they compile.

use crate::computation::SharedComputation;
use crate::error::{Failure, Result, guarded};
use crate::terms::decode;
use rexla_runtime::Detail;
use rexla_vector::Target;
use rexla_viz::{Error, Stages};
use rustler::{NifResult, NifUnitEnum, ResourceArc, Term};

type Graph = ResourceArc<SharedComputation>;

#[rustler::nif(schedule = "DirtyCpu")]
fn to_dot(graph: Graph, view: Term) -> NifResult<String> {
    guarded(|| drawn(rexla_viz::to_dot(&graph.0, &decode(view, "view")?)))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_svg(graph: Graph, view: Term) -> NifResult<String> {
    guarded(|| drawn(rexla_viz::to_svg(&graph.0, &decode(view, "view")?)))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_html(
    written: Option<Graph>,
    optimized: Option<Graph>,
    jit: bool,
    view: Term,
) -> NifResult<String> {
    let [written, optimized] =
        [&written, &optimized].map(|graph| graph.as_ref().map(|graph| &*graph.0));
    guarded(|| {
        drawn(rexla_viz::to_html(Stages { written, optimized }, jit, &decode(view, "view")?))
    })
}

#[derive(NifUnitEnum)]
enum Code {
    None,
    Ir,
    Machine,
}

#[rustler::nif(schedule = "DirtyCpu")]
fn explain(graph: Graph, code: Code) -> NifResult<String> {
    let detail = match code {
        Code::None => Detail::Nest,
        Code::Ir => Detail::VectorIr,
        Code::Machine => Detail::MachineCode,
    };
    guarded(|| Ok(rexla_runtime::explain(&graph.0, detail, Target::of_host())?))
}

fn drawn(outcome: rexla_viz::Result<String>) -> Result<String> {
    outcome.map_err(|error| match error {
        Error::NoSuchOp(_) => Failure::Argument(error.to_string()),
        other => other.into(),
    })
}

//! Draws computations.

use crate::computation::SharedComputation;
use crate::error::{Failure, Result, guarded};
use crate::terms::decode;
use rexla_viz::{Error, Stages};
use rustler::{NifResult, ResourceArc, Term};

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

fn drawn(outcome: rexla_viz::Result<String>) -> Result<String> {
    outcome.map_err(|error| match error {
        Error::NoSuchOp(_) => Failure::Argument(error.to_string()),
        other => other.into(),
    })
}

//! Compiles, stores, counts and prints finished computations.

use crate::binary::copy_to_binary;
use crate::charge::charged;
use crate::error::{Result, guarded};
use crate::janitor;
use crate::job::{SavedBytes, Tag, on_graph};
use crate::run::SharedExecutable;
use crate::terms::{decode, encode_shape};
use crate::weight::Allowance;
use rexla_hlo::{Check, Computation, Op, Piece};
use rexla_runtime::Executable;
use rexla_tensor::Literal;
use rustler::{Binary, Encoder, Env, NifResult, Resource, ResourceArc, Term};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

const TINY: usize = 16;

pub struct SharedComputation(pub Arc<Computation>);

#[rustler::resource_impl]
impl Resource for SharedComputation {
    fn destructor(self, _: Env) {
        if Arc::strong_count(&self.0) == 1 && !is_tiny(&self.0) {
            janitor::discard(self);
        }
    }
}

/// Lends a constant's data to a binary.
struct SharedLiteral(Literal);

#[rustler::resource_impl]
impl Resource for SharedLiteral {
    fn destructor(self, _: Env) {
        janitor::discard(self);
    }
}

/// A computation, its stored form in pieces, the shape of its result, and those of its parameters.
pub type Described<'a> = (ResourceArc<SharedComputation>, Vec<Binary<'a>>, Term<'a>, Vec<Term<'a>>);

pub fn describe(env: Env, computation: Arc<Computation>) -> Result<Described> {
    let stored = computation.to_pieces().into_iter().map(|piece| match piece {
        Piece::Bytes(bytes) => copy_to_binary(env, &bytes),
        Piece::Shared(literal) => {
            Ok(ResourceArc::new(SharedLiteral(literal)).make_binary(env, |shared| shared.0.bytes()))
        }
    });
    let stored = stored.collect::<std::result::Result<_, _>>()?;
    let result = encode_shape(env, computation.result_shape());
    let parameters = computation.parameter_shapes().map(|shape| encode_shape(env, shape)).collect();
    Ok((ResourceArc::new(SharedComputation(computation)), stored, result, parameters))
}

/// Whether it is no more than an eager op, and compiles in a fraction of a millisecond.
pub fn is_tiny(graph: &Computation) -> bool {
    let mut allowance = Allowance::brief();
    graph.size() <= TINY
        && graph.instructions().all(|(_, instruction)| {
            instruction.regions.is_empty()
                && instruction.operands.len() <= TINY
                && instruction.literal().is_none_or(|literal| literal.shape().count() <= 1)
                && allowance.spend_on_shape(&instruction.shape).is_some()
        })
}

#[rustler::nif]
fn compile_briefly(
    env: Env,
    computation: ResourceArc<SharedComputation>,
) -> NifResult<Option<ResourceArc<SharedExecutable>>> {
    is_tiny(&computation.0)
        .then(|| charged(env, || guarded(|| compile(&computation.0))))
        .transpose()
}

#[rustler::nif]
fn compile_job(tag: Tag, computation: ResourceArc<SharedComputation>) -> Term {
    on_graph(tag, move |env| Ok(compile(&computation.0)?.encode(env)))
}

fn compile(computation: &Arc<Computation>) -> Result<ResourceArc<SharedExecutable>> {
    let executable = Executable::compile(computation)?.remembering(Arc::clone(computation));
    Ok(ResourceArc::new(SharedExecutable(Arc::new(executable))))
}

/// The computation with assertions for a list of checks.
#[rustler::nif(schedule = "DirtyCpu")]
fn with_checks_job<'a>(
    tag: Tag<'a>,
    computation: ResourceArc<SharedComputation>,
    checks: Term,
) -> NifResult<Term<'a>> {
    let checks: Vec<Check> = guarded(|| decode(checks, "checks"))?;
    Ok(on_graph(tag, move |env| {
        let checked = rexla_passes::with_checks(&computation.0, &checks)?;
        Ok(describe(env, Arc::new(checked))?.encode(env))
    }))
}

/// The graph that an executable was compiled from, unless it was loaded optimised.
#[rustler::nif]
fn written(executable: ResourceArc<SharedExecutable>) -> Option<ResourceArc<SharedComputation>> {
    executable.0.written().map(|graph| ResourceArc::new(SharedComputation(Arc::clone(graph))))
}

/// The graph that an executable runs.
#[rustler::nif]
fn optimized_job(tag: Tag, executable: ResourceArc<SharedExecutable>) -> Term {
    on_graph(tag, move |env| Ok(describe(env, Arc::clone(executable.0.computation()))?.encode(env)))
}

#[rustler::nif]
fn to_text_job(tag: Tag, computation: ResourceArc<SharedComputation>) -> Term {
    on_graph(tag, move |env| Ok(computation.0.to_string().encode(env)))
}

#[rustler::nif]
fn from_bytes_job<'a>(tag: Tag<'a>, bytes: Term) -> NifResult<Term<'a>> {
    let bytes = SavedBytes::new(bytes)?;
    Ok(on_graph(tag, move |env| {
        Ok(describe(env, Arc::new(bytes.read(Computation::from_bytes)?))?.encode(env))
    }))
}

/// The executable of a stored graph that was optimised.
#[rustler::nif]
fn load_optimized_job<'a>(tag: Tag<'a>, bytes: Term) -> NifResult<Term<'a>> {
    let bytes = SavedBytes::new(bytes)?;
    Ok(on_graph(tag, move |env| {
        let executable = Executable::from_optimized(bytes.read(Computation::from_bytes)?);
        Ok(ResourceArc::new(SharedExecutable(Arc::new(executable))).encode(env))
    }))
}

#[rustler::nif]
fn census_job(tag: Tag, computation: ResourceArc<SharedComputation>) -> Term {
    on_graph(tag, move |env| Ok(census(&computation).encode(env)))
}

/// How often each op is written, the bytes of the constants, the FLOPs, and whether it can run.
fn census(computation: &SharedComputation) -> (Vec<(String, usize)>, usize, f64, bool) {
    let (mut counts, mut bytes, mut can_run) = (BTreeMap::<String, usize>::new(), 0, true);
    let (mut unseen, mut seen) = (vec![&computation.0], HashSet::new());
    while let Some(graph) = unseen.pop() {
        for (_, instruction) in graph.instructions() {
            *counts.entry(instruction.op.shown_name().into()).or_default() += 1;
            bytes += instruction.literal().map_or(0, |literal| literal.shape().packed_bytes());
            can_run &= !matches!(instruction.op, Op::Unsupported(_));
            unseen.extend(
                instruction.regions.iter().filter(|region| seen.insert(Arc::as_ptr(region))),
            );
        }
    }
    (counts.into_iter().collect(), bytes, computation.0.flops().min(f64::MAX), can_run)
}

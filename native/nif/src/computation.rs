//! Compiles, stores, counts and prints finished computations.

use crate::binary::copy_to_binary;
use crate::error::guarded;
use crate::run::SharedExecutable;
use crate::terms::{decode, encode_shape};
use rexla_hlo::{Check, Computation, Op};
use rexla_runtime::Executable;
use rustler::{Binary, Env, NifResult, Resource, ResourceArc, Term};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

pub struct SharedComputation(pub Arc<Computation>);

#[rustler::resource_impl]
impl Resource for SharedComputation {}

/// A computation, the shape of its result, and those of its parameters.
pub type Described<'a> = (ResourceArc<SharedComputation>, Term<'a>, Vec<Term<'a>>);

pub fn describe(env: Env, computation: Arc<Computation>) -> Described {
    let result = encode_shape(env, computation.result_shape());
    let parameters = computation.parameter_shapes().map(|shape| encode_shape(env, shape)).collect();
    (ResourceArc::new(SharedComputation(computation)), result, parameters)
}

#[rustler::nif(schedule = "DirtyCpu")]
fn compile(
    computation: ResourceArc<SharedComputation>,
) -> NifResult<ResourceArc<SharedExecutable>> {
    guarded(|| {
        let executable =
            Executable::compile(&computation.0)?.remembering(Arc::clone(&computation.0));
        Ok(ResourceArc::new(SharedExecutable(Arc::new(executable))))
    })
}

/// The computation with assertions for a list of checks.
#[rustler::nif(schedule = "DirtyCpu")]
fn with_checks(
    computation: ResourceArc<SharedComputation>,
    checks: Term,
) -> NifResult<ResourceArc<SharedComputation>> {
    guarded(|| {
        let checked =
            rexla_passes::with_checks(&computation.0, &decode::<Vec<Check>>(checks, "checks")?)?;
        Ok(ResourceArc::new(SharedComputation(Arc::new(checked))))
    })
}

/// The graph that an executable was compiled from, unless it was loaded optimised.
#[rustler::nif]
fn written(executable: ResourceArc<SharedExecutable>) -> Option<ResourceArc<SharedComputation>> {
    executable.0.written().map(|graph| ResourceArc::new(SharedComputation(Arc::clone(graph))))
}

/// The graph that an executable runs.
#[rustler::nif(schedule = "DirtyCpu")]
fn optimized(env: Env, executable: ResourceArc<SharedExecutable>) -> Described {
    describe(env, Arc::clone(executable.0.computation()))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_text(computation: ResourceArc<SharedComputation>) -> NifResult<String> {
    guarded(|| Ok(computation.0.to_string()))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_bytes(env: Env, computation: ResourceArc<SharedComputation>) -> NifResult<Binary> {
    guarded(|| Ok(copy_to_binary(env, &computation.0.to_bytes())?))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn from_bytes<'a>(env: Env<'a>, bytes: Binary) -> NifResult<Described<'a>> {
    guarded(|| Ok(describe(env, Arc::new(Computation::from_bytes(&bytes)?))))
}

/// The executable of an optimised graph that `to_bytes` gave.
#[rustler::nif(schedule = "DirtyCpu")]
fn load_optimized(bytes: Binary) -> NifResult<ResourceArc<SharedExecutable>> {
    guarded(|| {
        let executable = Executable::from_optimized(Computation::from_bytes(&bytes)?);
        Ok(ResourceArc::new(SharedExecutable(Arc::new(executable))))
    })
}

/// How often each op is written, the bytes of the constants, the FLOPs, and whether it can run.
#[rustler::nif(schedule = "DirtyCpu")]
fn census(computation: ResourceArc<SharedComputation>) -> (Vec<(String, usize)>, usize, f64, bool) {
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

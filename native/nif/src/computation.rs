//! Compiles, stores, prints and draws finished computations.

use crate::binary::ResultBinary;
use crate::error::guarded;
use crate::run::SharedExecutable;
use crate::terms::encode_shape;
use rexla_hlo::Computation;
use rexla_runtime::{Executable, ResultBuffer};
use rustler::{Binary, Env, NifResult, Resource, ResourceArc, Term};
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
        Ok(ResourceArc::new(SharedExecutable(Arc::new(Executable::compile(&computation.0)?))))
    })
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
fn to_dot(computation: ResourceArc<SharedComputation>) -> NifResult<String> {
    guarded(|| Ok(rexla_viz::to_dot(&computation.0)))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_svg(computation: ResourceArc<SharedComputation>) -> NifResult<String> {
    guarded(|| Ok(rexla_viz::to_svg(&computation.0)?))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_bytes(env: Env, computation: ResourceArc<SharedComputation>) -> NifResult<Binary> {
    guarded(|| {
        let bytes = computation.0.to_bytes();
        let mut binary = ResultBinary::allocate(bytes.len())?;
        binary.copy_from_slice(&bytes);
        Ok(binary.release(env))
    })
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

//! Builds graphs for `Rexla.Builder` and `Rexla.Op`.
//!
//! As in XLA, a builder keeps its first shape error and reports it when asked for a shape or a
//! computation. Until then it goes on handing out numbers.

use crate::computation::{Described, SharedComputation, describe};
use crate::error::{Failure, Result, guarded};
use crate::request::Request;
use crate::terms::{decode, encode_shape};
use rexla_compose::compose;
use rexla_hlo::{Builder, Id, Location, Op, Region};
use rexla_tensor::{ArrayShape, Literal, packing};
use rustler::{Binary, Env, NifResult, Resource, ResourceArc, Term};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct SharedBuilder(Mutex<rexla_hlo::Result<Builder>>);

#[rustler::resource_impl]
impl Resource for SharedBuilder {}

impl SharedBuilder {
    fn lock(&self) -> MutexGuard<'_, rexla_hlo::Result<Builder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, add: impl FnOnce(&mut Builder) -> rexla_hlo::Result<Id>) -> u32 {
        let mut state = self.lock();
        let added = state.as_mut().map_or(Ok(Id(0)), add);
        added.map_err(|error| *state = Err(error)).map_or(0, |id| id.0)
    }

    fn read<T>(&self, read: impl FnOnce(&Builder) -> Result<T>) -> Result<T> {
        read(self.lock().as_ref()?)
    }
}

#[rustler::nif]
fn builder_new(name: String) -> ResourceArc<SharedBuilder> {
    ResourceArc::new(SharedBuilder(Mutex::new(Ok(Builder::new(name)))))
}

/// An error speaks of the function `name`, or without one of the op.
#[rustler::nif]
fn builder_add(
    builder: ResourceArc<SharedBuilder>,
    name: Option<&str>,
    request: Term,
    operands: Vec<u32>,
    regions: Vec<ResourceArc<SharedComputation>>,
) -> NifResult<u32> {
    guarded(|| {
        let operands: Vec<Id> = operands.into_iter().map(Id).collect();
        let regions: Vec<Region> = regions.iter().map(|region| Arc::clone(&region.0)).collect();
        let Ok(decoded) = decode::<Request>(request, "op") else {
            let reason = "expected sizes, axes and counts that are integers, and not negative";
            let refuse = |b: &Builder| Ok(b.refuse(name.unwrap_or("op"), &operands, reason.into()));
            return Err(Failure::Argument(builder.read(refuse)?.to_string()));
        };
        let name = name.unwrap_or(decoded.name());
        Ok(builder.add(|builder| {
            compose(builder, name, &operands, |draft, values| decoded.write(draft, values, regions))
        }))
    })
}

#[rustler::nif]
fn builder_constant(
    builder: ResourceArc<SharedBuilder>,
    shape: Term,
    data: Binary,
) -> NifResult<u32> {
    add_constant(&builder, shape, &data)
}

#[rustler::nif(schedule = "DirtyCpu")]
fn builder_large_constant(
    builder: ResourceArc<SharedBuilder>,
    shape: Term,
    data: Binary,
) -> NifResult<u32> {
    add_constant(&builder, shape, &data)
}

fn add_constant(builder: &SharedBuilder, shape: Term, data: &[u8]) -> NifResult<u32> {
    guarded(|| {
        let shape: ArrayShape = decode(shape, "array shape")?;
        if !shape.is_addressable() || shape.packed_bytes() != data.len() {
            return Err(Failure::Argument(
                "binary does not match the given type and dimensions".into(),
            ));
        }
        let dtype = shape.dtype;
        let literal = Literal::new(shape, |out| packing::unpack(dtype, data, out))?;
        Ok(builder.add(|builder| builder.add(Op::Constant(literal), &[])))
    })
}

/// Sets the location of the instructions to come, and gives the one that it replaces.
#[rustler::nif]
fn builder_locate(builder: ResourceArc<SharedBuilder>, location: Option<Place>) -> Option<Place> {
    let location = location.map(|(name, file, line)| Arc::new(Location { name, file, line }));
    let previous = std::mem::replace(&mut builder.lock().as_mut().ok()?.location, location)?;
    let Location { name, file, line } = Arc::unwrap_or_clone(previous);
    Some((name, file, line))
}

/// A name, a file and a line.
type Place = (Option<String>, Option<String>, Option<u32>);

#[rustler::nif]
fn builder_shape(env: Env, builder: ResourceArc<SharedBuilder>, id: u32) -> NifResult<Term> {
    guarded(|| builder.read(|builder| Ok(encode_shape(env, builder.shape(Id(id))?))))
}

/// What a dump would call an op.
#[rustler::nif]
fn builder_op_name(builder: ResourceArc<SharedBuilder>, id: u32) -> NifResult<&'static str> {
    guarded(|| builder.read(|b| Ok(b.shape(Id(id)).map(|_| b[Id(id)].op.name())?)))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn builder_build(env: Env, builder: ResourceArc<SharedBuilder>, root: u32) -> NifResult<Described> {
    guarded(|| {
        let builder = builder.read(|builder| Ok(builder.clone()))?;
        Ok(describe(env, Arc::new(builder.build(Id(root))?)))
    })
}

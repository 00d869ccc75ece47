//! Builds graphs for `Rexla.Builder` and `Rexla.Op`.
//!
//! As in XLA, a builder keeps its first shape error and reports it when asked for a shape or a
//! computation. Until then it goes on handing out numbers.

use crate::charge::charged;
use crate::computation::{Described, SharedComputation, describe};
use crate::error::{Failure, Result, guarded};
use crate::janitor;
use crate::request::Request;
use crate::terms::{decode, decode_small, deserialize, encode_shape, text};
use crate::weight::Allowance;
use rexla_compose::compose;
use rexla_hlo::{Builder, Id, Location, Op, Region};
use rexla_scheduler::{as_a_job, lock};
use rexla_tensor::{ArrayShape, Literal, Shape, packing};
use rustler::{Binary, Env, NifResult, Resource, ResourceArc, Term};
use std::sync::{Arc, Mutex};

/// Building or copying an instruction is worth this many parts of a term.
const PARTS_PER_INSTRUCTION: usize = 8;

pub struct SharedBuilder(Mutex<rexla_hlo::Result<Builder>>);

#[rustler::resource_impl]
impl Resource for SharedBuilder {
    fn destructor(self, _: Env) {
        if self.read(|builder| Ok(is_small(builder))).is_ok_and(|is_small| !is_small) {
            janitor::discard(self);
        }
    }
}

impl SharedBuilder {
    fn add(&self, add: impl FnOnce(&mut Builder) -> rexla_hlo::Result<Id>) -> u32 {
        let mut state = lock(&self.0);
        let added = state.as_mut().map_or(Ok(Id(0)), add);
        added
            .map_err(|error| janitor::discard(std::mem::replace(&mut *state, Err(error))))
            .map_or(0, |id| id.0)
    }

    fn read<T>(&self, read: impl FnOnce(&Builder) -> Result<T>) -> Result<T> {
        read(lock(&self.0).as_ref()?)
    }

    /// A builder that has failed is always quick.
    fn is_quick(&self, is_quick: impl FnOnce(&Builder) -> bool) -> bool {
        self.0.try_lock().is_ok_and(|state| state.as_ref().map_or(true, is_quick))
    }
}

fn is_small(builder: &Builder) -> bool {
    let mut allowance = Allowance::brief();
    builder.instructions().iter().all(|instruction| {
        let inside: usize = instruction.regions.iter().map(|region| region.size()).sum();
        let parts = (1 + inside) * PARTS_PER_INSTRUCTION + instruction.operands.len();
        let bytes = instruction.literal().map_or(0, |literal| literal.bytes().len());
        let spent = allowance.spend(parts).and(allowance.spend_on_bytes(bytes));
        spent.and_then(|()| allowance.spend_on_shape(&instruction.shape)).is_some()
    })
}

#[rustler::nif]
fn builder_new(name: Binary) -> NifResult<ResourceArc<SharedBuilder>> {
    guarded(|| Ok(ResourceArc::new(SharedBuilder(Mutex::new(Ok(Builder::new(text(name)?)))))))
}

#[rustler::nif]
fn builder_add_briefly<'a>(
    builder: ResourceArc<SharedBuilder>,
    name: Option<Binary>,
    request: Term<'a>,
    operands: Term<'a>,
    regions: Term<'a>,
) -> NifResult<Option<u32>> {
    let mut allowance = Allowance::brief();
    if [request, operands, regions].iter().any(|&term| allowance.spend_on_term(term).is_none()) {
        return Ok(None);
    }
    let addition = Addition::new(name, deserialize(request, "op"), operands, regions)?;
    let is_quick = builder.is_quick(|builder| addition.fits(builder, allowance).is_some());
    is_quick.then(|| charged(request.get_env(), || addition.make(&builder))).transpose()
}

#[rustler::nif(schedule = "DirtyCpu")]
fn builder_add_at_length(
    builder: ResourceArc<SharedBuilder>,
    name: Option<Binary>,
    request: Term,
    operands: Term,
    regions: Term,
) -> NifResult<u32> {
    Addition::new(name, decode(request, "op"), operands, regions)?.make(&builder)
}

struct Addition {
    /// An error speaks of this function, or without one of the op.
    name: Option<String>,
    request: Option<Request>,
    operands: Vec<Id>,
    regions: Vec<Region>,
}

impl Addition {
    fn new(
        name: Option<Binary>,
        request: Result<Request>,
        operands: Term,
        regions: Term,
    ) -> NifResult<Self> {
        let regions: Vec<ResourceArc<SharedComputation>> = regions.decode()?;
        Ok(Self {
            name: guarded(|| name.map(text).transpose())?,
            request: request.ok(),
            operands: operands.decode::<Vec<u32>>()?.into_iter().map(Id).collect(),
            regions: regions.iter().map(|region| Arc::clone(&region.0)).collect(),
        })
    }

    fn fits(&self, builder: &Builder, mut allowance: Allowance) -> Option<()> {
        for region in &self.regions {
            allowance.spend(region.size() * PARTS_PER_INSTRUCTION)?;
            allowance.spend_on_shape(region.result_shape())?;
        }
        let mut shapes = self.operands.iter().filter_map(|&id| builder.shape(id).ok());
        shapes.try_for_each(|shape| match self.request {
            Some(Request::Op(Op::GetTupleElement(index))) => {
                allowance.spend_on_shape(shape.elements().get(index)?)
            }
            _ => allowance.spend_on_shape(shape),
        })
    }

    fn make(self, builder: &SharedBuilder) -> NifResult<u32> {
        let Self { name, request, operands, regions } = self;
        guarded(|| {
            let Some(request) = request else {
                let reason = "expected sizes, axes and counts that are integers, and not negative";
                let name = name.as_deref().unwrap_or("op");
                let refusal = builder.read(|b| Ok(b.refuse(name, &operands, reason.into())))?;
                return Err(Failure::Argument(refusal.to_string()));
            };
            let name = name.as_deref().unwrap_or(request.name());
            Ok(builder.add(|builder| {
                compose(builder, name, &operands, |draft, values| {
                    request.write(draft, values, regions)
                })
            }))
        })
    }
}

#[rustler::nif]
fn builder_constant_briefly(
    builder: ResourceArc<SharedBuilder>,
    shape: Term,
    data: Binary,
) -> NifResult<Option<u32>> {
    let is_quick = builder.is_quick(|_| Allowance::brief().spend_on_bytes(data.len()).is_some());
    is_quick.then(|| charged(shape.get_env(), || add_constant(&builder, shape, &data))).transpose()
}

#[rustler::nif(schedule = "DirtyCpu")]
fn builder_constant_at_length(
    builder: ResourceArc<SharedBuilder>,
    shape: Term,
    data: Binary,
) -> NifResult<u32> {
    as_a_job(|| add_constant(&builder, shape, &data))
}

fn add_constant(builder: &SharedBuilder, shape: Term, data: &[u8]) -> NifResult<u32> {
    guarded(|| {
        let shape: ArrayShape = decode_small(shape, "array shape")?;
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
fn builder_locate(
    builder: ResourceArc<SharedBuilder>,
    place: Option<SourceLocation<Binary>>,
) -> NifResult<Option<SourceLocation<String>>> {
    guarded(|| {
        let locate = |(name, file, line): SourceLocation<Binary>| -> Result<_> {
            let (name, file) = (name.map(text).transpose()?, file.map(text).transpose()?);
            Ok(Arc::new(Location { name, file, line }))
        };
        let (location, mut state) = (place.map(locate).transpose()?, lock(&builder.0));
        let previous =
            state.as_mut().ok().and_then(|b| std::mem::replace(&mut b.location, location));
        Ok(previous
            .map(Arc::unwrap_or_clone)
            .map(|Location { name, file, line }| (name, file, line)))
    })
}

/// A name, a file and a line.
type SourceLocation<Text> = (Option<Text>, Option<Text>, Option<u32>);

#[rustler::nif]
fn builder_shape_briefly(
    env: Env,
    builder: ResourceArc<SharedBuilder>,
    id: u32,
) -> NifResult<Option<Term>> {
    let is_small = |shape: &Shape| Allowance::brief().spend_on_shape(shape).is_some();
    let is_quick = builder.is_quick(|builder| builder.shape(Id(id)).map_or(true, is_small));
    is_quick.then(|| shape(env, &builder, id)).transpose()
}

#[rustler::nif(schedule = "DirtyCpu")]
fn builder_shape_at_length(
    env: Env,
    builder: ResourceArc<SharedBuilder>,
    id: u32,
) -> NifResult<Term> {
    shape(env, &builder, id)
}

fn shape<'a>(env: Env<'a>, builder: &SharedBuilder, id: u32) -> NifResult<Term<'a>> {
    guarded(|| builder.read(|builder| Ok(encode_shape(env, builder.shape(Id(id))?))))
}

/// What a dump would call an op.
#[rustler::nif]
fn builder_op_name(builder: ResourceArc<SharedBuilder>, id: u32) -> NifResult<&'static str> {
    guarded(|| builder.read(|b| Ok(b.shape(Id(id)).map(|_| b[Id(id)].op.name())?)))
}

#[rustler::nif]
fn builder_build_briefly(
    env: Env,
    builder: ResourceArc<SharedBuilder>,
    root: u32,
) -> NifResult<Option<Described>> {
    builder.is_quick(is_small).then(|| charged(env, || build(env, &builder, root))).transpose()
}

#[rustler::nif(schedule = "DirtyCpu")]
fn builder_build_at_length(
    env: Env,
    builder: ResourceArc<SharedBuilder>,
    root: u32,
) -> NifResult<Described> {
    as_a_job(|| build(env, &builder, root))
}

fn build<'a>(env: Env<'a>, builder: &SharedBuilder, root: u32) -> NifResult<Described<'a>> {
    guarded(|| {
        let builder = builder.read(|builder| Ok(builder.clone()))?;
        describe(env, Arc::new(builder.build(Id(root))?))
    })
}

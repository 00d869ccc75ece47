//! Reads and writes StableHLO, HLO and `jax.export` files.

use crate::binary::copy_to_binary;
use crate::computation::{Described, SharedComputation, describe};
use crate::error::{Failure, Result, guarded};
use crate::terms::{bounded, decode};
use crate::weight::Allowance;
use rexla_formats::container::{self, Signature, Tree};
use rexla_formats::{Format, ParseError, Source};
use rexla_tensor::Shape;
use rustler::{Binary, Env, NifMap, NifResult, NifTaggedEnum, NifUnitEnum, ResourceArc, Term};
use std::sync::Arc;

/// Ample for input that nests as deep as the limit allows.
const STACK_BYTES: usize = 16 << 20;

#[derive(NifUnitEnum)]
enum Form {
    Text,
    Bytecode,
    JaxExport,
    Hlo,
}

#[derive(NifTaggedEnum)]
enum Nesting {
    Leaf,
    None,
    Tuple(Vec<Nesting>),
    List(Vec<Nesting>),
    Dictionary(Vec<(String, Nesting)>),
}

/// What a file says beside its computation.
#[derive(NifMap)]
struct Facts {
    format: Form,
    name: String,
    attributes: Vec<(String, String)>,
    /// Each parameter's sizes, if some are symbolic.
    symbolic: Option<Vec<Vec<Option<usize>>>>,
    /// The inputs, the outputs, and the leaves that the module takes.
    signature: Option<(Nesting, Nesting, Vec<usize>)>,
    /// An offset and a length.
    artifact: (usize, usize),
}

#[derive(NifMap)]
struct Fault {
    reason: String,
    offset: usize,
    line: Option<usize>,
    column: Option<usize>,
    excerpt: Option<String>,
}

/// A dirty scheduler's own stack is too small.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

#[rustler::nif(schedule = "DirtyCpu")]
fn parse<'a>(
    env: Env<'a>,
    bytes: Binary,
    arguments: Term,
) -> NifResult<std::result::Result<(Described<'a>, Facts), Fault>> {
    guarded(|| {
        let arguments: Option<Vec<Shape>> = decode(arguments, "shapes")?;
        let bytes = bytes.as_slice();
        let parsed = on_large_stack(|| {
            let source = Source::read(bytes)?;
            Ok::<_, ParseError>((source.computation(arguments.as_deref())?, facts(source)))
        })?;
        Ok(match parsed {
            Ok((computation, facts)) => Ok((describe(env, Arc::new(computation))?, facts)),
            Err(error) => Err(fault(error)),
        })
    })
}

fn facts(Source { format, module, signature, artifact, .. }: Source) -> Facts {
    let skipped = signature.as_ref().and_then(Signature::platform_index).iter().len();
    let arguments =
        module.entry().into_iter().flat_map(|entry| &entry.body.arguments).skip(skipped);
    let sizes = arguments.map(|argument| argument.ty.sizes().unwrap_or_default().to_vec());
    Facts {
        format: match format {
            Format::StableHloText => Form::Text,
            Format::Bytecode => Form::Bytecode,
            Format::JaxExport => Form::JaxExport,
            Format::HloText => Form::Hlo,
        },
        symbolic: module.is_dynamic().then(|| sizes.collect()),
        name: signature.as_ref().map_or(module.name, |signature| signature.name.clone()),
        attributes: module.attributes,
        signature: signature.map(|own| (own.inputs.into(), own.outputs.into(), own.kept)),
        artifact: (artifact.start, artifact.len()),
    }
}

fn fault(ParseError { reason, offset, place }: ParseError) -> Fault {
    let (line, column) = place.as_ref().map(|place| (place.line, place.column)).unzip();
    Fault { reason, offset, line, column, excerpt: place.map(|place| place.excerpt) }
}

/// A StableHLO file of any form as text, with its own ops and symbolic sizes.
#[rustler::nif(schedule = "DirtyCpu")]
fn module_text<'a>(env: Env<'a>, bytes: Binary) -> NifResult<Binary<'a>> {
    guarded(|| {
        let bytes = bytes.as_slice();
        let text = on_large_stack(|| Source::read(bytes).map(|source| source.module.to_text()))??;
        Ok(copy_to_binary(env, text.as_bytes())?)
    })
}

/// Only a `jax.export` file needs `nestings`, of its inputs and its outputs.
#[rustler::nif(schedule = "DirtyCpu")]
fn export<'a>(
    env: Env<'a>,
    computation: ResourceArc<SharedComputation>,
    form: Form,
    attributes: Vec<(String, String)>,
    nestings: Term,
) -> NifResult<Binary<'a>> {
    let nestings = guarded(|| bounded(nestings, Allowance::ample(), "container"))?;
    let nestings: Option<(Nesting, Nesting)> = nestings.decode()?;
    guarded(|| {
        let graph = &*computation.0;
        let bytes = on_large_stack(|| {
            let module = rexla_formats::export(graph).map_err(|error| error.to_string())?;
            let module = rexla_formats::Module { attributes, ..module };
            match (form, nestings) {
                (Form::Text, _) => Ok(module.to_text().into_bytes()),
                (Form::Hlo, _) => Ok(module.to_hlo().into_bytes()),
                (Form::JaxExport, Some((inputs, outputs))) => {
                    let taken: Vec<_> =
                        graph.parameter_shapes().flat_map(Shape::leaves).cloned().collect();
                    let given: Vec<_> =
                        graph.result_shape().leaves().into_iter().cloned().collect();
                    let (name, kept, platforms) =
                        (module.name.clone(), (0..taken.len()).collect(), vec!["cpu".into()]);
                    let signature = Signature {
                        name,
                        inputs: inputs.into(),
                        outputs: outputs.into(),
                        kept,
                        platforms,
                    };
                    container::write(&signature, [&taken, &given], &module.to_bytecode())
                }
                _ => Ok(module.to_bytecode()),
            }
        })?;
        Ok(copy_to_binary(env, &bytes.map_err(Failure::Argument)?)?)
    })
}

macro_rules! convert {
    ($from:ident, $to:ident) => {
        impl From<$from> for $to {
            fn from(tree: $from) -> Self {
                match tree {
                    $from::Leaf => $to::Leaf,
                    $from::None => $to::None,
                    $from::Tuple(items) => $to::Tuple(items.into_iter().map(Self::from).collect()),
                    $from::List(items) => $to::List(items.into_iter().map(Self::from).collect()),
                    $from::Dictionary(entries) => $to::Dictionary(
                        entries.into_iter().map(|(key, value)| (key, value.into())).collect(),
                    ),
                }
            }
        }
    };
}

convert!(Tree, Nesting);
convert!(Nesting, Tree);

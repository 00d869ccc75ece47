//! The file of `jax.export`: a flatbuffer that holds a portable artifact and a signature.
//!
//! The flatbuffers crate reads only through `unsafe`, so it does the writing alone.

use crate::error::{Error, Result};
use flatbuffers::{
    FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset, field_index_to_field_offset as field,
};
use rexla_hlo::limits;
use rexla_tensor::{ArrayShape, DType};
use std::cell::Cell;
use std::ops::Range;

const SERIALIZATION_VERSION: u16 = 3;
const CALLING_CONVENTION: u16 = 9;

mod slot {
    pub const VERSION: u16 = 0;
    pub const NAME: u16 = 1;
    pub const TREES: [u16; 2] = [2, 4];
    pub const PLATFORMS: u16 = 9;
    pub const ARTIFACT: u16 = 13;
    pub const CALLING_CONVENTION: u16 = 14;
    pub const KEPT: u16 = 15;
    pub const DEVICES: u16 = 18;
    pub const DISTINCT_ARRAYS: u16 = 19;
    pub const ARRAY_INDICES: [u16; 2] = [22, 23];
    pub const SHARDING_INDICES: [u16; 2] = [24, 25];
}

/// How arguments or results nest. Leaves are numbered depth first.
#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    Leaf,
    None,
    /// A node of a custom type is read as one too.
    Tuple(Vec<Tree>),
    List(Vec<Tree>),
    /// By rising key.
    Dictionary(Vec<(String, Tree)>),
}

#[derive(Debug)]
pub struct Signature {
    pub name: String,
    /// A tuple of the positional arguments and the named ones.
    pub inputs: Tree,
    pub outputs: Tree,
    /// The leaves that the module takes.
    pub kept: Vec<usize>,
    pub platforms: Vec<String>,
}

impl Tree {
    fn leaves(&self) -> usize {
        match self {
            Tree::Leaf => 1,
            Tree::None => 0,
            Tree::Tuple(items) | Tree::List(items) => items.iter().map(Tree::leaves).sum(),
            Tree::Dictionary(entries) => entries.iter().map(|(_, value)| value.leaves()).sum(),
        }
    }
}

impl Signature {
    /// A module for several platforms takes this as its first argument.
    pub fn platform_index(&self) -> Option<usize> {
        (self.platforms.len() > 1)
            .then(|| self.platforms.iter().position(|name| name == "cpu").unwrap_or(0))
    }
}

/// Also gives where the artifact is.
pub(crate) fn read(bytes: &[u8]) -> Result<(Signature, Range<usize>)> {
    let file = File { bytes, room: Cell::new(bytes.len()) };
    let root = file.follow(0)?;
    let artifact = file.vector(root, slot::ARTIFACT, 1)?;
    if artifact.is_empty() {
        return Err(Error::at(0, "expected StableHLO, HLO or a jax.export file"));
    }
    let tree =
        |slot| file.field(root, slot)?.map_or(Ok(Tree::None), |at| file.tree(file.follow(at)?, 0));
    let kept = file.vector(root, slot::KEPT, 2)?.step_by(2).map(|at| file.word::<2>(at));
    let signature = Signature {
        name: file.field(root, slot::NAME)?.map_or(Ok(String::new()), |at| file.string(at))?,
        inputs: tree(slot::TREES[0])?,
        outputs: tree(slot::TREES[1])?,
        kept: kept.collect::<Result<_>>()?,
        platforms: file.strings(root, slot::PLATFORMS)?,
    };
    if signature.kept.iter().max().is_some_and(|&last| last >= signature.inputs.leaves()) {
        return Err(file.damaged(root));
    }
    Ok((signature, artifact))
}

struct File<'a> {
    bytes: &'a [u8],
    /// Parts may be shared, so what is read from them is counted against the file's size.
    room: Cell<usize>,
}

impl File<'_> {
    fn damaged(&self, at: usize) -> Box<Error> {
        Error::at(
            at.min(self.bytes.len()),
            "this is not a jax.export file, or it is damaged or cut short",
        )
    }

    fn word<const N: usize>(&self, at: usize) -> Result<usize> {
        let bytes = self.bytes.get(at..at.saturating_add(N)).ok_or_else(|| self.damaged(at))?;
        Ok(bytes.iter().rev().fold(0, |word, &byte| word << 8 | usize::from(byte)))
    }

    fn follow(&self, at: usize) -> Result<usize> {
        Ok(at.saturating_add(self.word::<4>(at)?))
    }

    fn spend(&self, at: usize, bytes: usize) -> Result<()> {
        self.room
            .get()
            .checked_sub(bytes)
            .map(|left| self.room.set(left))
            .ok_or_else(|| self.damaged(at))
    }

    fn field(&self, table: usize, slot: u16) -> Result<Option<usize>> {
        let offsets = table.wrapping_add_signed(-(self.word::<4>(table)? as i32 as isize));
        let position = usize::from(field(slot));
        let offset = if position < self.word::<2>(offsets)? {
            self.word::<2>(offsets + position)?
        } else {
            0
        };
        Ok((offset > 0).then_some(table + offset))
    }

    fn items(&self, pointer: usize, width: usize) -> Result<Range<usize>> {
        let at = self.follow(pointer)?;
        let end = (self.word::<4>(at)?.saturating_mul(width)).saturating_add(at + 4);
        if end > self.bytes.len() { Err(self.damaged(at)) } else { Ok(at + 4..end) }
    }

    fn vector(&self, table: usize, slot: u16, width: usize) -> Result<Range<usize>> {
        self.field(table, slot)?.map_or(Ok(0..0), |at| self.items(at, width))
    }

    fn string(&self, pointer: usize) -> Result<String> {
        let range = self.items(pointer, 1)?;
        self.spend(pointer, 1 + range.len() / 16)?;
        Ok(String::from_utf8_lossy(&self.bytes[range]).into())
    }

    fn strings(&self, table: usize, slot: u16) -> Result<Vec<String>> {
        self.vector(table, slot, 4)?.step_by(4).map(|at| self.string(at)).collect()
    }

    fn tree(&self, table: usize, depth: usize) -> Result<Tree> {
        if depth > limits::NESTING {
            return Err(Error::at(
                table,
                format!("the arguments nest past the limit of {}", limits::NESTING),
            ));
        }
        self.spend(table, 1)?;
        let children =
            self.vector(table, 1, 4)?.step_by(4).map(|at| self.tree(self.follow(at)?, depth + 1));
        let children: Vec<Tree> = children.collect::<Result<_>>()?;
        Ok(match self.field(table, 0)?.map_or(Ok(0), |at| self.word::<1>(at))? {
            0 => Tree::Leaf,
            1 => Tree::None,
            3 => Tree::List(children),
            4 => Tree::Dictionary(self.strings(table, 2)?.into_iter().zip(children).collect()),
            _ => Tree::Tuple(children),
        })
    }
}

/// `arrays` are the leaves of the inputs and of the outputs.
pub fn write(
    signature: &Signature,
    arrays: [&[ArrayShape]; 2],
    artifact: &[u8],
) -> std::result::Result<Vec<u8>, String> {
    let kept: Option<Vec<u16>> =
        signature.kept.iter().map(|&index| index.try_into().ok()).collect();
    let kept = kept.ok_or("a jax.export file takes at most 65,536 arguments")?;
    if artifact.len() > flatbuffers::FLATBUFFERS_MAX_BUFFER_SIZE - (256 << 20) {
        return Err(
            "a jax.export file must stay well under 2 GiB: pass the parameters as arguments".into(),
        );
    }
    let mut file = FlatBufferBuilder::with_capacity(artifact.len() + (1 << 16));
    let mut parts = vec![(slot::ARTIFACT, file.create_vector(artifact).as_union_value())];
    parts.push((slot::NAME, file.create_string(&signature.name).as_union_value()));
    parts.push((slot::KEPT, file.create_vector(&kept).as_union_value()));
    parts.push((slot::PLATFORMS, write_strings(&mut file, signature.platforms.iter().cloned())));
    let described = arrays.concat().into_iter().map(|array| write_array(&mut file, &array));
    let described = described.collect::<std::result::Result<Vec<_>, _>>()?;
    parts.push((slot::DISTINCT_ARRAYS, file.create_vector(&described).as_union_value()));
    for (side, tree) in [&signature.inputs, &signature.outputs].into_iter().enumerate() {
        let indices: Vec<u32> =
            (0..arrays[side].len()).map(|index| (side * arrays[0].len() + index) as u32).collect();
        parts.push((slot::TREES[side], write_tree(&mut file, tree).as_union_value()));
        parts.push((slot::ARRAY_INDICES[side], file.create_vector(&indices).as_union_value()));
        parts.push((
            slot::SHARDING_INDICES[side],
            file.create_vector(&vec![0u32; indices.len()]).as_union_value(),
        ));
    }
    let root = file.start_table();
    parts.into_iter().for_each(|(slot, part)| file.push_slot_always(field(slot), part));
    file.push_slot_always(field(slot::VERSION), SERIALIZATION_VERSION);
    file.push_slot_always(field(slot::CALLING_CONVENTION), CALLING_CONVENTION);
    file.push_slot_always(field(slot::DEVICES), 1u32);
    let root = file.end_table(root);
    file.finish_minimal(root);
    Ok(file.finished_data().into())
}

type Table = WIPOffset<TableFinishedWIPOffset>;

fn write_strings(
    file: &mut FlatBufferBuilder,
    strings: impl Iterator<Item = String>,
) -> WIPOffset<flatbuffers::UnionWIPOffset> {
    let strings: Vec<_> = strings.map(|string| file.create_string(&string)).collect();
    file.create_vector(&strings).as_union_value()
}

fn write_array(
    file: &mut FlatBufferBuilder,
    array: &ArrayShape,
) -> std::result::Result<Table, String> {
    use DType::*;
    const IN_ORDER: [DType; 17] =
        [Pred, S8, S16, S32, S64, U8, U16, U32, U64, F16, F32, F64, C64, C128, BF16, S4, U4];
    let code = match array.dtype {
        F8E4M3FN => 18,
        F8E5M2 => 20,
        other => IN_ORDER
            .iter()
            .position(|&own| own == other)
            .ok_or_else(|| format!("a jax.export file cannot take or give {other}"))?,
    };
    let sizes = write_strings(file, array.dims.iter().map(usize::to_string));
    let table = file.start_table();
    file.push_slot_always(field(1), sizes);
    file.push_slot_always(field(2), code as i8);
    Ok(file.end_table(table))
}

fn write_tree(file: &mut FlatBufferBuilder, tree: &Tree) -> Table {
    let (kind, children, keys): (i8, Vec<&Tree>, Vec<String>) = match tree {
        Tree::Leaf => (0, vec![], vec![]),
        Tree::None => (1, vec![], vec![]),
        Tree::Tuple(items) => (2, items.iter().collect(), vec![]),
        Tree::List(items) => (3, items.iter().collect(), vec![]),
        Tree::Dictionary(entries) => {
            let (keys, values) = entries.iter().map(|(key, value)| (key.clone(), value)).unzip();
            (4, values, keys)
        }
    };
    let children: Vec<Table> = children.into_iter().map(|child| write_tree(file, child)).collect();
    let (children, keys) = (file.create_vector(&children), write_strings(file, keys.into_iter()));
    let table = file.start_table();
    file.push_slot_always(field(0), kind);
    file.push_slot_always(field(1), children);
    file.push_slot_always(field(2), keys);
    file.end_table(table)
}

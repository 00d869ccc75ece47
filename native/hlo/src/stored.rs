//! A computation as bytes. They are MessagePack, with ops and types under their names, so that
//! later builds can read them.

use crate::{Builder, Computation, Error, Id, Location, Op, Operands, Region, Result, limits};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// One computation. Its regions come earlier in the list, so reading needs no recursion.
#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    instructions: Vec<StoredInstruction>,
    root: Id,
}

#[derive(Serialize, Deserialize)]
struct StoredInstruction {
    op: Op,
    operands: Operands,
    regions: Vec<usize>,
    location: Option<Arc<Location>>,
}

impl Computation {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut list = Vec::new();
        store(self, &mut list, &mut FxHashMap::default());
        rmp_serde::to_vec(&list).expect("a graph is plain data")
    }

    /// Builds the computation anew, so every rule is checked.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = |reason: String| Error::Computation { name: "stored".into(), reason };
        let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
        reader.set_max_depth(2 * limits::NESTING + 16);
        let list = Vec::<Stored>::deserialize(&mut reader).map_err(|e| damaged(e.to_string()))?;
        let mut built: Vec<Region> = Vec::new();
        for stored in list {
            let mut builder = Builder::new(stored.name);
            for StoredInstruction { op, operands, regions, location } in stored.instructions {
                let regions: Option<_> = regions.iter().map(|&i| built.get(i).cloned()).collect();
                let regions = regions.ok_or_else(|| damaged("a region is missing".into()))?;
                builder.location = location;
                builder.add_with_regions(op, &operands, regions)?;
            }
            built.push(Arc::new(builder.build(stored.root)?));
        }
        built.pop().and_then(Arc::into_inner).ok_or_else(|| damaged("it is empty".into()))
    }
}

fn store(
    computation: &Computation,
    list: &mut Vec<Stored>,
    positions: &mut FxHashMap<*const Computation, usize>,
) -> usize {
    if let Some(&position) = positions.get(&std::ptr::from_ref(computation)) {
        return position;
    }
    let instructions = computation.instructions().map(|(_, instruction)| StoredInstruction {
        op: instruction.op.clone(),
        operands: instruction.operands.clone(),
        regions: instruction.regions.iter().map(|region| store(region, list, positions)).collect(),
        location: instruction.location.clone(),
    });
    let instructions = instructions.collect();
    list.push(Stored { name: computation.name().into(), instructions, root: computation.root() });
    positions.insert(computation, list.len() - 1);
    list.len() - 1
}

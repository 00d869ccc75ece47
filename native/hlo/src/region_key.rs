//! Finds equal regions.

use crate::{Computation, Region};
use std::hash::{Hash, Hasher};

/// Compared by what it computes, whatever its names and source lines.
pub struct RegionKey(pub Region);

impl Hash for RegionKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.instructions().for_each(|(_, own)| (&own.op, &own.operands).hash(hasher));
    }
}

impl PartialEq for RegionKey {
    fn eq(&self, other: &Self) -> bool {
        is_same(&self.0, &other.0)
    }
}

impl Eq for RegionKey {}

fn is_same(a: &Computation, b: &Computation) -> bool {
    a.root() == b.root()
        && a.instructions().len() == b.instructions().len()
        && a.instructions().zip(b.instructions()).all(|((_, a), (_, b))| {
            (&a.op, &a.operands) == (&b.op, &b.operands)
                && a.regions.iter().zip(&b.regions).all(|(a, b)| is_same(a, b))
        })
}

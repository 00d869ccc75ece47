//! What an op costs, found by lowering it, so that no table has to be kept in step.

use crate::{apply, load};
use rexla_hlo::Op;
use rexla_tensor::DType;
use rexla_vector::{Access, Buffer, Builder};
use rustc_hash::FxHashMap;
use std::sync::{LazyLock, PoisonError, RwLock};

static COSTS: LazyLock<RwLock<FxHashMap<(Op, DType), Cost>>> = LazyLock::new(RwLock::default);

#[derive(Clone, Copy)]
struct Cost {
    operations: usize,
    has_patches: bool,
}

/// About how many operations on 32-bit lanes an op takes, when its last operand is of `dtype`.
pub fn cost(op: &Op, dtype: DType) -> usize {
    lookup(op, dtype).operations
}

/// Whether some operands, such as huge angles, are taken one at a time and far more slowly.
pub fn has_slow_path(op: &Op, dtype: DType) -> bool {
    lookup(op, dtype).has_patches
}

fn lookup(op: &Op, dtype: DType) -> Cost {
    let key = (op.clone(), dtype);
    let known = COSTS.read().unwrap_or_else(PoisonError::into_inner).get(&key).copied();
    known.unwrap_or_else(|| {
        let cost = measure(op, dtype);
        COSTS.write().unwrap_or_else(PoisonError::into_inner).insert(key, cost);
        cost
    })
}

fn measure(op: &Op, dtype: DType) -> Cost {
    let types = match op {
        Op::Select => &[DType::Pred, dtype, dtype][..],
        Op::Binary(_) => &[dtype, dtype],
        _ => &[dtype],
    };
    let mut builder = Builder::new(types.len(), 0);
    let operand = |(buffer, &dtype)| load(&mut builder, dtype, &Access::at(Buffer(buffer), 0));
    let operands: Vec<_> = types.iter().enumerate().map(operand).collect();
    let of_loads = builder.work();
    apply(&mut builder, op, &operands);
    Cost { operations: (builder.work() - of_loads).max(1), has_patches: builder.has_patches() }
}

//! Which scatters stay out of fusions. A loop nest makes its updates on one thread, unless it has several
//! for each element. The scatter kernel shares them among threads, but each of those reads every index.

use rexla_hlo::{Computation, Instruction, Op};
use rexla_loops::parts_of_a_scatter;
use rexla_vector::Target;

/// From so many elements on, the kernel's threads can gain more than fusing does.
const LARGE_SCATTER: usize = 1 << 17;
const WIDE_WINDOW_BYTES: usize = 256;
/// In an array that no cache holds, a narrow window's update waits for memory far longer than its index takes.
const UNCACHED_BYTES: usize = 24 << 20;
const NARROW_WINDOW_BYTES: usize = 8;
/// One that is combined must be read first, and only the kernel prefetches it.
const NARROW_COMBINED_BYTES: usize = 32;
/// The interpreter would dispatch for each of them.
const MANY_UPDATES: usize = 32;

pub fn has_faster_kernel(graph: &Computation, instruction: &Instruction) -> bool {
    let Op::Scatter { combiner, .. } = instruction.op else { return false };
    let (array, updates) = (instruction.array(), graph[instruction.operands[2]].array());
    let window = updates.bytes() / updates.dims[0];
    let is_narrow = match combiner {
        Some(_) => {
            window <= NARROW_COMBINED_BYTES && parts_of_a_scatter(updates, array.count()).is_none()
        }
        None => window <= NARROW_WINDOW_BYTES,
    };
    let pays = window >= WIDE_WINDOW_BYTES || is_narrow && array.bytes() >= UNCACHED_BYTES;
    pays && updates.count() >= LARGE_SCATTER
        || updates.dims[0] >= MANY_UPDATES && Target::of_host() == Target::Interpreter
}

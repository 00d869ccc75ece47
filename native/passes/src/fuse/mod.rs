//! Groups instructions into fusions, each of which runs as one kernel.
//!
//! Afterwards everything that a loop nest can hold is inside a fusion. Views are copied into the
//! fusions that read them, where they become index maps; the only ones left outside are reshapes
//! of whole buffers, which cost nothing.

mod attention;
mod facts;
mod group;
mod matmul;
mod outline;
mod scatter;
mod sweep;

pub use matmul::Operand;

use rexla_hlo::{Computation, Op, Result};
use sweep::Grouping;

pub fn run(computation: &Computation) -> Result<Computation> {
    attention::join(outline::outline(computation, &Grouping::new(computation), run)?)
}

/// A line for each instruction that stays out of a fusion that reads it, with the reason.
pub fn refusals(graph: &Computation) -> Vec<String> {
    let mut lines = Vec::new();
    for &(id, reader, refusal) in Grouping::new(graph).refusals.iter().rev() {
        let describe = |id| {
            let instruction: &rexla_hlo::Instruction = &graph[id];
            let place = instruction.location.iter().map(|location| format!(" at {location}"));
            format!("{} {}{}", instruction.op.name(), instruction.shape, String::from_iter(place))
        };
        lines.push(format!("{} is not fused into {}: {refusal}", describe(id), describe(reader)));
    }
    for (_, instruction) in graph.instructions() {
        if matches!(instruction.op, Op::While | Op::Conditional) {
            lines.extend(instruction.regions.iter().flat_map(|region| refusals(region)));
        }
    }
    lines
}

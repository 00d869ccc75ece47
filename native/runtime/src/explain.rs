//! What the compiler makes of a computation, as text: why ops stay out of fusions, and each
//! fusion's loop nest, schedule and code.

use crate::kernel::{Kernel, WholeLoop};
use rexla_hlo::{Computation, Op, Result};
use rexla_loops::{LoopKernel, Nest, Schedule};
use rexla_vector::Target;
use std::fmt::Write;

/// How far down each fusion is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Detail {
    Nest,
    VectorIr,
    MachineCode,
}

pub fn explain(written: &Computation, detail: Detail, target: Target) -> Result<String> {
    let mut text = String::new();
    for refusal in rexla_passes::refusals(written)? {
        _ = writeln!(text, "{refusal}");
    }
    fusions(&mut text, &rexla_passes::optimize(written)?, "", detail, target);
    Ok(text.trim_start().into())
}

fn fusions(text: &mut String, graph: &Computation, scope: &str, detail: Detail, target: Target) {
    for (id, instruction) in graph.instructions() {
        let title = || format!("\n{scope}{} = {}", graph.label(id), instruction.shape);
        match instruction.op {
            Op::Fusion(_)
                if matches!(Kernel::new(graph, instruction, false), Kernel::Movement(_)) =>
            {
                _ = writeln!(text, "{}, by the transposition kernel", title());
            }
            Op::Fusion(_)
                if let Kernel::Attention(kernel) = Kernel::new(graph, instruction, false) =>
            {
                _ = writeln!(text, "{}, attention fusion; {}", title(), kernel.attention);
                fusions(
                    text,
                    &instruction.regions[0],
                    &(scope.to_owned() + &graph.scope(id, 0)),
                    detail,
                    target,
                );
            }
            Op::Fusion(kind) => {
                let nest = Nest::new(&instruction.regions[0]);
                let schedule = Schedule::new(&nest, target);
                let described = schedule.describe(&nest);
                _ = writeln!(text, "{}, {} fusion", title(), kind.name());
                if let Kernel::Matmul(matmul) = Kernel::new(graph, instruction, false) {
                    _ = writeln!(text, "matmul: {matmul}");
                }
                _ = writeln!(text, "{nest}{described}");
                let program = || LoopKernel::program(&nest, &schedule);
                let code = match detail {
                    Detail::Nest => None,
                    Detail::VectorIr => Some(program().to_string()),
                    Detail::MachineCode => {
                        Some(program().machine_code(target).unwrap_or("interpreted\n".into()))
                    }
                };
                text.extend(code);
            }
            Op::While | Op::Conditional => {
                if instruction.op == Op::While && WholeLoop::new(instruction).is_some() {
                    _ = writeln!(text, "{}, one kernel with all that is inside it", title());
                }
                for (number, region) in instruction.regions.iter().enumerate() {
                    let scope = scope.to_owned() + &graph.scope(id, number);
                    fusions(text, region, &scope, detail, target);
                }
            }
            _ => {}
        }
    }
}

//! XLA's colours, by kind of op.

use rexla_hlo::Family::*;
use rexla_hlo::{Instruction, Op};
use serde::Serialize;

const LARGE_PARAMETER_BYTES: usize = 4096;

#[derive(Clone, Copy, Serialize)]
pub struct Colours {
    pub fill: &'static str,
    pub stroke: &'static str,
    pub text: &'static str,
}

fn light(fill: &'static str, stroke: &'static str) -> Colours {
    Colours { fill, stroke, text: "#1f2328" }
}

pub fn of_a_parameter(instruction: &Instruction) -> Colours {
    let bytes = instruction.shape.leaves().iter().map(|a| a.bytes()).fold(0, usize::saturating_add);
    if bytes >= LARGE_PARAMETER_BYTES {
        light("#ffb74d", "#c88719")
    } else {
        light("#ffe0b2", "#cbae82")
    }
}

pub fn of(instruction: &Instruction) -> Colours {
    let dark = |fill, stroke| Colours { fill, stroke, text: "#ffffff" };
    match (&instruction.op, instruction.op.family()) {
        (Op::Parameter { .. }, _) => of_a_parameter(instruction),
        (Op::Broadcast { .. }, _) => light("#fff9c4", "#cbc693"),
        (_, Matmul | Fourier | Factorisation) => dark("#1565c0", "#003c8f"),
        (_, Reduction | Scan | Sort) => light("#e1bee7", "#af8eb5"),
        (Op::Assert(_), _) | (_, Callback) => light("#d7ccc8", "#a69b97"),
        (Op::Map, _) | (_, Control) => dark("#2e7d32", "#005005"),
        (_, Unsupported) => light("#ffcdd2", "#cb9ca1"),
        (_, Fusion) => light("#e3e8ee", "#8c98a6"),
        (_, Source | Elementwise) => light("#ffffff", "#9e9e9e"),
        (_, Movement | Indexing) => light("#c8e6c9", "#97b498"),
    }
}

//! Machine code as text: each instruction, and after `#` the bytes that it became, with any loads
//! and stores of what is in memory. `r` is a general register, `v` a vector, and `.32` the bytes of
//! a vector that matter.

use super::instruction::{Action, Address, Class, Location, Placed};
use std::fmt::{Display, Write};

/// `starts` has one more element than there are instructions.
pub fn text<O: Copy + Display>(
    instructions: &[Placed<O>],
    starts: &[usize],
    bytes: &[u8],
    entry: usize,
) -> String {
    let mut text = String::new();
    let mut line = |words: String, bytes: &[u8]| {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        _ = if bytes.is_empty() {
            writeln!(text, "{words}")
        } else {
            writeln!(text, "  {words:<50} # {hex}")
        };
    };
    if entry < starts[0] {
        line("enter".into(), &bytes[entry..starts[0]]);
    }
    for (instruction, span) in instructions.iter().zip(starts.windows(2)) {
        if !matches!(instruction.action, Action::BeginLoop | Action::EndLoop) {
            line(words(instruction), &bytes[span[0]..span[1]]);
        }
    }
    line("leave".into(), &bytes[starts[starts.len() - 1]..]);
    text
}

fn words<O: Copy + Display>(instruction: &Placed<O>) -> String {
    let bytes = instruction.bytes;
    let (name, last) = match instruction.action {
        Action::Label(label) => return format!("L{}:", label.0),
        Action::Vector(opcode) => (format!("{opcode}.{bytes}"), None),
        Action::Move(_) => ("move".into(), None),
        Action::Add => ("add".into(), None),
        Action::Multiply => ("multiply".into(), None),
        Action::Step(step) => ("add".into(), Some(step.to_string())),
        Action::ToGeneral | Action::FromGeneral => ("transfer".into(), None),
        Action::Load | Action::LoadGeneral => (format!("load.{bytes}"), None),
        Action::Store { is_streamed } => {
            (format!("{}.{bytes}", if is_streamed { "stream" } else { "store" }), None)
        }
        Action::LoadSplat { .. } => (format!("splat.{bytes}"), None),
        Action::Insert { size, lane } => (format!("insert.{size}"), Some(format!("lane {lane}"))),
        Action::Extract { size, lane } => (format!("extract.{size}"), Some(format!("lane {lane}"))),
        Action::Prefetch => ("prefetch".into(), None),
        Action::Jump(label) => ("jump".into(), Some(format!("L{}", label.0))),
        Action::JumpIfFirstClear(label) | Action::JumpIfAllClear(label) => {
            ("jump_if_clear".into(), Some(format!("L{}", label.0)))
        }
        Action::JumpIfBelow(label) => ("jump_if_below".into(), Some(format!("L{}", label.0))),
        Action::JumpUnlessBelow(label) => {
            ("jump_unless_below".into(), Some(format!("L{}", label.0)))
        }
        Action::Patch => ("patch".into(), None),
        Action::BeginLoop | Action::EndLoop => unreachable!("they are no instructions"),
    };
    let registers = instruction.result.iter().chain(&instruction.operands).copied().map(location);
    let operands: Vec<String> =
        registers.chain(instruction.address.map(address)).chain(last).collect();
    format!("{name} {}", operands.join(", "))
}

fn location(location: Location) -> String {
    match location {
        Location::Register(Class::General, number) => format!("r{number}"),
        Location::Register(Class::Vector, number) => format!("v{number}"),
        Location::Frame(offset) => format!("frame[{offset}]"),
        Location::Pool(offset) => format!("constant[{offset}]"),
    }
}

fn address(Address { base, index, displacement }: Address<Location>) -> String {
    let index = index.map(|(index, scale)| format!(" + {scale}*{}", location(index)));
    format!(
        "[{}{} + {displacement}]",
        base.map_or("frame".into(), location),
        index.unwrap_or_default()
    )
}

//! Takes a program through lowering and allocation to bytes.

use super::allocation::allocate;
use super::instruction::{Action, Class, Location, Placed, register_size};
use super::isa::{Isa, Output, Usage};
use super::listing;
use super::lowering::lower;
use super::patches::Patch;
use crate::Program;
use std::sync::Arc;

pub struct Assembly {
    /// The constants, and then the code from `entry` on.
    pub bytes: Vec<u8>,
    pub entry: usize,
    pub frame_bytes: usize,
    /// The code holds their addresses.
    pub patches: Vec<Arc<Patch>>,
    pub listing: String,
}

/// Gives nothing if the code is too large for the target's jumps.
pub fn assemble<I: Isa>(isa: I, program: &Program, is_listed: bool) -> Option<Assembly> {
    let (mut code, patches) = lower(isa, program);
    let instructions = allocate(isa, &mut code);
    let (entry, labels) = (code.pool.len(), vec![0; code.labels as usize]);
    let mut output = Output { bytes: code.pool, labels, jumps: Vec::new() };
    let usage =
        Usage { patcher: (!patches.is_empty()).then(|| output.label()), ..usage(&instructions) };

    isa.enter(&mut output, &usage);
    let mut starts = vec![output.bytes.len()];
    for instruction in &instructions {
        match instruction.action {
            Action::Label(label) => output.bind(label),
            Action::BeginLoop | Action::EndLoop => {}
            _ => isa.encode(&mut output, &usage, instruction),
        }
        starts.push(output.bytes.len());
    }
    isa.leave(&mut output, &usage);

    let Output { mut bytes, labels, jumps } = output;
    let aim = |(end, label): (usize, super::instruction::Label)| {
        isa.aim(&mut bytes[..end], labels[label.0 as usize] as isize - end as isize)
    };
    let fits = jumps.into_iter().all(aim) && entry < 1 << 20 && code.frame_bytes < 1 << 30;
    let listing = if is_listed {
        listing::text(&instructions, &starts, &bytes, entry)
    } else {
        String::new()
    };
    fits.then_some(Assembly { bytes, entry, frame_bytes: code.frame_bytes, patches, listing })
}

fn usage<O: Copy>(instructions: &[Placed<O>]) -> Usage {
    let mut written = [0u32; 2];
    for instruction in instructions {
        if let Some(Location::Register(class, number)) = instruction.result {
            written[class as usize] |= 1 << number;
        }
    }
    let numbers = |class: Class| {
        (0..32).filter(|number| written[class as usize] >> number & 1 == 1).collect()
    };
    Usage {
        general: numbers(Class::General),
        vector: numbers(Class::Vector),
        vector_bytes: register_size(instructions.iter().map(|it| it.bytes).max().unwrap_or(0)),
        streams: instructions
            .iter()
            .any(|it| matches!(it.action, Action::Store { is_streamed: true })),
        patcher: None,
    }
}

//! Instructions made at compile time, in memory that is executable and no longer writable.
//!
//! They only ever stand in for an interpreter, and give its bits. So wherever they cannot be had,
//! because of the processor or of a policy against such memory, everything still runs.

use crate::simd::instruction_set;
use iced_x86::BlockEncoderOptions;
use iced_x86::code_asm::*;
use memmap2::{Mmap, MmapMut};
use std::sync::LazyLock;

/// The code takes AVX2 and System V's calling convention. `REXLA_MACHINE_CODE=off` forgoes it.
pub fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        cfg!(all(target_arch = "x86_64", unix))
            && instruction_set().name() != "baseline"
            && !std::env::var("REXLA_MACHINE_CODE").is_ok_and(|setting| setting == "off")
    });
    *IS_AVAILABLE
}

#[rustfmt::skip]
pub const LOW_HALVES: [AsmRegisterXmm; 16] =
    [xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7, xmm8, xmm9, xmm10, xmm11, xmm12, xmm13, xmm14, xmm15];

pub type Assembled<T = ()> = Result<T, IcedError>;

#[derive(Debug)]
pub struct MachineCode {
    memory: Mmap,
    entries: Vec<usize>,
}

impl MachineCode {
    /// `write` gives the places at which the code can be entered. Gives nothing if the system
    /// refuses the memory.
    pub fn new(
        write: impl FnOnce(&mut CodeAssembler) -> Assembled<Vec<CodeLabel>>,
    ) -> Option<Self> {
        let (bytes, entries) = assemble(write).expect("the instructions are valid");
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        Some(Self { memory: memory.make_exec().ok()?, entries })
    }

    #[inline]
    pub fn entry(&self, number: usize) -> *const u8 {
        &self.memory[self.entries[number]]
    }
}

fn assemble(
    write: impl FnOnce(&mut CodeAssembler) -> Assembled<Vec<CodeLabel>>,
) -> Assembled<(Vec<u8>, Vec<usize>)> {
    let mut assembler = CodeAssembler::new(64)?;
    // Shortening jumps would take several passes over the code.
    assembler.set_prefer_short_branch(false);
    let labels = write(&mut assembler)?;
    let options = BlockEncoderOptions::DONT_FIX_BRANCHES
        | BlockEncoderOptions::RETURN_NEW_INSTRUCTION_OFFSETS;
    let result = assembler.assemble_options(0, options)?;
    let entries = labels.iter().map(|label| result.label_ip(label).map(|offset| offset as usize));
    let entries = entries.collect::<Assembled<_>>()?;
    Ok((result.inner.code_buffer, entries))
}

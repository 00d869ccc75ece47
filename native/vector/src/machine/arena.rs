//! Executable memory that many small programs share.
//!
//! Mapping, protecting and unmapping pages for one takes longer than compiling it, and interrupts every other
//! thread of the process. An arena is a file in memory that is mapped once, as executable, and written through its
//! descriptor. It is only appended to, so no processor can have older code for an address. It goes with its last
//! program.

use memmap2::{MmapOptions, MmapRaw};
use rexla_simd::CACHE_LINE;
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

/// One program that lives on keeps all of this.
const BYTES: usize = 32 << 10;
const LONGEST_PROGRAM: usize = BYTES / 2;

static LATEST: Mutex<Option<Arena>> = Mutex::new(None);

struct Arena {
    file: Arc<File>,
    memory: Arc<MmapRaw>,
    used: usize,
}

impl Arena {
    fn new() -> Option<Self> {
        let file = File::from(memfd_create("rexla", MemfdFlags::CLOEXEC).ok()?);
        file.set_len(BYTES as u64).ok()?;
        // SAFETY: nothing else knows the file, and the memory is never borrowed.
        let memory = unsafe { MmapOptions::new().map_exec(&file) }.ok()?;
        Some(Self { file: Arc::new(file), memory: Arc::new(memory.into()), used: 0 })
    }
}

/// Gives the memory that has a copy of `bytes`, and its offset. Nothing if they are many, or the system refuses.
pub fn append(bytes: &[u8]) -> Option<(Arc<MmapRaw>, usize)> {
    if bytes.len() > LONGEST_PROGRAM {
        return None;
    }
    let mut latest = LATEST.lock().ok()?;
    latest.take_if(|arena| arena.used + bytes.len() > BYTES);
    let arena = match &mut *latest {
        Some(arena) => arena,
        none => none.insert(Arena::new()?),
    };
    let (file, memory, offset) = (Arc::clone(&arena.file), Arc::clone(&arena.memory), arena.used);
    arena.used += bytes.len().next_multiple_of(CACHE_LINE);
    drop(latest);
    file.write_all_at(bytes, offset as u64).ok()?;
    Some((memory, offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_share_arenas_and_keep_their_bytes() {
        let program = |number: usize| vec![number as u8; 1 + number * 37 % 1500];
        let placed = Vec::from_iter((0..500).map(|number| append(&program(number)).unwrap()));
        for (number, (memory, offset)) in placed.iter().enumerate() {
            let expected = program(number);
            assert!(offset.is_multiple_of(CACHE_LINE) && offset + expected.len() <= memory.len());
            // SAFETY: that much is mapped, and nothing writes to it again.
            let found =
                unsafe { std::slice::from_raw_parts(memory.as_ptr().add(*offset), expected.len()) };
            assert_eq!(found, expected);
        }
        let arenas = placed.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0)).count();
        assert!((12..30).contains(&arenas), "{arenas}");

        let middle = Arc::downgrade(&placed[250].0);
        drop(placed);
        assert!(middle.upgrade().is_none());
    }

    #[test]
    fn a_long_program_is_left_to_a_mapping_of_its_own() {
        assert!(append(&[0; LONGEST_PROGRAM]).is_some());
        assert!(append(&[0; LONGEST_PROGRAM + 1]).is_none());
    }
}

//! Memory that is executable, and not writable.
#![allow(unsafe_code)]

pub use system::Executable;

#[cfg(not(target_os = "macos"))]
mod system {
    use memmap2::{MmapMut, MmapRaw};
    use std::sync::Arc;

    #[derive(Debug)]
    pub struct Executable {
        memory: Arc<MmapRaw>,
        offset: usize,
    }

    impl Executable {
        /// Nothing if the system refuses.
        pub fn new(bytes: &[u8]) -> Option<Self> {
            #[cfg(target_os = "linux")]
            let shared = crate::machine::arena::append(bytes);
            #[cfg(not(target_os = "linux"))]
            let shared = None;
            let (memory, offset) = shared.or_else(|| Some((Arc::new(map_alone(bytes)?), 0)))?;
            #[cfg(all(target_arch = "aarch64", unix))]
            {
                unsafe extern "C" {
                    fn __clear_cache(start: *const u8, end: *const u8);
                }
                let start = memory.as_ptr().wrapping_add(offset);
                // SAFETY: the range is mapped.
                unsafe { __clear_cache(start, start.wrapping_add(bytes.len())) };
            }
            Some(Self { memory, offset })
        }

        pub fn start(&self) -> *const u8 {
            self.memory.as_ptr().wrapping_add(self.offset)
        }
    }

    fn map_alone(bytes: &[u8]) -> Option<MmapRaw> {
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(bytes);
        memory.make_exec().ok().map(MmapRaw::from)
    }
}

/// A hardened process may run only what it mapped with `MAP_JIT`. On Apple's processors each thread
/// sees such memory as either writable or executable.
#[cfg(target_os = "macos")]
mod system {
    use libc::{
        MAP_ANON, MAP_FAILED, MAP_JIT, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE, c_int, c_void,
    };

    unsafe extern "C" {
        fn pthread_jit_write_protect_np(is_enabled: c_int);
        fn sys_icache_invalidate(start: *mut c_void, bytes: usize);
    }

    #[derive(Debug)]
    pub struct Executable {
        address: usize,
        bytes: usize,
    }

    impl Executable {
        /// Nothing if the system refuses.
        pub fn new(bytes: &[u8]) -> Option<Self> {
            let (protection, flags) =
                (PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON | MAP_JIT);
            // SAFETY: it asks for new memory, anywhere.
            let start =
                unsafe { libc::mmap(std::ptr::null_mut(), bytes.len(), protection, flags, -1, 0) };
            if start == MAP_FAILED {
                return None;
            }
            // SAFETY: the mapping is that long, and nothing else knows it. This thread runs no such
            // code while it may write.
            unsafe {
                pthread_jit_write_protect_np(0);
                start.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                pthread_jit_write_protect_np(1);
                sys_icache_invalidate(start, bytes.len());
            }
            Some(Self { address: start.expose_provenance(), bytes: bytes.len() })
        }

        pub fn start(&self) -> *const u8 {
            std::ptr::with_exposed_provenance(self.address)
        }
    }

    impl Drop for Executable {
        fn drop(&mut self) {
            // SAFETY: the mapping is its own, and whoever runs it has borrowed it.
            unsafe { libc::munmap(self.start().cast_mut().cast(), self.bytes) };
        }
    }
}

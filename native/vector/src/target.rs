//! What runs a program.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Interpreter,
    Avx2,
    Avx512,
    Neon,
}

impl Target {
    /// The best comes last.
    pub const ALL: [Target; 4] = [Target::Interpreter, Target::Avx2, Target::Avx512, Target::Neon];

    /// Whether the processor has its instructions, and `REXLA_SIMD` allows them.
    pub fn is_on_host(self) -> bool {
        static HAS_AVX512: LazyLock<bool> = LazyLock::new(rexla_simd::has_basic_avx512);
        match self {
            Target::Interpreter => true,
            Target::Avx2 => rexla_simd::instruction_set().name() != "baseline",
            Target::Avx512 => *HAS_AVX512,
            Target::Neon => cfg!(all(target_arch = "aarch64", unix)),
        }
    }

    /// The bytes of a vector register, unless this is the interpreter.
    pub fn register_bytes(self) -> Option<usize> {
        match self {
            Target::Interpreter => None,
            Target::Avx2 => Some(32),
            Target::Avx512 => Some(64),
            Target::Neon => Some(16),
        }
    }
}

//! The element types: all of Nx's, and predicates.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The family of an element type, which decides the ops it takes part in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Pred,
    Signed,
    Unsigned,
    Float,
    Complex,
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $class:ident $bits:literal $native:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum DType {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl DType {
            pub const ALL: &[DType] = &[$(DType::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            #[inline]
            pub const fn class(self) -> Class {
                match self { $(DType::$variant => Class::$class,)* }
            }

            #[inline]
            pub const fn bits(self) -> usize {
                match self { $(DType::$variant => $bits,)* }
            }

            /// The type in which the processor computes values of this type.
            pub const fn native(self) -> DType {
                match self { $(DType::$variant => DType::$native,)* }
            }
        }
    };
}

dtypes! {
    Pred     "pred"     Pred     8   Pred;
    S2       "s2"       Signed   2   S8;
    S4       "s4"       Signed   4   S8;
    S8       "s8"       Signed   8   S8;
    S16      "s16"      Signed   16  S16;
    S32      "s32"      Signed   32  S32;
    S64      "s64"      Signed   64  S64;
    U2       "u2"       Unsigned 2   U8;
    U4       "u4"       Unsigned 4   U8;
    U8       "u8"       Unsigned 8   U8;
    U16      "u16"      Unsigned 16  U16;
    U32      "u32"      Unsigned 32  U32;
    U64      "u64"      Unsigned 64  U64;
    F8E5M2   "f8e5m2"   Float    8   F32;
    F8E4M3FN "f8e4m3fn" Float    8   F32;
    F16      "f16"      Float    16  F32;
    BF16     "bf16"     Float    16  F32;
    F32      "f32"      Float    32  F32;
    F64      "f64"      Float    64  F64;
    C64      "c64"      Complex  64  C64;
    C128     "c128"     Complex  128 C128;
}

impl DType {
    /// Bytes per element inside the engine.
    #[inline]
    pub const fn width(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The alignment that kernels need of this type's data.
    #[inline]
    pub fn alignment(self) -> usize {
        self.width().min(8)
    }

    pub fn is_native(self) -> bool {
        self.native() == self
    }

    #[inline]
    pub fn is_sub_byte(self) -> bool {
        self.bits() < 8
    }

    pub fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// The type of a complex number's parts; any other type is its own.
    pub fn real(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    /// The bits of a float's significand, with its leading one. Other types have none.
    pub fn precision(self) -> u32 {
        match self.real() {
            DType::F8E5M2 => 3,
            DType::F8E4M3FN => 4,
            DType::BF16 => 8,
            DType::F16 => 11,
            DType::F32 => 24,
            DType::F64 => 53,
            _ => 0,
        }
    }

    /// The type of the given class and width, if there is one.
    pub fn of(class: Class, bits: usize) -> Option<DType> {
        DType::ALL.iter().copied().find(|dtype| dtype.class() == class && dtype.bits() == bits)
    }

    /// The least and greatest value of an integer type or of a predicate.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        match self.class() {
            Class::Pred => Some((0, 1)),
            Class::Signed => Some((-1 << (self.bits() - 1), (1 << (self.bits() - 1)) - 1)),
            Class::Unsigned => Some((0, (1 << self.bits()) - 1)),
            Class::Float | Class::Complex => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

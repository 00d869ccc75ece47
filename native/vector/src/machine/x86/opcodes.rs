//! The vector opcodes, as the manual writes them: a prefix, an opcode map and a byte.

use crate::Width;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prefix {
    None,
    X66,
    XF3,
    XF2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Map {
    X0F = 1,
    X0F38,
    X0F3A,
}

/// Which fields of the instruction its result and operands go in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Unary,
    /// Unary, with the fields of the result and the operand exchanged.
    Shrinking,
    Binary,
    Commuting,
    /// By a constant. The digit extends the opcode.
    Shift(u8),
    /// The first of three operands is also the result.
    Tied,
    MultiplyAdd,
    /// A mask, the lanes where it is set, and those where it is not.
    Blend,
    /// Into the mask register k1, and from there into the result, if there is one.
    Compare,
    /// Binary: the second operand where k1 is set, and the first elsewhere.
    Masked,
}

#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    pub name: &'static str,
    /// What follows the name, for floats.
    pub suffix: &'static str,
    pub prefix: Prefix,
    pub map: Map,
    pub byte: u8,
    /// The W bit under VEX, and under EVEX.
    pub wide: [bool; 2],
    pub form: Form,
    pub immediate: Option<u8>,
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.suffix)?;
        self.immediate.map_or(Ok(()), |immediate| write!(f, "({immediate})"))
    }
}

impl Opcode {
    /// Most have the prefix 66.
    pub const fn new(name: &'static str, map: Map, byte: u8, form: Form) -> Self {
        Self {
            name,
            suffix: "",
            prefix: Prefix::X66,
            map,
            byte,
            wide: [false; 2],
            form,
            immediate: None,
        }
    }

    /// Of the floats' first map, where the prefix says the width and whether there is one lane.
    pub fn float(name: &'static str, byte: u8, form: Form, width: Width, is_scalar: bool) -> Self {
        let prefix = [[Prefix::None, Prefix::XF3], [Prefix::X66, Prefix::XF2]][width as usize]
            [usize::from(is_scalar)];
        Self::new(name, Map::X0F, byte, form).prefix(prefix).of_floats(width, is_scalar)
    }

    pub fn of_floats(self, width: Width, is_scalar: bool) -> Self {
        Self {
            suffix: [["ps", "ss"], ["pd", "sd"]][width as usize][usize::from(is_scalar)],
            ..self.of(width)
        }
    }

    pub const fn prefix(self, prefix: Prefix) -> Self {
        Self { prefix, ..self }
    }

    /// EVEX has the lanes' width in W, even where the opcode has already said it.
    pub const fn of(self, width: Width) -> Self {
        Self { wide: [false, matches!(width, Width::Bits64)], ..self }
    }

    /// For an opcode that has the width in W under VEX too.
    pub const fn always_of(self, width: Width) -> Self {
        Self { wide: [matches!(width, Width::Bits64); 2], ..self }
    }

    pub const fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }
}

//! What a slot holds.

use crate::pool::Pooled;
use rexla_tensor::{Buffer, Literal, OutOfMemory};
use std::ops::DerefMut;
use std::sync::Arc;

/// Memory that the caller can keep, so that results are written straight into it. It must be
/// aligned to 8 bytes at least.
pub trait ResultBuffer: DerefMut<Target = [u8]> + Sized {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory>;
}

impl ResultBuffer for Buffer {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory> {
        Buffer::zeroed(bytes)
    }
}

/// Values up to this size need no allocation.
const SMALL_WORDS: usize = 8;

pub enum Value<B> {
    Empty,
    Argument(usize),
    Constant(Literal),
    Small { words: [u64; SMALL_WORDS], bytes: usize },
    Intermediate(Arc<Pooled>),
    Result(Arc<B>),
}

impl<B: ResultBuffer> Value<B> {
    /// A value that can be written.
    pub fn allocate(bytes: usize, is_result: bool) -> Result<Self, OutOfMemory> {
        Ok(if bytes <= SMALL_WORDS * 8 {
            Value::Small { words: [0; SMALL_WORDS], bytes }
        } else if is_result {
            Value::Result(Arc::new(B::allocate(bytes)?))
        } else {
            Value::Intermediate(Arc::new(Pooled::take(bytes)?))
        })
    }

    pub fn bytes<'a>(&'a self, arguments: &[&'a [u8]]) -> &'a [u8] {
        match self {
            Value::Empty => unreachable!("a plan reads only live slots"),
            Value::Argument(index) => arguments[*index],
            Value::Constant(literal) => literal.bytes(),
            Value::Small { words, bytes } => &bytemuck::cast_slice(words)[..*bytes],
            Value::Intermediate(buffer) => buffer,
            Value::Result(buffer) => buffer,
        }
    }

    /// The bytes, if nothing else can see them.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match self {
            Value::Small { words, bytes } => Some(&mut bytemuck::cast_slice_mut(words)[..*bytes]),
            Value::Intermediate(buffer) => Arc::get_mut(buffer).map(|buffer| &mut **buffer),
            Value::Result(buffer) => Arc::get_mut(buffer).map(|buffer| &mut **buffer),
            Value::Empty | Value::Argument(_) | Value::Constant(_) => None,
        }
    }

    /// The bytes that dropping this value would free.
    pub fn held_alone(&self) -> usize {
        match self {
            Value::Intermediate(buffer) if Arc::strong_count(buffer) == 1 => buffer.len(),
            Value::Result(buffer) if Arc::strong_count(buffer) == 1 => buffer.len(),
            _ => 0,
        }
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Value::Empty)
    }
}

/// Shares the buffer; deriving this would ask `B` to be cloneable.
impl<B> Clone for Value<B> {
    fn clone(&self) -> Self {
        match self {
            Value::Empty => Value::Empty,
            Value::Argument(index) => Value::Argument(*index),
            Value::Constant(literal) => Value::Constant(literal.clone()),
            &Value::Small { words, bytes } => Value::Small { words, bytes },
            Value::Intermediate(buffer) => Value::Intermediate(Arc::clone(buffer)),
            Value::Result(buffer) => Value::Result(Arc::clone(buffer)),
        }
    }
}

//! Sizes up terms and shapes before anything recurses over them. Both can share their parts, so a
//! few words of memory can stand for more than could ever be walked.

use rexla_hlo::limits;
use rexla_tensor::Shape;
use rustler::types::tuple::get_tuple;
use rustler::{Binary, MapIterator, Term, TermType};

/// A number of parts that may still be visited.
pub struct Allowance(usize);

/// A tuple of shapes is two levels of terms, and a dictionary three.
const DEEPEST_TERM: usize = 3 * limits::NESTING + 16;
const BYTES_PER_PART: usize = 64;

impl Allowance {
    /// What a normal scheduler gets through in a fraction of a millisecond.
    pub fn brief() -> Self {
        Self(1_000)
    }

    pub fn ample() -> Self {
        Self(10 * limits::INSTRUCTIONS)
    }

    pub fn spend(&mut self, parts: usize) -> Option<()> {
        self.0.checked_sub(parts).map(|left| self.0 = left)
    }

    pub fn spend_on_bytes(&mut self, bytes: usize) -> Option<()> {
        self.spend(bytes / BYTES_PER_PART)
    }

    pub fn spend_on_shape(&mut self, shape: &Shape) -> Option<()> {
        self.spend(1)?;
        let Shape::Tuple(elements) = shape else { return Some(()) };
        self.0.checked_sub(elements.len())?;
        elements.iter().try_for_each(|element| self.spend_on_shape(element))
    }

    /// Also fails on a term that nests too deep, or that has a part of unknown size.
    pub fn spend_on_term(&mut self, term: Term) -> Option<()> {
        self.walk(term, DEEPEST_TERM)
    }

    fn walk(&mut self, mut term: Term, levels: usize) -> Option<()> {
        let below = levels.checked_sub(1)?;
        while let Ok((head, tail)) = term.list_get_cell() {
            self.walk(head, below)?;
            term = tail;
        }
        self.spend(1)?;
        match term.get_type() {
            TermType::Tuple => {
                get_tuple(term).ok()?.into_iter().try_for_each(|item| self.walk(item, below))
            }
            TermType::Map => MapIterator::new(term)?
                .try_for_each(|(key, value)| self.walk(key, below).and(self.walk(value, below))),
            TermType::Binary => self.spend_on_bytes(term.decode().map_or(0, |b: Binary| b.len())),
            TermType::Fun => None,
            TermType::Integer if term.decode::<i64>().is_err() => {
                term.decode::<u64>().ok().map(drop)
            }
            _ => Some(()),
        }
    }
}

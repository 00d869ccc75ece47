//! Some of an array's elements: a slice of it under any dims of the same count, so that a reshape
//! changes nothing.

use rexla_tensor::Dims;
use smallvec::SmallVec;

/// `count` of the `size` places along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub size: usize,
    pub start: usize,
    pub count: usize,
    pub stride: usize,
}

impl Span {
    fn whole(size: usize) -> Self {
        Self { size, start: 0, count: size, stride: 1 }
    }

    fn is_whole(&self) -> bool {
        self.count == self.size
    }

    /// As two axes, of which the second has the size `inner`.
    fn split(self, inner: usize) -> Option<[Self; 2]> {
        let Self { size, start, count, stride } = self;
        let outer = size.is_multiple_of(inner).then(|| size / inner)?;
        let rows = |count, stride| Self { size: outer, start: start / inner, count, stride };
        let columns = |count, stride| Self { size: inner, start: start % inner, count, stride };
        if start % inner + (count - 1) * stride < inner {
            Some([rows(1, 1), columns(count, stride)])
        } else if stride.is_multiple_of(inner) {
            Some([rows(count, stride / inner), columns(1, 1)])
        } else if stride == 1 && start.is_multiple_of(inner) && count.is_multiple_of(inner) {
            Some([rows(count / inner, 1), Self::whole(inner)])
        } else {
            None
        }
    }
}

/// No span has size 1, and whole neighbours are merged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part(SmallVec<[Span; 3]>);

impl FromIterator<Span> for Part {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut merged: SmallVec<[Span; 3]> = SmallVec::new();
        for span in spans.into_iter().filter(|span| span.size > 1) {
            match merged.last_mut() {
                Some(last) if last.is_whole() && span.is_whole() => {
                    *last = Span::whole(last.size * span.size);
                }
                _ => merged.push(if span.count == 1 { Span { stride: 1, ..span } } else { span }),
            }
        }
        Self(merged)
    }
}

impl Part {
    pub fn whole(count: usize) -> Self {
        [Span::whole(count)].into_iter().collect()
    }

    /// From the part of each axis, outermost first.
    pub fn joined<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().flat_map(|part| part.0.iter().copied()).collect()
    }

    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    pub fn each(&self, field: impl Fn(&Span) -> usize) -> Dims {
        self.0.iter().map(field).collect()
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|span| span.count).product()
    }

    pub fn is_whole(&self) -> bool {
        self.0.iter().all(Span::is_whole)
    }

    /// What it takes of each of these axes, if it takes every combination of those.
    pub fn by_axis(&self, dims: &[usize]) -> Option<Vec<Self>> {
        let (mut rest, mut parts) = (self.0.clone(), Vec::new());
        for &size in dims.iter().rev() {
            let (mut own, mut missing) = (Vec::new(), size);
            while missing > 1 {
                let mut span = rest.pop()?;
                if !missing.is_multiple_of(span.size) {
                    let [outer, inner] = span.split(missing)?;
                    rest.push(outer);
                    span = inner;
                }
                missing /= span.size;
                own.push(span);
            }
            parts.push(own.into_iter().rev().collect());
        }
        parts.reverse();
        Some(parts)
    }
}

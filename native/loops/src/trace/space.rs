//! An iteration space that grows finer on demand.
//!
//! It starts as one flat axis. A view that needs the rows and columns of a flat index has that axis
//! split in two, so every index stays affine, and no loop ever divides.

use super::refusal::Refusal;
use crate::affine::{Affine, Axes, Axis, Variable};
use smallvec::SmallVec;

#[derive(Clone, Debug)]
struct Extent {
    size: usize,
    /// The outer and inner axis that stand for it now.
    halves: Option<[Axis; 2]>,
}

/// A start that is read from an array.
#[derive(Clone, Debug)]
pub struct Start {
    /// The demand for its value.
    pub demand: usize,
    pub last: usize,
    pub axes: Axes,
}

#[derive(Clone, Debug, Default)]
pub struct Space {
    extents: SmallVec<[Extent; 8]>,
    /// The axes that have not been split, outermost first.
    pub order: SmallVec<[Axis; 8]>,
    /// Those that the order of a sum rests on. They are never split or merged.
    pub rigid: Axes,
    pub starts: Vec<Start>,
}

impl Space {
    pub fn size(&self, axis: Axis) -> usize {
        self.extents[axis.0].size
    }

    /// How many numbers axes have taken.
    pub fn numbered(&self) -> usize {
        self.extents.len()
    }

    /// An index over a new innermost axis, which a size of 1 does without.
    pub fn add_axis(&mut self, size: usize) -> Result<Affine, Refusal> {
        if size == 1 {
            return Ok(Affine::default());
        }
        let axis = self.number(size)?;
        self.order.push(axis);
        Ok(Affine::of(Variable::Axis(axis)))
    }

    fn number(&mut self, size: usize) -> Result<Axis, Refusal> {
        if self.extents.len() == Axes::CAPACITY {
            return Err(Refusal::Full);
        }
        self.extents.push(Extent { size, halves: None });
        Ok(Axis(self.extents.len() - 1))
    }

    /// The same expression, in the axes as they are now.
    pub fn current(&self, index: &Affine) -> Affine {
        let mut index = index.clone();
        loop {
            let split = index.axes().find_map(|(axis, coefficient)| {
                self.extents[axis.0].halves.map(|halves| (axis, coefficient, halves))
            });
            let Some((axis, coefficient, [outer, inner])) = split else { return index };
            index = index.without(axis);
            index.add_term(
                Variable::Axis(outer),
                coefficient.wrapping_mul(self.size(inner) as isize),
            );
            index.add_term(Variable::Axis(inner), coefficient);
        }
    }

    pub fn current_axes(&self, axes: Axes) -> Axes {
        axes.iter().fold(Axes::NONE, |all, axis| match self.extents[axis.0].halves {
            Some(halves) => all | self.current_axes(halves.into_iter().collect()),
            None => all | Axes::of(axis),
        })
    }

    /// All the axes that an index varies with.
    pub fn axes_of(&self, index: &Affine) -> Axes {
        let own: Axes = index.axes().map(|(axis, _)| axis).collect();
        self.current_axes(index.starts().fold(own, |all, (start, _)| all | self.starts[start].axes))
    }

    pub fn in_order(&self, axes: Axes) -> impl DoubleEndedIterator<Item = Axis> {
        let axes = self.current_axes(axes);
        self.order.iter().copied().filter(move |&axis| axes.contains(axis))
    }

    pub fn count(&self, axes: Axes) -> usize {
        self.in_order(axes).fold(1, |count, axis| count.saturating_mul(self.size(axis)))
    }

    /// The row-major index over some axes.
    pub fn flat(&self, axes: Axes) -> Affine {
        self.in_order(axes).fold(Affine::default(), |index, axis| {
            index * self.size(axis) as isize + &Affine::of(Variable::Axis(axis))
        })
    }

    /// The loops of a `context` that are open wherever a value that varies with `axes` is computed.
    pub fn enclosing(&self, axes: Axes, context: Axes) -> Axes {
        self.in_order(context).rev().skip_while(|&axis| !axes.contains(axis)).collect()
    }

    pub fn extremes(&self, index: &Affine) -> [i128; 2] {
        self.current(index).extremes(|variable| match variable {
            Variable::Axis(axis) => [0, self.size(axis) - 1],
            Variable::Start(start) => [0, self.starts[start].last],
        })
    }

    /// Whether an index takes each value below `count` exactly once.
    pub fn is_bijective(&self, index: &Affine, count: usize) -> bool {
        let index = self.current(index);
        let mut steps: SmallVec<[_; 8]> =
            index.axes().map(|(axis, step)| (step.unsigned_abs(), self.size(axis))).collect();
        steps.sort_unstable();
        let covered = steps.iter().try_fold(1, |below, &(step, size)| {
            (step == below).then(|| below.saturating_mul(size))
        });
        covered == Some(count) && index.starts().next().is_none() && self.extremes(&index)[0] == 0
    }

    /// The quotient and remainder of an index by `divisor`, splitting the axes that straddle it.
    pub fn divide(&mut self, index: &Affine, divisor: usize) -> Result<[Affine; 2], Refusal> {
        for (axis, coefficient) in self.current(index).axes() {
            let (step, size) = (coefficient.unsigned_abs(), self.size(axis));
            if step < divisor && divisor.is_multiple_of(step) && size > divisor / step {
                self.split(axis, divisor / step)?;
            }
        }
        let (index, divisor) = (self.current(index), divisor as isize);
        let (mut quotient, mut remainder) = (Affine::default(), Affine::constant(index.constant));
        for &(variable, coefficient) in &index.terms {
            match coefficient % divisor {
                0 => quotient.add_term(variable, coefficient / divisor),
                _ => remainder.add_term(variable, coefficient),
            }
        }
        let [least, greatest] =
            self.extremes(&remainder).map(|end| end.div_euclid(divisor as i128));
        if least != greatest {
            return Err(Refusal::Misaligned);
        }
        quotient.constant = least as isize;
        remainder.constant = index.constant.wrapping_sub(quotient.constant.wrapping_mul(divisor));
        Ok([quotient, remainder])
    }

    fn split(&mut self, axis: Axis, inner: usize) -> Result<(), Refusal> {
        if self.rigid.contains(axis) || !self.size(axis).is_multiple_of(inner) {
            return Err(Refusal::Misaligned);
        }
        let halves = [self.number(self.size(axis) / inner)?, self.number(inner)?];
        self.extents[axis.0].halves = Some(halves);
        let at = self.order.iter().position(|&other| other == axis).expect("it was not split");
        self.order[at] = halves[1];
        self.order.insert(at, halves[0]);
        Ok(())
    }
}

//! Index maps: which element of an array each point of the iteration space wants.

use super::refusal::Refusal;
use super::space::Space;
use crate::affine::{Affine, Axes};
use rexla_hlo::Op;
use rexla_tensor::Dims;
use smallvec::{SmallVec, smallvec};

pub type Indices = SmallVec<[Affine; 2]>;

/// An index into an array under any `dims` of the same count, so a reshape changes nothing.
#[derive(Clone, Debug)]
pub struct Position {
    pub dims: Dims,
    pub indices: Indices,
    /// The loops around the reader.
    pub context: Axes,
    /// Inside a pad or a concatenation, about what share of the points want the element. At the
    /// others the position is outside the array.
    pub share: Option<f64>,
}

/// How one array's elements lie in another's.
#[derive(Default)]
pub struct Placement {
    /// For each of the viewer's axes: the array's axis that it moves along, and by what step.
    pub moves: SmallVec<[Option<(usize, isize)>; 4]>,
    /// For each of the array's axes: where the viewer's origin is.
    pub origin: Indices,
}

impl Placement {
    /// Axis for axis, from `origin` on.
    pub fn shifted(origin: Indices) -> Self {
        Self { moves: (0..origin.len()).map(|axis| Some((axis, 1))).collect(), origin }
    }

    /// Of any view but a reshape, in an operand of `dims`.
    pub fn of_view(view: &Op, dims: &[usize]) -> Self {
        let mut placement = Self::shifted(smallvec![Affine::default(); dims.len()]);
        let stepping = |steps: &[usize]| -> SmallVec<_> {
            steps.iter().enumerate().map(|(axis, &step)| Some((axis, step as isize))).collect()
        };
        match view {
            Op::Transpose(order) => {
                placement.moves = order.iter().map(|&axis| Some((axis, 1))).collect()
            }
            Op::Broadcast { dims: result, axes } => {
                placement.moves = smallvec![None; result.len()];
                for (from, &to) in axes.iter().enumerate().filter(|&(from, _)| dims[from] > 1) {
                    placement.moves[to] = Some((from, 1));
                }
            }
            Op::Slice { starts, strides, .. } => {
                placement.moves = stepping(strides);
                placement.origin = starts.iter().map(|&at| Affine::constant(at as isize)).collect();
            }
            Op::Reverse(axes) => {
                for &axis in axes {
                    placement.moves[axis] = Some((axis, -1));
                    placement.origin[axis] = Affine::constant(dims[axis] as isize - 1);
                }
            }
            Op::Windows(window) => {
                placement.moves = stepping(&window.dilations);
                placement.moves.extend(stepping(&window.strides));
            }
            _ => unreachable!("{} is not a view with strides", view.name()),
        }
        placement
    }
}

impl Position {
    pub fn new(dims: &[usize], indices: Indices, context: Axes) -> Self {
        Self { dims: dims.into(), indices, context, share: None }
    }

    /// The element's number in row-major order.
    pub fn linear(&self, space: &Space) -> Affine {
        space.current(&linear(&self.dims, &self.indices))
    }

    pub fn axes(&self, space: &Space) -> Axes {
        self.indices.iter().fold(Axes::NONE, |all, index| all | space.axes_of(index))
    }

    /// Outside an array, two positions of one number can be different elements of what it views.
    pub fn is_same(&self, other: &Self, space: &Space) -> bool {
        match (self.share, other.share) {
            (None, None) => self.linear(space) == other.linear(space),
            (Some(_), Some(_)) => {
                let same = |(a, b)| space.current(a) == space.current(b);
                self.dims == other.dims && self.indices.iter().zip(&other.indices).all(same)
            }
            _ => false,
        }
    }

    /// The indices under other `dims`. Only runs of axes that differ are merged and cut again.
    pub fn regrouped(&self, dims: &[usize], space: &mut Space) -> Result<Indices, Refusal> {
        let mut indices: Indices = smallvec![Affine::default(); dims.len()];
        let mut own = self.dims.iter().zip(&self.indices).rev().filter(|(size, _)| **size > 1);
        // An index that has been gathered from the own axes, and not yet given out.
        let (mut pending, mut count) = (Affine::default(), 1usize);
        for (axis, &size) in dims.iter().enumerate().rev().filter(|(_, size)| **size > 1) {
            while !count.is_multiple_of(size) {
                let (&more, index) = own.next().expect("the counts agree");
                (pending, count) = (index.clone() * count as isize + &pending, count * more);
            }
            [pending, indices[axis]] = match count == size {
                true => [Affine::default(), pending],
                false => space.divide(&pending, size)?,
            };
            count /= size;
        }
        Ok(indices)
    }

    /// From a position in a viewer of `dims` to that in the array of `target` dims that it views.
    ///
    /// Neighbouring axes that stay together are moved as one, so they split nothing.
    pub fn through(
        &self,
        dims: &[usize],
        placement: Placement,
        target: &[usize],
        space: &mut Space,
    ) -> Result<Self, Refusal> {
        let Placement { moves, origin: mut indices } = placement;
        let long = || (0..dims.len()).filter(|&axis| dims[axis] > 1);
        let is_whole = |axis: usize| {
            moves[axis].is_some_and(|(to, step)| {
                let is_alone =
                    |other: usize| other == axis || moves[other].is_none_or(|m| m.0 != to);
                step == 1
                    && dims[axis] == target[to]
                    && indices[to] == Affine::default()
                    && long().all(is_alone)
            })
        };
        let (mut merged, mut merged_target) = (Dims::from_slice(dims), Dims::from_slice(target));
        for (outer, inner) in long().zip(long().skip(1)) {
            match (moves[outer], moves[inner]) {
                (None, None) => {}
                (Some((a, _)), Some((b, _)))
                    if a < b
                        && target[a + 1..b].iter().all(|&size| size == 1)
                        && is_whole(outer)
                        && is_whole(inner) =>
                {
                    merged_target[b] *= std::mem::replace(&mut merged_target[a], 1);
                }
                _ => continue,
            }
            merged[inner] *= std::mem::replace(&mut merged[outer], 1);
        }

        for (index, movement) in self.regrouped(&merged, space)?.into_iter().zip(moves) {
            if let Some((to, step)) = movement {
                indices[to] = index * step + &indices[to];
            }
        }
        Ok(Self { dims: merged_target, indices, ..*self })
    }
}

fn linear(dims: &[usize], indices: &[Affine]) -> Affine {
    let long = dims.iter().zip(indices).filter(|(size, _)| **size > 1);
    long.fold(Affine::default(), |sum, (&size, index)| sum * size as isize + index)
}

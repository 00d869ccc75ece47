//! `select_and_scatter`, which is the gradient of pooling by a maximum.

use crate::{Draft, Sliding, Value, combiner, expect};
use rexla_hlo::{BinaryOp, Computation, Op, Padding, Region, ScatterAxes};
use rexla_tensor::{DType, Dims, Scalar, Shape};
use smallvec::smallvec;
use std::sync::Arc;

/// In elements.
const SMALL_WINDOW: usize = 9;

impl Value<'_> {
    /// Each window sends its element of `source` to the element that `select` prefers, where
    /// `update` combines what arrives, starting from `initial`. Padding is never chosen.
    pub fn select_and_scatter(
        self,
        [source, initial]: [Self; 2],
        [select, update]: [&Region; 2],
        sliding: &Sliding,
    ) -> Self {
        let (draft, dims) = (self.draft, self.dims());
        let index_type = if self.array().count() < 1 << 31 { DType::S32 } else { DType::S64 };
        let (zero, nowhere) = (self.like(0), draft.scalar(index_type, Scalar::Int(-1)));
        let operands = [self, draft.numbering(&dims).convert(index_type), zero, nowhere];
        let step = match choice(select, [self.dtype(), index_type]) {
            Ok(step) => Arc::new(step),
            Err(error) => return draft.attempt(|_| Err(error)),
        };
        let chosen = draft.reduce_windows(&operands, &step, sliding).element(1);
        expect!(
            draft,
            chosen.dims() == source.dims(),
            "expected a source of sizes {:?}",
            chosen.dims()
        );
        expect!(draft, initial.rank() == 0, "expected an initial scalar");

        match combiner(update) {
            Some(op) => chosen.unpool([source, initial], op, sliding, &dims),
            None => chosen.scatter_flat([source, initial], &dims, |operands, axes| {
                draft.scatter(operands, update, axes)
            }),
        }
    }

    /// Gives an array of these sizes. This holds the position that each window has chosen, numbered
    /// through that array, or -1. There its element of `source` is combined with `initial`.
    pub fn unpool(
        self,
        [source, initial]: [Self; 2],
        op: BinaryOp,
        sliding: &Sliding,
        dims: &[usize],
    ) -> Self {
        let draft = self.draft;
        if !is_worth_looking_up(sliding, &self.dims(), dims) {
            return self.scatter_flat([source, initial], dims, |operands, axes| {
                draft.add(Op::Scatter { axes: Box::new(axes), combiner: Some(op) }, operands)
            });
        }
        // A scatter is serial, but here each element can look up its own window.
        let [chosen, source] = [self, source].map(|own| own.repeated(&sliding.window.sizes));
        let (covered, padding) = (chosen.dims(), &sliding.padding);
        let own = (0..dims.len()).fold(chosen.like(0), |outer, axis| {
            let along = draft.positions(&covered, axis).convert(chosen.dtype());
            let low = draft.scalar(chosen.dtype(), Scalar::Int(padding[axis].low as i128));
            outer * dims[axis] + (along - low)
        });
        let all = chosen.equal(own).select(initial.binary(op, source), initial);
        let undone = (0..dims.len()).map(|axis| {
            let low = padding[axis].low;
            Padding::from((-low, dims[axis] as isize + low - covered[axis] as isize, 0))
        });
        draft.add(Op::Pad(undone.collect()), &[all, initial])
    }

    fn scatter_flat(
        self,
        [source, initial]: [Self; 2],
        dims: &[usize],
        scatter: impl FnOnce(&[Self], ScatterAxes) -> Self,
    ) -> Self {
        let axes = ScatterAxes {
            index_vector_dim: 1,
            update_window_dims: smallvec![],
            inserted_window_dims: smallvec![0],
            scatter_dims_to_operand_dims: smallvec![0],
        };
        let target = initial.stretch(&[dims.iter().product()]);
        scatter(&[target, self.flatten(), source.flatten()], axes).reshape(dims)
    }

    /// Each element, so many times along each axis.
    fn repeated(self, times: &[usize]) -> Self {
        let (mut tiled, mut axes, mut merged) = (Dims::new(), Dims::new(), Dims::new());
        for (size, &times) in self.dims().into_iter().zip(times) {
            axes.push(tiled.len());
            tiled.push(size);
            tiled.extend((times > 1).then_some(times));
            merged.push(size * times);
        }
        self.broadcast(&tiled, &axes).reshape(&merged)
    }
}

/// Whether so many `places` of the window neither overlap nor leave gaps. Unless they fit the array exactly, the
/// result takes another pass, which the few updates of large windows do not repay.
fn is_worth_looking_up(sliding: &Sliding, places: &[usize], dims: &[usize]) -> bool {
    let Sliding { window, padding } = sliding;
    let fits =
        |axis: usize| padding[axis].low == 0 && places[axis] * window.sizes[axis] == dims[axis];
    window.sizes == window.strides
        && window.dilations.iter().all(|&own| own == 1)
        && padding.iter().all(|own| own.interior == 0)
        && !places.contains(&0)
        && (window.sizes.iter().product::<usize>() <= SMALL_WINDOW || (0..dims.len()).all(fits))
}

/// A step over values and their positions, which are negative in the padding.
fn choice(select: &Region, types: [DType; 2]) -> rexla_hlo::Result<Computation> {
    let parameters = [types; 2].concat().into_iter().map(|dtype| Shape::array(dtype, &[]));
    Draft::computation("choice", parameters, |draft, parameters| {
        let [best, best_at, next, next_at] = [0, 1, 2, 3].map(|index| parameters[index]);
        let prefers = draft.call(select, &[best, next]);
        let is_pred = prefers.shape() == Shape::array(DType::Pred, &[]);
        expect!(draft, is_pred, "expected {:?} to give pred[]", select.name());
        let keeps = next_at.less(0) | best_at.greater_equal(0) & prefers;
        draft.tuple(&[keeps.select(best, next), keeps.select(best_at, next_at)])
    })
}

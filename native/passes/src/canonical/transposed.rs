//! A transposed convolution has zeros between its input's elements. This leaves them out.
//!
//! With a dilation of s, an output meets the input under every s-th tap only, and which taps those
//! are repeats with period s. So each of the s phases is an ordinary convolution by its own taps,
//! and the phases' results are interleaved. Phases with equally many taps run as one convolution,
//! with that many times the output features.

use super::Canonicalizer;
use crate::rewrite::{Rewrite, inverse};
use rexla_hlo::{Convolution, Id, Op, Padding, Result, limits};
use rexla_tensor::{ArrayShape, Dims, Scalar};
use smallvec::smallvec;

impl Canonicalizer {
    /// Takes one spatial axis. The convolutions that it emits take the next.
    pub(super) fn by_phases(
        &mut self,
        [x, kernel]: [Id; 2],
        spec: &Convolution,
        result: &ArrayShape,
    ) -> Result<Option<Id>> {
        let is_dilated = |&axis: &usize| {
            let size = self.array(x).dims[spec.input_order[axis + 2]];
            spec.padding[axis].interior > 0
                && size > 1
                && spec.strides[axis] == 1
                && spec.kernel_dilations[axis] == 1
        };
        let Some(axis) =
            (0..spec.padding.len()).find(is_dilated).filter(|_| result.rank() + 3 <= limits::RANK)
        else {
            return Ok(None);
        };
        let (period, low) = (spec.padding[axis].interior + 1, spec.padding[axis].low);
        let (inputs, taps) = (
            self.array(x).dims[spec.input_order[axis + 2]],
            self.array(kernel).dims[spec.kernel_order[axis + 2]],
        );
        let outputs = result.dims[spec.output_order[axis + 2]];
        if period > outputs {
            return Ok(None);
        }

        // Output `low + period * place - phase` is the sum over j of input `place + j` times tap
        // `period * j + phase`.
        let place_of = |output: usize| -(low - output as isize).div_euclid(period as isize);
        let (first_place, places) =
            (place_of(0), (place_of(outputs - 1) - place_of(0) + 1) as usize);
        let mut parts = Vec::new();
        for phases in [taps % period..period, 0..taps % period]
            .into_iter()
            .filter(|phases| !phases.is_empty())
        {
            let count = (taps + period - phases.end).div_euclid(period);
            let high = first_place + (places + count) as isize - 1 - inputs as isize;
            let padding = Padding { low: -first_place, high, interior: 0 };
            parts.push(self.phases(
                [x, kernel],
                spec,
                result,
                Phases { axis, period, range: phases, taps: count, places, padding },
            )?);
        }

        // Each part is `[batch, spatial.., features]`, with an axis of phases after this one's places.
        let joined = self.emit(Op::Concatenate(axis + 2), &parts)?;
        let mut dims = self.array(joined).dims;
        dims[axis + 1] *= dims.remove(axis + 2);
        let interleaved = self.reshape(joined, &dims)?;
        let mut starts: Dims = smallvec![0; dims.len()];
        starts[axis + 1] = (period as isize * (1 - first_place) - 1 - low) as usize;
        dims[axis + 1] = starts[axis + 1] + outputs;
        let image = self.emit(
            Op::Slice { strides: smallvec![1; dims.len()], starts, limits: dims },
            &[interleaved],
        )?;
        self.transpose(image, inverse(&features_last(&spec.output_order))).map(Some)
    }

    /// The last phase comes first, as its outputs do.
    fn phases(
        &mut self,
        [x, kernel]: [Id; 2],
        spec: &Convolution,
        result: &ArrayShape,
        phases: Phases,
    ) -> Result<Id> {
        let Phases { axis, period, range, taps, places, padding } = phases;
        let (spatial, groups) = (result.rank() - 2, spec.feature_groups * spec.batch_groups);
        let mut dims: Dims =
            features_last(&spec.output_order).iter().map(|&own| result.dims[own]).collect();
        dims[axis + 1] = places;
        dims.insert(axis + 2, range.len());
        if taps == 0 {
            return self.splat(&ArrayShape::new(result.dtype, &dims), Scalar::Int(0));
        }

        // From `[taps.., inputs, groups, outputs]` to `[taps.., inputs, groups, phases, outputs]`.
        let kernel = self.grouped_kernel(kernel, spec, groups)?;
        let mut sizes = self.array(kernel).dims;
        let mut picked = Vec::new();
        for phase in range.clone().rev() {
            let (mut starts, mut strides): (Dims, Dims) =
                (smallvec![0; sizes.len()], smallvec![1; sizes.len()]);
            (starts[axis], strides[axis]) = (phase, period);
            picked
                .push(self.emit(Op::Slice { starts, limits: sizes.clone(), strides }, &[kernel])?);
        }
        let kernel = self.emit(Op::Concatenate(spatial + 2), &picked)?;
        let outputs = sizes.pop().expect("a kernel has outputs");
        (sizes[axis], sizes[spatial + 1]) = (taps, groups * range.len() * outputs);
        let kernel = self.reshape(kernel, &sizes)?;

        let mut plain = Convolution {
            kernel_order: [spatial + 1, spatial].into_iter().chain(0..spatial).collect(),
            output_order: [0, spatial + 1].into_iter().chain(1..=spatial).collect(),
            ..spec.clone()
        };
        plain.padding[axis] = padding;
        let sums = self.emit(Op::Convolution(Box::new(plain)), &[x, kernel])?;
        let split = [&self.array(sums).dims[..=spatial], &[groups, range.len(), outputs]].concat();
        let sums = self.reshape(sums, &split)?;
        let order =
            (0..axis + 2).chain([spatial + 2]).chain(axis + 2..spatial + 2).chain([spatial + 3]);
        let sums = self.transpose(sums, order)?;
        self.reshape(sums, &dims)
    }
}

/// Some phases along one spatial axis, which each have so many taps.
struct Phases {
    axis: usize,
    period: usize,
    range: std::ops::Range<usize>,
    taps: usize,
    places: usize,
    padding: Padding,
}

pub(super) fn features_last(order: &[usize]) -> Dims {
    [&order[..1], &order[2..], &order[1..2]].concat().into()
}

//! The sizes of a convolution, and where each square of its result is.

use super::transforms::{POINTS, SIDE, SPAN, TAPS};
use std::ops::Range;

/// In cycles for one vector, as measured: a channel's weights, and a square's pixels or sums.
const WEIGHTS_TRANSFORM: f64 = 200.0;
const SQUARE_TRANSFORM: f64 = 350.0;

/// Of images `[batch, height, width, channels]`, and a kernel `[3, 3, channels, outputs]`.
#[derive(Clone, Copy, Debug)]
pub struct Images {
    pub batch: usize,
    /// The height and width, before and after.
    pub input: [usize; 2],
    pub output: [usize; 2],
    /// Above and to the left.
    pub padding: [isize; 2],
    pub channels: usize,
    pub outputs: usize,
}

impl Images {
    /// Whether the transforms cost clearly less than the multiplications that they save.
    pub fn suit_winograd(&self) -> bool {
        let (squares, [height, width]) = (self.squares() as f64, self.output);
        let by_square = SQUARE_TRANSFORM * (1.0 / self.channels as f64 + 1.0 / self.outputs as f64);
        // Two multiply-adds take a cycle.
        let winograd = squares * (POINTS as f64 / 2.0 + by_square) + WEIGHTS_TRANSFORM;
        let direct = (self.batch * height * width) as f64 * (TAPS * TAPS) as f64 / 2.0;
        1.2 * winograd < direct
    }

    pub(super) fn squares(&self) -> usize {
        self.batch * self.output[0].div_ceil(SIDE) * self.output[1].div_ceil(SIDE)
    }

    /// Its image, and its first row and column.
    #[inline]
    fn corner(&self, square: usize) -> [usize; 3] {
        let [down, across] = self.output.map(|size| size.div_ceil(SIDE));
        [square / across / down, square / across % down * SIDE, square % across * SIDE]
    }

    /// The data from each pixel that a square reads on. Padding gets `zeros`.
    #[inline]
    pub(super) fn pixels<'a>(
        &self,
        square: usize,
        data: &'a [f32],
        zeros: &'a [f32],
    ) -> [&'a [f32]; POINTS] {
        let ([image, top, left], [height, width]) = (self.corner(square), self.input);
        std::array::from_fn(|pixel| {
            let row = (top + pixel / SPAN).wrapping_sub_signed(self.padding[0]);
            let column = (left + pixel % SPAN).wrapping_sub_signed(self.padding[1]);
            match row < height && column < width {
                true => &data[((image * height + row) * width + column) * self.channels..],
                false => zeros,
            }
        })
    }

    /// Gives each row of a square's `results` for some `outputs`, with the number of its first element.
    #[inline]
    pub(super) fn hand_on(
        &self,
        square: usize,
        outputs: &Range<usize>,
        results: &[f32],
        mut finished: impl FnMut(usize, &[f32]),
    ) {
        let ([image, top, left], [height, width]) = (self.corner(square), self.output);
        for (row, values) in (top..height).zip(results.chunks(SIDE * outputs.len())) {
            let first = ((image * height + row) * width + left) * self.outputs + outputs.start;
            finished(first, &values[..SIDE.min(width - left) * outputs.len()]);
        }
    }
}

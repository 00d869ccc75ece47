//! Chooses a convolution's algorithm. Most are a matmul whose left operand is a view of windows. Fusion
//! keeps it a view, so the matmul gathers each patch as it needs it.

use super::Canonicalizer;
use super::transposed::features_last;
use crate::rewrite::{Rewrite, inverse};
use rexla_hlo::{BinaryOp, Convolution, DotAxes, Id, Op, Padding, Result, Window};
use rexla_matmul::Images;
use rexla_tensor::{ArrayShape, DType, Dims, Scalar};
use smallvec::smallvec;

impl Canonicalizer {
    pub(super) fn convolution(
        &mut self,
        x: Id,
        kernel: Id,
        spec: &Convolution,
        result: &ArrayShape,
    ) -> Result<Id> {
        if let Some(interleaved) = self.by_phases([x, kernel], spec, result)? {
            return Ok(interleaved);
        } else if let Some(whole) = self.for_winograd([x, kernel], spec, result)? {
            return Ok(whole);
        }
        let (spatial, groups) = (result.rank() - 2, spec.feature_groups * spec.batch_groups);
        let kernel = self.grouped_kernel(kernel, spec, groups)?;
        let sizes = self.array(kernel).dims;
        let patches = self.patches(x, spec, &sizes[..spatial], groups)?;

        // Patches are `[taps.., features, batch, places.., groups]`, and the kernel is
        // `[taps.., features, groups, outputs]`. The sums are `[batch, places.., groups, outputs]`.
        let summed: Dims = (0..=spatial).collect();
        let group_axis = 2 * spatial + 2;
        let sums = if groups > 1 && sizes[spatial].min(sizes[spatial + 2]) == 1 {
            // Matrices this thin leave vectors empty, whereas the groups can fill them.
            let mut dims = self.array(patches).dims;
            dims.push(sizes[spatial + 2]);
            let places = [
                (0..=group_axis).collect(),
                summed.iter().copied().chain([group_axis, group_axis + 1]).collect(),
            ];
            let mut factors = [patches, kernel];
            for (factor, axes) in factors.iter_mut().zip(places) {
                *factor = self.emit(Op::Broadcast { dims: dims.clone(), axes }, &[*factor])?;
            }
            let terms = self.emit(Op::Binary(BinaryOp::Multiply), &factors)?;
            self.emit(Op::Reduce { combiner: BinaryOp::Add, axes: summed }, &[terms])?
        } else {
            let axes = DotAxes {
                lhs_contracting: summed.clone(),
                lhs_batch: smallvec![group_axis],
                rhs_contracting: summed,
                rhs_batch: smallvec![spatial + 1],
            };
            let by_group = self.emit(Op::Dot(Box::new(axes)), &[patches, kernel])?;
            self.transpose(by_group, (1..=spatial + 1).chain([0, spatial + 2]))?
        };

        let order = features_last(&spec.output_order);
        let image =
            self.reshape(sums, &order.iter().map(|&axis| result.dims[axis]).collect::<Dims>())?;
        self.transpose(image, inverse(&order))
    }

    fn for_winograd(
        &mut self,
        [x, kernel]: [Id; 2],
        spec: &Convolution,
        result: &ArrayShape,
    ) -> Result<Option<Id>> {
        let images =
            winograd_images([self.graph[x].array(), self.graph[kernel].array(), result], spec);
        if !images.is_some_and(|images| images.suit_winograd()) {
            return Ok(None);
        }
        let operands = [
            self.transpose(x, features_last(&spec.input_order))?,
            self.transpose(kernel, [2, 3, 1, 0].map(|axis| spec.kernel_order[axis]))?,
        ];
        let (image, kernel_order) = (Dims::from_slice(&[0, 3, 1, 2]), smallvec![3, 2, 0, 1]);
        let (input_order, output_order) = (image.clone(), image);
        let standard = Convolution { input_order, kernel_order, output_order, ..spec.clone() };
        let sums = self.graph.add(Op::Convolution(Box::new(standard)), &operands)?;
        self.transpose(sums, inverse(&features_last(&spec.output_order))).map(Some)
    }

    pub(super) fn grouped_kernel(
        &mut self,
        kernel: Id,
        spec: &Convolution,
        groups: usize,
    ) -> Result<Id> {
        let order = &spec.kernel_order;
        let kernel =
            self.transpose(kernel, order[2..].iter().copied().chain([order[1], order[0]]))?;
        self.split_axis(kernel, order.len() - 1, groups)
    }

    fn patches(&mut self, x: Id, spec: &Convolution, taps: &[usize], groups: usize) -> Result<Id> {
        let spatial = taps.len();
        let whole = |middle: &[usize]| [&[1], middle, &[1]].concat().into();
        let unpadded = Padding::from((0, 0, 0));
        let zero = self.graph.scalar(self.array(x).dtype, Scalar::Int(0))?;

        let image = self.transpose(x, features_last(&spec.input_order))?;
        let padding = [&[unpadded], &*spec.padding, &[unpadded]].concat();
        let padded = self.emit(Op::Pad(padding), &[image, zero])?;
        let (sizes, strides, dilations) =
            (whole(taps), whole(&spec.strides), whole(&spec.kernel_dilations));
        let windows =
            self.emit(Op::Windows(Box::new(Window { sizes, strides, dilations })), &[padded])?;
        let dims = [taps, &self.array(windows).dims[spatial + 2..]].concat();
        let windows = self.reshape(windows, &dims)?;

        // That is `[taps.., batch, places.., features]`, and the groups are part of one of the two.
        let (batch, features) = (spatial, 2 * spatial + 1);
        let split = if spec.batch_groups > 1 { batch } else { features };
        let grouped = self.split_axis(windows, split, groups)?;
        let order = (0..spatial)
            .chain([features + 1])
            .chain((batch..=features).filter(|&axis| axis != split));
        self.transpose(grouped, order.chain([split]))
    }

    /// Splits an axis into `groups` and what is in each.
    fn split_axis(&mut self, x: Id, axis: usize, groups: usize) -> Result<Id> {
        let mut dims = self.array(x).dims;
        dims[axis] /= groups;
        dims.insert(axis, groups);
        self.reshape(x, &dims)
    }
}

/// The sizes of a convolution that Winograd's algorithm may compute, from its operands and its result.
pub fn winograd_images(
    [x, kernel, result]: [&ArrayShape; 3],
    spec: &Convolution,
) -> Option<Images> {
    let sizes = |array: &ArrayShape, order: &Dims| {
        <[usize; 4]>::try_from(&order[..]).ok().map(|order| order.map(|axis| array.dims[axis]))
    };
    let [outputs, _, 3, 3] = sizes(kernel, &spec.kernel_order)? else { return None };
    let ([batch, channels, input @ ..], [_, _, output @ ..]) =
        (sizes(x, &spec.input_order)?, sizes(result, &spec.output_order)?);
    let groups = [spec.feature_groups, spec.batch_groups];
    let is_plain =
        spec.strides.iter().chain(&spec.kernel_dilations).chain(&groups).all(|&by| by == 1)
            && spec.padding.iter().all(|padding| padding.interior == 0);
    let padding = [spec.padding[0].low, spec.padding[1].low];
    (is_plain && x.dtype == DType::F32 && !spec.highest_precision).then_some(Images {
        batch,
        input,
        output,
        padding,
        channels,
        outputs,
    })
}

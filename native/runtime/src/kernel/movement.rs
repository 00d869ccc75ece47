//! The ways to move data that are not loop nests: transposes, and what fusion leaves out.

use rexla_hlo::{Computation, Instruction, Op, Padding};
use rexla_kernels::combine::{Combine, combine, replace};
use rexla_kernels::movement::{
    self, Block, Indices, Transposition, WORK_PER_BYTE, Windows, read_index,
};
use rexla_scheduler::parallel::Work;
use rexla_tensor::{ArrayShape, DType, Destination, Dims, Layout};
use smallvec::SmallVec;

#[derive(Debug)]
pub struct Movement {
    kind: Kind,
    pub work: Work,
}

#[derive(Debug)]
enum Kind {
    Transpose(Transposition),
    /// Where each operand goes.
    Concatenate(Vec<Block>),
    /// The elements that are not cropped away, and where they go.
    Pad(Option<Block>),
    DynamicSlice(DynamicWindow),
    DynamicUpdateSlice(DynamicWindow),
    Gather(Windows, DType),
    Scatter(Windows, DType, Combine),
}

impl Movement {
    /// Copies a view into a dense array, if that is a transposition of long axes.
    pub fn transposition(layout: &Layout, result: &ArrayShape) -> Option<Self> {
        let transposition = Transposition::new(layout, result.dtype.width())?;
        Some(Self::writing(Kind::Transpose(transposition), result))
    }

    pub fn new(graph: &Computation, instruction: &Instruction) -> Self {
        let operands: SmallVec<[_; 4]> =
            instruction.operands.iter().map(|&id| graph[id].array()).collect();
        let result = instruction.array();
        let kind = match &instruction.op {
            Op::Concatenate(axis) => Kind::Concatenate(concatenation(&operands, *axis, result)),
            Op::Pad(padding) => Kind::Pad(padded(operands[0], padding, result)),
            Op::DynamicSlice(sizes) => {
                Kind::DynamicSlice(DynamicWindow::new(operands[0], sizes, &operands[1..], false))
            }
            Op::DynamicUpdateSlice => Kind::DynamicUpdateSlice(DynamicWindow::new(
                result,
                &operands[1].dims,
                &operands[2..],
                true,
            )),
            Op::Gather(axes) => {
                let windows = Windows::new(operands[0], &axes.slice_sizes, &axes.start_index_map);
                Kind::Gather(windows, operands[1].dtype)
            }
            Op::Scatter { axes, combiner } => {
                let windows = Windows::new(
                    result,
                    &operands[2].dims[1..],
                    &axes.scatter_dims_to_operand_dims,
                );
                let combine =
                    combiner.map_or(replace(result.dtype.width()), |op| combine(op, result.dtype));
                Kind::Scatter(windows, operands[1].dtype, combine)
            }
            op => unreachable!("{} is fused or planned elsewhere", op.name()),
        };
        let is_update = instruction.op == Op::DynamicUpdateSlice;
        let mut movement = Self::writing(kind, if is_update { operands[1] } else { result });
        if let Kind::Gather(windows, _) | Kind::Scatter(windows, ..) = &movement.kind {
            let moved = operands.get(2).unwrap_or(&result).bytes();
            movement.work = movement.work.saturating_add(windows.work(moved));
        }
        movement
    }

    fn writing(kind: Kind, result: &ArrayShape) -> Self {
        // Strided copies move an element at a time, however narrow it is.
        let work = result.count().saturating_mul(16 + result.dtype.width() * WORK_PER_BYTE);
        Self { kind, work }
    }

    pub fn updates_first_operand(&self) -> bool {
        matches!(self.kind, Kind::DynamicUpdateSlice(_) | Kind::Scatter(..))
    }

    pub fn run(&self, inputs: &[&[u8]], out: &mut Destination) {
        if let Kind::Transpose(transposition) = &self.kind {
            return transposition.copy(inputs[0], out);
        }
        let out = out.bytes();
        match &self.kind {
            Kind::Transpose(_) => {}
            Kind::Concatenate(blocks) => {
                inputs.iter().zip(blocks).for_each(|(data, block)| block.copy(data, out))
            }
            Kind::Pad(Some(kept)) => kept.copy_padding(inputs[0], out, inputs[1]),
            Kind::Pad(None) => movement::fill(out, inputs[1]),
            Kind::DynamicSlice(window) => {
                window.block.copy(&inputs[0][window.start(&inputs[1..])..], out)
            }
            Kind::DynamicUpdateSlice(window) => {
                window.block.copy(inputs[0], &mut out[window.start(&inputs[1..])..])
            }
            &Kind::Gather(ref windows, dtype) => {
                windows.gather(inputs[0], Indices { dtype, data: inputs[1] }, out)
            }
            &Kind::Scatter(ref windows, dtype, combine) => {
                windows.scatter(out, Indices { dtype, data: inputs[0] }, inputs[1], combine)
            }
        }
    }
}

fn concatenation(operands: &[&ArrayShape], axis: usize, result: &ArrayShape) -> Vec<Block> {
    let (whole, mut starts) = (Layout::dense(&result.dims), Dims::from_elem(0, result.rank()));
    let place = |operand: &&ArrayShape| {
        let window = whole.window(&starts, &operand.dims);
        starts[axis] += operand.dims[axis];
        Block::new(&Layout::dense(&operand.dims), &window, result.dtype.width())
    };
    operands.iter().map(place).collect()
}

fn padded(source: &ArrayShape, padding: &[Padding], result: &ArrayShape) -> Option<Block> {
    let [mut skipped, mut kept, mut starts, mut steps] = [(); 4].map(|()| Dims::new());
    for ((&size, padding), &room) in source.dims.iter().zip(padding).zip(&result.dims) {
        // Element `i` lands at `low + i * step`, which negative padding can put outside.
        let (low, step) = (padding.low as i128, padding.interior as i128 + 1);
        let first_at_or_after =
            |place: i128| (place - low + step - 1).div_euclid(step).clamp(0, size as i128);
        let (first, end) = (first_at_or_after(0), first_at_or_after(room as i128));
        if first >= end {
            return None;
        }
        skipped.push(first as usize);
        kept.push((end - first) as usize);
        starts.push((low + first * step) as usize);
        steps.push(step as usize);
    }
    let from = Layout::dense(&source.dims).window(&skipped, &kept);
    Some(Block::new(
        &from,
        &Layout::dense(&result.dims).slice(&starts, &kept, &steps),
        result.dtype.width(),
    ))
}

/// An axis along which a window can move.
#[derive(Clone, Copy, Debug)]
struct DynamicAxis {
    axis: usize,
    /// Of its start.
    dtype: DType,
    last: usize,
    /// In bytes.
    stride: usize,
}

/// A window whose starts arrive as scalars.
#[derive(Debug)]
struct DynamicWindow {
    /// With the window at the array's start.
    block: Block,
    axes: SmallVec<[DynamicAxis; 2]>,
}

impl DynamicWindow {
    fn new(array: &ArrayShape, sizes: &[usize], starts: &[&ArrayShape], is_written: bool) -> Self {
        let (whole, width) = (Layout::dense(&array.dims), array.dtype.width());
        let (window, alone) = (whole.window(&[], sizes), Layout::dense(sizes));
        let [from, to] = if is_written { [alone, window] } else { [window, alone] };
        let axes = (0..sizes.len()).filter(|&axis| sizes[axis] < array.dims[axis]).map(|axis| {
            DynamicAxis {
                axis,
                dtype: starts[axis].dtype,
                last: array.dims[axis] - sizes[axis],
                stride: whole.strides[axis] as usize * width,
            }
        });
        Self { block: Block::new(&from, &to, width), axes: axes.collect() }
    }

    /// In bytes.
    fn start(&self, starts: &[&[u8]]) -> usize {
        let along = |&DynamicAxis { axis, dtype, last, stride }: &DynamicAxis| {
            read_index(dtype, starts[axis], 0).clamp(0, last as i64) as usize * stride
        };
        self.axes.iter().map(along).sum()
    }
}

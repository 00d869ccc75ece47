//! Graphs of only what a loop nest holds, on axes of every length. They fuse more deeply than the
//! others, and can be large enough for tasks and parts.

use super::Generator;
use rexla_hlo::{BinaryOp, GatherAxes, Id, Op, ScatterAxes};
use rexla_tensor::{ArrayShape, DType, Dims, Scalar};

impl Generator {
    /// Starts from an array of about `elements`, and gives some values to return.
    pub fn grow_nests(&mut self, steps: usize, elements: usize) -> Vec<Id> {
        let mut dims = Dims::new();
        for _ in 0..self.rng.usize(..4) {
            let room = elements / dims.iter().product::<usize>();
            let longest = self.one_of(&[4, 10, 40, 300]).min(room).max(1);
            dims.push(self.rng.usize(1..=longest));
        }
        let rest = elements.div_ceil(dims.iter().product());
        dims.insert(self.rng.usize(..=dims.len()), self.rng.usize(rest / 2..=rest).max(1));
        let dtype = self.one_of(&[DType::F32, DType::F32, DType::F64, DType::S32, DType::U8]);
        let first = self.fresh(&ArrayShape { dtype, dims });
        self.values.push(first);

        for _ in 0..steps {
            let x = self.recent();
            let shape = self.shape(x);
            let next = match self.rng.usize(..17) {
                0..=4 => self.elementwise(x, &shape),
                5..=7 => self.view(x, &shape),
                8..=9 => self.reduce(x, &shape, false),
                10..=11 => self.reduce(x, &shape, true),
                12..=13 => self.place(x, &shape),
                14 if shape.count() <= 3000 => self.index(x, &shape),
                15 if shape.count() <= 3000 => self.slide(x, &shape),
                _ => self.frames(x, &shape),
            };
            self.values.extend(next.filter(|&id| self.shape(id).count() <= 3 * elements));
        }
        let mut results = vec![self.values[self.values.len() - 1]];
        results.extend((0..self.rng.usize(..3)).map(|_| self.recent()));
        results
    }

    fn recent(&mut self) -> Id {
        let reach = self.one_of(&[1, 1, 3, 100]).min(self.values.len());
        self.values[self.values.len() - 1 - self.rng.usize(..reach)]
    }

    /// Gathers rows at positions made from iotas, which may be out of range, or adds them back.
    fn frames(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let length = *shape.dims.first().filter(|_| shape.count() > 0)?;
        let (size, hop) = (self.rng.usize(1..=length.min(40)), self.rng.usize(1..=length.min(30)));
        let count = (length - size) / hop + self.one_of(&[1, 1, 2]);
        let grid = ArrayShape::new(self.one_of(&[DType::S32, DType::S64]), &[count, size]);
        let [frame, inside] =
            [0, 1].map(|axis| self.case.add(Op::Iota { shape: grid.clone(), axis }, &[]));
        let hop = self.case.builder.scalar(grid.dtype, Scalar::Int(hop as i128)).ok()?;
        let start =
            self.case.builder.add_broadcasting(Op::Binary(BinaryOp::Multiply), &[frame, hop], &[]);
        let positions = self.try_add(Op::Binary(BinaryOp::Add), &[start.ok()?, inside])?;

        let mut slice_sizes = shape.dims.clone();
        slice_sizes[0] = 1;
        let (window, first): (Dims, Dims) = ((2..=shape.rank()).collect(), [0][..].into());
        let gather = GatherAxes {
            index_vector_dim: 2,
            slice_sizes,
            offset_dims: window.clone(),
            collapsed_slice_dims: first.clone(),
            start_index_map: first.clone(),
        };
        let frames = self.try_add(Op::Gather(Box::new(gather)), &[x, positions])?;
        if self.rng.bool() || self.shape(frames).count() > 3 * shape.count() {
            return Some(frames);
        }
        let axes = Box::new(ScatterAxes {
            index_vector_dim: 2,
            update_window_dims: window,
            inserted_window_dims: first.clone(),
            scatter_dims_to_operand_dims: first,
        });
        let combiner = self.rng.bool().then_some(BinaryOp::Add);
        let updates = self.fresh(&self.shape(frames));
        self.try_add(Op::Scatter { axes, combiner }, &[x, positions, updates])
    }
}

//! Where the matrices of a product's operands are.

use bytemuck::cast_slice;
use ndarray::{ArrayView2, ShapeBuilder};
use rexla_kernels::number::Number;
use rexla_tensor::Layout;

#[derive(Debug)]
pub enum Operand {
    Matrices(Matrices),
    Gathered(Layout),
}

/// A batch of matrices in one buffer.
#[derive(Debug)]
pub struct Matrices {
    batch: Layout,
    pub matrix: Layout,
}

impl Matrices {
    pub fn new(layout: &Layout) -> Self {
        let rank = layout.dims.len();
        let mut matrix = layout.select_axes(rank - 2..rank);
        // An axis of one element is contiguous whatever its stride.
        for (stride, _) in
            matrix.strides.iter_mut().zip(&matrix.dims).filter(|(_, size)| **size == 1)
        {
            *stride = 1;
        }
        Self { batch: layout.select_axes(0..rank - 2), matrix }
    }

    pub fn transposed(self) -> Self {
        Self { matrix: self.matrix.select_axes([1, 0]), ..self }
    }

    #[inline]
    pub fn get<'a, T: Number>(&self, data: &'a [u8], index: usize) -> ArrayView2<'a, T> {
        let (offset, data) = (self.batch.offset_of(index), cast_slice(data));
        if let ([rows, columns], &[down @ (0..), across @ (0..)]) =
            (&*self.matrix.dims, &*self.matrix.strides)
        {
            let shape = (*rows, *columns).strides((down as usize, across as usize));
            return ArrayView2::from_shape(shape, &data[offset..])
                .expect("a layout stays inside its buffer");
        }
        Layout { offset, ..self.matrix.clone() }
            .view(data)
            .into_dimensionality()
            .expect("a matrix has two axes")
    }
}

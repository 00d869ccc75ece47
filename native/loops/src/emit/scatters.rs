//! The stores of a scatter. Two updates may meet, so they are made in order. Their positions and
//! values can still be computed in lanes, and then taken one by one from scratch memory.

use super::emitter::{Emitter, Place};
use crate::nest::{Array, Start, Store};
use rexla_elementwise::{self as elementwise, Element};
use rexla_hlo::{BinaryOp, Op};
use rexla_tensor::{DType, Scalar};
use rexla_vector::{Access, Bounds, Cell, Index, Width};
use smallvec::smallvec;

impl Emitter<'_> {
    pub fn scatter(&mut self, store: &Store, element: &Element, combiner: Option<BinaryOp>) {
        let (Array { dtype, count }, place) =
            (self.nest.arrays[store.array], self.place(store.array));
        let fits = self.is_in_range();
        let Some(lanes) = self.lanes.filter(|lanes| self.nest.ordered.contains(lanes.axis)) else {
            let access = self.access(place, dtype, &store.index);
            return self.update(fits, &access, element, combiner);
        };

        let Place { buffer, offset } = self.place(self.nest.arrays.len());
        let staged = [(0, 4), (4, 4), (8, dtype.width())].map(|(before, width)| Access {
            lanes: lanes.count,
            stride: width as isize,
            ..Access::at(
                buffer,
                (offset + self.schedule.staging + before * self.schedule.step) as isize,
            )
        });
        let (mask, position) =
            (fits.settled(self.builder).values[0], self.number(&store.index, Width::Bits32));
        self.builder.store(Cell::Bits32, &staged[0], mask, false);
        self.builder.store(Cell::Bits32, &staged[1], position, false);
        elementwise::store(self.builder, element, &staged[2], false);

        let lane = self.builder.begin_loop(Bounds::Fixed(0..lanes.count), 1);
        let [mask, position, element] = staged.map(|all| Access {
            counters: smallvec![(lane, all.stride)],
            ..Access::at(buffer, all.offset)
        });
        let fits = Element {
            dtype: DType::Pred,
            values: smallvec![self.builder.load(Cell::Bits32, &mask)],
        };
        let value = self.builder.load(Cell::Bits32, &position);
        let access = Access {
            indices: smallvec![Index {
                value,
                last: count as u32 - 1,
                stride: dtype.width() as isize
            }],
            ..Access::at(place.buffer, place.offset as isize)
        };
        let element = elementwise::load(self.builder, dtype, &element);
        self.update(fits, &access, &element, combiner);
        self.builder.end_loop();
    }

    fn is_in_range(&mut self) -> Element {
        let mut fits = elementwise::scalar(self.builder, DType::Pred, Scalar::Int(1));
        for &start in &self.nest.scattered {
            let Start { node, last } = self.nest.starts[start];
            // As unsigned, a negative start is a huge one.
            let start = self.value(node);
            let unsigned = if start.dtype.width() == 8 { DType::U64 } else { DType::U32 };
            let start = elementwise::apply(self.builder, &Op::Convert(unsigned), &[start]);
            let is_inside = self.with_constant(BinaryOp::LessEqual, start, last);
            fits = elementwise::apply(self.builder, &Op::Binary(BinaryOp::And), &[fits, is_inside]);
        }
        fits
    }

    fn update(
        &mut self,
        fits: Element,
        access: &Access,
        element: &Element,
        combiner: Option<BinaryOp>,
    ) {
        self.branch(fits, |emitter, holds| {
            if holds {
                let mut new = element.clone();
                if let Some(op) = combiner {
                    let old = elementwise::load(emitter.builder, element.dtype, access);
                    new = elementwise::apply(emitter.builder, &Op::Binary(op), &[old, new]);
                }
                elementwise::store(emitter.builder, &new, access, false);
            }
        });
    }
}

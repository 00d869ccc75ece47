//! The stores of a scatter. Two updates may meet, so they are made in order. Their positions and
//! values can still be computed in lanes, and then taken one by one from scratch memory.

use super::emitter::{Base, Emitter};
use crate::nest::{Array, Start, Store};
use rexla_elementwise::{self as elementwise, Element};
use rexla_hlo::{BinaryOp, Op};
use rexla_tensor::{DType, Scalar};
use rexla_vector::{Access, Bounds, Cell, Index, Operation, Width};
use smallvec::smallvec;

const MOST_TOGETHER: usize = 8;

impl Emitter<'_> {
    pub fn scatter(&mut self, store: &Store, element: &Element, combiner: Option<BinaryOp>) {
        let (dtype, place) = (self.nest.arrays[store.array].dtype, self.place(store.array));
        let fits = self.is_in_range();
        let Some(lanes) = self.lanes.filter(|lanes| self.nest.ordered.contains(lanes.axis)) else {
            let access = self.access(place, dtype, &store.index);
            return self.update(fits, &access, element, combiner);
        };

        let Base { buffer, offset } = self.place(self.nest.arrays.len());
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

        // Updates are seldom dropped, so all the lanes are tested at once.
        let (mut all_fit, mut left) = (mask, lanes.count);
        if !lanes.count.is_power_of_two() || self.builder.lanes(mask) != lanes.count {
            return self.update_lanes(&staged, store, combiner, true);
        }
        while left > 1 {
            left /= 2;
            let upper = self.builder.upper_half(all_fit, left);
            all_fit = self.builder.apply(Operation::And, &[all_fit, upper]);
        }
        let all_fit = Element { dtype: DType::Pred, values: smallvec![all_fit] };
        self.branch(all_fit, |emitter, holds| {
            emitter.update_lanes(&staged, store, combiner, !holds)
        });
    }

    /// Takes the `staged` masks, positions and elements in order.
    fn update_lanes(
        &mut self,
        staged: &[Access; 3],
        store: &Store,
        combiner: Option<BinaryOp>,
        may_drop: bool,
    ) {
        let (Array { dtype, count }, place) =
            (self.nest.arrays[store.array], self.place(store.array));
        // Several positions are read before the first update. A load that follows a store may have to
        // wait until that store's address is known, which would chain each lane to the last.
        let lanes = staged[0].lanes;
        let together = if may_drop { 1 } else { lanes.min(MOST_TOGETHER) };
        let first = self.builder.begin_loop(Bounds::Fixed(0..lanes - together + 1), together);
        let [mask, position, element] = staged.each_ref().map(|all| {
            move |lane: usize| Access {
                counters: smallvec![(first, all.stride)],
                ..Access::at(all.buffer, all.offset + lane as isize * all.stride)
            }
        });
        let positions: Vec<_> =
            (0..together).map(|lane| self.builder.load(Cell::Bits32, &position(lane))).collect();
        for (lane, value) in positions.into_iter().enumerate() {
            let fits = match may_drop {
                true => Element {
                    dtype: DType::Pred,
                    values: smallvec![self.builder.load(Cell::Bits32, &mask(lane))],
                },
                false => elementwise::scalar(self.builder, DType::Pred, Scalar::Int(1)),
            };
            let access = Access {
                indices: smallvec![Index {
                    value,
                    last: count as u32 - 1,
                    stride: dtype.width() as isize
                }],
                ..Access::at(place.buffer, place.offset as isize)
            };
            let element = elementwise::load(self.builder, dtype, &element(lane));
            self.update(fits, &access, &element, combiner);
        }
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
        let is_certain = fits
            .values
            .iter()
            .all(|&mask| self.builder.known(mask) == Some(Width::Bits32.all_ones()));
        let write = |emitter: &mut Self, holds: bool| {
            if holds {
                let mut new = element.clone();
                if let Some(op) = combiner {
                    let old = elementwise::load(emitter.builder, element.dtype, access);
                    new = elementwise::apply(emitter.builder, &Op::Binary(op), &[old, new]);
                }
                elementwise::store(emitter.builder, &new, access, false);
            }
        };
        if is_certain { write(self, true) } else { self.branch(fits, write) }
    }
}

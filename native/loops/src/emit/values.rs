//! Writes the value of a node, and the addresses that it is read from.

use super::emitter::{Base, Emitter, Fact, Held};
use crate::affine::{Affine, Axis, Variable};
use crate::nest::{Array, Kind, Start};
use crate::reduction::ROWS_AT_ONCE;
use rexla_elementwise::{self as elementwise, Element};
use rexla_hlo::{BinaryOp, Op};
use rexla_tensor::{Class, DType, Scalar};
use rexla_vector::{Access, Index, Operation, Value, Width};
use smallvec::{SmallVec, smallvec};

impl Emitter<'_> {
    /// A chain can be longer than a scheduler's stack is deep, so operands are written first, in a loop.
    pub fn value(&mut self, node: usize) -> Element {
        let mut waiting: SmallVec<[usize; 16]> = smallvec![node];
        while let Some(&next) = waiting.last() {
            let operands = match &self.nest.nodes[next].kind {
                _ if self.is_kept[next] => smallvec![],
                Kind::Apply(..) | Kind::Load { .. } => self.nest.operands(next),
                &Kind::Choose { ref index, limit, below, otherwise } => {
                    let side = |is_below| if is_below { below } else { otherwise };
                    self.settled(index, limit).map(side).into_iter().collect()
                }
                _ => smallvec![],
            };
            match operands.into_iter().find(|&operand| self.values[operand].is_none()) {
                _ if self.values[next].is_some() => _ = waiting.pop(),
                Some(operand) => waiting.push(operand),
                None => {
                    self.values[next] = Some(self.new_value(next));
                    self.facts.push(Fact::Value(next));
                }
            }
        }
        self.values[node].clone().expect("it has been written")
    }

    fn new_value(&mut self, node: usize) -> Element {
        let dtype = self.nest.nodes[node].dtype;
        match &self.nest.nodes[node].kind {
            _ if self.is_kept[node] => {
                let access = self.scratch_access(node);
                elementwise::load(self.builder, dtype, &access)
            }
            Kind::Constant(literal) => elementwise::constant(self.builder, dtype, literal.bytes()),
            Kind::Iota(index) => {
                let width = if dtype.width() == 8 { Width::Bits64 } else { Width::Bits32 };
                Element { dtype, values: smallvec![self.number(index, width)] }
            }
            Kind::Load { array, index } => self.load(*array, index),
            Kind::Apply(op, operands) => {
                let operands: SmallVec<[Element; 3]> =
                    operands.iter().map(|&x| self.value(x)).collect();
                elementwise::apply(self.builder, op, &operands)
            }
            &Kind::Choose { ref index, limit, below, otherwise } => {
                match self.settled(index, limit) {
                    Some(is_below) => self.value(if is_below { below } else { otherwise }),
                    None => self.tested(index, limit, [below, otherwise]),
                }
            }
            &Kind::Accumulator { reduction, number } => {
                self.accumulated[reduction].as_ref().expect("the reduction has run")[number].clone()
            }
        }
    }

    /// Computes both sides, and selects.
    fn tested(&mut self, index: &Affine, limit: isize, sides: [usize; 2]) -> Element {
        let mut excess = index.clone();
        excess.constant -= limit;
        let excess = self.number(&excess, Width::Bits32);
        let mask = self.builder.apply(Operation::ShiftRightSigned(31), &[excess]);
        let is_varying = usize::from(self.varies_by_lane(index));
        self.varying_tests += is_varying;
        let [below, otherwise] = sides.map(|side| self.value(side));
        self.varying_tests -= is_varying;
        let test = Element { dtype: DType::Pred, values: smallvec![mask] };
        elementwise::apply(self.builder, &Op::Select, &[test, below, otherwise])
    }

    fn varies_by_lane(&self, index: &Affine) -> bool {
        self.lanes.is_some_and(|lanes| {
            let mut starts = index.starts().map(|(start, _)| self.nest.starts[start].node);
            index.coefficient(lanes.axis) != 0
                || starts.any(|node| self.nest.nodes[node].axes.contains(lanes.axis))
        })
    }

    fn load(&mut self, array: usize, index: &Affine) -> Element {
        if let Held::Scalar(Some(element)) = &self.arrays[array] {
            return element.clone();
        }
        let Array { dtype, count } = self.nest.arrays[array];
        let [least, greatest] = self.extremes(index);
        let access = match least >= 0 && greatest < count as i128 {
            true => self.access(self.place(array), dtype, index),
            false => self.clamped_access(array, index),
        };
        self.prefetch(array, index, &access);
        elementwise::load(self.builder, dtype, &access)
    }

    /// In padding an index is outside its array, and any element will do. If a test is the same in
    /// all lanes, they are moved into the array together, and stay a plain load.
    fn clamped_access(&mut self, array: usize, index: &Affine) -> Access {
        let Array { dtype, count } = self.nest.arrays[array];
        let mut along = Affine::default();
        if let Some(lanes) = self.lanes.filter(|_| self.varying_tests == 0) {
            along.add_term(Variable::Axis(lanes.axis), index.coefficient(lanes.axis));
        }
        let [least, greatest] = self.extremes(&along);
        along.constant = -least as isize;
        let mut span = (greatest - least) as usize;
        if span >= count {
            (along, span) = (Affine::default(), 0);
        }
        let value = self.number(&(along.clone() * -1 + index), Width::Bits32);
        let mut access = self.access(self.place(array), dtype, &along);
        access.indices.push(Index {
            value,
            last: (count - 1 - span) as u32,
            stride: dtype.width() as isize,
        });
        access
    }

    pub fn access(&mut self, place: Base, dtype: DType, index: &Affine) -> Access {
        let width = dtype.width() as isize;
        let mut access = Access::at(place.buffer, place.offset as isize + index.constant * width);
        for (axis, coefficient) in index.axes() {
            let binding = self.bindings[axis.0].expect("the axis is open");
            access.offset += binding.first as isize * coefficient * width;
            access.counters.extend(binding.counter.map(|counter| (counter, coefficient * width)));
        }
        for (start, coefficient) in index.starts() {
            let (value, last) = (self.start(start), self.nest.starts[start].last as u32);
            access.indices.push(Index { value, last, stride: coefficient * width });
        }
        if let Some(lanes) = self.lanes {
            (access.lanes, access.stride) = (lanes.count, index.coefficient(lanes.axis) * width);
        }
        access
    }

    /// A kept node has its reduced axes in order, and then the lanes that are open around those.
    pub fn scratch_access(&mut self, node: usize) -> Access {
        let kept =
            self.schedule.passes.kept.iter().find(|kept| kept.node == node).expect("it is kept");
        let (dtype, mut index) = (self.nest.nodes[node].dtype, Affine::default());
        let has_outer_lanes = self.lanes.is_some_and(|lanes| !kept.axes.contains(lanes.axis));
        let mut stride = if has_outer_lanes { kept.lanes } else { 1 };
        for axis in self.nest.in_order(kept.axes).rev() {
            index.add_term(Variable::Axis(axis), stride as isize);
            stride *= self.nest.size(axis);
        }
        let Base { buffer, offset } = self.place(self.nest.arrays.len());
        let mut access = self.access(Base { buffer, offset: offset + kept.offset }, dtype, &index);
        if has_outer_lanes {
            access.stride = dtype.width() as isize;
        }
        access
    }

    /// An index as integers, summed from the outermost loop in, so that most of it is hoisted.
    pub fn number(&mut self, index: &Affine, width: Width) -> Value {
        let (mut constant, mut terms) = (index.constant, SmallVec::<[_; 4]>::new());
        if let Some(lanes) =
            self.lanes.filter(|lanes| lanes.count > 1 && index.coefficient(lanes.axis) != 0)
        {
            terms.push((
                self.builder.lane_numbers(width, lanes.count),
                index.coefficient(lanes.axis),
            ));
        }
        let lane_terms = terms.len();
        for axis in self.nest.in_order(index.axes().map(|(axis, _)| axis).collect()) {
            let (binding, coefficient) =
                (self.bindings[axis.0].expect("the axis is open"), index.coefficient(axis));
            constant = constant.wrapping_add(coefficient.wrapping_mul(binding.first as isize));
            terms.extend(
                binding.counter.map(|counter| (self.builder.count(width, counter), coefficient)),
            );
        }
        terms.rotate_left(lane_terms);
        for (start, coefficient) in index.starts() {
            let last = self.builder.constant(Width::Bits32, self.nest.starts[start].last as u64);
            let value = self.start(start);
            let value = self.builder.apply(Operation::MinUnsigned, &[value, last]);
            let is_wide = width == Width::Bits64;
            terms.push((
                if is_wide { self.builder.apply(Operation::ZeroExtend, &[value]) } else { value },
                coefficient,
            ));
        }

        let mut sum = (constant != 0 || terms.is_empty())
            .then(|| self.builder.constant(width, constant as u64));
        for (mut term, coefficient) in terms {
            if coefficient != 1 {
                let factor = self.builder.constant(width, coefficient as u64);
                term = self.builder.apply(Operation::Multiply, &[term, factor]);
            }
            sum = Some(sum.map_or(term, |sum| self.builder.apply(Operation::Add, &[sum, term])));
        }
        sum.expect("there is a constant or a term")
    }

    /// A start in unsigned 32-bit lanes. Whatever uses it still clamps it from above.
    fn start(&mut self, start: usize) -> Value {
        let Start { node, last } = self.nest.starts[start];
        let mut element = self.value(node);
        if element.dtype.class() == Class::Signed {
            element = self.with_constant(BinaryOp::Max, element, 0);
        }
        if element.dtype.width() == 8 {
            element = self.with_constant(BinaryOp::Min, element, last);
        }
        elementwise::apply(self.builder, &Op::Convert(DType::U32), &[element]).values[0]
    }

    pub fn with_constant(&mut self, op: BinaryOp, element: Element, constant: usize) -> Element {
        let constant =
            elementwise::scalar(self.builder, element.dtype, Scalar::Int(constant as i128));
        elementwise::apply(self.builder, &Op::Binary(op), &[element, constant])
    }

    /// Asks for what a loop will read some iterations on, from an array too large to be cached.
    fn prefetch(&mut self, array: usize, index: &Affine, access: &Access) {
        const SMALLEST_PREFETCHED: usize = 1 << 18;
        const AHEAD: isize = 2048;
        const FEW_STREAMS: usize = 2;
        let (dtype, Some(lanes)) = (self.nest.arrays[array].dtype, self.lanes) else {
            return;
        };
        let is_looping = |axis: Axis| self.bindings[axis.0].is_some_and(|at| at.counter.is_some());
        // A short row is part of a longer stream if the next row follows it.
        let row = self.nest.size(lanes.axis) as isize;
        let is_followed = index.axes().any(|(axis, step)| step == row && is_looping(axis));
        let is_stream =
            index.coefficient(lanes.axis) == 1 && (is_looping(lanes.axis) || is_followed);
        // Sums of columns go along a few rows at once, and then along the next few.
        let down = self
            .nest
            .in_order(self.open)
            .next_back()
            .filter(|&axis| axis != lanes.axis && self.nest.part.is_some());
        let below = down.map_or(0, |axis| {
            ROWS_AT_ONCE as isize * index.coefficient(axis) * dtype.width() as isize
        });
        let is_large = |array: &&Array| array.bytes() >= SMALLEST_PREFETCHED;
        // The processor's own prefetching does better with several long streams. What a task reads of a
        // row of bytes is short.
        let streams = self.nest.arrays[..self.nest.inputs].iter().filter(is_large).count();
        let is_foreseen =
            streams > FEW_STREAMS || below >= ROWS_AT_ONCE as isize * AHEAD && dtype.width() > 1;
        let (ahead, is_fed) = (below.max(AHEAD), self.nest.is_fed && array + 1 == self.nest.inputs);
        if is_stream
            && is_large(&&self.nest.arrays[array])
            && !is_foreseen
            && !is_fed
            && access.indices.is_empty()
            && self.schedule.target.register_bytes().is_some()
        {
            for line in (0..access.lanes * dtype.width()).step_by(64) {
                self.builder.prefetch(&Access {
                    offset: access.offset + ahead + line as isize,
                    ..access.clone()
                });
            }
        }
    }
}

//! Writes a whole nest: the loops around its stores, and the stores.

use super::emitter::{Base, Emitter, Fact, Held, Stretch};
use super::loops::Walk;
use crate::affine::{Axes, Axis};
use crate::nest::{Array, Kind, Nest, Writing};
use crate::schedule::Schedule;
use rexla_elementwise::{self as elementwise, Element};
use rexla_hlo::{BinaryOp, Op};
use rexla_kernels::simd::CACHE_LINE;
use rexla_tensor::{Class, Scalar};
use rexla_vector::{Buffer, Builder, Program};

/// An output this large would only push other data out of the caches.
const SMALLEST_STREAMED: usize = 8 << 20;
/// From this many elements on, a power is worth a copy of the loops for each cheap exponent.
const WORTH_SPECIALISING: usize = 1024;

/// The program's buffers are the nest's arrays and then its scratch memory. Its given ranges are
/// those of the stretches.
pub fn program(nest: &Nest, schedule: &Schedule) -> (Program, Vec<Stretch>) {
    let mut builder = Builder::new(nest.inputs, nest.arrays.len() - nest.inputs + 1);
    let mut arrays: Vec<Held> = (0..=nest.arrays.len())
        .map(|at| Held::Memory(Base { buffer: Buffer(at), offset: 0 }))
        .collect();
    let mut emitter = Emitter::new(nest, schedule, &mut builder, &mut arrays);
    emitter.given = schedule.given.iter().copied().collect();
    emitter.nest();
    let stretches = emitter.stretches;
    (builder.finish(), stretches)
}

/// Adds all of a nest to a larger program. `arrays` are its inputs, its outputs and its
/// scratch memory. It can have neither a matmul nor parts.
pub fn inline(nest: &Nest, schedule: &Schedule, builder: &mut Builder, arrays: &mut [Held]) {
    assert!(nest.cut.is_none() && !nest.has_parts());
    Emitter::new(nest, schedule, builder, arrays).stores((0..nest.stores.len()).collect());
}

impl Emitter<'_> {
    fn nest(&mut self) {
        let is_scalar = |&node: &usize| {
            let node = &self.nest.nodes[node];
            node.axes == Axes::NONE
                && node.dtype.class() == Class::Float
                && !matches!(node.kind, Kind::Constant(_))
        };
        let exponent = self.nest.nodes.iter().find_map(|node| match &node.kind {
            Kind::Apply(Op::Binary(BinaryOp::Power), operands)
                if self.nest.count(node.axes) >= WORTH_SPECIALISING =>
            {
                Some(operands[1]).filter(is_scalar)
            }
            _ => None,
        });
        match exponent {
            Some(node) => self.for_each_exponent(node, &elementwise::CHEAP_EXPONENTS),
            None => self.stores((0..self.nest.stores.len()).collect()),
        }
    }

    /// Tests a scalar exponent once, and not in each iteration.
    fn for_each_exponent(&mut self, node: usize, exponents: &[f64]) {
        let Some((&first, others)) = exponents.split_first() else {
            return self.stores((0..self.nest.stores.len()).collect());
        };
        self.run_reductions(&[node], &mut Vec::new());
        let exponent = self.value(node);
        let constant = elementwise::scalar(self.builder, exponent.dtype, Scalar::Float(first));
        let test = elementwise::apply(
            self.builder,
            &Op::Binary(BinaryOp::Equal),
            &[exponent.clone(), constant.clone()],
        );
        self.branch(test, |emitter, holds| match holds {
            true => {
                emitter.values[node] = Some(constant.clone());
                emitter.for_each_exponent(node, &[]);
                emitter.values[node] = Some(exponent.clone());
            }
            false => emitter.for_each_exponent(node, others),
        });
    }

    pub fn branch(&mut self, test: Element, mut write: impl FnMut(&mut Self, bool)) {
        let test = test.settled(self.builder).values[0];
        Builder::branch_within(
            self,
            |emitter| emitter.builder,
            test,
            |emitter, holds| {
                let known = emitter.facts.len();
                write(emitter, holds);
                emitter.forget(known, None);
            },
        );
    }

    /// Makes these stores for every point of the axes that are not open yet.
    fn stores(&mut self, mut stores: Vec<usize>) {
        let nest = self.nest;
        let roots: Vec<usize> = stores.iter().flat_map(|&store| self.roots(store)).collect();
        self.run_reductions(&roots, &mut stores);
        while let Some(&first) = stores.first() {
            let next_axis =
                |store: usize| nest.in_order(nest.stores[store].axes - self.open).next();
            let axis = next_axis(first);
            let alike: Vec<usize> =
                stores.extract_if(.., |&mut store| next_axis(store) == axis).collect();
            match axis {
                Some(axis) => self.stores_along(axis, &alike),
                None => self.stores_here(&alike),
            }
        }
    }

    fn stores_along(&mut self, axis: Axis, stores: &[usize]) {
        let scan =
            self.nest.reductions.iter().position(|own| own.is_scan && own.reduced.contains(axis));
        let fills_lanes = self.lanes.is_none() && self.schedule.vector.contains(axis);
        let step = fills_lanes.then_some(self.schedule.step);
        let may_repeat = fills_lanes
            && self.schedule.may_overlap
            && scan.is_none()
            && !self.given.contains(axis)
            && self.nest.stores.iter().all(|store| store.writing == Writing::Whole);
        let walk = Walk { axis, step, carried_lanes: self.lane_count(), may_cut: true, may_repeat };
        let initial = scan.and_then(|scan| self.initial(scan)).unwrap_or_default();
        self.walk(walk, initial, &mut |emitter, mut carried| {
            if let Some(scan) = scan {
                emitter.run_reductions(&emitter.nest.reductions[scan].operands, &mut Vec::new());
                carried = emitter.step(scan, &carried);
                emitter.accumulated[scan] = Some(carried.clone());
                emitter.facts.push(Fact::Accumulated(scan));
            }
            emitter.stores(stores.to_vec());
            carried
        });
    }

    fn stores_here(&mut self, stores: &[usize]) {
        // A scan of one element has no axis.
        let lone =
            self.nest.reductions.iter().position(|own| own.is_scan && own.reduced == Axes::NONE);
        if let Some(scan) = lone.filter(|&scan| self.open.includes(self.nest.reductions[scan].kept))
        {
            let initial = self.initial(scan).expect("a scan has initial values");
            self.accumulated[scan] = Some(self.step(scan, &initial));
            self.facts.push(Fact::Accumulated(scan));
        }
        stores.iter().for_each(|&store| self.store(store));
    }

    /// The nodes that a store needs.
    pub fn roots(&self, store: usize) -> Vec<usize> {
        let store = &self.nest.stores[store];
        let starts =
            store.index.starts().map(|(start, _)| start).chain(self.nest.scattered.iter().copied());
        starts.map(|start| self.nest.starts[start].node).chain([store.node]).collect()
    }

    pub fn store(&mut self, store: usize) {
        let store = &self.nest.stores[store];
        let (Array { dtype, count }, element) =
            (self.nest.arrays[store.array], self.value(store.node));
        if let Held::Scalar(held) = &mut self.arrays[store.array] {
            return *held = Some(element);
        }
        if let Writing::Scatter(combiner) = store.writing {
            return self.scatter(store, &element, combiner);
        }
        let access = self.access(self.place(store.array), dtype, &store.index);
        // Several streams that are a power of two apart wait for each other.
        let is_large = |array: &&Array| array.bytes() >= SMALLEST_STREAMED;
        let is_alone = self.nest.arrays[self.nest.inputs..].iter().filter(is_large).count() == 1;
        // A cache line that is streamed only in part costs several whole ones.
        let row = self.lanes.map_or(0, |lanes| self.nest.size(lanes.axis) * dtype.width());
        let is_streamed = store.writing == Writing::Whole
            && is_alone
            && (row.is_multiple_of(CACHE_LINE) || row >= 128 * CACHE_LINE)
            && count * dtype.width() >= SMALLEST_STREAMED
            && !self.nest.is_operand
            && self.schedule.tile.is_none()
            && self.nest.in_order(self.open).next_back() == self.lanes.map(|lanes| lanes.axis)
            && access.stride == dtype.width() as isize;
        elementwise::store(self.builder, &element, &access, is_streamed);
    }
}

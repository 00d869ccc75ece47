//! Runs the reductions whose kept axes are open. Those that do not wait for each other, and have
//! the same axes, share one pass.

use super::emitter::{Emitter, Fact};
use super::loops::Walk;
use crate::affine::{Axes, Axis};
use crate::nest::{Kind, Writing};
use crate::reduction::Order;
use rexla_elementwise::{self as elementwise, Element};
use rexla_tensor::DType;

/// Reductions that go through their elements together.
struct Pass {
    reductions: Vec<usize>,
    number: usize,
    reduced: Axes,
    /// The axis that fills lanes of the pass's own, and how many those are.
    lanes: Option<(Axis, usize)>,
    is_ordered: bool,
    /// The stores that are made on the way.
    riders: Vec<usize>,
}

impl Emitter<'_> {
    /// Runs what `roots` need and can have now. Takes from `stores` those that it makes as it goes.
    pub fn run_reductions(&mut self, roots: &[usize], stores: &mut Vec<usize>) {
        let mut ready = self.ready(roots);
        ready.sort_by_key(|&own| self.schedule.passes.of(self.nest, own));
        while let Some(&first) = ready.first() {
            let key = self.key(first);
            let reductions: Vec<usize> =
                ready.extract_if(.., |&mut own| self.key(own) == key).collect();
            let rides = |store: &mut usize| {
                let store = &self.nest.stores[*store];
                let is_waiting = |&own: &usize| {
                    self.schedule.passes.of(self.nest, own)
                        <= self.schedule.passes.depths[store.node]
                };
                self.schedule.passes.rides_with(self.nest, store, first)
                    && !ready.iter().any(is_waiting)
            };
            let riders = stores.extract_if(.., rides).collect();
            let is_ordered =
                reductions.iter().any(|&own| self.nest.reductions[own].order == Order::Lanes);
            self.run_pass(&Pass {
                reductions,
                number: key.0,
                reduced: key.1,
                lanes: key.2,
                is_ordered,
                riders,
            });
        }
    }

    fn ready(&self, roots: &[usize]) -> Vec<usize> {
        let (mut ready, mut unseen) = (Vec::new(), Vec::<usize>::new());
        if self.accumulated.iter().any(Option::is_none) {
            unseen.extend(roots);
        }
        let mut is_seen = vec![false; if unseen.is_empty() { 0 } else { self.nest.nodes.len() }];
        while let Some(node) = unseen.pop() {
            if std::mem::replace(&mut is_seen[node], true) || self.values[node].is_some() {
                continue;
            }
            match self.nest.nodes[node].kind {
                Kind::Accumulator { reduction, .. } if self.accumulated[reduction].is_some() => {
                    continue;
                }
                Kind::Accumulator { reduction, .. } => {
                    let own = &self.nest.reductions[reduction];
                    if !own.is_scan && self.open.includes(own.kept) && !ready.contains(&reduction) {
                        ready.push(reduction);
                    }
                }
                Kind::Choose { ref index, limit, below, otherwise } => {
                    if let Some(is_below) = self.settled(index, limit) {
                        unseen.push(if is_below { below } else { otherwise });
                        continue;
                    }
                }
                _ => {}
            }
            unseen.extend(self.nest.operands(node));
        }
        ready
    }

    /// Reductions with one key can share a pass.
    fn key(&self, reduction: usize) -> (usize, Axes, Option<(Axis, usize)>) {
        let own = &self.nest.reductions[reduction];
        let axis = match own.order {
            Order::Lanes => self.nest.lane_axis(own),
            Order::Free if self.lanes.is_none() => {
                self.nest.in_order(own.reduced & self.schedule.vector).next()
            }
            _ => None,
        };
        let most = self.schedule.accumulator_lanes(self.nest, own);
        let lanes = axis.map(|axis| (axis, most.min(self.nest.size(axis).next_power_of_two())));
        (self.schedule.passes.of(self.nest, reduction), own.reduced, lanes)
    }

    fn run_pass(&mut self, pass: &Pass) {
        assert!(pass.lanes.is_none() || self.lanes.is_none(), "the lanes are free for a sum");
        let mut carried = Vec::new();
        for &reduction in &pass.reductions {
            let initial = self.initial(reduction).filter(|_| pass.lanes.is_none());
            carried.extend(initial.unwrap_or_else(|| self.identity(reduction)));
        }
        let mut carried = self.accumulate(pass, carried);

        for &reduction in &pass.reductions {
            let own = &self.nest.reductions[reduction];
            let mut result: Vec<Element> = carried.drain(..own.operands.len()).collect();
            if let Some((_, lanes)) = pass.lanes {
                result = self.across_lanes(reduction, result, lanes);
                if let Some(initial) = self.initial(reduction) {
                    result = own.reducer.merge(self.builder, &initial, &result);
                }
            }
            self.accumulated[reduction] = Some(result);
            self.facts.push(Fact::Accumulated(reduction));
        }
        for node in self.to_keep(pass) {
            self.is_kept[node] = true;
            self.facts.push(Fact::Kept(node));
        }
    }

    /// Opens the reduced axes one by one, and takes a step inside the last.
    fn accumulate(&mut self, pass: &Pass, carried: Vec<Element>) -> Vec<Element> {
        let nest = self.nest;
        let to_keep = self.to_keep(pass);
        let operands = pass.reductions.iter().flat_map(|&own| &nest.reductions[own].operands);
        let stored = pass.riders.iter().flat_map(|&store| self.roots(store));
        let roots: Vec<usize> = operands.chain(&to_keep).copied().chain(stored).collect();
        self.run_reductions(&roots, &mut Vec::new());

        if let Some(axis) = nest.in_order(pass.reduced - self.open).next() {
            let step = pass.lanes.and_then(|(own, lanes)| (own == axis).then_some(lanes));
            let carried_lanes = match pass.lanes {
                Some((own, lanes)) if !self.open.contains(own) => lanes,
                _ => self.lane_count(),
            };
            let may_cut = step.is_none() || !pass.is_ordered;
            let walk = Walk { axis, step, carried_lanes, may_cut, may_repeat: false };
            return self
                .walk(walk, carried, &mut |emitter, carried| emitter.accumulate(pass, carried));
        }

        let mut next = Vec::new();
        for &reduction in &pass.reductions {
            next.extend(self.step(reduction, &carried[next.len()..]));
        }
        for node in to_keep {
            let (element, access) = (self.value(node), self.scratch_access(node));
            elementwise::store(self.builder, &element, &access, false);
        }
        pass.riders.iter().for_each(|&store| self.store(store));
        next
    }

    /// Takes its own accumulators from the start of `carried`.
    pub fn step(&mut self, reduction: usize, carried: &[Element]) -> Vec<Element> {
        let own = &self.nest.reductions[reduction];
        let elements: Vec<Element> = own.operands.iter().map(|&node| self.value(node)).collect();
        own.reducer.step(self.builder, &carried[..elements.len()], &elements)
    }

    fn to_keep(&self, pass: &Pass) -> Vec<usize> {
        let all = self.nest.reductions[pass.reductions[0]].kept | pass.reduced;
        let kept = self.schedule.passes.kept.iter().filter(|kept| {
            let fits = kept.axes == pass.reduced && self.nest.nodes[kept.node].axes == all;
            fits && kept.pass == pass.number && !self.is_kept[kept.node]
        });
        kept.map(|kept| kept.node).collect()
    }

    fn across_lanes(
        &mut self,
        reduction: usize,
        mut carried: Vec<Element>,
        mut lanes: usize,
    ) -> Vec<Element> {
        while lanes > 1 {
            lanes /= 2;
            let mut upper = carried.clone();
            for value in upper.iter_mut().flat_map(|element| &mut element.values) {
                if self.builder.lanes(*value) < 2 * lanes {
                    *value = self.builder.splat(*value, 2 * lanes);
                }
                *value = self.builder.upper_half(*value, lanes);
            }
            carried = self.nest.reductions[reduction].reducer.merge(self.builder, &carried, &upper);
        }
        for value in carried.iter_mut().flat_map(|element| &mut element.values) {
            *value = self.builder.splat(*value, 1);
        }
        carried
    }

    /// What it is given to start from, or what earlier calls have left in its output.
    pub fn initial(&mut self, reduction: usize) -> Option<Vec<Element>> {
        let nest = self.nest;
        let partial = nest.stores.iter().find(|store| {
            matches!(store.writing, Writing::Partial(_))
                && matches!(nest.nodes[store.node].kind, Kind::Accumulator { reduction: own, .. } if own == reduction)
        });
        let mut initial: Vec<Element> =
            nest.reductions[reduction].initial.iter().map(|&node| self.value(node)).collect();
        if let Some(store) = partial {
            let dtype = nest.arrays[store.array].dtype;
            let access = self.access(self.place(store.array), dtype, &store.index);
            initial.push(elementwise::load(self.builder, dtype, &access));
        }
        (!initial.is_empty())
            .then(|| initial.into_iter().map(|element| element.settled(self.builder)).collect())
    }

    fn identity(&mut self, reduction: usize) -> Vec<Element> {
        let own = &self.nest.reductions[reduction];
        let types: Vec<DType> =
            own.operands.iter().map(|&node| self.nest.nodes[node].dtype).collect();
        own.reducer.identity(self.builder, &types)
    }
}

//! Joins neighbouring axes that everything walks as one, which makes the inner loops long.

use super::parts::{Kind, Nest, Node};
use crate::affine::{Affine, Axes, Axis, Variable};

/// Rows this long fill the lanes by themselves, and a test of them is the same in every lane.
const LONG_ROW: usize = 32;

impl Nest {
    pub(super) fn merge_axes(&mut self, rigid: Axes) {
        for at in (1..self.order.len()).rev() {
            let (outer, inner) = (self.order[at - 1], self.order[at]);
            if !rigid.contains(outer) && !rigid.contains(inner) && self.can_merge(outer, inner) {
                self.count_tests_along(outer, inner);
                self.indices().for_each(|index| *index = index.without(outer));
                self.sets().for_each(|axes| *axes = *axes - Axes::of(outer));
                self.cut.iter_mut().for_each(|cut| cut.retain(|&axis| axis != outer));
                self.sizes[inner.0] *= self.size(outer);
                self.order.remove(at - 1);
            }
        }
    }

    fn can_merge(&mut self, outer: Axis, inner: Axis) -> bool {
        let size = self.size(inner) as isize;
        let is_cut_between =
            self.cut.iter().any(|cut| cut.contains(&outer) != cut.contains(&inner));
        let is_joined = |index: &Affine| {
            index.coefficient(inner).checked_mul(size) == Some(index.coefficient(outer))
        };
        let tests_rows = |node: &Node| matches!(&node.kind, Kind::Choose { index, .. } if counts_rows(index, outer, inner));
        !is_cut_between
            && self.size(outer).checked_mul(self.size(inner)).is_some()
            && self.sets().all(|axes| axes.contains(outer) == axes.contains(inner))
            && (self.size(inner) < LONG_ROW || !self.nodes.iter().any(tests_rows))
            && self.stores.iter().all(|store| is_joined(&store.index))
            && self.nodes.iter().all(|node| match &node.kind {
                Kind::Iota(index) | Kind::Load { index, .. } => is_joined(index),
                &Kind::Choose { ref index, limit, .. } => {
                    let [least, greatest] = self.extremes(index);
                    let reach = (least.abs().max(greatest.abs()) + (limit as i128).abs() + 1)
                        * size as i128;
                    is_joined(index) || counts_rows(index, outer, inner) && reach < 1 << 30
                }
                _ => true,
            })
    }

    /// Makes tests of rows count elements: with `n` to a row, `row < c` just if `n*row + column < n*c`.
    /// So padding an image leaves its channels in one loop with its pixels.
    fn count_tests_along(&mut self, outer: Axis, inner: Axis) {
        let size = self.size(inner) as isize;
        for node in &mut self.nodes {
            if let Kind::Choose { index, limit, .. } = &mut node.kind
                && counts_rows(index, outer, inner)
            {
                let direction = index.coefficient(outer);
                (*index, *limit) = (index.clone() * size, *limit * size);
                index.add_term(Variable::Axis(inner), direction);
                index.constant += if direction < 0 { size - 1 } else { 0 };
            }
        }
    }

    fn indices(&mut self) -> impl Iterator<Item = &mut Affine> {
        let read = self.nodes.iter_mut().filter_map(|node| match &mut node.kind {
            Kind::Iota(index) | Kind::Load { index, .. } | Kind::Choose { index, .. } => {
                Some(index)
            }
            _ => None,
        });
        read.chain(self.stores.iter_mut().map(|store| &mut store.index))
    }

    fn sets(&mut self) -> impl Iterator<Item = &mut Axes> {
        let nodes = self.nodes.iter_mut().map(|node| &mut node.axes);
        let stores = self.stores.iter_mut().map(|store| &mut store.axes);
        let loops = self.reductions.iter_mut().flat_map(|own| [&mut own.kept, &mut own.reduced]);
        nodes.chain(stores).chain(loops).chain([&mut self.ordered])
    }
}

fn counts_rows(index: &Affine, outer: Axis, inner: Axis) -> bool {
    index.coefficient(outer).abs() == 1 && index.coefficient(inner) == 0
}

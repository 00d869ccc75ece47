//! Joins neighbouring axes that everything walks as one, which makes the inner loops long.

use super::parts::{Kind, Nest};
use crate::affine::{Affine, Axes, Axis};

impl Nest {
    pub(super) fn merge_axes(&mut self, rigid: Axes) {
        for at in (1..self.order.len()).rev() {
            let (outer, inner) = (self.order[at - 1], self.order[at]);
            if !rigid.contains(outer) && !rigid.contains(inner) && self.can_merge(outer, inner) {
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
        !is_cut_between
            && self.size(outer).checked_mul(self.size(inner)).is_some()
            && self.sets().all(|axes| axes.contains(outer) == axes.contains(inner))
            && self.indices().all(|index| {
                index.coefficient(inner).checked_mul(size) == Some(index.coefficient(outer))
            })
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

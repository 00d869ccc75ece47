//! The operands of one run, from which each thread gets its readers.

use crate::multiplier::Multiplier;
use crate::operand::{Operand, Reader, Source, Supply};
use crate::plan::Plan;
use crate::shared_panels::SharedPanels;
use rexla_loops::Bound;
use rexla_tensor::OutOfMemory;

pub struct Supplier<'a> {
    operand: &'a Operand,
    inputs: &'a [&'a [u8]],
    nest: Option<Bound<'a>>,
}

impl<'a> Supplier<'a> {
    #[inline]
    pub fn new(operand: &'a Operand, inputs: &'a [&'a [u8]]) -> Self {
        let nest = match &operand.source {
            Source::Input(_) => None,
            Source::Computed(nest) => Some(nest.bind(inputs, &mut [])),
        };
        Self { operand, inputs, nest }
    }

    #[inline]
    pub fn reader(&self) -> Result<Reader<'_>, OutOfMemory> {
        let supply = match (&self.operand.source, &self.nest) {
            (&Source::Input(position), _) => Supply::Memory(self.inputs[position]),
            (_, nest) => Supply::Nest(nest.as_ref().expect("it has been bound").worker()?),
        };
        Ok(Reader { operand: self.operand, supply })
    }
}

pub struct Sources<'a> {
    plan: &'a Plan,
    suppliers: [Supplier<'a>; 2],
    panels: Option<SharedPanels>,
}

impl<'a> Sources<'a> {
    #[inline]
    pub fn new(plan: &'a Plan, inputs: &'a [&'a [u8]]) -> Self {
        let suppliers = [&plan.left, &plan.right].map(|own| Supplier::new(own, inputs));
        Self { plan, suppliers, panels: None }
    }

    /// For all later multipliers. The right operand is packed now, unless it has been.
    pub fn share_panels(&mut self, packed: Option<SharedPanels>) -> Result<(), OutOfMemory> {
        let pack = || SharedPanels::pack(self.plan, &self.suppliers[1], None);
        self.panels = Some(packed.map_or_else(pack, Ok)?);
        Ok(())
    }

    #[inline]
    pub fn multiplier(&self) -> Result<Multiplier<'_>, OutOfMemory> {
        let readers = [self.suppliers[0].reader()?, self.suppliers[1].reader()?];
        Ok(Multiplier::new(self.plan, readers, self.panels.as_ref()))
    }
}

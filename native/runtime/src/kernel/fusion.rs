//! The kernel of a loop fusion.

use super::movement::Movement;
use rexla_hlo::Computation;
use rexla_loops::{LoopKernel, Nest};
use rexla_tensor::Layout;
use rexla_vector::Target;

pub fn loops(body: &Computation) -> LoopKernel {
    LoopKernel::new(&Nest::new(body), Target::of_host())
}

/// A fusion that only transposes is copied block by block, through shuffles.
pub fn transposition(body: &Computation) -> Option<Movement> {
    let &[parameter] = body.parameters() else { return None };
    let (mut layout, mut last) = (Layout::dense(&body[parameter].array().dims), parameter);
    for (id, view) in body.instructions().filter(|&(id, _)| id != parameter) {
        let result = view.shape.as_array().filter(|_| *view.operands == [last])?;
        (layout, last) = (view.op.view_layout(&layout, result)?, id);
    }
    Movement::transposition(&layout, body[last].array())
}

//! The kernel of a fusion.

use super::movement::Movement;
use rexla_hlo::{Computation, Op};
use rexla_linalg::Product;
use rexla_loops::{LoopKernel, Nest};
use rexla_passes::operand_layout;
use rexla_tensor::Layout;
use rexla_vector::Target;

pub fn loops(body: &Computation) -> LoopKernel {
    LoopKernel::new(&Nest::new(body), Target::of_host())
}

/// With the positions of its two operands among the inputs.
pub fn matmul(body: &Computation) -> (Product, [usize; 2]) {
    let dot = body.instructions().find(|(_, instruction)| matches!(instruction.op, Op::Dot(_)));
    let (id, dot) = dot.expect("a matmul fusion has a dot");
    let [(left, lhs), (right, rhs)] = [0, 1].map(|side| operand_layout(body, id, side));
    let epilogue = LoopKernel::new(&Nest::new(body), Target::beside_precompiled());
    (Product::new(dot.array().dtype, &lhs, &rhs, epilogue), [left, right])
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

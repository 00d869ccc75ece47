//! A matmul reads its operands from memory, through the strides of whatever views lead to them.

use rexla_hlo::{Computation, Id, Op};
use rexla_tensor::Layout;
use smallvec::SmallVec;

/// More views than this are copied first.
const MOST_VIEWS: usize = 16;

/// An array in memory, and the views that make an operand of it, the first applied first.
#[derive(Debug)]
pub struct Operand {
    pub array: Id,
    pub views: SmallVec<[Id; 4]>,
}

impl Operand {
    /// The left operand can end in a reshape that strides cannot express, as it is read in order.
    pub fn new(graph: &Computation, dot: Id, side: usize) -> Self {
        let (mut array, mut views) = (graph[dot].operands[side], SmallVec::<[Id; 4]>::new());
        while graph[array].op.is_view() && views.len() < MOST_VIEWS {
            views.insert(0, array);
            array = graph[array].operands[0];
        }
        let mut layout = Layout::dense(&graph[array].array().dims);
        let mut at = 0;
        while let Some(&view) = views.get(at) {
            at += 1;
            match graph[view].op.view_layout(&layout, graph[view].array()) {
                Some(next) => layout = next,
                None if side == 0 && at == views.len() => {}
                None => {
                    (array, layout) = (view, Layout::dense(&graph[view].array().dims));
                    views.drain(..std::mem::take(&mut at));
                }
            }
        }
        Self { array, views }
    }
}

/// In a fusion's body: the parameter behind one operand of its dot, and where the elements are.
pub fn operand_layout(body: &Computation, dot: Id, side: usize) -> (usize, Layout) {
    let Operand { array, views } = Operand::new(body, dot, side);
    let Op::Parameter { index, .. } = body[array].op else { unreachable!("a matmul reads memory") };
    let layout = views.iter().fold(Layout::dense(&body[array].array().dims), |layout, &view| {
        body[view].op.view_layout(&layout, body[view].array()).unwrap_or(layout)
    });
    (index, layout)
}

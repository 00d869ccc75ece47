//! Computes small results of constants ahead, with the lowering that would compute them later.

use super::Simplifier;
use rexla_elementwise::{self as elementwise, Element};
use rexla_hlo::{Id, Op, Result};
use rexla_kernels::{movement::Strided, workspace};
use rexla_tensor::{ArrayShape, Layout, Literal, Scalar};
use rexla_vector::{Access, Buffer, Builder, Routine, Target};
use smallvec::SmallVec;

/// Larger results would cost compile time and memory, and gain little over a fused loop.
const MOST_ELEMENTS: usize = 1024;

impl Simplifier {
    pub(super) fn fold(&self, op: &Op, operands: &[Id]) -> Result<Option<Literal>> {
        // A broadcast or an iota is as cheap to read as its result, and smaller.
        let is_foldable =
            op.is_elementwise() || op.is_view() && !matches!(op, Op::Broadcast { .. });
        let literals = operands.iter().map(|&id| self.graph[id].literal());
        let literals: Option<SmallVec<[&Literal; 3]>> = literals.collect();
        let Some(literals) = literals.filter(|_| is_foldable) else { return Ok(None) };
        let shape = self.graph.infer(op, operands, &[])?;
        let Some(result) = shape.as_array().filter(|array| array.count() <= MOST_ELEMENTS) else {
            return Ok(None);
        };

        // Scalars stay scalars, so that rules and fusions can still see them.
        if op.is_view() && literals[0].shape().rank() == 0 {
            return Ok(None);
        }
        compute(op, &literals, result).map(Some)
    }
}

/// The small result of a canonical iota, view or elementwise op.
pub fn compute(op: &Op, operands: &[&Literal], result: &ArrayShape) -> Result<Literal> {
    Ok(match operands.last() {
        None => Literal::from_scalars(result.clone(), (0..).map(Scalar::Int))?,
        Some(source) if op.is_view() => {
            let layout = op.view_layout(&Layout::dense(&source.shape().dims), result);
            let layout = layout.expect("any view of a dense array has a layout");
            let layout = if result.rank() == 0 { layout.broadcast(&[1], &[]) } else { layout };
            let view = Strided::new(source.bytes(), &layout, result.dtype.width());
            Literal::new(result.clone(), |out| view.read(0, out))?
        }
        Some(_) => {
            let kernel = elementwise_kernel(op, operands, result);
            let inputs: SmallVec<[&[u8]; 3]> = operands.iter().map(|x| x.bytes()).collect();
            workspace::with(kernel.frame_bytes(), |frame| {
                Literal::new(result.clone(), |out| kernel.run(&inputs, &mut [out], &[], frame))
            })??
        }
    })
}

/// Takes all the elements as the lanes of one vector.
fn elementwise_kernel(op: &Op, operands: &[&Literal], result: &ArrayShape) -> Routine {
    let mut builder = Builder::new(operands.len(), 1);
    let whole = |buffer: usize, shape: &ArrayShape| Access {
        lanes: shape.count(),
        stride: shape.dtype.width() as isize,
        ..Access::at(Buffer(buffer), 0)
    };
    let load = |(buffer, x): (usize, &&Literal)| {
        elementwise::load(&mut builder, x.shape().dtype, &whole(buffer, x.shape()))
    };
    let elements: SmallVec<[Element; 3]> = operands.iter().enumerate().map(load).collect();
    let element = elementwise::apply(&mut builder, op, &elements);
    elementwise::store(&mut builder, &element, &whole(operands.len(), result), false);
    Routine::new(&builder.finish(), Target::Interpreter)
}

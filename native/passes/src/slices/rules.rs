//! From a part of a canonical op's result to the parts of its operands.

use super::part::{Part, Span};
use crate::rewrite::inverse;
use rexla_hlo::{Computation, Id, Op, Sort, limits, other_axes};
use rexla_loops::ReductionShape;
use rexla_tensor::Dims;

/// An op that gives the elements of a part, in order.
pub struct Narrowed {
    pub op: Op,
    /// What it takes of each operand, and under which dims.
    pub operands: Vec<(Part, Dims)>,
}

/// Whether it would otherwise compute all of its result.
pub fn is_costly(op: &Op) -> bool {
    matches!(
        op,
        Op::Dot(_)
            | Op::ScaledDot(_)
            | Op::Sort(_)
            | Op::Fft { .. }
            | Op::RealFft { .. }
            | Op::Scan { .. }
    )
}

pub fn narrow(graph: &Computation, id: Id, part: &Part) -> Option<Narrowed> {
    let (instruction, mut op) = (&graph[id], graph[id].op.clone());
    let result = instruction.shape.as_array().filter(|_| part.spans().len() <= limits::RANK)?;
    if op.is_elementwise() || matches!(op, Op::Reshape(_)) {
        let counts = part.each(|span| span.count);
        let op = if op.is_elementwise() { op } else { Op::Reshape(counts.clone()) };
        return Some(Narrowed {
            op,
            operands: vec![(part.clone(), counts); instruction.operands.len()],
        });
    }

    let mut axes = part.by_axis(&result.dims)?;
    let wholes = |position: usize| -> Vec<Part> {
        graph[instruction.operands[position]]
            .array()
            .dims
            .iter()
            .copied()
            .map(Part::whole)
            .collect()
    };
    let operands: Vec<Vec<Part>> = match &mut op {
        Op::Transpose(order) => vec![inverse(order).iter().map(|&to| axes[to].clone()).collect()],
        Op::Broadcast { dims, axes: places } => {
            *dims = axes.iter().map(Part::count).collect();
            let moved = |(whole, &to): (Part, &usize)| match whole.count() {
                1 => whole,
                _ => axes[to].clone(),
            };
            vec![wholes(0).into_iter().zip(&*places).map(moved).collect()]
        }
        Op::Dot(_) => {
            let (columns, rows) = (axes.pop()?, axes.pop()?);
            let inner = wholes(0).pop()?;
            vec![
                [&axes[..], &[rows, inner.clone()]].concat(),
                [axes, vec![inner, columns]].concat(),
            ]
        }
        Op::ScaledDot(_) => {
            axes.pop().filter(Part::is_whole)?;
            let rows = |position| [&axes[..], &wholes(position)[1..]].concat();
            [0, 1]
                .map(rows)
                .into_iter()
                .chain((2..instruction.operands.len()).map(wholes))
                .collect()
        }
        // Fewer columns, or fewer results of a sum in parts, could change its order.
        Op::Reduce { axes: reduced, .. } => {
            let (shape, mut all) = (ReductionShape::of(graph, id)?, wholes(0));
            for (kept, own) in other_axes(all.len(), reduced).into_iter().zip(axes) {
                (own.is_whole() || kept < reduced[0] && shape.part.is_none()).then_some(())?;
                all[kept] = own;
            }
            vec![all]
        }
        Op::ArgReduce(arg) => {
            axes.insert(arg.axis, wholes(0).remove(arg.axis));
            vec![axes]
        }
        Op::Scan { axis, .. } => vec![is_prefix(&axes[*axis]).then_some(axes)?],
        Op::Fft { .. } | Op::RealFft { .. } => {
            axes.pop().filter(Part::is_whole)?;
            axes.push(wholes(0).pop()?);
            vec![axes]
        }
        Op::Sort(Sort { keep, .. }) => {
            *keep = axes.pop().filter(is_prefix)?.count();
            axes.push(wholes(0).pop()?);
            vec![axes]
        }
        _ => return None,
    };
    let operand = |axes: Vec<Part>| (Part::joined(&axes), axes.iter().map(Part::count).collect());
    let operands: Vec<(Part, Dims)> = operands.into_iter().map(operand).collect();
    let fits = operands.iter().all(|(part, _)| part.spans().len() <= limits::RANK);
    fits.then_some(Narrowed { op, operands })
}

fn is_prefix(part: &Part) -> bool {
    matches!(part.spans(), [] | [Span { start: 0, stride: 1, .. }])
}

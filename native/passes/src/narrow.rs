//! Computes only the rows of a product that are used: a language model's first step scores every
//! position, and keeps the last.

use rexla_hlo::{Builder, Computation, Id, Op, Operands, Result};
use std::sync::Arc;

pub fn run(graph: &Computation) -> Result<Computation> {
    let mut uses = vec![0; graph.instructions().len()];
    let operands = graph.instructions().flat_map(|(_, instruction)| &instruction.operands);
    operands.for_each(|operand| uses[operand.index()] += 1);

    let (mut new, mut new_ids) = (Builder::new(graph.name()), Vec::<Id>::new());
    for (id, instruction) in graph.instructions() {
        let kept = sliced_product(graph, id, &uses).unwrap_or(id);
        let operands: Operands =
            graph[kept].operands.iter().map(|id| new_ids[id.index()]).collect();
        new.location.clone_from(&graph[kept].location);
        new_ids.push(if kept == id {
            let regions = instruction.regions.iter().map(|region| run(region).map(Arc::new));
            new.add_with_regions(
                instruction.op.clone(),
                &operands,
                regions.collect::<Result<_>>()?,
            )?
        } else {
            narrowed(&mut new, graph, [id, kept], &operands)?
        });
    }
    new.build(new_ids[graph.root().index()])
}

/// The product, without a batch, of which `id` takes whole rows and nothing else takes any.
fn sliced_product(graph: &Computation, id: Id, uses: &[usize]) -> Option<Id> {
    let Op::Slice { .. } = graph[id].op else { return None };
    let source = graph[id].operands[0];
    let is_reshaped = matches!(graph[source].op, Op::Reshape(_));
    let dot = if is_reshaped { graph[source].operands[0] } else { source };
    let (Op::Dot(_), &[_, columns]) = (&graph[dot].op, &*graph[dot].array().dims) else {
        return None;
    };
    let has_rows = |id: Id| graph[id].array().dims.last() == Some(&columns);
    let is_unshared = |id: Id| uses[id.index()] == 1;
    (has_rows(id) && has_rows(source) && is_unshared(source) && is_unshared(dot)).then_some(dot)
}

fn narrowed(
    new: &mut Builder,
    graph: &Computation,
    [slice, dot]: [Id; 2],
    factors: &[Id],
) -> Result<Id> {
    let Op::Slice { starts, mut limits, mut strides } = graph[slice].op.clone() else {
        unreachable!("it is a slice")
    };
    let (mut dims, result) =
        (graph[graph[slice].operands[0]].array().dims.clone(), graph[slice].array());
    let (last, inner) = (dims.len() - 1, new[factors[0]].array().dims[1]);
    (dims[last], limits[last], strides[last]) = (inner, inner, 1);

    let rows = new.add(Op::Reshape(dims), &factors[..1])?;
    let rows = new.add(Op::Slice { starts, limits, strides }, &[rows])?;
    let rows =
        new.add(Op::Reshape([result.count() / result.dims[last], inner][..].into()), &[rows])?;
    let product = new.add(graph[dot].op.clone(), &[rows, factors[1]])?;
    new.add(Op::Reshape(result.dims.clone()), &[product])
}

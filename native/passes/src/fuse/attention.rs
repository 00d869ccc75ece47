//! Joins two matmul fusions into an attention fusion, when the first gives only the left operand of
//! the second, and that is far larger than what either reads. Any scale, mask, bias or softmax is
//! already in the first one's epilogue, so their form does not matter.

use super::matmul::Operand;
use rexla_hlo::{Builder, Computation, Fusion, Id, Instruction, Op, Operands, Result};
use rexla_loops::Nest;
use std::sync::Arc;

/// Longer queries or values would not leave the keys in cache.
const WIDEST_HEAD: usize = 256;
/// With fewer, threads do better to share the keys.
const FEWEST_QUERIES: usize = 16;
/// Smaller scores stay in cache anyway.
const SMALLEST_SCORES: usize = 128 << 10;

/// Of a graph whose instructions have been grouped.
pub fn join(graph: Computation) -> Result<Computation> {
    let mut uses = vec![0; graph.instructions().len()];
    for operand in graph.instructions().flat_map(|(_, own)| &own.operands).chain([&graph.root()]) {
        uses[operand.index()] += 1;
    }
    // For each second matmul, the position of its scores among its operands.
    let mut positions: Vec<Option<usize>> = Vec::new();
    for (_, own) in graph.instructions() {
        let is_free =
            |&at: &usize| positions[first_matmul(&graph, own.operands[at]).index()].is_none();
        positions.push(scores_position(&graph, own, &uses).filter(is_free));
    }
    if positions.iter().all(Option::is_none) {
        return Ok(graph);
    }

    // Each instruction keeps its number. The first matmuls are then unused.
    let mut builder = Builder::new(graph.name());
    for ((_, own), position) in graph.instructions().zip(positions) {
        builder.location.clone_from(&own.location);
        match position {
            None => builder.add_with_regions(own.op.clone(), &own.operands, own.regions.clone())?,
            Some(position) => {
                let (body, operands) = joined(&graph, own, position)?;
                builder.add_with_regions(
                    Op::Fusion(Fusion::Attention),
                    &operands,
                    vec![Arc::new(body)],
                )?
            }
        };
    }
    builder.build(graph.root())
}

fn first_matmul(graph: &Computation, scores: Id) -> Id {
    super::facts::before_reshape(graph, scores)
}

/// The dot of a matmul fusion, with its body and its `[batch, m, k, n]`.
fn dot_of(fusion: &Instruction) -> Option<(&Computation, Id, [usize; 4])> {
    let body = fusion.regions.first().filter(|_| fusion.op == Op::Fusion(Fusion::Matmul))?;
    let (id, dot) = body.instructions().find(|(_, own)| matches!(own.op, Op::Dot(_)))?;
    let ([.., m, n], [.., k]) = (&*dot.array().dims, &*body[dot.operands[0]].array().dims) else {
        return None;
    };
    Some((body, id, [dot.array().count() / m / n, *m, *k, *n]))
}

fn scores_position(graph: &Computation, second: &Instruction, uses: &[usize]) -> Option<usize> {
    let (body, dot, [batch, queries, keys, width]) = dot_of(second)?;
    let bytes = body[body[dot].operands[0]].array().bytes();
    let is_narrow = |width: usize| (2..=WIDEST_HEAD.min(keys)).contains(&width);
    (is_narrow(width) && queries >= FEWEST_QUERIES && bytes >= SMALLEST_SCORES).then_some(())?;

    // The dot must read all of a parameter in order, and nothing else may read it.
    let left = Operand::new(body, dot, 0);
    let Op::Parameter { index, .. } = body[left.array].op else { return None };
    let readers =
        body.instructions().flat_map(|(_, own)| &own.operands).filter(|&&id| id == left.array);
    let is_whole = left.views.iter().all(|&view| matches!(body[view].op, Op::Reshape(_)));
    let (scores, first) = (second.operands[index], first_matmul(graph, second.operands[index]));
    (is_whole && readers.count() == 1 && uses[scores.index()] == 1 && uses[first.index()] == 1)
        .then_some(())?;

    let (first_body, _, [own_batch, rows, depth, columns]) = dot_of(&graph[first])?;
    let fits = [own_batch, rows, columns] == [batch, queries, keys] && is_narrow(depth);
    (fits && Nest::new(first_body).into_fed_operand().is_some()).then_some(index)
}

/// A body that holds both fusions, and its operands: the first one's, and then the second's others.
fn joined(
    graph: &Computation,
    second: &Instruction,
    position: usize,
) -> Result<(Computation, Vec<Id>)> {
    let (mut body, mut read) = (Builder::new("attention"), Vec::new());
    let mut add = |body: &mut Builder, fusion: &Instruction, scores: Option<Id>| {
        let mut operands = Operands::new();
        for (at, &operand) in fusion.operands.iter().enumerate() {
            body.location = None;
            operands.push(match scores.filter(|_| at == position) {
                Some(scores) => scores,
                None => {
                    read.push(operand);
                    body.parameter(read.len() - 1, graph[operand].shape.clone())?
                }
            });
        }
        body.location.clone_from(&fusion.location);
        body.add_with_regions(fusion.op.clone(), &operands, fusion.regions.clone())
    };
    let (scores, first) =
        (second.operands[position], first_matmul(graph, second.operands[position]));
    let mut weights = add(&mut body, &graph[first], None)?;
    if scores != first {
        weights = body.add(graph[scores].op.clone(), &[weights])?;
    }
    let root = add(&mut body, second, Some(weights))?;
    Ok((body.build(root)?, read))
}

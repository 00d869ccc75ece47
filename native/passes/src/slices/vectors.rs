//! Eigenvalues and singular values cost far less without their vectors.

use rexla_hlo::{Builder, Computation, Factorization, Id, Op, Result};

/// The factorisation that gives only the values, and their place among the whole one's results.
fn values_alone(op: &Op) -> Option<(Factorization, usize)> {
    match *op {
        Op::Factor(Factorization::Eigh { rising }) => {
            Some((Factorization::Eigenvalues { rising }, 0))
        }
        Op::Factor(Factorization::Svd { .. }) => Some((Factorization::SingularValues, 1)),
        _ => None,
    }
}

/// Nothing if all vectors are used.
pub fn drop_unused(graph: &Computation) -> Result<Option<Computation>> {
    let mut shorter: Vec<_> = graph.instructions().map(|(_, own)| values_alone(&own.op)).collect();
    shorter[graph.root().index()] = None;
    for (user, operand) in
        graph.instructions().flat_map(|(_, own)| own.operands.iter().map(move |id| (own, id)))
    {
        shorter[operand.index()].take_if(|&mut (_, place)| user.op != Op::GetTupleElement(place));
    }
    if shorter.iter().all(Option::is_none) {
        return Ok(None);
    }
    let mut builder = Builder::new(graph.name());
    let is_shortened = |id: &Id| shorter[id.index()].is_some();
    for (id, own) in graph.instructions() {
        let op = match shorter[id.index()] {
            Some((kind, _)) => Op::Factor(kind),
            None if own.operands.iter().any(is_shortened) => Op::GetTupleElement(0),
            None => own.op.clone(),
        };
        builder.location.clone_from(&own.location);
        builder.add_with_regions(op, &own.operands, own.regions.clone())?;
    }
    builder.build(graph.root()).map(Some)
}

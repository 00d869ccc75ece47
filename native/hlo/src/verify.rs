//! Checks a computation's invariants from scratch.

use crate::{Builder, Computation, Error, Result};

/// Checks, here and in every region, that operands precede their users, that each stored shape
/// is the one its rule gives, and that the parameters are numbered in order.
pub fn verify(computation: &Computation) -> Result<()> {
    let mut builder = Builder::new(computation.name());
    for (_, instruction) in computation.instructions() {
        instruction.regions.iter().try_for_each(|region| verify(region))?;
        builder.location.clone_from(&instruction.location);
        let (op, regions) = (instruction.op.clone(), instruction.regions.clone());
        let id = builder.add_with_regions(op, &instruction.operands, regions)?;
        if builder[id].shape != instruction.shape {
            let reason = format!("gives {}, but claims {}", builder[id].shape, instruction.shape);
            return Err(builder.refuse(instruction.op.name(), &instruction.operands, reason));
        }
    }
    let rebuilt = builder.build(computation.root())?;
    if rebuilt.parameters() != computation.parameters() {
        let reason = "its list of parameters is out of date".into();
        return Err(Error::Computation { name: computation.name().into(), reason });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Id, Op, UnaryOp};
    use rexla_tensor::{DType, Shape};

    fn negation() -> Computation {
        let mut builder = Builder::new("negation");
        let x = builder.parameter(0, Shape::array(DType::F32, &[2])).unwrap();
        let root = builder.add(Op::Unary(UnaryOp::Negate), &[x]).unwrap();
        builder.build(root).unwrap()
    }

    #[test]
    fn finds_a_wrong_shape() {
        let mut computation = negation();
        assert_eq!(verify(&computation), Ok(()));
        computation.instructions[1].shape = Shape::array(DType::F32, &[3]);
        let message = verify(&computation).unwrap_err().to_string();
        assert_eq!(message, "negate(f32[2]): gives f32[2], but claims f32[3]");
    }

    #[test]
    fn finds_a_cycle() {
        let mut computation = negation();
        computation.instructions[1].operands[0] = Id(1);
        assert!(verify(&computation).unwrap_err().to_string().contains("no instruction 1"));
    }
}

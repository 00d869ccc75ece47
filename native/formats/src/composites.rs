//! Ops that StableHLO lacks travel as composites: others run the decomposition, and Rexla knows
//! the op again by its name and attributes. Those are a stored format, so they cannot change.

use crate::error::Result;
use crate::module::{Attributes, Operation};
use crate::names;
use rexla_hlo::{ArgReduce, Factorization, Op, Sort, UnaryOp, Window};
use rexla_tensor::DType;

/// Nothing for an op that is not written as a composite.
pub fn describe(op: &Op) -> Option<(String, Attributes)> {
    let none = Attributes::default();
    let attributes = match *op {
        Op::Unary(op) if names::is_composite(op) => none,
        // StableHLO's does not saturate.
        Op::Convert(DType::F8E4M3FN) => none,
        Op::ArgReduce(arg) if arg.index_type == DType::S64 => {
            none.with("axis", arg.axis).with("last_tie_wins", arg.last_tie_wins)
        }
        Op::Sort(sort) => {
            none.with("axis", sort.axis).with("descending", sort.descending).with("keep", sort.keep)
        }
        Op::Windows(ref window) => none
            .with("dilations", &*window.dilations)
            .with("sizes", &*window.sizes)
            .with("strides", &*window.strides),
        Op::Factor(
            Factorization::Lu
            | Factorization::SingularValues
            | Factorization::Reflections
            | Factorization::ReflectedIdentity,
        ) => none,
        Op::Factor(Factorization::Qr { complete }) => none.with("complete", complete),
        Op::Factor(Factorization::Eigh { rising } | Factorization::Eigenvalues { rising }) => {
            none.with("rising", rising)
        }
        Op::Factor(Factorization::Svd { full }) => none.with("full", full),
        _ => return None,
    };
    Some((format!("rexla.{}", op.name()), attributes))
}

pub fn op(name: &str, composite: &Operation) -> Result<Option<Op>> {
    let Some(name) = name.strip_prefix("rexla.") else { return Ok(None) };
    let (flag, size, sizes) =
        (|name| composite.flag(name), |name| composite.size(name), |name| composite.sizes(name));
    Ok(Some(match name {
        "argmax" | "argmin" => Op::ArgReduce(ArgReduce {
            greatest: name == "argmax",
            last_tie_wins: flag("last_tie_wins")?,
            axis: size("axis")?,
            index_type: DType::S64,
        }),
        "sort" | "argsort" => Op::Sort(Sort {
            axis: size("axis")?,
            descending: flag("descending")?,
            keep: size("keep")?,
            positions: name == "argsort",
        }),
        "windows" => Op::Windows(Box::new(Window {
            sizes: sizes("sizes")?,
            strides: sizes("strides")?,
            dilations: sizes("dilations")?,
        })),
        "convert" => Op::Convert(DType::F8E4M3FN),
        "lu" => Op::Factor(Factorization::Lu),
        "qr" => Op::Factor(Factorization::Qr { complete: flag("complete")? }),
        "eigh" => Op::Factor(Factorization::Eigh { rising: flag("rising")? }),
        "svd" => Op::Factor(Factorization::Svd { full: flag("full")? }),
        "eigenvalues" => Op::Factor(Factorization::Eigenvalues { rising: flag("rising")? }),
        "singular_values" => Op::Factor(Factorization::SingularValues),
        "reflections" => Op::Factor(Factorization::Reflections),
        "reflected_identity" => Op::Factor(Factorization::ReflectedIdentity),
        _ => return Ok(UnaryOp::ALL.iter().find(|op| op.name() == name).map(|&op| Op::Unary(op))),
    }))
}

//! One op on its way in, with what every family of ops needs to know of it.

use super::Importer;
use super::frame::Scope;
use crate::error::{Error, Result};
use crate::module::{Operation, Type};
use crate::{hlo_text, names};
use rexla_compose::{Draft, Value};
use rexla_hlo::{Op, Unsupported};
use rexla_tensor::{DType, Dims, Literal, Scalar, Shape};

pub struct Site<'a, 's, 'm> {
    pub importer: &'s Importer<'m>,
    pub scope: &'s Scope<'a>,
    pub draft: &'a Draft,
    pub op: &'m Operation,
    pub operands: Vec<Value<'a>>,
}

/// The op's value, or nothing if the op belongs to another family.
pub type Imported<'a> = Result<Option<Value<'a>>>;

impl<'a, 's, 'm> Site<'a, 's, 'm> {
    pub fn new(
        importer: &'s Importer<'m>,
        scope: &'s Scope<'a>,
        op: &'m Operation,
    ) -> Result<Self> {
        let left = importer.ops_left.get().checked_sub(1);
        importer
            .ops_left
            .set(left.ok_or_else(|| op.error("the module grows past the limit on instructions"))?);
        let operands = op.operands.iter().map(|id| scope.values.get(id).copied());
        let operands =
            operands.collect::<Option<_>>().ok_or_else(|| op.error("an operand is not defined"))?;
        Ok(Self { importer, scope, draft: scope.draft, op, operands })
    }

    /// A value for each of the op's results.
    pub fn import(&self) -> Result<Vec<Value<'a>>> {
        let imported = self.value().and_then(|value| self.results(value));
        self.draft.take_failure();
        match imported {
            Err(error) if error.is_unsupported || self.importer.is_sketch.get() => {
                self.stand_in(&error.reason)
            }
            other => other,
        }
    }

    fn value(&self) -> Result<Value<'a>> {
        if let Some(value) = self.annotation() {
            return Ok(value);
        }
        let foreign = self
            .op
            .results
            .iter()
            .find_map(|(_, ty)| ty.foreign())
            .map(|name| format!("the type {name}"));
        let uses_foreign = self.op.operands.iter().any(|id| self.scope.foreign.contains(id));
        if let Some(what) = foreign.or(uses_foreign.then(|| "an operand's type".into())) {
            return Err(self.unsupported(format!("{what} is not supported")));
        }
        let families = [
            Self::elementwise,
            Self::movement,
            Self::indexing,
            Self::product,
            Self::applying,
            Self::control,
            Self::custom,
        ];
        let found = families.into_iter().find_map(|family| family(self).transpose());
        found.unwrap_or_else(|| Err(self.unsupported("this op is not supported")))
    }

    /// Ops that give their operands back, such as those that say where a value lives.
    fn annotation(&self) -> Option<Value<'a>> {
        let ops = [
            "copy",
            "optimization_barrier",
            "unrealized_conversion_cast",
            "sdy.sharding_constraint",
            "sdy.reshard",
        ];
        let calls = [
            "Sharding",
            "LayoutConstraint",
            "annotate_device_placement",
            "xla.sdy.FuncResultSharding",
        ];
        let is_call = *self.op.name == *"custom_call"
            && self.op.text("call_target_name").is_ok_and(|name| calls.contains(&name));
        (is_call || ops.contains(&&*self.op.name)).then(|| self.draft.pack(&self.operands))
    }

    fn results(&self, value: Value<'a>) -> Result<Vec<Value<'a>>> {
        let results = if self.op.results.len() == 1 { vec![value] } else { value.parts() };
        if let Some(error) = self.draft.take_failure() {
            let reason = match error {
                rexla_hlo::Error::Instruction { reason, .. } => reason,
                other => other.to_string(),
            };
            return Err(self.invalid(reason));
        }
        let declared: Vec<&Type> = self.op.results.iter().map(|(_, ty)| ty).collect();
        let given: Vec<Shape> = results.iter().map(|value| value.shape()).collect();
        self.importer
            .check(&declared, &given)
            .map_err(|reason| self.invalid(format!("is said to give {reason}")))?;
        Ok(results)
    }

    fn stand_in(&self, reason: &str) -> Result<Vec<Value<'a>>> {
        let types = || self.op.results.iter().map(|(_, ty)| ty);
        self.importer.is_sketch.set(self.importer.is_sketch.get() || types().any(Type::is_dynamic));
        let shape = match &*self.op.results {
            [(_, only)] => only.shape().clone(),
            _ => Shape::Tuple(types().map(|ty| ty.shape().clone()).collect()),
        };
        let reason = match self.op.line {
            0 => format!("{reason} (byte {})", self.op.offset),
            line => format!("{reason} (line {line})"),
        };
        let op = Op::Unsupported(Box::new(Unsupported { name: self.shown_name(), shape, reason }));
        let (captured, regions) = self.regions_as_declared()?;
        self.results(self.draft.add_with_regions(
            op,
            &[&*self.operands, &captured].concat(),
            regions,
        ))
    }

    fn shown_name(&self) -> String {
        let name = if self.importer.module.is_hlo {
            hlo_text::opcode(&self.op.name)
        } else {
            names::with_dialect(&self.op.name)
        };
        match self.op.text("call_target_name") {
            Ok(target) => format!("{name} @{}", crate::module::shortened(target)),
            Err(_) => name,
        }
    }

    pub fn invalid(&self, reason: impl std::fmt::Display) -> Box<Error> {
        let shapes = names::join(self.operands.iter().map(|value| value.shape()), ", ");
        self.op.error(format!("{}({shapes}): {reason}", self.shown_name()))
    }

    pub fn unsupported(&self, reason: impl Into<String>) -> Box<Error> {
        Box::new(Error { is_unsupported: true, ..*self.op.error(reason) })
    }

    /// The op's name, without the dialect for CHLO too.
    pub fn name(&self) -> &'m str {
        self.op.name.strip_prefix("chlo.").unwrap_or(&self.op.name)
    }

    pub fn take<const N: usize>(&self) -> Result<[Value<'a>; N]> {
        self.operands[..].try_into().map_err(|_| self.invalid(format!("expected {N} operands")))
    }

    /// The first `N` operands, when more may follow.
    pub fn leading<const N: usize>(&self) -> Result<[Value<'a>; N]> {
        self.operands
            .first_chunk()
            .copied()
            .ok_or_else(|| self.invalid(format!("expected {N} operands or more")))
    }

    pub fn add(&self, op: Op) -> Value<'a> {
        self.draft.add(op, &self.operands)
    }

    /// The declared shape of a result, looking into HLO's tuples.
    pub fn declared(&self, index: usize) -> Result<&'m rexla_tensor::ArrayShape> {
        let shapes = self.op.results.iter().flat_map(|(_, ty)| ty.shape().elements());
        shapes
            .into_iter()
            .nth(index)
            .and_then(Shape::as_array)
            .ok_or_else(|| self.invalid("expected an array as a result"))
    }

    pub fn declared_type(&self) -> Result<DType> {
        Ok(self.declared(0)?.dtype)
    }

    pub fn constant(&self, value: Value) -> Option<Literal> {
        self.draft.read(|graph| self.scope.constants.borrow_mut().value(graph, value.id))
    }

    pub fn known_integers(&self, value: Value) -> Result<Vec<i64>> {
        let literal = self
            .constant(value)
            .ok_or_else(|| self.unsupported("its sizes are known only at run time"))?;
        let integer = |x| if let Scalar::Int(x) = x { i64::try_from(x).ok() } else { None };
        literal
            .scalars()
            .map(integer)
            .collect::<Option<_>>()
            .ok_or_else(|| self.invalid("expected integer sizes"))
    }

    pub fn known_sizes(&self, value: Value) -> Result<Dims> {
        self.op.not_negative("the sizes", &self.known_integers(value)?)
    }

    /// The result's sizes: as declared, or if some are symbolic, as operand `position` gives them.
    pub fn result_dims(&self, position: usize) -> Result<Dims> {
        match (self.op.results.first(), self.operands.get(position)) {
            (Some((_, ty)), Some(&sizes)) if ty.is_dynamic() => self.known_sizes(sizes),
            _ => Ok(self.declared(0)?.dims.clone()),
        }
    }
}

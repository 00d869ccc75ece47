//! One op on its way in, with what every family of ops needs to know of it.

use super::frame::Scope;
use super::importer::Importer;
use crate::error::{Error, Result};
use crate::module::{Operation, Type};
use crate::{hlo_text, names};
use rexla_compose::{Draft, Value};
use rexla_hlo::{Op, Unsupported};
use rexla_tensor::{DType, Dims, Literal, Scalar, Shape};
use smallvec::SmallVec;

pub struct Site<'a, 's, 'm> {
    pub importer: &'s Importer<'m>,
    pub scope: &'s Scope<'a>,
    pub draft: &'a Draft,
    pub op: &'m Operation,
    /// These are the op's own, unless it is being imported as another.
    pub name: &'s str,
    pub operands: Vec<Value<'a>>,
    pub results: SmallVec<[Type; 1]>,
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
        let results = op.results.iter().map(|(_, ty)| ty.clone()).collect();
        Ok(Self { importer, scope, draft: scope.draft, op, name: &op.name, operands, results })
    }

    /// A value for each of the op's results.
    pub fn import(&self) -> Result<Vec<Value<'a>>> {
        let imported = self.value().and_then(|value| self.checked(value));
        self.draft.take_failure();
        match imported {
            Err(error) if error.is_unsupported || self.importer.is_sketch.get() => {
                self.stand_in(&error.reason)
            }
            other => other,
        }
    }

    pub fn value(&self) -> Result<Value<'a>> {
        if let Some(value) = self.annotation() {
            return Ok(value);
        }
        if let Some(name) =
            self.results.iter().chain(self.operand_types().flatten()).find_map(Type::foreign)
        {
            return Err(self.unsupported(format!("the type {name} is not supported")));
        }
        self.encoded()?.map_or_else(|| self.by_family(), Ok)
    }

    /// Nothing for an operand whose shape says all of its type.
    pub fn operand_types(&self) -> impl Iterator<Item = Option<&'s Type>> {
        self.op.operands.iter().map(|id| self.scope.types.get(id))
    }

    pub fn by_family(&self) -> Result<Value<'a>> {
        let families = [
            Self::elementwise,
            Self::movement,
            Self::indexing,
            Self::matmul,
            Self::applying,
            Self::control,
            Self::device,
            Self::custom,
        ];
        let found = families.into_iter().find_map(|family| family(self).transpose());
        found.unwrap_or_else(|| Err(self.unsupported("this op is not supported")))
    }

    pub fn split(&self, value: Value<'a>) -> Vec<Value<'a>> {
        if self.results.len() == 1 { vec![value] } else { value.parts() }
    }

    fn checked(&self, value: Value<'a>) -> Result<Vec<Value<'a>>> {
        let results = self.split(value);
        if let Some(error) = self.draft.take_failure() {
            let reason = match error {
                rexla_hlo::Error::Instruction { reason, .. } => reason,
                other => other.to_string(),
            };
            return Err(self.invalid(reason));
        }
        let given: Vec<Shape> = results.iter().map(|value| value.shape()).collect();
        self.importer
            .check(&Vec::from_iter(&self.results), &given)
            .map_err(|reason| self.invalid(format!("is said to give {reason}")))?;
        Ok(results)
    }

    fn stand_in(&self, reason: &str) -> Result<Vec<Value<'a>>> {
        let types = || self.op.results.iter().map(|(_, ty)| ty);
        let is_guessed = types().any(Type::is_dynamic) || names::is_of_another_dialect(self.name);
        self.importer.is_sketch.set(self.importer.is_sketch.get() || is_guessed);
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
        self.checked(self.draft.add_with_regions(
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
    pub fn name(&self) -> &'s str {
        self.name.strip_prefix("chlo.").unwrap_or(self.name)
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
    pub fn declared(&self, index: usize) -> Result<&rexla_tensor::ArrayShape> {
        let shapes = self.results.iter().flat_map(|ty| ty.shape().elements());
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

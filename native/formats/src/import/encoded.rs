//! Ops on the types that are held as integers: quantised ones, and floats that the engine lacks.
//!
//! An op that only moves elements moves those integers. Any other decodes its operands, computes in
//! floats, and encodes its results, as StableHLO defines it.

use super::site::{Imported, Site};
use crate::error::Result;
use crate::module::{Element, Quantization, Type};
use rexla_compose::Value;
use rexla_hlo::UnaryOp;
use rexla_tensor::{ArrayShape, DType, Scalar};

/// These give the elements that they take, or hand them to computations.
const KEEPING: &str = "bitcast bitcast_convert call case composite conditional constant fusion \
    get_dimension_size get_tuple_element if infeed map outfeed tuple while";
const MOVING: &str = "broadcast broadcast_in_dim concatenate dynamic_broadcast_in_dim dynamic_gather \
    dynamic_pad dynamic_reshape dynamic_slice dynamic_update_slice gather pad real_dynamic_slice reshape \
    reverse select slice torch_index_select transpose";

impl<'a> Site<'a, '_, '_> {
    pub fn encoded(&self) -> Imported<'a> {
        let operands = self.operand_elements();
        let results =
            self.results.iter().filter_map(|ty| ty.element().filter(|own| own.is_encoded()));
        let elements: Vec<&Element> = operands.iter().flatten().copied().chain(results).collect();
        let is_among = |names: &str| names.split(' ').any(|name| name == self.name());
        if self.operand_types().flatten().chain(&self.results).all(|ty| !ty.is_encoded())
            || is_among(KEEPING)
            || is_among(MOVING) && elements.iter().all(|own| own.encodes_like(elements[0]))
        {
            return Ok(None);
        } else if let Ok(block) = self.block_of(0) {
            let is_taken =
                |own: &&Element| block.arguments.iter().any(|x| x.ty.element() == Some(own));
            return match operands.iter().flatten().all(is_taken) {
                true => Ok(None),
                false => {
                    Err(self
                        .unsupported("its computation takes another type than its operands have"))
                }
            };
        } else if let Some(matmul) = self.quantized_matmul(&operands)? {
            return Ok(Some(matmul));
        }
        let in_floats = self.in_floats();
        let value = match self.name() {
            "convert" | "uniform_quantize" | "uniform_dequantize" => in_floats.take::<1>()?[0],
            _ => in_floats.by_family()?,
        };
        let declared = self.results.iter().flat_map(Type::parts);
        let encoded: Vec<Value> =
            value.parts().into_iter().zip(declared).map(|(x, ty)| encode(x, &ty)).collect();
        Ok(Some(self.draft.packed_like(&value.shape(), &encoded)))
    }

    /// Nothing for an operand that is held as it is.
    fn operand_elements(&self) -> Vec<Option<&Element>> {
        self.operand_types().map(|ty| ty?.element().filter(|own| own.is_encoded())).collect()
    }

    fn in_floats(&self) -> Self {
        let decoded = |(&x, element): (&Value<'a>, Option<&Element>)| match element {
            Some(Element::Minifloat(_, format)) => x.decoded(*format),
            Some(Element::Quantized(own)) => {
                centred(x, own).convert(own.expressed)
                    * along(x, own, own.expressed, |step| step.0.into())
            }
            _ => x,
        };
        let operands = self.operands.iter().zip(self.operand_elements()).map(decoded).collect();
        Self { operands, results: self.results.iter().map(Type::decoded).collect(), ..*self }
    }

    /// Sums integers, unless a scale changes along an axis that is summed over.
    fn quantized_matmul(&self, operands: &[Option<&Element>]) -> Imported<'a> {
        let (&[Some(Element::Quantized(lhs)), Some(Element::Quantized(rhs)), ..], [result]) =
            (operands, &*self.results)
        else {
            return Ok(None);
        };
        let axis = match (lhs.axis, rhs.axis, self.name()) {
            (None, None, "dot" | "dot_general" | "convolution" | "dynamic_conv") => None,
            (None, Some(own), _) if let Some(axis) = self.result_axis_of(own)? => Some(axis),
            _ => return Ok(None),
        };
        let wide =
            if lhs.storage.bits() + rhs.storage.bits() <= 16 { DType::S32 } else { DType::S64 };
        let mut operands = self.operands.clone();
        for (x, own) in operands.iter_mut().zip([lhs, rhs]) {
            *x = centred(*x, own);
        }
        let results = [result.with_element(Element::Known(wide))].into();
        let sums = Self { operands, results, ..*self }.by_family()?;
        let steps = rhs.steps.iter().map(|step| (step.0 * lhs.steps[0].0, 0)).collect();
        let own = Quantization { storage: wide, axis, steps, ..Quantization::clone(rhs) };
        Ok(Some(match result.element() {
            Some(Element::Quantized(wanted)) if holds_sums(wanted, &own) => sums,
            _ => {
                let scales = along(sums, &own, own.expressed, |step| step.0.into());
                encode(sums.convert(own.expressed) * scales, result)
            }
        }))
    }

    /// Where an axis of a matmul's right operand goes, unless it is summed over.
    fn result_axis_of(&self, axis: usize) -> Result<Option<usize>> {
        let (op, rank) = (self.op, self.declared(0)?.rank());
        Ok(match self.name() {
            "convolution" | "dynamic_conv"
                if axis == op.size("kernel_output_feature_dimension")? =>
            {
                Some(op.size("output_feature_dimension")?)
            }
            "dot" if axis == 1 => rank.checked_sub(1),
            "dot_general" => {
                let batch = op.sizes("rhs_batching_dimensions")?;
                let taken = [&*batch, &op.sizes("rhs_contracting_dimensions")?].concat();
                let free = rexla_hlo::other_axes(self.leading::<2>()?[1].rank(), &taken);
                let from_end = free.iter().rev().position(|&own| own == axis);
                batch
                    .iter()
                    .position(|&own| own == axis)
                    .or_else(|| rank.checked_sub(from_end? + 1))
            }
            _ => None,
        })
    }
}

/// Files round the product of two scales to f32.
fn holds_sums(wanted: &Quantization, sums: &Quantization) -> bool {
    let is_alike = |(a, b): (&(f64, i64), &(f64, i64))| a.1 == 0 && (a.0 / b.0 - 1.0).abs() < 1e-6;
    (wanted.storage, wanted.axis, wanted.steps.len()) == (sums.storage, sums.axis, sums.steps.len())
        && wanted.storage.integer_range() == Some(wanted.range.into())
        && wanted.steps.iter().zip(&sums.steps).all(is_alike)
}

/// A scale or a zero point for each element of `x`.
fn along<'a>(
    x: Value<'a>,
    own: &Quantization,
    dtype: DType,
    pick: fn(&(f64, i64)) -> Scalar,
) -> Value<'a> {
    let Some(axis) = own.axis else { return x.draft.scalar(dtype, pick(&own.steps[0])) };
    let each =
        x.draft.constant(ArrayShape::new(dtype, &[own.steps.len()]), own.steps.iter().map(pick));
    each.broadcast(&x.dims(), &[axis])
}

/// Each distance from the zero point, in the narrowest type that holds it, whose kernels are fastest.
fn centred<'a>(x: Value<'a>, own: &Quantization) -> Value<'a> {
    if own.steps.iter().all(|step| step.1 == 0) {
        return x;
    }
    let dtype = match own.storage.bits() {
        ..=8 => DType::S16,
        16 => DType::S32,
        _ => DType::S64,
    };
    x.convert(dtype) - along(x, own, dtype, |step| Scalar::Int(step.1.into()))
}

fn encode<'a>(x: Value<'a>, ty: &Type) -> Value<'a> {
    match ty.element() {
        Some(Element::Minifloat(_, format)) => x.encoded(*format),
        Some(Element::Quantized(own)) => {
            let scaled =
                x.convert(own.expressed) / along(x, own, own.expressed, |step| step.0.into());
            let shifted = scaled + along(x, own, own.expressed, |step| Scalar::Int(step.1.into()));
            let [least, greatest] = own.range.map(|end| end as f64);
            shifted.max(least).min(greatest).unary(UnaryOp::RoundEven).convert(own.storage)
        }
        element => {
            element.and_then(Element::dtype).map_or(x, |to| super::elementwise::convert(x, to))
        }
    }
}

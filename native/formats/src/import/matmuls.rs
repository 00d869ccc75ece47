//! Products, convolutions, transforms, solves and batch normalisation.

use super::site::{Imported, Site};
use crate::error::Result;
use crate::labels;
use crate::module::Attribute;
use rexla_compose::{Transform, Transposition, Triangle, Value};
use rexla_hlo::{BinaryOp, Convolution, DotAxes, Op, Padding, UnaryOp, other_axes};
use rexla_tensor::{DType, Dims};

impl<'a> Site<'a, '_, '_> {
    pub fn matmul(&self) -> Imported<'a> {
        let op = self.op;
        Ok(Some(match self.name() {
            "dot" => self.in_result_type(|[a, b]| Ok(a.dot(b)))?,
            "dot_general" => self.in_result_type(|pair| {
                Ok(self.draft.add(Op::Dot(Box::new(self.dot_axes()?)), &pair))
            })?,
            "einsum" => {
                self.in_result_type(|[a, b]| Ok(a.einsum(Some(b), op.text("einsum_config")?)))?
            }
            "unary_einsum" => self.take::<1>()?[0].einsum(None, op.text("einsum_config")?),
            "ragged_dot" => self.in_result_type(|pair| self.ragged_dot(pair))?,
            "convolution" => {
                self.in_result_type(|pair| self.convolution(pair, op.integers("padding")?))?
            }
            "dynamic_conv" => self.in_result_type(|pair| {
                self.convolution(pair, self.known_integers(self.take::<3>()?[2])?)
            })?,
            "fft" => {
                let transform = match op.text("fft_type")? {
                    "FFT" => Transform::Forward,
                    "IFFT" => Transform::Inverse,
                    "RFFT" => Transform::FromReal,
                    "IRFFT" => Transform::ToReal,
                    _ => return Err(self.invalid("expected FFT, IFFT, RFFT or IRFFT")),
                };
                self.take::<1>()?[0].fourier(transform, &op.sizes("fft_length")?)
            }
            "cholesky" => self.take::<1>()?[0].cholesky(op.flag("lower")?),
            "triangular_solve" => {
                let transposition = match op.text("transpose_a") {
                    Ok("TRANSPOSE") => Transposition::Transpose,
                    Ok("ADJOINT") => Transposition::Adjoint,
                    _ => Transposition::None,
                };
                let (left_side, lower, unit_diagonal) =
                    (op.flag("left_side")?, op.flag("lower")?, op.flag("unit_diagonal")?);
                let [a, b] = self.take()?;
                a.solve_triangular(b, Triangle { left_side, lower, unit_diagonal, transposition })
            }
            name if name.starts_with("batch_norm_") => return self.batch_norm(),
            _ => return Ok(None),
        }))
    }

    /// Computes in the result's type, unless that would round the operands.
    fn in_result_type(
        &self,
        product: impl FnOnce([Value<'a>; 2]) -> Result<Value<'a>>,
    ) -> Result<Value<'a>> {
        let (pair, result) = (self.leading::<2>()?, self.declared_type()?);
        let widest = pair
            .iter()
            .map(|x| x.dtype())
            .filter(|own| own.precision() > result.precision())
            .max_by_key(|own| own.precision());
        let dtype = widest.unwrap_or(if result == DType::Pred { DType::S64 } else { result });
        Ok(product(pair.map(|x| x.convert(dtype)))?.convert(result))
    }

    fn dot_axes(&self) -> Result<DotAxes> {
        Ok(DotAxes {
            lhs_contracting: self.op.sizes("lhs_contracting_dimensions")?,
            lhs_batch: self.op.sizes("lhs_batching_dimensions")?,
            rhs_contracting: self.op.sizes("rhs_contracting_dimensions")?,
            rhs_batch: self.op.sizes("rhs_batching_dimensions")?,
        })
    }

    /// The left operand gets a last axis of groups, and is zero outside each group's stretch.
    fn ragged_dot(&self, [lhs, rhs]: [Value<'a>; 2]) -> Result<Value<'a>> {
        let (sizes, mut axes) = (self.take::<3>()?[2].convert(DType::S64), self.dot_axes()?);
        let (&[ragged], &[groups]) = (&*self.op.sizes("lhs_ragged_dimensions")?, &*sizes.dims())
        else {
            return Err(self.unsupported("only one list of group sizes is supported"));
        };
        if axes.lhs_batch.contains(&ragged) {
            return Ok(self.draft.add(Op::Dot(Box::new(axes)), &[lhs, rhs]));
        }
        let (last, dims) = (lhs.rank(), [&*lhs.dims(), &[groups]].concat());
        let (ends, at) = (
            sizes.apply(Op::Scan { combiner: BinaryOp::Add, axis: 0 }),
            self.draft.positions(&dims, ragged),
        );
        let is_inside = at.binary_on(BinaryOp::Less, ends, &[last])
            & at.binary_on(BinaryOp::GreaterEqual, ends - sizes, &[last]);
        let grouped = is_inside.select(lhs.with_axis(last), 0);
        if axes.lhs_contracting.contains(&ragged) {
            let group_axis = last.saturating_sub(axes.lhs_contracting.len());
            let product = self.draft.add(Op::Dot(Box::new(axes)), &[grouped, rhs]);
            return Ok(product.transpose(
                [group_axis].into_iter().chain(other_axes(product.rank(), &[group_axis])),
            ));
        }
        axes.lhs_contracting.push(last);
        axes.rhs_contracting.extend(self.op.sizes("rhs_group_dimensions")?);
        Ok(self.draft.add(Op::Dot(Box::new(axes)), &[grouped, rhs]))
    }

    fn convolution(&self, [x, mut kernel]: [Value<'a>; 2], edges: Vec<i64>) -> Result<Value<'a>> {
        let (op, [input_order, kernel_order, output_order]) = (self.op, labels::orders(self.op)?);
        let spatial = kernel_order.len() - 2;
        let reversal = op.sizes("window_reversal")?.into_iter().zip(&kernel_order[2..]);
        let reversed: Dims =
            reversal.filter(|(flag, _)| *flag != 0).map(|(_, &axis)| axis).collect();
        if !reversed.is_empty() {
            kernel = kernel.apply(Op::Reverse(reversed));
        }
        let highest_precision = matches!(
            op.attribute("precision_config"),
            Some(Attribute::List(each)) if each.contains(&Attribute::word("HIGHEST"))
        );
        let convolution = Convolution {
            highest_precision,
            padding: self.padding(edges, op.sizes_or("lhs_dilation", 1, spatial)?)?,
            strides: op.sizes_or("window_strides", 1, spatial)?,
            kernel_dilations: op.sizes_or("rhs_dilation", 1, spatial)?,
            feature_groups: op.size_or("feature_group_count", 1)?,
            batch_groups: op.size_or("batch_group_count", 1)?,
            input_order,
            kernel_order,
            output_order,
        };
        Ok(self.draft.add(Op::Convolution(Box::new(convolution)), &[x, kernel]))
    }

    /// From a low and a high edge for each axis, or none at all, and each axis's dilation.
    pub fn padding(&self, edges: Vec<i64>, dilations: Dims) -> Result<Vec<Padding>> {
        if dilations.contains(&0) || !edges.is_empty() && edges.len() != 2 * dilations.len() {
            return Err(self.invalid("expected two edges and a positive dilation for each axis"));
        }
        let edge = |index: usize| edges.get(index).map_or(0, |&edge| edge as isize);
        Ok(dilations
            .iter()
            .enumerate()
            .map(|(axis, by)| Padding::from((edge(2 * axis), edge(2 * axis + 1), by - 1)))
            .collect())
    }

    fn batch_norm(&self) -> Imported<'a> {
        let ([x, scale], axis, epsilon) =
            (self.leading()?, self.op.size("feature_index")?, self.op.float("epsilon")?);
        let others = other_axes(x.rank(), &[axis]);
        let count: usize = x.sizes(&others).iter().product();
        let (spread, sum) = (
            |v: Value<'a>| v.broadcast(&x.dims(), &[axis]),
            |v: Value<'a>| v.reduce(BinaryOp::Add, &others),
        );
        let factor = |variance: Value<'a>| (variance + epsilon).unary(UnaryOp::Rsqrt);
        let normalized = |mean, variance| (x - spread(mean)) * spread(factor(variance));
        Ok(Some(match (self.name(), &self.operands[2..]) {
            ("batch_norm_inference", &[offset, mean, variance]) => {
                normalized(mean, variance) * spread(scale) + spread(offset)
            }
            ("batch_norm_training", &[offset]) => {
                let mean = sum(x) / count;
                let centered = x - spread(mean);
                let variance = sum(centered * centered) / count;
                self.draft.tuple(&[
                    normalized(mean, variance) * spread(scale) + spread(offset),
                    mean,
                    variance,
                ])
            }
            ("batch_norm_grad", &[mean, variance, gradient]) => {
                let normalized = normalized(mean, variance);
                let (of_scale, of_offset) = (sum(gradient * normalized), sum(gradient));
                let explained = (spread(of_offset) + normalized * spread(of_scale)) / count;
                self.draft.tuple(&[
                    (gradient - explained) * spread(scale * factor(variance)),
                    of_scale,
                    of_offset,
                ])
            }
            _ => return Err(self.invalid("cannot take these operands")),
        }))
    }
}

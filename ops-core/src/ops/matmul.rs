//! Matrix products.

use super::expect_dtype;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply, apply_one, broadcast_shapes, map_all};
use crate::fusion::rules::{self, Bilinear};
use crate::fusion::{Activation, Epilogue};
use crate::{Error, Result, Tensor};

/// # Matrix products
impl Tensor {
    /// The matrix product of floats, by NumPy's rules: a vector counts as a row on the left and as a column on the
    /// right, and the axes before the last two broadcast.
    pub fn matmul(&self, b: &Self) -> Result<Self> {
        let a = self;
        let (Some(inner), Some(b_inner)) = (a.shape().last(), b.shape().get(b.rank().saturating_sub(2))) else {
            let argument = if a.rank() == 0 { "a" } else { "b" };
            return Err(Error::argument("matmul", argument, "at least one axis", format_args!("a scalar")));
        };
        if inner != b_inner {
            let expected = format_args!("{inner} rows, to follow shape {:?}", a.shape());
            return Err(Error::argument("matmul", "b", expected, format_args!("shape {:?}", b.shape())));
        }
        match (a.rank(), b.rank()) {
            (_, 1) => a.matmul(&b.unsqueeze(1)?)?.squeeze(-1),
            (_, 2) => apply_one(&MatMul::default(), &[a, b]),
            (1, _) => a.unsqueeze(0)?.matmul(b)?.squeeze(-2),
            (a_rank, b_rank) => {
                let ((a_batch, a_matrix), (b_batch, b_matrix)) =
                    (a.shape().split_at(a_rank - 2), b.shape().split_at(b_rank - 2));
                let batch = broadcast_shapes(a_batch, b_batch).ok_or_else(|| {
                    Error::argument("matmul", "b", format_args!("batch axes that broadcast with {a_batch:?}"), b_batch)
                })?;
                let (a, b) =
                    (a.broadcast_to([&batch, a_matrix].concat())?, b.broadcast_to([&batch, b_matrix].concat())?);
                apply_one(&MatMul::default(), &[&a, &b])
            }
        }
    }

    /// `x · weightᵀ + bias`, for `x` of shape `[…, inputs]`, `weight` of `[outputs, inputs]` and `bias` of `[outputs]`.
    ///
    /// A weight that is used again unchanged is packed for the processor once, and the packed copy lives with it.
    pub fn linear(&self, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        self.linear_with(weight, Epilogue::new().bias(bias))
    }

    /// [`linear`](Self::linear) followed by [`relu`](Self::relu), in one kernel.
    pub fn linear_relu(&self, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        self.linear_with(weight, Epilogue::new().bias(bias).activation(Activation::Relu))
    }

    /// `x · weightᵀ` and the steps that follow it, in one kernel. The channels are the last axis.
    pub fn linear_with(&self, weight: &Self, epilogue: Epilogue<'_>) -> Result<Self> {
        if weight.rank() != 2 {
            return Err(Error::argument("linear", "weight", "shape [outputs, inputs]", weight.shape()));
        }
        rules::run(&MatMul { transpose_b: true, epilogue: Epilogue::new() }, self, weight, epilogue)
    }
}

/// Takes `a`, `b` and the terms of its epilogue.
///
/// If `b` is one matrix, `a` is rows with any leading axes. Otherwise the two are stacks of matrices with equal batch
/// axes, and the epilogue has no terms.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MatMul {
    /// Whether `b` is `[columns, inner]`, as a layer's weight is.
    pub transpose_b: bool,
    /// The steps after the sums.
    pub epilogue: Epilogue<'static, ()>,
}

impl MatMul {
    /// For a kernel whose operands differ in rank: applies the op with the leading axes of `a` merged into one.
    pub fn over_rows(&self, inputs: &[&Tensor], result: &Meta) -> Result<Tensor> {
        let epilogue = self.epilogue.with_terms(inputs[2..].iter().copied());
        let residual = epilogue.residual.map(as_matrix).transpose()?;
        rules::run(self, &as_matrix(inputs[0])?, inputs[1], epilogue.residual(residual.as_ref()))?
            .reshape(&result.shape)
    }
}

fn as_matrix(rows: &Tensor) -> Result<Tensor> {
    let (leading, last) = rows.shape().split_at(rows.rank() - 1);
    rows.reshape([leading.iter().product(), last[0]])
}

impl Bilinear for MatMul {
    fn epilogue(&self) -> Epilogue<'static, ()> {
        self.epilogue
    }

    fn with_epilogue(&self, epilogue: Epilogue<'static, ()>) -> Self {
        Self { epilogue, ..*self }
    }

    fn channel_axis(&self, rank: usize) -> usize {
        rank - 1
    }

    fn operand_gradient(&self, position: usize, [a, b]: [&Tensor; 2], d: &Tensor) -> Result<Tensor> {
        if position == 0 {
            return apply_one(&Self { transpose_b: !self.transpose_b, ..Self::default() }, &[d, b]);
        }
        if a.rank() != b.rank() {
            return self.operand_gradient(position, [&as_matrix(a)?, b], &as_matrix(d)?);
        }
        if self.transpose_b { d.t()?.matmul(a) } else { a.t()?.matmul(d) }
    }
}

impl Primitive for MatMul {
    fn name(&self) -> &'static str {
        if self.transpose_b { "linear" } else { "matmul" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let name = self.name();
        let [a_name, b_name] = if self.transpose_b { ["x", "weight"] } else { ["a", "b"] };
        let [a, b] = rules::operands(self, inputs)?;
        a.expect_float(name, a_name)?;
        expect_dtype(self, b_name, b, a)?;
        let Some(&inner) = a.shape.last() else {
            return Err(Error::argument(name, a_name, "rows of numbers", format_args!("shape {:?}", a.shape)));
        };
        let is_stack = b.rank() > 2 && a.rank() > 2 && inputs.len() == 2;
        let matrix = if is_stack { b.shape.strip_prefix(&a.shape[..a.rank() - 2]) } else { Some(&b.shape[..]) };
        let columns = match matrix {
            Some(&[columns, b_inner]) if self.transpose_b && b_inner == inner => columns,
            Some(&[b_inner, columns]) if !self.transpose_b && b_inner == inner => columns,
            _ if self.transpose_b => {
                return Err(Error::argument(name, b_name, format_args!("shape [outputs, {inner}]"), &b.shape));
            }
            _ => return Err(Error::argument(name, b_name, format_args!("matrices of {inner} rows"), &b.shape)),
        };
        let output = a.with_shape(a.shape.with(a.rank() - 1, columns));
        rules::check_terms(self, inputs, &output)?;
        Ok(vec![output])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        if self.epilogue.is_empty() {
            return Err(Error::unsupported(self.name(), "decomposition"));
        }
        Ok(vec![rules::decompose(self, inputs)?])
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        rules::jvp(self, call, tangents)
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        rules::vjp(self, call, cotangents, wanted)
    }

    fn vjp_reads(&self, tensor: Recorded, wanted: &[bool]) -> bool {
        rules::vjp_reads(self, tensor, wanted)
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        let shares_matrix = !mapped[1] && inputs[1].rank() == 2;
        if shares_matrix && !mapped[2..].contains(&true) && self.epilogue.residual.is_none() {
            return apply(self, inputs);
        }
        if inputs.len() > 2 {
            return Err(Error::unsupported(self.name(), "batching rule"));
        }
        let all = map_all(inputs, mapped)?;
        let (a, b) = (&all[0], &all[1]);
        if a.rank() == b.rank() {
            return apply(self, &[a, b]);
        }
        // Each item's rows become one matrix, to go with its own `b`.
        let (leading, inner) = a.shape().split_at(a.rank() - 1);
        let y = apply_one(self, &[&a.reshape([leading[0], leading[1..].iter().product(), inner[0]])?, b])?;
        Ok(vec![y.reshape([leading, &y.shape()[2..]].concat())?])
    }
}

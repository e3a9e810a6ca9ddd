//! Matrix products, with the steps that ride in their epilogue.

use super::expect_dtype;
use crate::elementwise::Formula;
use crate::extend::{Call, Derivatives, Meta, Primitive, apply, apply_one, broadcast_shapes, map_all};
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
            (_, 2) => MatMul::default().over_rows(a, &[b]),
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
        self.dense(weight, bias, false)
    }

    /// [`linear`](Self::linear) followed by [`relu`](Self::relu), in one kernel.
    pub fn linear_relu(&self, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        self.dense(weight, bias, true)
    }

    fn dense(&self, weight: &Self, bias: Option<&Self>, relu: bool) -> Result<Self> {
        let op = MatMul { transpose_b: true, bias: bias.is_some(), residual: false, relu };
        match bias {
            Some(bias) => op.over_rows(self, &[weight, bias]),
            None => op.over_rows(self, &[weight]),
        }
    }
}

/// Takes `a`, `b`, then a bias and a residual if it has them, and computes `relu(a·b + bias + residual)`.
///
/// `a` and `b` are stacks of matrices with equal batch axes. With a bias or a residual they are single matrices.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MatMul {
    /// Whether `b` is `[columns, inner]`, as a layer's weight is.
    pub transpose_b: bool,
    /// Whether a `[columns]` input is added to every row.
    pub bias: bool,
    /// Whether a `[rows, columns]` input is added.
    pub residual: bool,
    /// Whether negative results become 0.
    pub relu: bool,
}

impl MatMul {
    /// Applies the op with all axes of `a` but the last merged into rows.
    fn over_rows(&self, a: &Tensor, others: &[&Tensor]) -> Result<Tensor> {
        let Some((&inner, leading)) = a.shape().split_last().filter(|_| a.rank() != 2) else {
            return apply_one(self, &[&[a], others].concat());
        };
        let rows = self.over_rows(&a.reshape([leading.iter().product(), inner])?, others)?;
        rows.reshape([leading, &rows.shape()[1..]].concat())
    }

    fn product(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        apply_one(&Self { transpose_b: self.transpose_b, ..Self::default() }, &[a, b])
    }

    /// Passes a derivative through the activation.
    fn gate(&self, y: &Tensor, d: Tensor) -> Result<Tensor> {
        static GATE: Formula<2> = Formula::new("relu", ["y", "d"], |[y, d]| [y.le(0.0).select(0.0, d)]);
        if self.relu { GATE.apply([y.into(), (&d).into()]) } else { Ok(d) }
    }
}

impl Primitive for MatMul {
    fn name(&self) -> &'static str {
        if self.transpose_b { "linear" } else { "matmul" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let (name, extras) = (self.name(), usize::from(self.bias) + usize::from(self.residual));
        let [a_name, b_name] = if self.transpose_b { ["x", "weight"] } else { ["a", "b"] };
        let Some((&[a, b], added)) = inputs.split_first_chunk().filter(|(_, added)| added.len() == extras) else {
            return Err(Error::argument(name, "inputs", format_args!("{} tensors", 2 + extras), inputs.len()));
        };
        a.expect_float(name, a_name)?;
        expect_dtype(self, b_name, b, a)?;
        let Some((batch, &[_, inner])) = a.shape.split_last_chunk().filter(|_| extras == 0 || a.rank() == 2) else {
            return Err(Error::argument(name, a_name, "rows of numbers", format_args!("shape {:?}", a.shape)));
        };
        let columns = match b.shape.strip_prefix(batch) {
            Some(&[columns, b_inner]) if self.transpose_b && b_inner == inner => columns,
            Some(&[b_inner, columns]) if !self.transpose_b && b_inner == inner => columns,
            _ if self.transpose_b => {
                return Err(Error::argument(name, b_name, format_args!("shape [outputs, {inner}]"), &b.shape));
            }
            _ => return Err(Error::argument(name, b_name, format_args!("matrices of {inner} rows"), &b.shape)),
        };
        let output = a.with_shape(a.shape.with(a.rank() - 1, columns));
        if self.bias {
            added[0].expect_like(name, "bias", &a.with_shape([columns]))?;
        }
        if self.residual {
            added[extras - 1].expect_like(name, "residual", &output)?;
        }
        Ok(vec![output])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        if inputs.len() == 2 && !self.relu {
            return Err(Error::unsupported(self.name(), "decomposition"));
        }
        let sum = inputs[2..].iter().try_fold(self.product(inputs[0], inputs[1])?, |sum, &term| sum + term)?;
        Ok(vec![if self.relu { sum.relu()? } else { sum }])
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        let (a, b, y) = (&call.inputs[0], &call.inputs[1], &call.outputs[0]);
        let products =
            [tangents[0].as_ref().map(|da| self.product(da, b)), tangents[1].as_ref().map(|db| self.product(a, db))];
        let terms = products.into_iter().flatten().chain(tangents[2..].iter().flatten().cloned().map(Ok));
        let sum = terms.reduce(|sum, term| sum? + term);
        Ok(vec![sum.map(|sum| self.gate(y, sum?.broadcast_to(y.shape())?)).transpose()?])
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        let Some(dy) = cotangents[0].clone() else { return Ok(vec![None; wanted.len()]) };
        let (a, b, d) = (&call.inputs[0], &call.inputs[1], self.gate(&call.outputs[0], dy)?);
        let gradient = |position: usize| match position {
            0 => apply_one(&Self { transpose_b: !self.transpose_b, ..Self::default() }, &[&d, b]),
            1 if self.transpose_b => d.t()?.matmul(a),
            1 => a.t()?.matmul(&d),
            _ => d.sum_to(call.inputs[position].shape()),
        };
        wanted.iter().enumerate().map(|(position, wanted)| wanted.then(|| gradient(position)).transpose()).collect()
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        if !mapped[1..].contains(&true) && inputs[1].rank() == 2 && !self.residual {
            Ok(vec![self.over_rows(inputs[0], &inputs[1..])?])
        } else if inputs.len() == 2 {
            apply(self, &map_all(inputs, mapped)?.iter().collect::<Vec<_>>())
        } else {
            Err(Error::unsupported(self.name(), "batching rule"))
        }
    }
}

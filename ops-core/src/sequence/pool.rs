//! One row for each sequence.

use super::{Lengths, Ragged, row_numbers, rows_of};
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply_one, arity};
use crate::{DType, Error, Result, Tensor};

/// # One row for each sequence
impl Ragged {
    /// The sum of each sequence's rows, which is zero for an empty one.
    pub fn reduce_sum(&self) -> Result<Tensor> {
        apply_one(&SequenceSum { lengths: self.lengths().clone(), backward: false }, &[self.rows()?])
    }

    /// The mean of each sequence's rows, which is zero for an empty one.
    pub fn reduce_mean(&self) -> Result<Tensor> {
        apply_one(&SequenceMean { lengths: self.lengths().clone() }, &[self.rows()?])
    }

    /// The largest element of each column of each sequence, and its `i64` row within that sequence.
    /// The first of ties wins, as does the first NaN. An empty sequence is an error.
    pub fn reduce_max(&self) -> Result<(Tensor, Tensor)> {
        let which = apply_one(&SequenceArgMax { lengths: self.lengths().clone() }, &[self.data()])?;
        Ok((self.data().gather(&rows_in_batch(&which, self.lengths())?, 0)?, which))
    }

    /// The first row of each sequence. An empty sequence is an error.
    pub fn reduce_first(&self) -> Result<Tensor> {
        self.rows()?.take(&first_rows("reduce_first", self.lengths(), self.data())?, 0)
    }

    /// The last row of each sequence. An empty sequence is an error.
    pub fn reduce_last(&self) -> Result<Tensor> {
        self.rows()?.take(&last_rows("reduce_last", self.lengths(), self.data())?, 0)
    }
}

/// # Gradients of the reductions
///
/// This tensor is the gradient of the result, with a row for each of `lengths`.
impl Tensor {
    /// The gradient of the input of [`Ragged::reduce_sum`]: each row, repeated to its sequence's length.
    pub fn backprop_reduce_sum(&self, lengths: &Lengths) -> Result<Ragged> {
        let repeated = apply_one(&SequenceSum { lengths: lengths.clone(), backward: true }, &[self])?;
        Ragged::from_parts(repeated, lengths.clone())
    }

    /// The gradient of the input of [`Ragged::reduce_mean`].
    pub fn backprop_reduce_mean(&self, lengths: &Lengths) -> Result<Ragged> {
        divide_by_lengths("backprop_reduce_mean", self, lengths)?.backprop_reduce_sum(lengths)
    }

    /// The gradient of the input of [`Ragged::reduce_max`], which gave `which`.
    pub fn backprop_reduce_max(&self, which: &Self, lengths: &Lengths) -> Result<Ragged> {
        const OP: &str = "backprop_reduce_max";
        expect_row_each(OP, self.meta(), lengths)?;
        which.meta().expect_integer(OP, "which")?;
        which.meta().expect_like(OP, "which", &self.meta().with_dtype(which.dtype()))?;
        let which = which.cast(DType::I64)?;
        // A row outside its own sequence becomes one that `scatter` refuses.
        let inside = which.ge(0)?.logical_and(&which.lt(&per_row(lengths.to_tensor(self.device())?, self)?)?)?;
        let rows = inside.select(&rows_in_batch(&which, lengths)?, -1)?;
        // The reason is in the op's name, since under `jit` or on a GPU the refusal comes later.
        let name = "backprop_reduce_max (`which` must lie within each sequence)";
        Ragged::from_parts(zero_rows(self, lengths.total())?.scatter_as(name, false, &rows, self, 0)?, lengths.clone())
    }

    /// The gradient of the input of [`Ragged::reduce_first`].
    pub fn backprop_reduce_first(&self, lengths: &Lengths) -> Result<Ragged> {
        self.at_rows("backprop_reduce_first", first_rows, lengths)
    }

    /// The gradient of the input of [`Ragged::reduce_last`].
    pub fn backprop_reduce_last(&self, lengths: &Lengths) -> Result<Ragged> {
        self.at_rows("backprop_reduce_last", last_rows, lengths)
    }

    fn at_rows(&self, op: &str, rows: fn(&str, &Lengths, &Self) -> Result<Self>, lengths: &Lengths) -> Result<Ragged> {
        expect_row_each(op, self.meta(), lengths)?;
        let gradient = zero_rows(self, lengths.total())?.index_add(&rows(op, lengths, self)?, self, 0)?;
        Ragged::from_parts(gradient, lengths.clone())
    }
}

fn expect_row_each(op: &str, x: &Meta, lengths: &Lengths) -> Result<()> {
    match rows_of(op, "gradient", x)? {
        rows if rows == lengths.len() => Ok(()),
        rows => Err(Error::argument(op, "gradient", format_args!("{} rows, one per sequence", lengths.len()), rows)),
    }
}

fn zero_rows(like: &Tensor, rows: usize) -> Result<Tensor> {
    Tensor::zeros([], like.dtype(), like.device())?.broadcast_to(like.meta().shape.with(0, rows))
}

/// A vector shaped to broadcast over the rows of `like`.
fn per_row(vector: Tensor, like: &Tensor) -> Result<Tensor> {
    vector.reshape(like.shape().iter().map(|_| 1).collect::<Shape>().with(0, vector.len()))
}

fn divide_by_lengths(op: &str, x: &Tensor, lengths: &Lengths) -> Result<Tensor> {
    x.meta().expect_float(op, "x")?;
    expect_row_each(op, x.meta(), lengths)?;
    let counts = per_row(lengths.to_tensor(x.device())?.maximum(1)?.cast(x.dtype().computed_in())?, x)?;
    x.widen()?.div(&counts)?.cast(x.dtype())
}

fn rows_in_batch(which: &Tensor, lengths: &Lengths) -> Result<Tensor> {
    which + per_row(lengths.starts(which.device())?, which)
}

fn first_rows(op: &str, lengths: &Lengths, beside: &Tensor) -> Result<Tensor> {
    lengths.expect_filled(op)?;
    lengths.starts(beside.device())
}

fn last_rows(op: &str, lengths: &Lengths, beside: &Tensor) -> Result<Tensor> {
    lengths.expect_filled(op)?;
    lengths.ends(beside.device())?.sub(1)
}

/// Sums the rows of each sequence, or repeats a row for each to its length.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SequenceSum {
    /// The sequences that the rows form.
    pub lengths: Lengths,
    /// Whether this is the transpose, which repeats.
    pub backward: bool,
}

impl Primitive for SequenceSum {
    fn name(&self) -> &'static str {
        if self.backward { "backprop_reduce_sum" } else { "reduce_sum" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let ([x], name, lengths) = (arity(self, inputs)?, self.name(), &self.lengths);
        let rows = match self.backward {
            true => expect_row_each(name, x, lengths).map(|()| lengths.total()),
            false => lengths.expect_total(name, rows_of(name, "x", x)?).map(|()| lengths.len()),
        }?;
        Ok(vec![x.with_shape(x.shape.with(0, rows))])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let (x, owners) = (inputs[0], self.lengths.owners(inputs[0].device())?);
        Ok(vec![match self.backward {
            true => x.take(&owners, 0)?,
            false => zero_rows(x, self.lengths.len())?.index_add(&owners, x, 0)?,
        }])
    }

    fn may_widen(&self) -> bool {
        !self.backward
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let transpose = Self { lengths: self.lengths.clone(), backward: !self.backward };
        Ok(vec![cotangents[0].as_ref().map(|dy| apply_one(&transpose, &[dy])).transpose()?])
    }

    fn wide_vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        self.vjp(call, cotangents, wanted)
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }
}

/// The mean of the rows of each sequence. It is finite if they are, even where their sum is not.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SequenceMean {
    /// The sequences that the rows form.
    pub lengths: Lengths,
}

impl Primitive for SequenceMean {
    fn name(&self) -> &'static str {
        "reduce_mean"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        x.expect_float(self.name(), "x")?;
        self.lengths.expect_total(self.name(), rows_of(self.name(), "x", x)?)?;
        Ok(vec![x.with_shape(x.shape.with(0, self.lengths.len()))])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let sum = SequenceSum { lengths: self.lengths.clone(), backward: false };
        let sums = apply_one(&sum, &[&inputs[0].cast(DType::F64)?])?;
        Ok(vec![divide_by_lengths(self.name(), &sums, &self.lengths)?.cast(inputs[0].dtype())?])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let repeat = SequenceSum { lengths: self.lengths.clone(), backward: true };
        let spread = |dy| apply_one(&repeat, &[&divide_by_lengths(self.name(), dy, &self.lengths)?]);
        Ok(vec![cotangents[0].as_ref().map(spread).transpose()?])
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }
}

/// For each column of each sequence, finds the `i64` row within it of the first maximum, or the first NaN.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SequenceArgMax {
    /// The sequences that the rows form. None is empty.
    pub lengths: Lengths,
}

impl Primitive for SequenceArgMax {
    fn name(&self) -> &'static str {
        "reduce_max"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        self.lengths.expect_total(self.name(), rows_of(self.name(), "x", x)?)?;
        self.lengths.expect_filled(self.name())?;
        Ok(vec![Meta::new(x.shape.with(0, self.lengths.len()), DType::I64, x.device)])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        // Short sequences repeat their last row, which cannot beat its first occurrence.
        let (count, steps) = (self.lengths.len(), self.lengths.longest().max(1));
        let rows =
            self.lengths.ranges().flat_map(|rows| (0..steps).map(move |step| (rows.end - 1).min(rows.start + step)));
        let rows = row_numbers(count.saturating_mul(steps), rows, inputs[0].device())?.reshape([count, steps])?;
        Ok(vec![inputs[0].take(&rows, 0)?.argmax(1)?])
    }
}

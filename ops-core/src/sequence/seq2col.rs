//! Each row beside its neighbours.

use super::{Lengths, Ragged, matrix, take_or_zero};
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply_one, arity};
use crate::{Error, Result, Tensor};

/// # Windows
impl Tensor {
    /// Row `i` of the result joins rows `i - window ..= i + window` of this matrix, with zeros past its ends.
    pub fn seq2col(&self, window: usize) -> Result<Self> {
        apply_one(&Seq2Col { windows: Windows::over("seq2col", self, window)?, backward: false }, &[self])
    }

    /// The gradient of the input of [`seq2col`](Self::seq2col), given this gradient of its result.
    pub fn backprop_seq2col(&self, window: usize) -> Result<Self> {
        apply_one(&Seq2Col { windows: Windows::over("backprop_seq2col", self, window)?, backward: true }, &[self])
    }
}

/// # Windows
impl Ragged {
    /// [`Tensor::seq2col`] of each sequence alone.
    pub fn seq2col(&self, window: usize) -> Result<Self> {
        self.with_data(apply_one(&Seq2Col { windows: self.windows(window), backward: false }, &[self.data()])?)
    }

    /// The gradient of the input of [`seq2col`](Self::seq2col), given this gradient of its result.
    pub fn backprop_seq2col(&self, window: usize) -> Result<Self> {
        self.with_data(apply_one(&Seq2Col { windows: self.windows(window), backward: true }, &[self.data()])?)
    }

    pub(super) fn windows(&self, reach: usize) -> Windows {
        Windows { reach, lengths: self.lengths().clone() }
    }
}

/// A window around each row of a matrix. It sees zeros outside the row's sequence.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Windows {
    /// The number of neighbours on each side.
    pub reach: usize,
    /// The sequences that the rows form.
    pub lengths: Lengths,
}

impl Windows {
    /// The number of rows in a window.
    pub fn span(&self) -> usize {
        self.reach.saturating_mul(2).saturating_add(1)
    }

    /// Windows over a matrix that is one sequence.
    pub(super) fn over(op: &str, x: &Tensor, reach: usize) -> Result<Self> {
        Ok(Self { reach, lengths: Lengths::single(matrix(op, "x", x.meta())?[0]) })
    }

    /// The number of rows and the width of `x`, which these windows must fit.
    pub(super) fn check(&self, op: &str, x: &Meta) -> Result<[usize; 2]> {
        let shape = matrix(op, "x", x)?;
        self.lengths.expect_total(op, shape[0]).map(|()| shape)
    }

    /// Each place of each window in turn, with the row that it sees.
    fn neighbours(&self) -> impl Iterator<Item = (usize, Option<usize>)> {
        self.lengths.ranges().flat_map(move |rows| {
            rows.clone().flat_map(move |row| {
                let inside = move |seen: &usize| (rows.start..rows.end).contains(seen);
                (0..self.span()).map(move |place| (place, (row + place).checked_sub(self.reach).filter(inside)))
            })
        })
    }
}

/// Joins the rows of each window of a matrix, or adds them back where they came from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Seq2Col {
    /// The windows.
    pub windows: Windows,
    /// Whether this is the transpose, which takes joined rows and sums the copies of each.
    pub backward: bool,
}

impl Primitive for Seq2Col {
    fn name(&self) -> &'static str {
        if self.backward { "backprop_seq2col" } else { "seq2col" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        let ([rows, width], span) = (self.windows.check(self.name(), x)?, self.windows.span());
        if !self.backward {
            return Ok(vec![x.with_shape([rows, width.saturating_mul(span)])]);
        }
        x.expect_float(self.name(), "x")?;
        if width % span != 0 {
            return Err(Error::argument(self.name(), "x", format_args!("a multiple of {span} columns"), width));
        }
        Ok(vec![x.with_shape([rows, width / span])])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let ([rows, width], span) = (matrix(self.name(), "x", inputs[0].meta())?, self.windows.span());
        let (count, neighbours) = (rows.saturating_mul(span), self.windows.neighbours());
        if !self.backward {
            return Ok(vec![
                take_or_zero(inputs[0], count, neighbours.map(|(_, row)| row))?.reshape([rows, width * span])?,
            ]);
        }
        // A row that sees a neighbour at some place is seen by it at the mirrored place.
        let copies = neighbours.map(|(place, row)| Some(row? * span + (span - 1 - place)));
        let copies = take_or_zero(&inputs[0].reshape([count, width / span])?, count, copies)?;
        Ok(vec![copies.reshape([rows, span, width / span])?.sum(1)?])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let transpose = Self { windows: self.windows.clone(), backward: !self.backward };
        Ok(vec![cotangents[0].as_ref().map(|dy| apply_one(&transpose, &[dy])).transpose()?])
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }
}

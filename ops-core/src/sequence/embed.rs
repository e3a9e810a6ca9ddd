//! Sums of a table's rows.

use super::hash::Murmur;
use super::matrix;
use crate::extend::{Meta, Primitive, apply_one, arity};
use crate::ops::take::check_positions;
use crate::{Error, Result, Tensor};

/// # Embeddings
///
/// This tensor is the `[rows, width]` table. Its gradient is zero but for the rows that were read.
impl Tensor {
    /// For each row of the `[n, k]` integers `ids`, the sum of the `k` rows that it names.
    pub fn gather_add(&self, ids: &Self) -> Result<Self> {
        apply_one(&GatherAdd, &[self, ids])
    }

    /// For each of a vector of integer `ids`, the sum of the four rows at [`hash(seed)`](Self::hash), modulo their
    /// number. Any id has a vector, and two ids rarely share all four rows.
    pub fn hash_embed(&self, ids: &Self, seed: u32) -> Result<Self> {
        let [rows, _] = matrix("hash_embed", "table", self.meta())?;
        let Ok(rows @ 1..) = u32::try_from(rows) else {
            return Err(Error::argument("hash_embed", "table", "from 1 to 2^32 - 1 rows", rows));
        };
        if ids.rank() != 1 {
            return Err(Error::argument("hash_embed", "ids", "a vector", ids.meta()));
        }
        self.gather_add(&Murmur::X64 { seed }.of("hash_embed", ids)?.remainder(rows)?)
    }
}

/// Takes a table and a matrix of ids, and sums the rows that each row of ids names.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GatherAdd;

impl Primitive for GatherAdd {
    fn name(&self) -> &'static str {
        "gather_add"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [table, ids] = arity(self, inputs)?;
        table.expect_float(self.name(), "table")?;
        ids.expect_integer(self.name(), "ids")?;
        let ([rows, width], [count, _]) = (matrix(self.name(), "table", table)?, matrix(self.name(), "ids", ids)?);
        if rows == 0 && !ids.is_empty() {
            return Err(Error::argument(self.name(), "ids", "none, as the table is empty", ids));
        }
        Ok(vec![table.with_shape([count, width])])
    }

    fn check_values(&self, inputs: &[&Tensor]) -> Result<()> {
        check_positions(self, "ids", inputs[1], inputs[0].shape()[0])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].take(inputs[1], 0)?.sum(1)?])
    }

    fn is_linear(&self) -> bool {
        true
    }
}

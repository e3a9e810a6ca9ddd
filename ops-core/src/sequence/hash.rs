//! Hashing tensors of ids.

use crate::extend::{Meta, Primitive, apply, apply_one, arity};
use crate::{DType, Error, Result, Tensor};

/// # Hashing
///
/// Ids have any integer dtype, and are hashed as the eight little-endian bytes of a `u64`.
impl Tensor {
    /// The four `u32` words of each id's [MurmurHash3_x64_128](super::murmur::x64_128), along a new last axis.
    pub fn hash(&self, seed: u32) -> Result<Self> {
        Murmur::X64 { seed }.of("hash", self)
    }

    /// The `u64` [MurmurHash64A](super::murmur::hash64a) of each run of `n` ids in this vector.
    /// There are none if `n` is 0 or above the length.
    pub fn ngrams(&self, n: usize) -> Result<Self> {
        let &[len] = self.shape() else { return Err(Error::argument("ngrams", "ids", "a vector", self.meta())) };
        self.meta().expect_integer("ngrams", "ids")?;
        if n == 0 || n > len {
            return Self::zeros([0], DType::U64, self.device());
        }
        apply_one(&Murmur::Ngrams { n }, &[&self.cast(DType::U64)?])
    }
}

/// Hashes a `u64` tensor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Murmur {
    /// MurmurHash3_x64_128 of each id, as four `u32` along a new last axis.
    #[non_exhaustive]
    X64 {
        /// The seed.
        seed: u32,
    },
    /// MurmurHash3_x86_32 of each id.
    #[non_exhaustive]
    X86 {
        /// The seed.
        seed: u32,
    },
    /// MurmurHash64A, with seed 0, of each run of ids along the last axis.
    #[non_exhaustive]
    Ngrams {
        /// The length of a run, from 1 to that of the axis.
        n: usize,
    },
}

impl Murmur {
    pub(super) fn of(&self, op: &str, ids: &Tensor) -> Result<Tensor> {
        ids.meta().expect_integer(op, "ids")?;
        apply_one(self, &[&ids.cast(DType::U64)?])
    }
}

impl Primitive for Murmur {
    fn name(&self) -> &'static str {
        if matches!(self, Self::Ngrams { .. }) { "ngrams" } else { "hash" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [ids] = arity(self, inputs)?;
        ids.expect_like(self.name(), "ids", &ids.with_dtype(DType::U64))?;
        Ok(vec![match (self, ids.shape.last()) {
            (Self::X64 { .. }, _) => Meta::new(ids.shape.insert(ids.rank(), 4), DType::U32, ids.device),
            (Self::X86 { .. }, _) => ids.with_dtype(DType::U32),
            (&Self::Ngrams { n }, Some(&len)) if n <= len => {
                ids.with_shape(ids.shape.with(ids.rank() - 1, len - n + 1))
            }
            (Self::Ngrams { n }, _) => return Err(Error::argument("ngrams", "ids", format_args!("{n} or more"), ids)),
        }])
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}

//! Random numbers from explicit keys.

use std::f64::consts::TAU;

use crate::elementwise::{Expr, Formula};
use crate::extend::{Meta, Primitive, Shape, apply, apply_one, arity};
use crate::{DType, Device, Error, Result, Tensor, bf16, f16};

/// The source of random numbers. One key always gives the same numbers, at any thread count, so derive a new key for
/// each use with [`split`](Self::split) or [`fold_in`](Self::fold_in).
///
/// ```
/// # use sinew_ops_core::{DType, Key};
/// let [first, second] = Key::new(7, sinew_ops_cpu::cpu())?.split()?;
/// let draw = |key: &Key| key.normal([3], DType::F32)?.to_vec::<f32>();
/// assert_eq!(draw(&first)?, draw(&first)?);
/// assert_ne!(draw(&first)?, draw(&second)?);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
///
/// The generator is Threefry-2x32 with 20 rounds. It is not meant for cryptography.
#[derive(Clone, Debug)]
pub struct Key(Tensor);

/// Counters from here up make keys, and those below make numbers, so the two never coincide.
const FIRST_KEY_COUNTER: u64 = 1 << 63;

impl Key {
    /// The key for a seed. Its numbers are made on `device`.
    pub fn new(seed: u64, device: Device) -> Result<Self> {
        Tensor::full([], seed, DType::U64, device).map(Self)
    }

    /// The key that [`as_tensor`](Self::as_tensor) gave this for. A `u64` tensor with axes is a batch of keys.
    pub fn from_tensor(state: Tensor) -> Self {
        Self(state)
    }

    /// The key's state, for saving it or passing it through a transform.
    pub fn as_tensor(&self) -> &Tensor {
        &self.0
    }

    /// The new key numbered `number`. The top bit of the number is ignored.
    pub fn fold_in(&self, number: u64) -> Result<Self> {
        self.blocks(&[], DType::U64, FIRST_KEY_COUNTER | number).map(Self)
    }

    /// The new keys numbered `0..N`.
    pub fn split<const N: usize>(&self) -> Result<[Self; N]> {
        let keys = (0..N as u64).map(|number| self.fold_in(number)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|number| keys[number].clone()))
    }

    /// The new keys numbered `0..count` as one batch, for `vmap` to map over.
    pub fn split_batch(&self, count: usize) -> Result<Self> {
        self.blocks(&[count], DType::U64, FIRST_KEY_COUNTER).map(Self)
    }

    /// Uniform bits, as `u32` or `u64`.
    pub fn bits(&self, shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
        self.blocks(shape.as_ref(), dtype, 0)
    }

    /// Floats spread evenly over `0.0..1.0`.
    pub fn uniform(&self, shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
        static UNIFORM: Formula<1> = Formula::new("uniform", ["bits"], |[bits]| [unit(bits)]);
        static TRUNCATE: Formula<2> =
            Formula::new("uniform", ["x", "steps"], |[x, steps]| [(x * steps).floor() / steps]);
        let drawn = UNIFORM.apply([(&self.bits(shape, bits_for("uniform", dtype)?)?).into()])?;
        // Rounding to the nearest would reach 1.
        let digits = match dtype {
            DType::F16 => f16::MANTISSA_DIGITS,
            DType::BF16 => bf16::MANTISSA_DIGITS,
            _ => return Ok(drawn),
        };
        TRUNCATE.apply([(&drawn).into(), (1u32 << digits).into()])?.cast(dtype)
    }

    /// Floats from the normal distribution with mean 0 and variance 1.
    pub fn normal(&self, shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
        static BOX_MULLER: Formula<2> = Formula::new("normal", ["radius", "angle"], |[radius, angle]| {
            [((-unit(radius)).log1p() * -2.0).sqrt() * (unit(angle) * TAU).cos()]
        });
        let (shape, bits) = (shape.as_ref(), bits_for("normal", dtype)?);
        let (radius, angle) = (self.blocks(shape, bits, 0)?, self.blocks(shape, bits, FIRST_KEY_COUNTER / 2)?);
        BOX_MULLER.apply([(&radius).into(), (&angle).into()])?.cast(dtype)
    }

    /// A mask in which each element is true with the given probability.
    pub fn bernoulli(&self, probability: f64, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        if !(0.0..=1.0).contains(&probability) {
            return Err(Error::argument("bernoulli", "probability", "a number in 0..=1", probability));
        }
        let bits = self.bits(shape, DType::U32)?;
        match u32::try_from((probability * 2f64.powi(32)) as u64) {
            Ok(limit) => bits.lt(limit),
            Err(_) => bits.ge(0),
        }
    }

    /// `i64` numbers spread evenly over `0..limit`.
    pub fn integers(&self, limit: usize, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        // The remainder's bias is at most limit / 2^64.
        if !(1..=1 << 40).contains(&(limit as u64)) {
            return Err(Error::argument("integers", "limit", "a number from 1 to 2^40", limit));
        }
        self.bits(shape, DType::U64)?.remainder(limit)?.cast(DType::I64)
    }

    /// The `i64` numbers `0..count` in random order.
    pub fn permutation(&self, count: usize) -> Result<Tensor> {
        self.bits([count], DType::U64)?.argsort(-1)
    }

    fn blocks(&self, shape: &[usize], dtype: DType, first: u64) -> Result<Tensor> {
        apply_one(&Threefry { shape: shape.into(), dtype, first }, &[&self.0])
    }
}

fn bits_for(op: &str, dtype: DType) -> Result<DType> {
    match dtype {
        DType::F64 => Ok(DType::U64),
        _ if dtype.is_float() => Ok(DType::U32),
        _ => Err(Error::argument(op, "dtype", "a float dtype", dtype)),
    }
}

/// Keeps as many bits as the float's significand holds, so that none rounds up to 1.
fn unit(bits: Expr<'_>) -> Expr<'_> {
    let (dtype, digits) = match bits.dtype() {
        DType::U64 => (DType::F64, f64::MANTISSA_DIGITS),
        _ => (DType::F32, f32::MANTISSA_DIGITS),
    };
    let range = 2f64.powi(digits as i32);
    (bits & (range - 1.0)).cast(dtype) * range.recip()
}

/// Takes `u64` keys, and gives each a tensor of random bits.
///
/// Block `i` is Threefry-2x32-20 of the counter `first + i`, with low words first in keys, counters and results.
/// A `u64` element is one block; `u32` elements `2i` and `2i + 1` are its words.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Threefry {
    /// The shape of each key's tensor.
    pub shape: Shape,
    /// `u32` or `u64`.
    pub dtype: DType,
    /// The first counter.
    pub first: u64,
}

impl Primitive for Threefry {
    fn name(&self) -> &'static str {
        "random"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [key] = arity(self, inputs)?;
        key.expect_like(self.name(), "key", &key.with_dtype(DType::U64))?;
        if !matches!(self.dtype, DType::U32 | DType::U64) {
            return Err(Error::argument(self.name(), "dtype", "u32 or u64", self.dtype));
        }
        Ok(vec![Meta::new([&key.shape[..], &self.shape].concat(), self.dtype, key.device)])
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}

//! Tensors made from a rule, on the device.

use crate::extend::{MAX_ELEMENTS, Meta, Primitive, apply_one, arity};
use crate::{DType, Device, Error, Result, Scalar, Tensor};

/// # Constants and ranges
impl Tensor {
    /// A tensor that holds `value` everywhere.
    pub fn full(shape: impl AsRef<[usize]>, value: impl Into<Scalar>, dtype: DType, device: Device) -> Result<Self> {
        apply_one(&Fill { meta: Meta::new(shape, dtype, device), value: value.into() }, &[])
    }

    /// A tensor of zeros.
    pub fn zeros(shape: impl AsRef<[usize]>, dtype: DType, device: Device) -> Result<Self> {
        Self::full(shape, 0, dtype, device)
    }

    /// A tensor of ones.
    pub fn ones(shape: impl AsRef<[usize]>, dtype: DType, device: Device) -> Result<Self> {
        Self::full(shape, 1, dtype, device)
    }

    /// `value` everywhere, with this tensor's shape, dtype and device. It is a view of one element, so it takes no room.
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        Self::full([], value, self.dtype(), self.device())?.broadcast_to(self.shape())
    }

    /// [`full_like`](Self::full_like) with zeros.
    pub fn zeros_like(&self) -> Result<Self> {
        self.full_like(0)
    }

    /// [`full_like`](Self::full_like) with ones.
    pub fn ones_like(&self) -> Result<Self> {
        self.full_like(1)
    }

    /// The `i64` numbers `0..count`.
    pub fn iota(count: usize, device: Device) -> Result<Self> {
        apply_one(&Iota { count, device }, &[])
    }

    /// The numbers from `start` up to but without `stop`, `step` apart.
    pub fn arange<N: Into<Scalar>>(start: N, stop: N, step: N, dtype: DType, device: Device) -> Result<Self> {
        let [start, stop, step] = [start.into(), stop.into(), step.into()];
        // Integers are subtracted exactly, since f64 cannot tell large ones apart.
        let span = stop.whole().zip(start.whole()).map_or(stop.to_f64() - start.to_f64(), |(b, a)| (b - a) as f64);
        let count = (span / step.to_f64()).ceil();
        if !count.is_finite() || !step.to_f64().is_finite() || count > MAX_ELEMENTS as f64 {
            let got = format_args!("{start} to {stop} by {step}");
            return Err(Error::argument("arange", "step", "a finite range of at most 2^40 steps", got));
        }
        let positions = Self::iota(count as usize, device)?;
        if dtype.is_float() {
            return positions.cast(DType::F64)?.mul(step)?.add(start)?.cast(dtype);
        }
        let fits = |value: i128| Scalar::Int(value as i64).cast(dtype).whole() == Some(value);
        match start.whole().zip(step.whole()) {
            Some((first, step)) if fits(first) && fits(first + (count as i128 - 1).max(0) * step) => {
                positions.mul(step as i64)?.add(first as i64)?.cast(dtype)
            }
            _ => Err(Error::argument(
                "arange",
                "dtype",
                format_args!("a dtype that holds {start} to {stop} by {step}"),
                dtype,
            )),
        }
    }

    /// `count` evenly spaced floats from `start` to `stop`, both included.
    pub fn linspace(start: f64, stop: f64, count: usize, dtype: DType, device: Device) -> Result<Self> {
        Meta::new([count], dtype, device).expect_float("linspace", "dtype")?;
        if !(stop - start).is_finite() {
            return Err(Error::argument("linspace", "stop", "a finite range", start..=stop));
        }
        let (positions, gaps) = (Self::iota(count, device)?.cast(DType::F64)?, count.saturating_sub(1).max(1));
        let spaced = positions.mul((stop - start) / gaps as f64)?.add(start)?;
        positions.eq(gaps)?.select(stop, &spaced)?.cast(dtype)
    }

    /// A matrix with ones on its diagonal and zeros elsewhere.
    pub fn eye(rows: usize, columns: usize, dtype: DType, device: Device) -> Result<Self> {
        Meta::new([rows, columns], dtype, device).check_size("eye")?;
        Self::iota(rows, device)?.unsqueeze(1)?.eq(&Self::iota(columns, device)?)?.cast(dtype)
    }
}

/// Makes a tensor that holds one value everywhere.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fill {
    /// The output.
    pub meta: Meta,
    /// The value.
    pub value: Scalar,
}

impl Primitive for Fill {
    fn name(&self) -> &'static str {
        "full"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [] = arity(self, inputs)?;
        if !self.value.fits(self.meta.dtype) {
            let expected = format_args!("a number that {} holds", self.meta.dtype);
            return Err(Error::argument(self.name(), "value", expected, self.value));
        }
        Ok(vec![self.meta.clone()])
    }
}

/// Makes a vector of the `i64` numbers from 0 up.
#[derive(Clone, Debug, PartialEq)]
pub struct Iota {
    count: usize,
    device: Device,
}

impl Primitive for Iota {
    fn name(&self) -> &'static str {
        "arange"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [] = arity(self, inputs)?;
        Ok(vec![Meta::new([self.count], DType::I64, self.device)])
    }
}

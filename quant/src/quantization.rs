//! How integers stand for real numbers.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use sinew_ops_core::{DType, Error, Result, Tensor};

const OP: &str = "quantization";

/// The integer type of a quantized tensor. Each uses its whole range.
///
/// It prints and parses as `qint8`, `quint8` or `qint32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QDType {
    /// `i8`, for weights and for activations that are centred on zero.
    QInt8,
    /// `u8`, for activations.
    QUInt8,
    /// `i32`, for biases and exact sums.
    QInt32,
}

impl QDType {
    /// The dtype that holds the integers.
    pub fn storage(self) -> DType {
        match self {
            Self::QInt8 => DType::I8,
            Self::QUInt8 => DType::U8,
            Self::QInt32 => DType::I32,
        }
    }

    /// The integers that it holds.
    pub fn range(self) -> RangeInclusive<i32> {
        match self {
            Self::QInt8 => -128..=127,
            Self::QUInt8 => 0..=255,
            Self::QInt32 => i32::MIN..=i32::MAX,
        }
    }
}

impl Display for QDType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::QInt8 => "qint8",
            Self::QUInt8 => "quint8",
            Self::QInt32 => "qint32",
        })
    }
}

impl FromStr for QDType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::QInt8, Self::QUInt8, Self::QInt32].into_iter().find(|dtype| dtype.to_string() == name);
        known.ok_or_else(|| Error::argument(OP, "dtype", "qint8, quint8 or qint32", name))
    }
}

/// An integer `q` stands for `(q - zero_point) * scale`. There is one scale, or one for each position along an axis.
///
/// Scales are always positive and finite, and the zero point is in the range of the dtype. Anything else is an error
/// when one is made.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    dtype: QDType,
    scales: Arc<[f32]>,
    zero_point: i32,
    axis: Option<usize>,
}

impl Quantization {
    /// One scale for a whole tensor.
    pub fn new(dtype: QDType, scale: f32, zero_point: i32) -> Result<Self> {
        Self { dtype, scales: Arc::new([scale]), zero_point, axis: None }.checked()
    }

    /// One scale for each position along `axis`.
    pub fn per_channel(dtype: QDType, scales: impl Into<Arc<[f32]>>, zero_point: i32, axis: usize) -> Result<Self> {
        Self { dtype, scales: scales.into(), zero_point, axis: Some(axis) }.checked()
    }

    /// The finest one that holds zero exactly and reaches from `low` to `high`, which are finite and in that order.
    /// Signed dtypes get zero point 0.
    pub fn covering(dtype: QDType, low: f32, high: f32) -> Result<Self> {
        if !(low.is_finite() && high.is_finite() && low <= high) {
            return Err(Error::argument(OP, "low", "finite bounds in rising order", [low, high]));
        }
        let (low, high, top) = (f64::from(low.min(0.0)), f64::from(high.max(0.0)), f64::from(*dtype.range().end()));
        if dtype != QDType::QUInt8 {
            return Self::new(dtype, usable(high.max(-low) / top), 0);
        }
        let scale = usable((high - low) / top);
        Self::new(dtype, scale, (-low / f64::from(scale)).round_ties_even().min(top) as i32)
    }

    /// The usual choice for a weight: qint8, with a scale for each output channel (axis 0) that takes the channel's
    /// largest magnitude to 127. The weight holds finite floats, and has at least one axis and one element.
    pub fn for_weight(weight: &Tensor) -> Result<Self> {
        let scales: Vec<_> = magnitudes("weight", weight)?.into_iter().map(|largest| usable(largest / 127.0)).collect();
        Self::per_channel(QDType::QInt8, scales, 0, 0)
    }

    /// What a product needs of its `[outputs]` bias: qint32, with the input's one scale times the weight's.
    pub fn for_bias(input: &Self, weight: &Self) -> Result<Self> {
        let scale = input.single_scale(OP, "input")?;
        let scales = weight.scales.iter().map(|weight| scale * weight).collect();
        Self { dtype: QDType::QInt32, scales, zero_point: 0, axis: weight.axis.map(|_| 0) }.checked()
    }

    /// The integer type.
    pub fn dtype(&self) -> QDType {
        self.dtype
    }

    /// The one scale, or those along the [axis](Self::axis).
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// The integer that stands for zero.
    pub fn zero_point(&self) -> i32 {
        self.zero_point
    }

    /// The axis along which the scale varies, if it does.
    pub fn axis(&self) -> Option<usize> {
        self.axis
    }

    fn checked(self) -> Result<Self> {
        // A search that cannot stop early uses vectors, and every call of an int8 layer comes here.
        let is_bad = |scale: &f32| !((*scale > 0.0) & scale.is_finite());
        if self.scales.iter().fold(false, |any, scale| any | is_bad(scale))
            && let Some(bad) = self.scales.iter().find(|scale| is_bad(scale))
        {
            return Err(Error::argument(OP, "scale", "a positive, finite number", bad));
        }
        if !self.dtype.range().contains(&self.zero_point) {
            let expected = format_args!("a {} in {:?}", self.dtype, self.dtype.range());
            return Err(Error::argument(OP, "zero_point", expected, self.zero_point));
        }
        Ok(self)
    }

    /// The least and the most steps from the zero point that the dtype holds.
    pub(crate) fn steps(&self) -> [f64; 2] {
        let (low, high) = self.dtype.range().into_inner();
        [low, high].map(|end| f64::from(end) - f64::from(self.zero_point))
    }

    pub(crate) fn scale_at(&self, channel: usize) -> f32 {
        self.scales[if self.axis.is_some() { channel } else { 0 }]
    }

    pub(crate) fn single_scale(&self, op: &str, argument: &str) -> Result<f32> {
        match self.axis {
            None => Ok(self.scales[0]),
            Some(_) => Err(Error::argument(op, argument, "one scale for the whole tensor", format_args!("{self}"))),
        }
    }

    /// An error unless this is what activations have: 8 bits and one scale.
    pub(crate) fn expect_activation(&self, op: &str, argument: &str) -> Result<()> {
        if self.dtype == QDType::QInt32 {
            return Err(Error::argument(op, argument, "qint8 or quint8", format_args!("{}", self.dtype)));
        }
        self.single_scale(op, argument).map(drop)
    }

    pub(crate) fn expect_fit(&self, op: &str, shape: &[usize]) -> Result<()> {
        match self.axis {
            Some(axis) if shape.get(axis) != Some(&self.scales.len()) => {
                let expected = format_args!("one for each position on axis {axis} of shape {shape:?}");
                Err(Error::argument(op, "scale", expected, format_args!("{} scales", self.scales.len())))
            }
            _ => Ok(()),
        }
    }

    /// The scales in a shape that broadcasts against `x`.
    pub(crate) fn scales_beside(&self, x: &Tensor) -> Result<Tensor> {
        let shape: Vec<_> = (self.axis.unwrap_or(x.rank())..x.rank())
            .map(|axis| if Some(axis) == self.axis { self.scales.len() } else { 1 })
            .collect();
        Tensor::from_vec(self.scales.to_vec(), shape, x.device())
    }
}

impl Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.axis {
            None => write!(f, "{} with scale {}", self.dtype, self.scales[0])?,
            Some(axis) => write!(f, "{} with {} scales along axis {axis}", self.dtype, self.scales.len())?,
        }
        if self.zero_point == 0 { Ok(()) } else { write!(f, " and zero point {}", self.zero_point) }
    }
}

/// Any scale suits values that are all zero.
fn usable(scale: f64) -> f32 {
    if scale == 0.0 { 1.0 } else { (scale as f32).max(f32::MIN_POSITIVE) }
}

/// The largest magnitude in each output channel of a weight.
pub(crate) fn magnitudes(argument: &str, weight: &Tensor) -> Result<Vec<f64>> {
    weight.meta().expect_float(OP, argument)?;
    if weight.rank() == 0 || weight.is_empty() {
        return Err(Error::argument(OP, argument, "at least one axis and one element", weight.meta()));
    }
    let largest = weight.abs()?.unsqueeze(-1)?.flatten(1, -1)?.max(1)?.cast(DType::F64)?.to_vec::<f64>()?;
    match largest.iter().position(|value| !value.is_finite()) {
        Some(at) => Err(Error::argument(OP, argument, "finite values", format_args!("{} in row {at}", largest[at]))),
        None => Ok(largest),
    }
}

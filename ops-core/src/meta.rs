//! What is known of a tensor without its elements.

use std::fmt::{self, Debug, Display};
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::{DType, Device, Error, Result};

/// The most elements that a tensor may have, counting an empty axis as one. Views count too.
pub const MAX_ELEMENTS: u64 = 1 << 40;

/// One number per axis: sizes, strides or axes. It reads as a slice, and is on the heap only above rank 4.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Shape(SmallVec<[usize; 4]>);

impl Shape {
    #[inline(always)]
    pub(crate) fn first_of(sizes: [usize; 4], rank: usize) -> Self {
        Self(SmallVec::from_buf_and_len(sizes, rank))
    }

    /// Adds a last axis.
    #[inline]
    pub fn push(&mut self, size: usize) {
        self.0.push(size);
    }

    /// A copy with another number at `axis`.
    #[inline]
    pub fn with(&self, axis: usize, size: usize) -> Self {
        let mut shape = self.clone();
        shape[axis] = size;
        shape
    }

    /// A copy with `sizes` in place of `axis`. No sizes remove the axis.
    pub fn splice(&self, axis: usize, sizes: &[usize]) -> Self {
        self[..axis].iter().chain(sizes).chain(&self[axis + 1..]).copied().collect()
    }

    /// A copy with `size` inserted at `axis`.
    pub fn insert(&self, axis: usize, size: usize) -> Self {
        let mut shape = self.clone();
        shape.0.insert(axis, size);
        shape
    }
}

impl Clone for Shape {
    #[inline]
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.0
    }
}

impl AsRef<[usize]> for Shape {
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl From<&[usize]> for Shape {
    #[inline]
    fn from(sizes: &[usize]) -> Self {
        // A copy of fixed size avoids a call to `memcpy`, which a tiny op would notice.
        match sizes.len() {
            rank @ 0..=4 => Self::first_of(std::array::from_fn(|i| sizes.get(i).copied().unwrap_or(0)), rank),
            _ => Self(SmallVec::from_slice(sizes)),
        }
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        Self(sizes.into_iter().collect())
    }
}

impl Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}

/// A tensor's shape, dtype and device. It prints as `f32[2, 3]`.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Meta {
    /// The size of each axis.
    pub shape: Shape,
    /// The type of the elements.
    pub dtype: DType,
    /// Where the elements are.
    pub device: Device,
}

impl Meta {
    /// Describes a tensor.
    #[inline]
    pub fn new(shape: impl AsRef<[usize]>, dtype: DType, device: Device) -> Self {
        Self { shape: shape.as_ref().into(), dtype, device }
    }

    /// The same with another shape.
    pub fn with_shape(&self, shape: impl AsRef<[usize]>) -> Self {
        Self::new(shape, self.dtype, self.device)
    }

    /// The same with another dtype.
    #[inline]
    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, ..self.clone() }
    }

    /// The same on another device.
    pub fn with_device(&self, device: Device) -> Self {
        Self { device, ..self.clone() }
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |len, &size| len.saturating_mul(size))
    }

    /// Whether some axis has size zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// An error of `op` unless this `argument` has a float dtype.
    pub fn expect_float(&self, op: &str, argument: &str) -> Result<()> {
        if self.dtype.is_float() { Ok(()) } else { Err(Error::argument(op, argument, "a float dtype", self.dtype)) }
    }

    /// An error of `op` unless this `argument` has an integer dtype.
    pub fn expect_integer(&self, op: &str, argument: &str) -> Result<()> {
        let integer = self.dtype.is_integer();
        if integer { Ok(()) } else { Err(Error::argument(op, argument, "an integer dtype", self.dtype)) }
    }

    /// An error of `op` unless this `argument` equals `expected`.
    pub fn expect_like(&self, op: &str, argument: &str, expected: &Self) -> Result<()> {
        if self.device != expected.device {
            return Err(Error::argument(op, argument, format_args!("a tensor on {}", expected.device), self.device));
        }
        if self == expected { Ok(()) } else { Err(Error::argument(op, argument, expected, self)) }
    }

    #[inline]
    pub(crate) fn check_size(&self, op: &str) -> Result<()> {
        let size = self.shape.iter().fold(1u64, |len, &size| len.saturating_mul(size.max(1) as u64));
        if size > MAX_ELEMENTS.min(isize::MAX as u64) {
            return Err(Error::argument(op, "shape", "at most 2^40 elements", &self.shape));
        }
        Ok(())
    }
}

impl Display for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

impl Debug for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// The shape that two shapes broadcast to by NumPy's rule, if they do.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

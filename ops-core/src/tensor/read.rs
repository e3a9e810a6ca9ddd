//! Reading and printing a tensor's elements.

use std::fmt::{self, Debug, Display};

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder};

use crate::extend::apply_one;
use crate::internal::primitives::Compact;
use crate::internal::{Layout, Stored};
use crate::{DType, Element, Error, Result, Tensor, bf16, f16, with_dtype};

/// # Reading elements
///
/// `T` must be the tensor's dtype. Borrowing needs the CPU; copying works on any device.
impl Tensor {
    /// The only element.
    pub fn item<T: Element>(&self) -> Result<T> {
        if self.len() != 1 {
            return Err(Error::argument("item", "self", "one element", format_args!("shape {:?}", self.shape())));
        }
        self.expect_dtype::<T>("item")?;
        Ok(self.to_vec()?[0])
    }

    /// A copy of the elements in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.expect_dtype::<T>("to_vec")?;
        let (readable, mut elements) = (self.contiguous()?.readable()?, super::bytes::room_for(self.len())?);
        elements.extend_from_slice(readable.as_slice()?);
        Ok(elements)
    }

    /// A copy as an ndarray array.
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?).map_err(Error::invalid)
    }

    /// The elements in row-major order. They must lie so in memory, as they do after [`contiguous`](Self::contiguous).
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let layout = &self.stored()?.layout;
        if !layout.is_row_major(self.shape()) {
            let got = format_args!("strides {:?}; call `contiguous` first", layout.strides);
            return Err(Error::argument("as_slice", "self", "a contiguous tensor", got));
        }
        self.span("as_slice")
    }

    /// The elements in row-major order, for writing. They are copied first if they are shared or lie otherwise.
    pub fn as_slice_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.span::<T>("as_slice_mut")?;
        if !self.stored()?.layout.is_row_major(self.shape()) || self.memory_mut().is_none() {
            *self = apply_one(&Compact, &[self])?;
        }
        let (offset, len) = (self.stored()?.layout.offset, self.len());
        let elements = self.memory_mut().and_then(|memory| memory.host_mut()?.typed()?.get_mut(offset..offset + len));
        elements.ok_or_else(|| Error::invalid("as_slice_mut: the tensor's memory cannot be written"))
    }

    /// The elements as an ndarray view, without a copy.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        let (elements, strides) = self.as_strided()?;
        self.arrange(elements, strides)
    }

    /// The elements as an ndarray view for writing, on the terms of [`as_slice_mut`](Self::as_slice_mut).
    pub fn view_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        let shape = IxDyn(self.shape());
        ArrayViewMutD::from_shape(shape, self.as_slice_mut()?).map_err(Error::invalid)
    }

    /// The memory from the first element to the last, and the step of each axis in it.
    pub fn as_strided<T: Element>(&self) -> Result<(&[T], &[usize])> {
        Ok((self.span("view")?, &self.stored()?.layout.strides))
    }

    /// The value of an input whose elements decide the shape of the result of `op`, free of derivatives.
    /// Under `jit` and `vmap`, where shapes are fixed beforehand, this is an error.
    pub fn concrete(&self, op: &str) -> Result<Self> {
        let value = self.stop_gradient()?;
        match value.tracer() {
            None => Ok(value),
            Some(tracer) => Err(tracer.trace.scope().error(format!(
                "the shape of the result of `{op}` depends on the elements of a traced value; \
                 call it outside the transformed function, or keep the shape fixed with a mask and `select`"
            ))),
        }
    }

    fn arrange<'a, T>(&self, elements: &'a [T], strides: &[usize]) -> Result<ArrayViewD<'a, T>> {
        let view = match self.is_empty() {
            true => ArrayViewD::from_shape(self.shape(), elements),
            false => ArrayViewD::from_shape(IxDyn(self.shape()).strides(IxDyn(strides)), elements),
        };
        view.map_err(Error::invalid)
    }

    fn print_shortest<T: Element>(&self, f: &mut fmt::Formatter<'_>) -> Result<fmt::Result> {
        let (elements, strides) = self.as_strided::<T>()?;
        let elements: Vec<_> = elements.iter().copied().map(Shortest).collect();
        Ok(Display::fmt(&self.arrange(&elements, strides)?, f))
    }

    fn expect_dtype<T: Element>(&self, op: &str) -> Result<()> {
        self.stored()?;
        if self.dtype() == T::DTYPE { Ok(()) } else { Err(Error::argument(op, "T", self.dtype(), T::DTYPE)) }
    }

    fn span<T: Element>(&self, op: &str) -> Result<&[T]> {
        self.expect_dtype::<T>(op)?;
        let Stored { storage, layout } = self.stored()?;
        let elements =
            storage.memory().host().and_then(|all| all.typed()?.get(layout.offset..layout.end(self.shape())));
        elements.ok_or_else(|| Error::argument(op, "self", "a tensor in host memory", self.device()))
    }

    /// The same view over host memory. It must not reach an op, since it still names its device.
    pub(crate) fn readable(&self) -> Result<Self> {
        let Stored { storage, layout } = self.stored()?;
        if storage.memory().host().is_some() {
            return Ok(self.clone());
        }
        let host = self.device().backend().download(storage, layout.offset..layout.end(self.shape()))?;
        Self::from_storage(self.meta().clone(), host, Layout { strides: layout.strides.clone(), offset: 0 })
    }
}

/// Prints a half-precision number with the fewest digits that identify it: `0.1`, not `0.099975586`.
struct Shortest<T>(T);

impl<T: Element> Display for Shortest<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = f32::from_scalar(self.0.into());
        let mut rounded = (0..5).filter_map(|decimals| format!("{exact:.decimals$e}").parse::<f32>().ok());
        let shortest = rounded.find(|&rounded| T::from_scalar(rounded.into()) == self.0);
        // Whole numbers within the range of f16 are shown exactly.
        let is_plain = f.precision().is_some() || (exact.fract() == 0.0 && exact.abs() < 1e5);
        Display::fmt(&shortest.filter(|_| !is_plain).unwrap_or(exact), f)
    }
}

/// Prints as ndarray does, with its precision and `#` flags. A traced tensor prints its shape and transform.
impl Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(tracer) = self.tracer() {
            return write!(f, "<{} traced by {}>", self.meta(), tracer.trace.scope().transform());
        }
        let printed = self.readable().and_then(|host| match self.dtype() {
            DType::F16 => host.print_shortest::<f16>(f),
            DType::BF16 => host.print_shortest::<bf16>(f),
            dtype => with_dtype!(dtype, T => host.view::<T>().map(|view| Display::fmt(&view, f))),
        });
        printed.unwrap_or_else(|error| write!(f, "<{error}>"))
    }
}

impl Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)?;
        if self.tracer().is_none() { write!(f, ", {} on {}", self.meta(), self.device()) } else { Ok(()) }
    }
}

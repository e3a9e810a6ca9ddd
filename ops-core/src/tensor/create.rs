//! Tensors from host data.

use ndarray::{Array, ArrayBase, Data, Dimension};

use crate::extend::{Meta, Shape};
use crate::internal::{Layout, Storage};
use crate::{Device, Element, Error, Result, Tensor, with_dtype};

/// A number, or nested arrays of numbers, that [`Tensor::new`] takes.
pub trait Literal {
    /// The type of the numbers.
    type Element: Element;

    /// Appends the size of each level of nesting.
    fn sizes(shape: &mut Shape);

    /// Appends the numbers in row-major order.
    fn elements(&self, into: &mut Vec<Self::Element>);
}

impl<T: Element> Literal for T {
    type Element = T;

    fn sizes(_: &mut Shape) {}

    fn elements(&self, into: &mut Vec<T>) {
        into.push(*self);
    }
}

impl<L: Literal, const N: usize> Literal for [L; N] {
    type Element = L::Element;

    fn sizes(shape: &mut Shape) {
        shape.push(N);
        L::sizes(shape);
    }

    fn elements(&self, into: &mut Vec<L::Element>) {
        self.iter().for_each(|item| item.elements(into));
    }
}

/// # From host data
impl Tensor {
    /// A tensor from a number or nested arrays. Rust reads a bare `1.0` as `f64`, so write `1.0f32` once for `f32`.
    pub fn new<L: Literal>(literal: L, device: Device) -> Result<Self> {
        let (mut shape, mut elements) = (Shape::default(), Vec::new());
        L::sizes(&mut shape);
        literal.elements(&mut elements);
        Self::from_vec(elements, shape, device)
    }

    /// A tensor from elements in row-major order. On the CPU nothing is copied.
    pub fn from_vec<T: Element>(elements: Vec<T>, shape: impl AsRef<[usize]>, device: Device) -> Result<Self> {
        let meta = Meta::new(shape, T::DTYPE, device);
        meta.check_size("from_vec")?;
        if elements.len() != meta.len() {
            let expected = format_args!("{} elements for shape {:?}", meta.len(), meta.shape);
            return Err(Error::argument("from_vec", "elements", expected, elements.len()));
        }
        let layout = Layout::row_major(&meta.shape);
        Self::upload(meta, Storage::new(elements), layout)
    }

    /// A tensor from an owned ndarray array. On the CPU nothing is copied, unless an axis is reversed.
    pub fn from_ndarray<T: Element, D: Dimension>(array: Array<T, D>, device: Device) -> Result<Self> {
        // An axis that never steps may have any stride there, and kernels multiply by theirs.
        let bounded = |(&stride, &size): (&isize, &usize)| match size {
            0 | 1 => Some(stride.unsigned_abs().min(array.len())),
            _ => usize::try_from(stride).ok(),
        };
        let strides: Option<Shape> = array.strides().iter().zip(array.shape()).map(bounded).collect();
        let Some(strides) = strides else { return Self::copy_ndarray(&array, device) };
        let meta = Meta::new(array.shape(), T::DTYPE, device);
        let (elements, offset) = array.into_raw_vec_and_offset();
        Self::upload(meta, Storage::new(elements), Layout { strides, offset: offset.unwrap_or(0) })
    }

    /// A tensor with a copy of the elements of an ndarray array or view.
    pub fn copy_ndarray<S, D>(array: &ArrayBase<S, D>, device: Device) -> Result<Self>
    where
        S: Data<Elem: Element>,
        D: Dimension,
    {
        Meta::new(array.shape(), S::Elem::DTYPE, device).check_size("copy_ndarray")?;
        let mut elements = super::bytes::room_for(array.len())?;
        match array.as_slice() {
            Some(all) => elements.extend_from_slice(all),
            None => elements.extend(array.iter().copied()),
        }
        Self::from_vec(elements, array.shape(), device)
    }

    pub(crate) fn upload(meta: Meta, host: Storage, layout: Layout) -> Result<Self> {
        let storage = meta.device.backend().upload(host)?;
        Self::from_storage(meta, storage, layout)
    }

    pub(crate) fn empty(meta: Meta) -> Result<Self> {
        with_dtype!(meta.dtype, T => Self::from_vec(Vec::<T>::new(), &meta.shape, meta.device))
    }
}

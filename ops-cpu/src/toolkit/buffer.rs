//! Memory for results and scratch work.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::{Layout, Memory, Slice, SliceMut, Storage};
use sinew_ops_core::{DType, Element, Error, Result, Tensor};

use super::memcheck;
use super::pool::{self, Block};
use crate::cpu;

/// A slice of pooled memory. One of more than 64 bytes is aligned to a cache line.
pub struct Buffer<T> {
    block: Option<Block>,
    /// Holds the elements if they fit, which spares a tiny tensor one allocation.
    inline: [u64; 8],
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    /// `len` elements of unspecified values.
    #[inline(always)]
    pub fn new(len: usize) -> Result<Self> {
        let (bytes, inline) = (len.saturating_mul(size_of::<T>()), [0; 8]);
        // Valgrind sees no end to the elements inside `inline`.
        let pooled = bytes > size_of_val(&inline) || memcheck::is_watching();
        let block = if pooled { Some(take_block(bytes, T::DTYPE)?) } else { None };
        Ok(Self { block, inline, len, element: PhantomData })
    }

    /// `len` zeros.
    pub fn zeroed(len: usize) -> Result<Self> {
        let mut buffer = Self::new(len)?;
        super::for_each_chunk(&mut buffer, 4 * super::rows_per_task(1), |_, chunk| chunk.fill(T::default()));
        Ok(buffer)
    }

    /// The CPU tensor that has these elements in row-major order.
    #[inline]
    pub fn into_tensor(self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        Tensor::from_row_major(shape.as_ref(), cpu(), Storage::new(self))
    }

    /// The CPU tensor that has these elements with the given step along each axis, such as channels last.
    pub fn into_strided(self, shape: impl AsRef<[usize]>, strides: &[usize]) -> Result<Tensor> {
        self.into_view(shape, Layout { strides: strides.into(), offset: 0 })
    }

    #[inline]
    pub(crate) fn into_view(self, shape: impl AsRef<[usize]>, layout: Layout) -> Result<Tensor> {
        Tensor::from_storage(Meta::new(shape, T::DTYPE, cpu()), Storage::new(self), layout)
    }
}

fn take_block(bytes: usize, dtype: DType) -> Result<Block> {
    let block = pool::take(bytes).ok_or_else(|| Error::out_of_memory(cpu(), bytes))?;
    if dtype == DType::Bool {
        // SAFETY: the block holds at least `bytes`. Any old content is a valid number, but not a valid `bool`.
        unsafe { block.start().write_bytes(0, bytes) };
    }
    Ok(block)
}

impl<T: Element> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let start = self.block.as_ref().map_or(self.inline.as_ptr().cast(), |block| block.start().cast_const().cast());
        // SAFETY: `new` chose memory that is large enough, aligned for any element, and holds valid elements.
        unsafe { std::slice::from_raw_parts(start, self.len) }
    }
}

impl<T: Element> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        let start = self.block.as_ref().map_or(self.inline.as_mut_ptr().cast(), |block| block.start().cast());
        // SAFETY: as in `deref`, and the buffer alone owns the memory.
        unsafe { std::slice::from_raw_parts_mut(start, self.len) }
    }
}

impl<T> Drop for Buffer<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            pool::give_back(block);
        }
    }
}

impl<T: Element> Memory for Buffer<T> {
    fn dtype(&self) -> DType {
        T::DTYPE
    }

    fn count(&self) -> usize {
        self.len
    }

    fn host(&self) -> Option<Slice<'_>> {
        Some(self[..].into())
    }

    fn host_mut(&mut self) -> Option<SliceMut<'_>> {
        Some((&mut self[..]).into())
    }
}

//! One tensor of a file.

use std::ops::Range;

use sinew_ops_core::{DType, Device, Result, Tensor, with_dtype};

use crate::buffer::zeros;
use crate::raw;

pub(crate) struct Entry<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: &'a [usize],
    /// Counted from the start of the file.
    pub(crate) bytes: Range<usize>,
}

impl Entry<'_> {
    pub(crate) fn copy_from(&self, file: &[u8], device: Device) -> Result<Tensor> {
        Tensor::from_le_bytes(&file[self.bytes.clone()], self.shape, self.dtype, device)
    }

    /// The tensor whose bytes `fill` supplies. Plain elements are read straight into their place.
    pub(crate) fn read(&self, device: Device, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Tensor> {
        if !raw::is_plain(self.dtype) {
            let mut bytes = zeros(self.bytes.len())?;
            fill(&mut bytes)?;
            return Tensor::from_le_bytes(&bytes, self.shape, self.dtype, device);
        }
        with_dtype!(self.dtype, T => {
            let mut elements = zeros::<T>(self.bytes.len() / size_of::<T>())?;
            fill(raw::as_bytes_mut(&mut elements).expect("the dtype is plain"))?;
            Tensor::from_vec(elements, self.shape, device)
        })
    }
}

//! Tensors whose elements stay in a mapped file.

use std::ops::Range;
use std::sync::Arc;

use sinew_ops_core::internal::{Memory, Slice, Storage};
use sinew_ops_core::{DType, Device, Error, Result, Tensor, with_dtype};

use super::mapping::Mapping;
use crate::raw;
use crate::safetensors::Entry;

/// A smaller tensor is copied, since reading it in place would bring in the pages around it too.
const MIN_LENT_BYTES: usize = 64 << 10;

pub(crate) fn tensor(mapping: &Arc<Mapping>, entry: &Entry<'_>, device: Device) -> Result<Tensor> {
    let bytes = &mapping.bytes()[entry.bytes.clone()];
    if bytes.len() < MIN_LENT_BYTES || elements(bytes, entry.dtype).is_none() {
        return entry.read(device, |copy| mapping.read_at(entry.bytes.start, copy).map_err(Error::invalid));
    }
    let lent = Lent { mapping: Arc::clone(mapping), bytes: entry.bytes.clone(), dtype: entry.dtype };
    Tensor::from_row_major(entry.shape, device, device.backend().upload(Storage::new(lent))?)
}

fn elements(bytes: &[u8], dtype: DType) -> Option<Slice<'_>> {
    with_dtype!(dtype, T => raw::as_elements::<T>(bytes).map(Slice::from))
}

struct Lent {
    mapping: Arc<Mapping>,
    bytes: Range<usize>,
    dtype: DType,
}

impl Memory for Lent {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn count(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    fn host(&self) -> Option<Slice<'_>> {
        elements(&self.mapping.bytes()[self.bytes.clone()], self.dtype)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn release_pages(&self) {
        self.mapping.release(self.bytes.clone());
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.release_pages();
    }
}

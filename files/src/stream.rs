//! Writing a header and tensors, without a copy of them all.

use std::path::Path;

use sinew_ops_core::{Error, Result, Tensor, with_dtype};

use crate::buffer::room_for;
use crate::{raw, replace_file};

/// A mapped tensor has no more than this in memory while it is written.
const CHUNK_BYTES: usize = 4 << 20;

/// The content of a file: a header, and then each tensor's elements, little-endian and in row-major order.
pub(crate) struct Content<'a> {
    pub(crate) header: Vec<u8>,
    pub(crate) tensors: Vec<&'a Tensor>,
}

impl Content<'_> {
    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        replace_file(path, |file| self.write(|part| file.write_all(part).map_err(|source| Error::io(path, source))))
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let sizes = self.tensors.iter().map(|tensor| byte_count(tensor));
        let mut bytes = room_for(sizes.fold(self.header.len(), usize::saturating_add))?;
        self.write(|part| {
            bytes.extend_from_slice(part);
            Ok(())
        })?;
        Ok(bytes)
    }

    fn write(&self, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        sink(&self.header)?;
        for tensor in &self.tensors {
            let row_major = tensor.contiguous()?;
            match with_dtype!(row_major.dtype(), T => row_major.as_slice::<T>().ok().and_then(raw::as_bytes)) {
                None => sink(&row_major.to_le_bytes()?)?,
                Some(bytes) => {
                    for chunk in bytes.chunks(CHUNK_BYTES) {
                        sink(chunk)?;
                        tensor.stored()?.storage.memory().release_pages();
                    }
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn byte_count(tensor: &Tensor) -> usize {
    tensor.len().saturating_mul(tensor.dtype().size())
}

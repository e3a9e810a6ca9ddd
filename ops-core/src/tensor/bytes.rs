//! Elements as little-endian bytes.

use crate::extend::Meta;
use crate::{DType, Device, Element, Error, Result, Tensor, bf16, f16, with_dtype};

trait Bytes: Element {
    fn read(bytes: &[u8]) -> Self;
    fn write(self, bytes: &mut [u8]);
}

macro_rules! numbers {
    ($($ty:ty),*) => {$(
        impl Bytes for $ty {
            #[inline]
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|at| bytes[at]))
            }

            #[inline]
            fn write(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}
numbers!(f16, bf16, f32, f64, i8, i32, i64, u8, u32, u64);

impl Bytes for bool {
    fn read(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }

    fn write(self, bytes: &mut [u8]) {
        bytes[0] = self.into();
    }
}

pub(crate) fn room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    let bytes = len.saturating_mul(size_of::<T>());
    room.try_reserve_exact(len).map_err(|_| Error::out_of_memory("cpu", bytes))?;
    Ok(room)
}

/// # Raw bytes
impl Tensor {
    /// A tensor from its elements as little-endian bytes, in row-major order.
    pub fn from_le_bytes(bytes: &[u8], shape: impl AsRef<[usize]>, dtype: DType, device: Device) -> Result<Self> {
        let meta = Meta::new(shape, dtype, device);
        meta.check_size("from_le_bytes")?;
        let needed = meta.len().saturating_mul(dtype.size());
        if bytes.len() != needed {
            return Err(Error::invalid(format_args!("{meta} takes {needed} bytes, but there are {}", bytes.len())));
        }
        with_dtype!(dtype, T => {
            let mut elements = room_for(meta.len())?;
            elements.extend(bytes.chunks_exact(size_of::<T>()).map(T::read));
            Self::from_vec::<T>(elements, &meta.shape, device)
        })
    }

    /// The elements as little-endian bytes, in row-major order.
    pub fn to_le_bytes(&self) -> Result<Vec<u8>> {
        let (host, len) = (self.contiguous()?.readable()?, self.len() * self.dtype().size());
        let mut bytes = room_for(len)?;
        bytes.resize(len, 0);
        with_dtype!(self.dtype(), T => {
            let places = bytes.chunks_exact_mut(size_of::<T>());
            host.as_slice::<T>()?.iter().zip(places).for_each(|(element, place)| element.write(place));
        });
        Ok(bytes)
    }
}

//! Elements as the bytes that a file holds, without a conversion.

use std::slice;

use sinew_ops_core::{DType, Element};

/// Whether memory holds this dtype as files do, and any bytes are a valid element.
pub(crate) fn is_plain(dtype: DType) -> bool {
    cfg!(target_endian = "little") && dtype != DType::Bool
}

pub(crate) fn as_bytes<T: Element>(elements: &[T]) -> Option<&[u8]> {
    // SAFETY: no element has padding.
    is_plain(T::DTYPE).then(|| unsafe { slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) })
}

pub(crate) fn as_bytes_mut<T: Element>(elements: &mut [T]) -> Option<&mut [u8]> {
    let len = size_of_val(elements);
    // SAFETY: no element has padding, and whatever is written leaves plain ones valid.
    is_plain(T::DTYPE).then(|| unsafe { slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), len) })
}

/// The elements that these bytes are, if they are plain and aligned.
#[cfg(target_os = "linux")]
pub(crate) fn as_elements<T: Element>(bytes: &[u8]) -> Option<&[T]> {
    let start = bytes.as_ptr().cast::<T>();
    let fits = is_plain(T::DTYPE) && start.is_aligned();
    // SAFETY: the elements are aligned and lie inside the bytes, and any bytes are valid plain elements.
    fits.then(|| unsafe { slice::from_raw_parts(start, bytes.len() / size_of::<T>()) })
}

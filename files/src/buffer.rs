//! Buffers whose allocation is an error, not an abort, if memory runs out.

use sinew_ops_core::{Error, Result};

pub(crate) fn room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    room.try_reserve_exact(len).map_err(|_| Error::out_of_memory("cpu", len.saturating_mul(size_of::<T>())))?;
    Ok(room)
}

pub(crate) fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
    let mut zeros = room_for(len)?;
    zeros.resize(len, T::default());
    Ok(zeros)
}

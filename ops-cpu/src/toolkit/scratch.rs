//! Working memory for one task.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use sinew_ops_core::Result;

use super::{Buffer, memcheck};

/// The most elements that a thread keeps. A task that needs more runs long enough not to notice the pool.
const MOST_KEPT: usize = 32 << 10;

thread_local!(static KEPT: Cell<Option<Buffer<f32>>> = const { Cell::new(None) });

/// Like a [`Buffer`], but a small one stays with its thread. Short tasks would otherwise queue for the pool, and be given
/// memory that lies in another core's cache.
pub(crate) struct Scratch {
    buffer: Option<Buffer<f32>>,
    len: usize,
}

impl Scratch {
    /// `len` elements of unspecified values.
    #[inline]
    pub(crate) fn new(len: usize) -> Result<Self> {
        if len == 0 {
            return Ok(Self { buffer: None, len });
        }
        let kept = if is_kept(len) { KEPT.try_with(Cell::take).ok().flatten() } else { None };
        let buffer = kept.filter(|kept| kept.len() >= len).map_or_else(|| Buffer::new(len), Ok)?;
        Ok(Self { buffer: Some(buffer), len })
    }
}

/// Valgrind must see each task's memory as new, and where it ends.
fn is_kept(len: usize) -> bool {
    len <= MOST_KEPT && !memcheck::is_watching()
}

impl Deref for Scratch {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer[..self.len])
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer[..self.len])
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.buffer.is_some() && is_kept(self.len) {
            // A thread that is ending keeps nothing.
            let _ = KEPT.try_with(|kept| kept.set(self.buffer.take()));
        }
    }
}

//! The memory behind tensors.

use std::any::Any;
use std::sync::Arc;

use crate::internal::{Attachments, Layout, Slice, SliceMut};
use crate::{DType, Element};

/// A run of elements on some device. A `Vec` is one; backends define their own.
///
/// Its dtype, length and address must not change while a [`Storage`] holds it.
pub trait Memory: Any + Send + Sync {
    /// The type of the elements.
    fn dtype(&self) -> DType;

    /// The number of elements.
    fn count(&self) -> usize;

    /// The elements, if the host can read them.
    fn host(&self) -> Option<Slice<'_>> {
        None
    }

    /// The elements, if the host can write them.
    fn host_mut(&mut self) -> Option<SliceMut<'_>> {
        None
    }

    /// Whether the elements are only lent, as by a mapped file. A write then goes to a copy, as if they were shared.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Says that the elements won't be read soon. Memory that can fetch them again, as from a file, frees its pages.
    fn release_pages(&self) {}
}

impl<T: Element> Memory for Vec<T> {
    fn dtype(&self) -> DType {
        T::DTYPE
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn host(&self) -> Option<Slice<'_>> {
        Some(self[..].into())
    }

    fn host_mut(&mut self) -> Option<SliceMut<'_>> {
        Some((&mut self[..]).into())
    }
}

/// Shared [`Memory`], with what backends have derived from it.
#[derive(Clone)]
pub struct Storage(Arc<Block<dyn Memory>>);

struct Block<M: ?Sized> {
    attachments: Attachments,
    memory: M,
}

impl Storage {
    /// Shares `memory`.
    #[inline]
    pub fn new(memory: impl Memory) -> Self {
        Self(Arc::new(Block { attachments: Attachments::new(), memory }))
    }

    /// The memory.
    #[inline]
    pub fn memory(&self) -> &dyn Memory {
        &self.0.memory
    }

    /// Values derived from the elements, such as a packed copy. Write access drops them.
    pub fn attachments(&self) -> &Attachments {
        &self.0.attachments
    }

    pub(crate) fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        let block = Arc::get_mut(&mut self.0).filter(|block| !block.memory.is_read_only())?;
        block.attachments = Attachments::new();
        Some(&mut block.memory)
    }
}

/// The storage and layout of a tensor that no transform traces. The layout stays inside the storage.
#[derive(Clone)]
pub struct Stored {
    /// The memory, which views share.
    pub storage: Storage,
    /// Where this tensor's elements are in it.
    pub layout: Layout,
}

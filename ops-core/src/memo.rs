//! Caches that only grow, so that reading them takes no lock.

use std::any::Any;
use std::sync::OnceLock;

/// A short list of values, each made once. A lookup is linear in its length.
pub(crate) struct Memo<T>(OnceLock<Box<(T, Memo<T>)>>);

impl<T> Memo<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub(crate) fn find(&self, matches: impl Fn(&T) -> bool) -> Option<&T> {
        self.iter().find(|value| matches(value))
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.0.get(), |link| link.1.0.get()).map(|link| &link.0)
    }

    /// Appends `value`, unless another thread has added one that `matches`.
    pub(crate) fn insert(&self, value: T, matches: impl Fn(&T) -> bool) -> &T {
        let (mut end, mut value) = (self, Some(value));
        loop {
            let link = end.0.get_or_init(|| Box::new((value.take().expect("taken only here"), Self::new())));
            if value.is_none() || matches(&link.0) {
                return &link.0;
            }
            end = &link.1;
        }
    }
}

/// Values that a backend derives from something immutable and keeps with it: a packed weight, a compiled kernel.
/// It holds one value of each type.
pub struct Attachments(Memo<Box<dyn Any + Send + Sync>>);

impl Attachments {
    pub(crate) const fn new() -> Self {
        Self(Memo::new())
    }

    /// The attached `T`, which `make` supplies if there is none yet.
    #[inline]
    pub fn get_or_insert_with<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        if let Some(found) = self.0.iter().find_map(|value| value.downcast_ref()) {
            return found;
        }
        self.insert(make)
    }

    #[cold]
    fn insert<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        self.0.insert(Box::new(make()), |value| value.is::<T>()).downcast_ref().expect("matched by its type")
    }
}

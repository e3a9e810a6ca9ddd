//! Keeping a weight's packed form with the weight.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use sinew_ops_core::extend::Shape;
use sinew_ops_core::internal::Layout;
use sinew_ops_core::{Result, Tensor};

/// How many views of one storage are remembered.
const MAX_VIEWS: usize = 8;

struct Entry<K, T> {
    view: (Shape, Layout, K),
    /// `None` for a view that was seen only once.
    value: Option<Arc<T>>,
}

/// What `derive` makes of `weight`, such as its packed form, kept until the weight is written to or dropped.
/// `key` holds whatever else the result depends on.
///
/// The first request gives `None`, and the caller does without or derives for itself. So a weight that changes after
/// every use, as in training, never holds a second copy. Nor does one in a mapped file, whose pages are released.
pub fn derived_on_reuse<K, T>(weight: &Tensor, key: K, derive: impl FnOnce() -> Result<T>) -> Result<Option<Arc<T>>>
where
    K: Any + PartialEq + Send,
    T: Any + Send + Sync,
{
    let stored = weight.stored()?;
    let entries = stored.storage.attachments().get_or_insert_with(Mutex::<Vec<Entry<K, T>>>::default);
    let mut entries = entries.lock().unwrap_or_else(PoisonError::into_inner);
    let view = (weight.shape().into(), stored.layout.clone(), key);
    let Some(entry) = entries.iter_mut().find(|entry| entry.view == view) else {
        if entries.len() == MAX_VIEWS {
            entries.remove(0);
        }
        entries.push(Entry { view, value: None });
        return Ok(None);
    };
    if entry.value.is_none() {
        entry.value = Some(Arc::new(derive()?));
        release_pages(weight);
    }
    Ok(entry.value.clone())
}

/// Says that `weight` won't be read soon, since another form takes its place. If it lies in a mapped file, its pages are
/// freed until it is.
pub fn release_pages(weight: &Tensor) {
    if let Ok(stored) = weight.stored() {
        stored.storage.memory().release_pages();
    }
}

//! Keeping a weight's packed form with the weight.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use sinew_ops_core::extend::Shape;
use sinew_ops_core::internal::Layout;
use sinew_ops_core::{Result, Tensor};

use super::faults::for_all_threads;
use crate::replay;

/// How many values are kept with one storage. None is ever replaced, since a graph may hold its address.
const MOST_KEPT: usize = 8;

type Kept<K, T> = Mutex<Vec<((Shape, Layout, K), Arc<T>)>>;

/// What `derive` makes of `weight`, such as its packed form, kept until the weight is written to or dropped.
/// `key` holds whatever else the result depends on. This is the only kind of cache that is safe under `jit`.
pub fn derived<K, T>(weight: &Tensor, key: K, derive: impl FnOnce() -> Result<T>) -> Result<Arc<T>>
where
    K: Any + PartialEq + Send,
    T: Any + Send + Sync,
{
    let stored = weight.stored()?;
    let kept = stored.storage.attachments().get_or_insert_with(Kept::<K, T>::default);
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    let view = (weight.shape().into(), stored.layout.clone(), key);
    if let Some((_, value)) = kept.iter().find(|(known, _)| *known == view) {
        return Ok(value.clone());
    }
    let value = Arc::new(for_all_threads(derive)?);
    // What is recorded has not been computed, and a replay computes it again from that call's weight.
    if kept.len() < MOST_KEPT && !replay::is_recording() {
        kept.push((view, value.clone()));
    }
    Ok(value)
}

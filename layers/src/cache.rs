//! What layers remember from one call to the next.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use sinew_ops_core::{DType, Element, Tensor, bf16, f16};
use sinew_ops_cpu::cpu;

use crate::{Error, Result};

/// A layer's number within its model, and the name that the layer gives the entry.
pub(crate) type EntryKey = (u64, &'static str);

/// What one model's layers remember of the steps of one sequence, such as attention's keys and values.
///
/// The caller owns it and lends it to [`Model::predict_cached`](crate::Model::predict_cached), so one model can serve
/// many threads. A clone is independent, and copies nothing until one of the two goes on.
#[derive(Clone, Default)]
pub struct Cache {
    len: usize,
    histories: BTreeMap<EntryKey, History>,
    derived: BTreeMap<EntryKey, Derived>,
}

/// A row for each step.
#[derive(Clone)]
struct History {
    /// The rows, and room for more.
    buffer: Tensor,
    len: usize,
}

#[derive(Clone)]
struct Derived {
    /// Holding it keeps its identity from passing to another tensor.
    source: Tensor,
    value: Tensor,
}

impl Cache {
    /// A cache of no steps.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of steps.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Forgets all but the first `len` steps, and keeps their memory for the next ones.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.histories.values_mut().for_each(|history| history.len = history.len.min(len));
    }

    /// Counts the steps that a call has added.
    pub(crate) fn commit(&mut self) {
        self.len = self.histories.values().map(|history| history.len).max().unwrap_or(0);
    }

    /// Adds the rows of the present call, and gives all the rows.
    pub(crate) fn append(&mut self, key: EntryKey, rows: &Tensor) -> Result<Tensor> {
        let refuse = |problem: String| Error::invalid(format!("cannot cache `{}`: {problem}", key.1));
        if rows.tracer().is_some() {
            return Err(refuse("a cache cannot be written under `grad`, `vmap` or `jit`".into()));
        }
        let known = self.histories.get(&key).map_or(0, |history| history.len);
        if known > self.len {
            return Err(refuse("the layer has added to it in this call already".into()));
        }
        if known < self.len {
            return Err(refuse(format!(
                "it has {known} of the cache's {} steps; is the cache another model's?",
                self.len
            )));
        }
        let empty = || rows.narrow(0, 0, 0);
        let history = match self.histories.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(History { buffer: empty()?, len: 0 }),
        };
        if !history.is_continued_by(rows) {
            if known > 0 {
                let earlier = history.rows()?;
                return Err(refuse(format!("{} doesn't continue {}", rows.meta(), earlier.meta())));
            }
            history.buffer = empty()?;
        }
        history.append(rows)?;
        history.rows()
    }

    pub(crate) fn derived(&self, key: EntryKey, source: &Tensor) -> Option<Tensor> {
        let known = self.derived.get(&key).filter(|known| known.source.identity() == source.identity());
        known.map(|known| known.value.clone())
    }

    /// A traced value must not outlive its transform, so it is left out.
    pub(crate) fn keep_derived(&mut self, key: EntryKey, source: &Tensor, value: &Tensor) {
        if source.tracer().is_none() && value.tracer().is_none() {
            self.derived.insert(key, Derived { source: source.clone(), value: value.clone() });
        }
    }
}

impl History {
    fn is_continued_by(&self, rows: &Tensor) -> bool {
        let is_like = self.buffer.dtype() == rows.dtype() && self.buffer.device() == rows.device();
        is_like && rows.shape().get(1..) == self.buffer.shape().get(1..)
    }

    fn rows(&self) -> Result<Tensor> {
        self.buffer.narrow(0, 0, self.len)
    }

    fn append(&mut self, rows: &Tensor) -> Result<()> {
        match (rows.device() == cpu(), rows.dtype()) {
            _ if rows.shape()[0] == 0 => {}
            (true, DType::F32) => self.write::<f32>(rows)?,
            (true, DType::F64) => self.write::<f64>(rows)?,
            (true, DType::F16) => self.write::<f16>(rows)?,
            (true, DType::BF16) => self.write::<bf16>(rows)?,
            _ => self.buffer = Tensor::concat(&[&self.rows()?, rows], 0)?,
        }
        self.len += rows.shape()[0];
        Ok(())
    }

    fn write<T: Element>(&mut self, rows: &Tensor) -> Result<()> {
        let count = rows.shape()[0];
        let needed = self.len + count;
        if needed > self.buffer.shape()[0] {
            // Growing by half keeps the cost of copying constant for each step.
            let mut widths = vec![(0, 0); rows.rank()];
            widths[0].1 = count + needed / 2;
            self.buffer = self.rows()?.pad(widths, 0)?;
        }
        let start = self.len * (rows.len() / count);
        self.buffer.as_slice_mut::<T>()?[start..][..rows.len()].copy_from_slice(rows.contiguous()?.as_slice()?);
        Ok(())
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("len", &self.len).finish_non_exhaustive()
    }
}

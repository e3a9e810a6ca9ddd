//! Running a model on steps that follow those in a cache.

use std::cell::{Cell, RefCell};
use std::mem;
use std::ops::Range;

use sinew_ops_core::{AttentionOptions, Lengths, Tensor};
use sinew_ops_cpu::toolkit::for_each;
use sinew_ops_cpu::{cpu, threads};

use super::{Pass, Run};
use crate::model::output;
use crate::{Cache, Error, FromValue, Mode, Model, Result, Value};

/// The caller's caches, for the time of one call.
pub(super) struct Lent {
    /// One for each sequence. There is at least one.
    caches: Vec<RefCell<Cache>>,
    /// Whether a layer has asked for the one length of several caches.
    is_misread: Cell<bool>,
}

impl Lent {
    fn expect_one_for_each(&self, sequences: usize) -> Result<()> {
        match self.caches.len() {
            count if count == sequences => Ok(()),
            count => {
                Err(Error::invalid(format!("expected a cache for each of the {sequences} sequences, got {count}")))
            }
        }
    }

    /// Whether threads had better attend to whole sequences of these new `lengths` than share each in turn.
    fn is_balanced(&self, lengths: &Lengths) -> bool {
        let cost = |(cache, &steps): (&RefCell<Cache>, &usize)| steps * (cache.borrow().len() + steps);
        let costs = self.caches.iter().zip(lengths.iter()).map(cost);
        costs.clone().max().unwrap_or(0) * threads() <= costs.sum()
    }
}

fn serves_one(method: &str, instead: &str) -> Error {
    Error::invalid(format!("`Pass::{method}` serves one sequence; for a batch of caches use `Pass::{instead}`"))
}

/// # Decoding
impl Model {
    /// The output for `x`, whose steps follow those in `cache` and are added to it. After an error the cache has the
    /// steps that it had.
    pub fn predict_cached<Y: FromValue>(&self, x: impl Into<Value>, mode: &Mode, cache: &mut Cache) -> Result<Y> {
        self.predict_cached_batch(x, mode, [cache])
    }

    /// As [`predict_cached`](Self::predict_cached), for a ragged batch with a cache for each of its sequences. They may
    /// have come in other batches before, and any may have no new steps.
    pub fn predict_cached_batch<'c, Y: FromValue>(
        &self,
        x: impl Into<Value>,
        mode: &Mode,
        caches: impl IntoIterator<Item = &'c mut Cache>,
    ) -> Result<Y> {
        let mut owned: Vec<_> = caches.into_iter().collect();
        if owned.is_empty() {
            return Err(Error::argument(self.name(), "caches", "at least one", 0));
        }
        let caches = owned.iter_mut().map(|cache| RefCell::new(mem::take(*cache))).collect();
        let lent = Lent { caches, is_misread: Cell::new(false) };
        let mut y =
            Run { cache: Some(&lent), ..Run::new(self, mode, &[]) }.finish_stateless(&x.into()).and_then(output);
        if lent.is_misread.get() {
            y = Err(serves_one("past_len", "positions"));
        }
        for (cache, returned) in owned.into_iter().zip(lent.caches) {
            *cache = returned.into_inner();
            match y {
                Ok(_) => cache.commit(),
                Err(_) => cache.truncate(cache.len()),
            }
        }
        y
    }
}

/// # The cache
///
/// Without a [`Cache`] each of these does what suits a whole sequence, so one `forward` serves training and decoding.
impl Pass<'_> {
    /// The number of steps that came before this call's. With a [batch of caches](Model::predict_cached_batch) there is
    /// no such number, and asking makes the call fail.
    pub fn past_len(&self) -> usize {
        let Some(lent) = self.run.cache else { return 0 };
        if lent.caches.len() > 1 {
            lent.is_misread.set(true);
        }
        lent.caches[0].borrow().len()
    }

    /// The position of each step of sequences of these `lengths`: the context's, or else its number in its sequence,
    /// cached steps included.
    pub fn positions(&self, lengths: &Lengths) -> Result<Tensor> {
        if let Some(given) = &self.context.positions {
            return Ok(given.clone());
        }
        let Some(lent) = self.run.cache else { return lengths.positions(self.device()) };
        lent.expect_one_for_each(lengths.len())?;
        let mut positions = Vec::with_capacity(lengths.total());
        for (cache, &length) in lent.caches.iter().zip(lengths.iter()) {
            positions.extend((cache.borrow().len() as i64..).take(length));
        }
        Tensor::from_vec(positions, [lengths.total()], self.device())
    }

    /// `rows`, which has a step along its first axis, after those that this layer gave under `name` in earlier calls.
    ///
    /// Floats on the CPU are written in place, provided that the result of the call before has been dropped.
    pub fn with_past(&self, name: &'static str, rows: &Tensor) -> Result<Tensor> {
        match self.run.cache.map(|lent| &lent.caches[..]) {
            None => Ok(rows.clone()),
            Some([cache]) => cache.borrow_mut().append((self.number, name), rows),
            Some(_) => Err(serves_one("with_past", "attend")),
        }
    }

    /// [`Tensor::attention`] of the queries to this call's keys and values, after those that this layer gave in earlier
    /// calls. All three are `[…, time, heads, width]`, and `lengths` cut their time into sequences.
    pub fn attend(
        &self,
        [queries, keys, values]: [&Tensor; 3],
        lengths: Option<&Lengths>,
        options: AttentionOptions,
    ) -> Result<Tensor> {
        let Some(lent) = self.run.cache else {
            let options = if let Some(lengths) = lengths { options.lengths(lengths) } else { options };
            return queries.attention(keys, values, &options);
        };
        lent.expect_one_for_each(lengths.map_or(1, |lengths| lengths.len()))?;
        let layer = self.number;
        let attend = |cache: &mut Cache, [queries, keys, values]: [&Tensor; 3]| {
            // The cache grows along the first axis.
            let mut with_past = |name, x: &Tensor| match x.rank() {
                3 => cache.append((layer, name), x),
                _ => cache.append((layer, name), &x.move_axis(-3, 0)?)?.move_axis(0, -3),
            };
            queries.attention(&with_past("keys", keys)?, &with_past("values", values)?, &options)
        };
        let Some(lengths) = lengths.filter(|lengths| lengths.len() > 1) else {
            return attend(&mut lent.caches[0].borrow_mut(), [queries, keys, values]);
        };
        let is_shared_out = queries.device() == cpu() && queries.tracer().is_none() && lent.is_balanced(lengths);
        let mut caches: Vec<_> = lent.caches.iter().map(RefCell::borrow_mut).collect();
        let mut results: Vec<_> = caches.iter().map(|_| None).collect();
        let tasks = caches.iter_mut().map(|cache| &mut **cache).zip(lengths.ranges()).zip(&mut results);
        let task = |((cache, steps), result): ((&mut Cache, Range<usize>), &mut Option<_>)| {
            let part = |x: &Tensor| x.narrow(-3, steps.start, steps.len());
            *result = Some(part(queries).and_then(|queries| attend(cache, [&queries, &part(keys)?, &part(values)?])));
        };
        match is_shared_out {
            true => for_each(tasks, task),
            false => tasks.for_each(task),
        }
        let results = results.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        Tensor::concat(&results, -3)
    }

    /// What `compute` makes of `source`, such as the keys of the context's memory. The cache keeps the result under
    /// `name` for as long as the layer is given that very tensor. Of a batch of caches, the first does.
    pub fn cached(
        &self,
        name: &'static str,
        source: &Tensor,
        compute: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let Some(cache) = self.run.cache.map(|lent| &lent.caches[0]) else { return compute(source) };
        if let Some(known) = cache.borrow().derived((self.number, name), source) {
            return Ok(known);
        }
        let value = compute(source)?;
        cache.borrow_mut().keep_derived((self.number, name), source, &value);
        Ok(value)
    }
}

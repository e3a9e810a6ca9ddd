//! Keeps the ranks in step, also when one of them fails.
//!
//! Every exchange begins with a roll call, and all roll calls look alike. So a rank that fails, wherever it is, need
//! only answer one more: that meets whichever the others come to next.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::cpu;

use super::Collective;

/// The processes that train one model together. The default is this process alone.
///
/// Every rank runs the same program, and gives its `Ranks` to [`Trainer::with_ranks`](crate::Trainer::with_ranks).
/// Dropping the last clone waits for the other ranks. Any that are still training get an error.
#[derive(Clone, Default)]
pub struct Ranks(Option<Arc<Member>>);

struct Member {
    /// Takes the place of `collective` once it is set.
    wrapped: OnceLock<Box<dyn Collective>>,
    collective: Arc<dyn Collective>,
    /// How many roll calls have ended in an error.
    failures: AtomicUsize,
    is_aborted: AtomicBool,
}

/// The answers to a roll call.
const PRESENT: f32 = 0.0;
const FAILED: f32 = 1.0;
const LEAVING: f32 = 2.0;

impl Ranks {
    /// The ranks that `collective` connects.
    pub fn new(collective: impl Collective + 'static) -> Self {
        let (wrapped, collective) = (OnceLock::new(), Arc::new(collective));
        Self(Some(Arc::new(Member { wrapped, collective, failures: 0.into(), is_aborted: false.into() })))
    }

    /// This process's number, from 0. Rank 0 is the one to print and to save.
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |member| member.collective.rank())
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(1, |member| member.collective.size())
    }

    /// Runs `work` on every rank. If it fails on any, it fails on all, with a message that says where and why.
    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(member) = self.member() else { return work() };
        let known = member.failures.load(Ordering::Relaxed);
        match work() {
            Ok(value) => member.roll_call(None).map(|()| value),
            Err(error) if member.failures.load(Ordering::Relaxed) != known => Err(error),
            Err(error) => Err(member.roll_call(Some(error)).expect_err("this rank has failed")),
        }
    }

    /// Runs `calls` once every rank is ready for them. There is no way back from an error in between, so it ends the
    /// job. A rank that is alone gets `None`.
    pub(crate) fn exchange<T>(&self, calls: impl FnOnce(&dyn Collective) -> Result<T>) -> Result<Option<T>> {
        let Some(member) = self.member() else { return Ok(None) };
        member.roll_call(None)?;
        member.or_abort(calls).map(Some)
    }

    /// The bytes of rank 0. Every rank must call it, inside [`together`](Self::together).
    pub fn broadcast(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        Ok(self.exchange(|collective| broadcast_bytes(collective, &bytes, 0))?.unwrap_or(bytes))
    }

    /// The bytes of each rank.
    pub(super) fn all_gather(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let gather = |collective: &dyn Collective| {
            (0..self.size()).map(|root| broadcast_bytes(collective, &bytes, root)).collect()
        };
        Ok(self.exchange(gather)?.unwrap_or_else(|| vec![bytes]))
    }

    /// The sum of each number over the ranks.
    pub(crate) fn sum(&self, numbers: Vec<f64>) -> Result<Vec<f64>> {
        Ok(self.exchange(|collective| sum_numbers(collective, &numbers))?.unwrap_or(numbers))
    }

    /// Replaces the collective by one that is built on it, on the terms of [`exchange`](Self::exchange).
    #[cfg(feature = "cuda")]
    pub(super) fn wrap_collective(
        &self,
        wrap: impl FnOnce(Arc<dyn Collective>) -> Result<Box<dyn Collective>>,
    ) -> Result<()> {
        let Some(member) = self.member() else { return Ok(()) };
        if member.wrapped.get().is_some() {
            return Err(Error::invalid("these ranks already use NCCL"));
        }
        self.exchange(|_| wrap(member.collective.clone()).map(|wrapped| member.wrapped.set(wrapped))).map(drop)
    }

    fn member(&self) -> Option<&Member> {
        self.0.as_deref().filter(|member| member.collective.size() > 1)
    }
}

impl Member {
    fn roll_call(&self, error: Option<Error>) -> Result<()> {
        let (answers, message) = match &error {
            Some(error) => self.answer(FAILED, &error.to_string())?,
            None => self.answer(PRESENT, "")?,
        };
        let first = |wanted| answers.iter().position(|&answer| answer == wanted);
        let error = match (error, first(FAILED), first(LEAVING)) {
            (Some(own), ..) if answers.iter().all(|&answer| answer == FAILED) => own,
            (Some(own), ..) => own.within(format_args!("rank {}", self.collective.rank())),
            (None, Some(rank), _) => Error::invalid(message).within(format_args!("rank {rank}")),
            (None, None, Some(rank)) => Error::invalid(format!("rank {rank} stopped before the others")),
            (None, None, None) => return Ok(()),
        };
        self.failures.fetch_add(1, Ordering::Relaxed);
        Err(error)
    }

    /// Every rank's answer, and the message of the first that has failed.
    fn answer(&self, answer: f32, message: &str) -> Result<(Vec<f32>, String)> {
        self.or_abort(|collective| {
            let own = (0..collective.size()).map(|rank| if rank == collective.rank() { answer } else { 0.0 });
            let mut answers = Tensor::from_vec(own.collect(), [collective.size()], cpu())?;
            collective.all_reduce(&mut answers)?;
            let answers = answers.to_vec::<f32>()?;
            let failed = answers.iter().position(|&answer| answer == FAILED);
            let message = failed.map(|rank| broadcast_bytes(collective, message.as_bytes(), rank)).transpose()?;
            Ok((answers, String::from_utf8_lossy(&message.unwrap_or_default()).into_owned()))
        })
    }

    fn or_abort<T>(&self, calls: impl FnOnce(&dyn Collective) -> Result<T>) -> Result<T> {
        if self.is_aborted.load(Ordering::Relaxed) {
            return Err(Error::invalid("the ranks have lost touch with each other"));
        }
        calls(self.wrapped.get().map_or(&*self.collective, Box::as_ref)).inspect_err(|cause| self.abort(cause))
    }

    fn abort(&self, cause: &Error) {
        self.failures.fetch_add(1, Ordering::Relaxed);
        self.is_aborted.store(true, Ordering::Relaxed);
        self.collective.abort(cause);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return self.abort(&Error::invalid("this rank has panicked"));
        }
        while self.answer(LEAVING, "").is_ok_and(|(answers, _)| answers.iter().any(|&answer| answer != LEAVING)) {}
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ranks({} of {})", self.rank(), self.size())
    }
}

pub(super) fn sum_numbers(collective: &dyn Collective, numbers: &[f64]) -> Result<Vec<f64>> {
    let mut sums = Tensor::from_vec(numbers.to_vec(), [numbers.len()], cpu())?;
    collective.all_reduce(&mut sums)?;
    sums.to_vec()
}

fn broadcast_bytes(collective: &dyn Collective, bytes: &[u8], root: usize) -> Result<Vec<u8>> {
    let mut len = Tensor::full([], bytes.len() as u64, DType::U64, cpu())?;
    collective.broadcast(&mut len, root)?;
    let len = len.item::<u64>()? as usize;
    let mut content = match collective.rank() == root {
        true => Tensor::from_vec(bytes.to_vec(), [len], cpu())?,
        false => Tensor::zeros([len], DType::U8, cpu())?,
    };
    collective.broadcast(&mut content, root)?;
    content.to_vec()
}

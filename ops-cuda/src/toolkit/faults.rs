//! Errors in values that only the card can see. A kernel records them, and the next read returns them.
//!
//! Each thread has its own record, so one caller's mistake is neither lost to another nor blamed on it.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys;
use sinew_ops_core::{Error, Result};

use super::memory::Allocation;
use super::{Grid, Source};
use crate::driver::Status;
use crate::{Cuda, launch, replay, transfer};

/// A launch's ticket, and the eight numbers of a [`Fault`] in pieces. See `Faults` in `sinew.cuh`.
const WORDS: usize = 25;

/// A bad value that a kernel found.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// The op that was running.
    pub op: &'static str,
    /// The argument that held the value.
    pub argument: &'static str,
    /// What the kernel passed to `report`.
    pub numbers: [i64; 3],
    /// The elements that it passed to `report_row`, if it called that.
    pub row: [f64; 5],
}

/// Words a [`Fault`] as an error.
pub type Describe = fn(Fault) -> Error;

/// The argument for a kernel's `Faults` parameter. Use it for one launch.
pub struct Faults(pub(super) [u64; 2]);

type Site = (&'static str, &'static str, Describe);

/// The low half of a ticket is a site's position here, plus one. The high half tells launches apart.
static SITES: Mutex<Vec<Site>> = Mutex::new(Vec::new());

thread_local! {
    /// This thread's record on each card, once it has needed one.
    static RECORDS: RefCell<Vec<(usize, Arc<Record>)>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Record {
    memory: Allocation,
    /// Whether a kernel may have written here since the last look. If not, a read needs no second copy.
    armed: AtomicBool,
}

impl Cuda {
    /// Lets a kernel of `op` report a bad value in `argument`.
    pub fn faults(&'static self, op: &'static str, argument: &'static str, describe: Describe) -> Result<Faults> {
        static LAUNCHES: AtomicU64 = AtomicU64::new(0);
        let record = armed_record(self)?;
        let mut sites = SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let known =
            sites.iter().position(|site| (site.0, site.1) == (op, argument) && std::ptr::fn_addr_eq(site.2, describe));
        let position = known.unwrap_or_else(|| {
            sites.push((op, argument, describe));
            sites.len() - 1
        });
        Ok(Faults([record.memory.address, LAUNCHES.fetch_add(1, Relaxed) << 32 | (position as u64 + 1)]))
    }
}

pub(super) fn own_record(gpu: &Cuda) -> Option<Arc<Record>> {
    RECORDS
        .with_borrow(|records| records.iter().find(|(index, _)| *index == gpu.index).map(|(_, record)| record.clone()))
}

fn armed_record(gpu: &'static Cuda) -> Result<Arc<Record>> {
    let record = match replay::recorded_faults(gpu)?.or_else(|| own_record(gpu)) {
        Some(record) => record,
        None => {
            Record::new(gpu).inspect(|record| RECORDS.with_borrow_mut(|all| all.push((gpu.index, record.clone()))))?
        }
    };
    record.armed.store(true, Relaxed);
    Ok(record)
}

/// Returns and forgets this thread's fault. One of the thread that made what is being read is left for it to hear too.
pub(crate) fn raise(gpu: &Cuda, maker: Option<&Record>) -> Result<()> {
    if let Some(own) = own_record(gpu) {
        let fault = own.look(gpu)?;
        own.armed.store(false, Relaxed);
        if let Some(error) = fault {
            return own.clear(gpu).and(Err(error));
        }
    }
    maker.map_or(Ok(None), |record| record.look(gpu))?.map_or(Ok(()), Err)
}

impl Record {
    pub(crate) fn new(gpu: &'static Cuda) -> Result<Arc<Self>> {
        let record = Self { memory: Allocation::new(gpu, WORDS * size_of::<u64>())?, armed: false.into() };
        record.clear(gpu).map(|()| Arc::new(record))
    }

    fn clear(&self, gpu: &Cuda) -> Result<()> {
        // SAFETY: these are the record's own bytes.
        unsafe { sys::cuMemsetD8Async(self.memory.address, 0, self.memory.bytes, gpu.enter()?) }
            .check("clearing an error")
    }

    fn look(&self, gpu: &Cuda) -> Result<Option<Error>> {
        if !self.armed.load(Relaxed) {
            return Ok(None);
        }
        let words = transfer::read::<i64>(gpu, self.memory.address, WORDS)?;
        let sites = SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let site = sites.get((words[0] as u32 as usize).wrapping_sub(1));
        let number = |first: usize| words[first..first + 3].iter().rfold(0, |high, word| high << 24 | word & 0xff_ffff);
        let (numbers, row) = ([1, 4, 7].map(number), [10, 13, 16, 19, 22].map(|at| f64::from_bits(number(at) as u64)));
        Ok(site.map(|&(op, argument, describe)| describe(Fault { op, argument, numbers, row })))
    }

    /// Moves what this record holds to the calling thread's.
    pub(crate) fn pass_on(&self, gpu: &'static Cuda) -> Result<()> {
        let (kernel, own) = (gpu.kernel(&SOURCE, "pass_on")?, armed_record(gpu)?);
        // SAFETY: both addresses are those of records.
        unsafe { launch!(kernel, Grid::new([1; 3], [WORDS, 1, 1]), own.memory.address, self.memory.address) }
    }
}

pub(super) static SOURCE: Source = Source::new("faults.cu", include_str!("faults.cu"));

//! Errors in values that only the card can see. A kernel records them, and the next read returns them.
//!
//! Each thread has its own record, so one caller's mistake is neither lost to another nor blamed on it. A tensor knows
//! which record was in use when it was made. A thread that computes on it takes over a fault from before that time.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use cudarc::driver::sys;
use sinew_ops_core::{Error, Result};

use super::memory::Allocation;
use super::{Grid, Source};
use crate::driver::Status;
use crate::{Cuda, launch, replay, transfer};

/// A launch's ticket, and the eight numbers of a [`Fault`] in pieces. See `Faults` in `sinew.cuh`.
const WORDS: usize = 25;

/// A ticket is the time of its launch, above this many bits for its site's position plus one. See `faults.cu`.
const SITE_BITS: u32 = 16;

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
#[derive(Debug)]
pub struct Faults(pub(super) [u64; 2]);

type Site = (&'static str, &'static str, Describe);

static SITES: Mutex<Vec<Site>> = Mutex::new(Vec::new());

/// Moves on at each launch that may report, and at each look at a record.
static CLOCK: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static THREAD: u64 = CLOCK.fetch_add(1, Relaxed);
    /// This thread's record on each card.
    static RECORDS: RefCell<Vec<(usize, Arc<Record>)>> = const { RefCell::new(Vec::new()) };
    static INHERITED: RefCell<Vec<Inherited>> = const { RefCell::new(Vec::new()) };
    /// Whether the tensors that are being made are [`for_all_threads`].
    static SHARING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Record {
    thread: u64,
    /// Taken when a kernel first needs it.
    memory: OnceLock<Allocation>,
    /// Whether a kernel may have written here since the last look. If not, a read needs no second copy.
    armed: AtomicBool,
    /// How often it was armed.
    uses: AtomicU64,
    /// Tensors that were made until this time are known to be sound.
    clean_until: AtomicU64,
}

/// Who computed a tensor's elements, and when.
pub(crate) struct Origin {
    record: Arc<Record>,
    time: AtomicU64,
}

/// What this thread has taken over from another's record, so that it does so only once.
struct Inherited {
    record: Weak<Record>,
    uses: u64,
    until: u64,
}

impl Cuda {
    /// Lets a kernel of `op` report a bad value in `argument`.
    pub fn faults(&'static self, op: &'static str, argument: &'static str, describe: Describe) -> Result<Faults> {
        let address = current_record(self)?.arm(self)?;
        let mut sites = SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let known =
            sites.iter().position(|site| (site.0, site.1) == (op, argument) && std::ptr::fn_addr_eq(site.2, describe));
        let position = known.unwrap_or_else(|| {
            sites.push((op, argument, describe));
            sites.len() - 1
        });
        Ok(Faults([address, CLOCK.fetch_add(1, Relaxed) << SITE_BITS | (position as u64 + 1)]))
    }
}

fn own_record(gpu: &Cuda) -> Arc<Record> {
    RECORDS.with_borrow_mut(|records| match records.iter().find(|(index, _)| *index == gpu.index) {
        Some((_, record)) => record.clone(),
        None => {
            let record = Record::new();
            records.push((gpu.index, record.clone()));
            record
        }
    })
}

/// That of the graph that is being recorded, or else the thread's.
fn current_record(gpu: &Cuda) -> Result<Arc<Record>> {
    Ok(replay::recorded_faults(gpu)?.unwrap_or_else(|| own_record(gpu)))
}

/// Runs `make`, whose tensors will serve every caller, and so must not carry this caller's mistakes.
pub(crate) fn for_all_threads<R>(make: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            SHARING.set(self.0);
        }
    }
    let _restore = Restore(SHARING.replace(true));
    make()
}

/// Returns and forgets this thread's fault, or else that of another thread which came before what is being read.
pub(crate) fn raise(gpu: &Cuda, origin: Option<&Origin>) -> Result<()> {
    let own = own_record(gpu);
    if let Some(error) = own.look(gpu, u64::MAX)? {
        // The record lives on with the tensors that it concerns, for other threads to hear of it too.
        RECORDS.with_borrow_mut(|records| records.retain(|(index, _)| *index != gpu.index));
        return Err(error);
    }
    own.clean_until.store(CLOCK.fetch_add(1, Relaxed), Relaxed);
    own.armed.store(false, Relaxed);
    match origin.filter(|origin| origin.is_foreign() && origin.is_unchecked()) {
        Some(origin) => origin.record.look(gpu, origin.time.load(Relaxed))?.map_or(Ok(()), Err),
        None => Ok(()),
    }
}

impl Origin {
    /// This thread, at this time.
    pub(crate) fn here(gpu: &Cuda) -> Option<Self> {
        if SHARING.get() || replay::is_recording() {
            return None;
        }
        Some(Self { record: own_record(gpu), time: CLOCK.load(Relaxed).into() })
    }

    fn is_foreign(&self) -> bool {
        THREAD.with(|&thread| thread != self.record.thread)
    }

    fn is_unchecked(&self) -> bool {
        self.record.armed.load(Relaxed) && self.time.load(Relaxed) > self.record.clean_until.load(Relaxed)
    }

    /// Notes that the tensor is given to a kernel that may report. It may be an output that was allocated beforehand.
    pub(crate) fn renew(&self) {
        if !self.is_foreign() && self.is_unchecked() {
            self.time.store(CLOCK.load(Relaxed), Relaxed);
        }
    }

    /// Makes a fault that another thread caused before this tensor the calling thread's too. It doesn't wait.
    pub(crate) fn inherit(&self, gpu: &'static Cuda) -> Result<()> {
        if !self.is_unchecked() || !self.is_foreign() || replay::is_recording() {
            return Ok(());
        }
        let Some(theirs) = self.record.memory.get() else { return Ok(()) };
        let wanted = Inherited {
            record: Arc::downgrade(&self.record),
            uses: self.record.uses.load(Relaxed),
            until: self.time.load(Relaxed),
        };
        let covers = |done: &Inherited| {
            done.record.ptr_eq(&wanted.record) && done.uses == wanted.uses && done.until >= wanted.until
        };
        if INHERITED.with_borrow(|all| all.iter().any(covers)) {
            return Ok(());
        }
        let kernel = gpu.kernel(&SOURCE, "inherit")?;
        // SAFETY: both addresses are those of records.
        unsafe { launch!(kernel, each_word(), own_record(gpu).arm(gpu)?, theirs.address, wanted.until)? };
        INHERITED.with_borrow_mut(|all| {
            all.retain(|done| done.record.strong_count() > 0 && !done.record.ptr_eq(&wanted.record));
            all.push(wanted);
        });
        Ok(())
    }
}

impl Record {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            thread: THREAD.with(|&thread| thread),
            memory: OnceLock::new(),
            armed: false.into(),
            uses: 0.into(),
            clean_until: 0.into(),
        })
    }

    /// Its address, for a kernel that may write there.
    fn arm(&self, gpu: &'static Cuda) -> Result<u64> {
        let memory = match self.memory.get() {
            Some(memory) => memory,
            None => {
                let fresh = Allocation::new(gpu, WORDS * size_of::<u64>())?;
                // SAFETY: these are the record's own bytes.
                unsafe { sys::cuMemsetD8Async(fresh.address, 0, fresh.bytes, gpu.enter()?) }
                    .check("clearing memory")?;
                self.memory.get_or_init(|| fresh)
            }
        };
        self.armed.store(true, Relaxed);
        self.uses.fetch_add(1, Relaxed);
        Ok(memory.address)
    }

    /// The fault that it holds, if that is from before the time `until`.
    fn look(&self, gpu: &Cuda, until: u64) -> Result<Option<Error>> {
        let Some(memory) = self.memory.get().filter(|_| self.armed.load(Relaxed)) else { return Ok(None) };
        let words = transfer::read::<i64>(gpu, memory.address, WORDS)?;
        let ticket = words[0] as u64;
        if ticket == 0 || ticket >> SITE_BITS >= until {
            return Ok(None);
        }
        let sites = SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let site = sites.get(((ticket % (1 << SITE_BITS)) as usize).wrapping_sub(1));
        let number = |first: usize| words[first..first + 3].iter().rfold(0, |high, word| high << 24 | word & 0xff_ffff);
        let (numbers, row) = ([1, 4, 7].map(number), [10, 13, 16, 19, 22].map(|at| f64::from_bits(number(at) as u64)));
        Ok(site.map(|&(op, argument, describe)| describe(Fault { op, argument, numbers, row })))
    }

    /// Moves what this record of a graph holds to the calling thread's.
    pub(crate) fn pass_on(&self, gpu: &'static Cuda) -> Result<()> {
        let Some(recorded) = self.memory.get() else { return Ok(()) };
        let kernel = gpu.kernel(&SOURCE, "pass_on")?;
        // SAFETY: both addresses are those of records.
        unsafe {
            launch!(kernel, each_word(), own_record(gpu).arm(gpu)?, recorded.address, CLOCK.fetch_add(1, Relaxed))
        }
    }
}

fn each_word() -> Grid {
    Grid::new([1; 3], [WORDS, 1, 1])
}

pub(super) static SOURCE: Source = Source::new("faults.cu", include_str!("faults.cu"));

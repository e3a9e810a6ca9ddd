//! The thread pool. The caller works too, and never waits for a worker that hasn't started.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::pace::{self, Demand, Pace};
use super::streaming::Lookahead;
use crate::settings::SETTINGS;

/// How long a worker stays awake without work while demand is steady. Waking one takes longer than many whole ops.
const WAKEFUL: Duration = Duration::from_micros(500);
/// How long it does otherwise: enough for the next op of the same request.
const BRIEFLY: Duration = Duration::from_micros(20);

/// `Pool::state` holds the job's number, whether it is open to join, and how many workers are in it.
const JOINED: u64 = (1 << 15) - 1;
const OPEN: u64 = 1 << 15;
const NEXT_JOB: u64 = 1 << 16;

/// Whether a caller owns the pool. Others, and nested calls, run their tasks themselves.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// Idle workers keep reading it, so each write costs the caller a cache miss. Nothing else shares its line.
#[repr(align(128))]
struct Pool {
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    sleepers: AtomicUsize,
    /// Whether the last job came from a thread with [`Demand::Steady`].
    is_steady: AtomicBool,
}

static POOL: Pool = Pool {
    state: AtomicU64::new(0),
    job: AtomicPtr::new(std::ptr::null_mut()),
    sleepers: AtomicUsize::new(0),
    is_steady: AtomicBool::new(false),
};

/// A worker that cannot be started is simply missing: the others take its share.
static WORKERS: LazyLock<Vec<Thread>> = LazyLock::new(|| {
    let start = |seat| thread::Builder::new().name(format!("sinew-{seat}")).spawn(move || serve(seat)).ok();
    (1..SETTINGS.threads).filter_map(start).map(|handle| handle.thread().clone()).collect()
});

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    /// Each thread starts on the same stretch of tasks in every job, so that its data is still in its cache.
    shares: SmallVec<[Share; 4]>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Share {
    fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&index| index < self.end)
    }
}

impl Job<'_> {
    fn work(&self, seat: usize, mut after_task: impl FnMut()) {
        let drain = || {
            // Looking at its own share before taking from it would move that line between cores twice.
            let others = self.shares[seat + 1..].iter().chain(&self.shares[..seat]);
            for share in [&self.shares[seat]].into_iter().chain(others.filter(|it| it.next.load(Relaxed) < it.end)) {
                while let Some(index) = share.take() {
                    (self.task)(index);
                    after_task();
                }
            }
        };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(drain)) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    }
}

/// Calls `task` exactly once with each of `0..count`, on up to `threads` threads.
pub(super) fn run(count: usize, threads: usize, task: &(dyn Fn(usize) + Sync)) {
    if TAKEN.swap(true, Acquire) {
        return (0..count).for_each(task);
    }
    thread_local!(static PACE: Cell<Option<Pace>> = const { Cell::new(None) });
    let start = Instant::now();
    let mut pace = PACE.get().unwrap_or_else(|| Pace::new(start, pace::thread_cpu_time()));
    let demand = pace.begin_job(start, pace::thread_cpu_time);

    let boundary = |seat: usize| (count * seat).div_ceil(threads);
    let share = |seat| Share { next: AtomicUsize::new(boundary(seat)), end: boundary(seat + 1) };
    let job = Job { task, shares: (0..threads).map(share).collect(), panic: Mutex::new(None) };
    POOL.is_steady.store(demand == Demand::Steady, Relaxed);
    POOL.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
    POOL.state.fetch_add(NEXT_JOB | OPEN, SeqCst);
    if demand == Demand::ShortJobs {
        work_alone_if_short(&job, count, start);
    } else {
        wake(threads - 1);
        job.work(0, || {});
    }
    POOL.state.fetch_and(!OPEN, Relaxed);
    let mut patience = Patience::default();
    while POOL.state.load(Acquire) & JOINED != 0 {
        patience.wait();
    }
    TAKEN.store(false, Release);

    pace.end_job(start.elapsed());
    PACE.set(Some(pace));
    if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        panic::resume_unwind(payload);
    }
}

/// Does the caller's part of a job, and lets the workers sleep until its tasks show that it is long.
fn work_alone_if_short(job: &Job<'_>, count: usize, start: Instant) {
    let mut done = 0;
    let mut is_alone = true;
    job.work(0, || {
        done += 1;
        if is_alone && pace::proves_long(start.elapsed(), done, count) {
            is_alone = false;
            wake(job.shares.len() - 1);
        }
    });
}

fn wake(count: usize) {
    let workers = &*WORKERS;
    if POOL.sleepers.load(SeqCst) > 0 {
        workers.iter().take(count).for_each(Thread::unpark);
    }
}

fn serve(seat: usize) {
    let (mut served, mut patience) = (0, Patience::default());
    let mut lookahead = Lookahead::default();
    let invites = |state: u64, served: u64| state & OPEN != 0 && state / NEXT_JOB != served;
    loop {
        let state = POOL.state.load(Relaxed);
        if invites(state, served) {
            if POOL.state.compare_exchange_weak(state, state + 1, Acquire, Relaxed).is_ok() {
                // SAFETY: this worker joined while the job was open, and `run` keeps the job alive until it has left.
                let job = unsafe { &*POOL.job.load(Relaxed) };
                if seat < job.shares.len() {
                    job.work(seat, || {});
                    patience = Patience::default();
                }
                POOL.state.fetch_sub(1, Release);
                served = state / NEXT_JOB;
            }
        } else if !lookahead.advance(seat, SETTINGS.threads) && patience.wait() > stay_awake() {
            POOL.sleepers.fetch_add(1, SeqCst);
            if !invites(POOL.state.load(SeqCst), served) {
                thread::park();
            }
            POOL.sleepers.fetch_sub(1, SeqCst);
            patience = Patience::default();
        }
    }
}

fn stay_awake() -> Duration {
    if POOL.is_steady.load(Relaxed) { WAKEFUL } else { BRIEFLY }
}

/// Spins at first, then also offers the core to other threads, in case there are more threads than cores.
#[derive(Default)]
struct Patience {
    spins: u32,
    since: Option<Instant>,
}

impl Patience {
    /// Waits a moment. Now and then it returns how long the waiting has lasted, and otherwise zero.
    fn wait(&mut self) -> Duration {
        self.spins = self.spins.wrapping_add(1);
        if !self.spins.is_multiple_of(256) {
            std::hint::spin_loop();
            return Duration::ZERO;
        }
        thread::yield_now();
        self.since.get_or_insert_with(Instant::now).elapsed()
    }
}

//! Whether workers are worth waking, and keeping awake, for a thread that calls ops.
//!
//! A thread that computes all the time, as in training, soon has another job. One that mostly waits, as in a service,
//! does not, and its short jobs take less time alone than it takes to wake a worker.

use std::time::{Duration, Instant};

/// A thread is judged by how it spent about this long.
const WINDOW: Duration = Duration::from_millis(2);
/// A job of this length repays waking a worker for it alone.
const LONG_JOB: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Demand {
    /// The thread hardly pauses, so workers should wait awake for its next job.
    Steady,
    /// It pauses, but has had a long job of late. A new thread starts so.
    LongJobs,
    /// It pauses, and its jobs have been short.
    ShortJobs,
}

/// The recent past of one calling thread.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    demand: Demand,
    window: Window,
}

#[derive(Clone, Copy)]
struct Window {
    start: Instant,
    cpu_time_at_start: Option<Duration>,
    in_jobs: Duration,
    has_long_job: bool,
}

impl Window {
    fn new(start: Instant, cpu_time_at_start: Option<Duration>) -> Self {
        Self { start, cpu_time_at_start, in_jobs: Duration::ZERO, has_long_job: false }
    }
}

impl Pace {
    /// Until a thread has shown short jobs, workers are woken: its first task alone may take as long as all the rest.
    pub(super) fn new(now: Instant, cpu_time: Option<Duration>) -> Self {
        Self { demand: Demand::LongJobs, window: Window::new(now, cpu_time) }
    }

    /// The demand for a job that starts `now`. Reading `cpu_time` is a system call, so it happens once in a window.
    pub(super) fn begin_job(&mut self, now: Instant, cpu_time: impl FnOnce() -> Option<Duration>) -> Demand {
        let length = now.duration_since(self.window.start);
        if length >= WINDOW {
            let cpu_time = cpu_time();
            let running = match (self.window.cpu_time_at_start, cpu_time) {
                (Some(start), Some(end)) => end.saturating_sub(start),
                _ => self.window.in_jobs,
            };
            self.demand = if running >= length * 3 / 4 {
                Demand::Steady
            } else if self.window.has_long_job {
                Demand::LongJobs
            } else {
                Demand::ShortJobs
            };
            self.window = Window::new(now, cpu_time);
        }
        self.demand
    }

    pub(super) fn end_job(&mut self, length: Duration) {
        self.window.in_jobs += length;
        if length >= LONG_JOB {
            self.window.has_long_job = true;
            if self.demand == Demand::ShortJobs {
                self.demand = Demand::LongJobs;
            }
        }
    }
}

/// Whether a job of `count` tasks is long, if the first `done` of them took `elapsed`.
pub(super) fn proves_long(elapsed: Duration, done: usize, count: usize) -> bool {
    done < count && elapsed.as_nanos() * count as u128 >= LONG_JOB.as_nanos() * done as u128
}

/// How long this thread has run, where the system counts that finely.
#[cfg(any(target_os = "linux", target_os = "android", target_os = "freebsd", target_vendor = "apple"))]
pub(super) fn thread_cpu_time() -> Option<Duration> {
    let mut time = std::mem::MaybeUninit::uninit();
    // SAFETY: the call only writes `time`, and has written all of it if it gives 0.
    let time = unsafe {
        (libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, time.as_mut_ptr()) == 0).then(|| time.assume_init())
    }?;
    Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_os = "freebsd", target_vendor = "apple")))]
pub(super) fn thread_cpu_time() -> Option<Duration> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread whose clocks the test turns.
    struct Caller {
        pace: Pace,
        now: Instant,
        cpu_time: Option<Duration>,
    }

    impl Caller {
        fn new(cpu_time: Option<Duration>) -> Self {
            let now = Instant::now();
            Self { pace: Pace::new(now, cpu_time), now, cpu_time }
        }

        /// Runs a job, computes alone and sleeps, for so many microseconds each. Gives the demand for the job.
        fn round(&mut self, micros: [u64; 3]) -> Demand {
            let [job, alone, asleep] = micros.map(Duration::from_micros);
            let demand = self.pace.begin_job(self.now, || self.cpu_time);
            self.pace.end_job(job);
            self.now += job + alone + asleep;
            self.cpu_time = self.cpu_time.map(|time| time + job + alone);
            demand
        }

        #[track_caller]
        fn settles_on(&mut self, micros: [u64; 3], expected: Demand) {
            let settled = self.now + 3 * WINDOW + 2 * Duration::from_micros(micros.iter().sum());
            while self.now < settled {
                self.round(micros);
            }
            assert!((0..1000).all(|_| self.round(micros) == expected), "{micros:?}");
        }
    }

    #[test]
    fn the_demand_follows_the_caller_from_any_past() {
        let cases = [
            ([5, 1, 0], Demand::Steady),
            ([5, 400, 0], Demand::Steady),
            ([50_000, 1000, 2000], Demand::Steady),
            ([20, 10, 1080], Demand::ShortJobs),
            ([20, 10, 100], Demand::ShortJobs),
            ([20, 10, 1_000_000], Demand::ShortJobs),
            ([300, 10, 800], Demand::LongJobs),
            ([5000, 10, 1_000_000], Demand::LongJobs),
        ];
        for before in cases {
            for after in cases {
                let mut caller = Caller::new(Some(Duration::ZERO));
                caller.settles_on(before.0, before.1);
                caller.settles_on(after.0, after.1);
            }
        }
    }

    #[test]
    fn the_first_job_has_workers_at_once() {
        assert_eq!(Caller::new(Some(Duration::ZERO)).round([50_000, 0, 0]), Demand::LongJobs);
    }

    #[test]
    fn without_a_clock_for_the_thread_its_jobs_count() {
        Caller::new(None).settles_on([20, 2, 0], Demand::Steady);
        Caller::new(None).settles_on([20, 10, 1080], Demand::ShortJobs);
    }

    #[test]
    fn a_job_proves_long_by_its_first_task() {
        let micros = Duration::from_micros;
        assert!(proves_long(micros(5), 1, 100));
        assert!(!proves_long(micros(5), 1, 4));
        assert!(!proves_long(micros(500), 4, 4), "nothing is left for a worker");
    }
}

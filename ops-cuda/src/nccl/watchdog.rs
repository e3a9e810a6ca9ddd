//! The time limit on NCCL's calls.
//!
//! A call that hangs holds up the stream, and with it any thread that reads a tensor. No error could reach those threads,
//! so the watchdog ends the process, and the launcher then ends the other ranks.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use sinew_ops_core::{Error, Result};

use crate::Cuda;
use crate::event::Event;

const VARIABLE: &str = "SINEW_NCCL_TIMEOUT";
/// A call also waits for the slowest rank to reach it.
const DEFAULT_LIMIT: Duration = Duration::from_secs(1800);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// Its thread ends when this is dropped and every call is over.
pub(super) struct Watchdog {
    gpu: &'static Cuda,
    calls: mpsc::Sender<Arc<Call>>,
}

struct Call {
    name: &'static str,
    /// Set once the call has returned. The GPU's part of it is over when the event is reached too.
    returned: OnceLock<Event>,
}

impl Watchdog {
    pub(super) fn start(gpu: &'static Cuda, rank: usize) -> Result<Self> {
        let limit = limit()?;
        let (calls, watched) = mpsc::channel::<Arc<Call>>();
        let watch = move || {
            _ = gpu.enter();
            for call in watched {
                if !call.ends_within(limit) {
                    give_up(rank, call.name, limit);
                }
            }
        };
        thread::Builder::new().name("sinew-nccl-watchdog".into()).spawn(watch).map_err(Error::invalid)?;
        Ok(Self { gpu, calls })
    }

    /// Makes a call, and ends the process if that or the work that it queues takes too long.
    pub(super) fn watch<R>(&self, name: &'static str, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.gpu.enter()?;
        let end = Event::new()?;
        let call = Arc::new(Call { name, returned: OnceLock::new() });
        self.calls.send(call.clone()).map_err(Error::invalid)?;
        let result = work();
        let recorded = end.record(self.gpu);
        call.returned.get_or_init(|| end);
        result.and_then(|result| recorded.map(|()| result))
    }
}

impl Call {
    fn ends_within(&self, limit: Duration) -> bool {
        let start = Instant::now();
        while self.returned.get().is_none_or(Event::is_pending) {
            if start.elapsed() > limit {
                return false;
            }
            thread::sleep(BETWEEN_LOOKS);
        }
        true
    }
}

fn limit() -> Result<Duration> {
    let Some(text) = env::var_os(VARIABLE) else { return Ok(DEFAULT_LIMIT) };
    let seconds = text.to_str().and_then(|text| text.parse::<f64>().ok()).filter(|&seconds| seconds > 0.0);
    let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.ok_or_else(|| Error::invalid(format_args!("{VARIABLE}: expected a number of seconds above 0, got {text:?}")))
}

fn give_up(rank: usize, call: &str, limit: Duration) -> ! {
    let seconds = limit.as_secs_f64();
    _ = writeln!(
        io::stderr(),
        "error: rank {rank}: NCCL's {call} has not ended after {seconds} s: a rank or the network between the GPUs has \
         stopped. {VARIABLE} sets this limit"
    );
    // An ordinary exit runs the driver's handlers, which may wait for the GPU.
    process::abort()
}

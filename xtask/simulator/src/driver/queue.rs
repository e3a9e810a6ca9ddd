//! Streams as queues. Work runs as late as it may, so that a missing wait gives wrong results here too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::graph::Capture;
use super::{Driver, lock};
use crate::ffi::Handle;
use crate::machine::Launch;
use crate::memory::Memory;
use crate::settings::SETTINGS;
use crate::status::{INVALID_HANDLE, NOT_SUPPORTED, Outcome, Result, STREAM_CAPTURE_INVALIDATED, require};

/// A longer queue runs its oldest work, which bounds the memory that waits to be freed.
const LONGEST: u64 = 64;

/// A point in a stream: it is reached once that many pieces of work are done.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    device: usize,
    stream: Handle,
    count: u64,
}

/// Tries to do its work on a device, and says whether it is done.
type Task = Arc<dyn Fn(&mut Memory, usize) -> Outcome<bool> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Work {
    Kernel(Launch),
    Task(Task),
}

impl Work {
    pub(crate) fn task(task: impl Fn(&mut Memory, usize) -> Outcome + Send + Sync + 'static) -> Self {
        Self::Task(Arc::new(move |memory, device| task(memory, device).map(|()| true)))
    }
}

pub(crate) struct Stream {
    pub(super) device: usize,
    pub(super) capture: Option<Capture>,
    pub(super) destroyed: bool,
    queue: VecDeque<Work>,
    done: u64,
}

impl Stream {
    pub(super) fn new(device: usize) -> Self {
        Self { device, capture: None, destroyed: false, queue: VecDeque::new(), done: 0 }
    }
}

impl Driver {
    /// A stream of any device.
    pub(super) fn stream(&mut self, handle: Handle) -> Result<&mut Stream> {
        const LAST_DEFAULT_STREAM: Handle = 2;
        require!(handle > LAST_DEFAULT_STREAM, NOT_SUPPORTED, "the default streams are not simulated");
        require!(self.streams.get(handle).is_ok_and(|stream| !stream.destroyed), INVALID_HANDLE, "unknown stream");
        self.streams.get(handle)
    }

    /// A stream that must belong to `device`.
    pub(crate) fn stream_on(&mut self, device: usize, handle: Handle) -> Result<&mut Stream> {
        let stream = self.stream(handle)?;
        require!(stream.device == device, INVALID_HANDLE, "a stream of device {} is used on {device}", stream.device);
        Ok(stream)
    }

    pub(crate) fn end_of(&mut self, handle: Handle) -> Result<Mark> {
        let stream = self.stream(handle)?;
        Ok(Mark { device: stream.device, stream: handle, count: stream.done + stream.queue.len() as u64 })
    }

    /// Queues work on a stream, or records it if the stream is capturing.
    pub(super) fn submit(&mut self, handle: Handle, work: Work) -> Result {
        let stream = self.stream(handle)?;
        match &mut stream.capture {
            Some(Capture::Active(recorded)) => recorded.push(work),
            Some(Capture::Invalidated) => return Err(STREAM_CAPTURE_INVALIDATED),
            None => {
                stream.queue.push_back(work);
                let end = self.end_of(handle)?;
                self.advance(Mark { count: end.count.saturating_sub(LONGEST), ..end });
            }
        }
        Ok(())
    }

    /// The same, for work that only `device` can do.
    pub(crate) fn submit_on(&mut self, device: usize, handle: Handle, work: Work) -> Result {
        self.stream_on(device, handle)?;
        self.submit(handle, work)
    }

    /// Runs work up to a mark. False if that needs another process, which is not there yet.
    pub(super) fn advance(&mut self, mark: Mark) -> bool {
        while let Ok(stream) = self.streams.get(mark.stream)
            && stream.done < mark.count
            && let Some(work) = stream.queue.pop_front()
        {
            let finished = self.execute(&work, mark.device);
            let Ok(stream) = self.streams.get(mark.stream) else { break };
            if !finished {
                stream.queue.push_front(work);
                return false;
            }
            stream.done += 1;
        }
        true
    }

    fn execute(&mut self, work: &Work, device: usize) -> bool {
        let outcome = match work {
            _ if self.healthy(device).is_err() => Ok(true),
            Work::Kernel(launch) => {
                let started = SETTINGS.trace.then(std::time::Instant::now);
                let outcome = launch.run(&mut self.memory, device, &mut self.scratch);
                if let Some(time) = started.map(|started| started.elapsed().as_micros()) {
                    eprintln!(
                        "simulator: {} grid {:?} block {:?} {time} µs",
                        launch.kernel.name, launch.grid, launch.block
                    );
                }
                outcome.map(|()| true)
            }
            Work::Task(task) => task(&mut self.memory, device),
        };
        outcome.unwrap_or_else(|fault| {
            eprintln!("simulator: fault on device {device}: {}", fault.message);
            self.devices[device].sticky = fault.code;
            true
        })
    }
}

/// Blocks until the mark is reached, and lets other threads in meanwhile.
pub(crate) fn wait(mark: Mark) -> Result {
    loop {
        let mut driver = lock();
        if driver.advance(mark) {
            return driver.healthy(mark.device);
        }
        drop(driver);
        std::thread::sleep(Duration::from_micros(500));
    }
}

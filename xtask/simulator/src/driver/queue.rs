//! Streams as queues. Work runs as late as it may, so that a missing wait gives wrong results here too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{Driver, lock};
use crate::ffi::Handle;
use crate::machine::Launch;
use crate::memory::Memory;
use crate::settings::SETTINGS;
use crate::status::{INVALID_HANDLE, Outcome, Result, require};

/// A longer queue runs its oldest work, which bounds the memory that waits to be freed.
const LONGEST: usize = 64;

/// The values of `CUgraphNodeType`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NodeKind {
    Kernel = 0,
    Copy = 1,
    Set = 2,
    Allocate = 10,
    Free = 11,
}

/// A point in a stream: it is reached once that many pieces of work are done.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    stream: Handle,
    count: u64,
}

/// Tries to do its work on a device, and says whether it is done.
type Task = Arc<dyn Fn(&mut Memory, usize) -> Outcome<bool> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Work {
    Kernel(Handle, Launch),
    Task(NodeKind, Task),
    /// A graph's allocation begins or ends its life.
    SetLive(u64, bool),
    Wait(Mark),
}

impl Work {
    pub(crate) fn task(kind: NodeKind, task: impl Fn(&mut Memory, usize) -> Outcome + Send + Sync + 'static) -> Self {
        Self::Task(kind, Arc::new(move |memory, device| task(memory, device).map(|()| true)))
    }
}

pub(super) struct Stream {
    pub(super) device: usize,
    /// Whether it takes turns with the legacy stream.
    pub(super) blocking: bool,
    pub(super) capture: Option<Handle>,
    pub(super) destroyed: bool,
    queue: VecDeque<Work>,
    done: u64,
}

impl Stream {
    pub(super) fn new(device: usize, blocking: bool) -> Self {
        Self { device, blocking, capture: None, destroyed: false, queue: VecDeque::new(), done: 0 }
    }

    fn end(&self, stream: Handle) -> Mark {
        Mark { stream, count: self.done + self.queue.len() as u64 }
    }
}

impl Driver {
    /// The stream that a caller means by `handle`, on whichever device.
    pub(super) fn any_stream(&mut self, handle: Handle, device: usize) -> Result<Handle> {
        const LEGACY: Handle = 1;
        let handle = if handle <= LEGACY { self.devices[device].legacy_stream } else { handle };
        require!(self.streams.get(handle).is_ok_and(|stream| !stream.destroyed), INVALID_HANDLE, "unknown stream");
        Ok(handle)
    }

    /// The same, where it must belong to the current context.
    pub(crate) fn stream(&mut self, handle: Handle, device: usize) -> Result<Handle> {
        let handle = self.any_stream(handle, device)?;
        let owner = self.streams.get(handle)?.device;
        require!(owner == device, INVALID_HANDLE, "a stream of device {owner} is used while {device} is current");
        Ok(handle)
    }

    pub(crate) fn end_of(&mut self, stream: Handle) -> Result<Mark> {
        Ok(self.streams.get(stream)?.end(stream))
    }

    /// The ends of the streams that are `chosen` and have work left.
    pub(super) fn ends(&self, chosen: impl Fn(Handle, &Stream) -> bool) -> Vec<Mark> {
        let busy =
            self.streams.0.iter().filter(|(handle, stream)| !stream.queue.is_empty() && chosen(**handle, stream));
        busy.map(|(&handle, stream)| stream.end(handle)).collect()
    }

    /// Queues work on a stream, or records it if the stream is capturing.
    pub(crate) fn submit(&mut self, handle: Handle, work: Work) -> Result {
        let &mut Stream { device, blocking, capture, .. } = self.streams.get(handle)?;
        if let Some(capture) = capture {
            return self.record(capture, work);
        }
        let legacy = self.devices[device].legacy_stream;
        let earlier = if handle == legacy {
            self.forbid_legacy_stream(device)?;
            self.ends(|_, other| other.blocking && other.device == device)
        } else if blocking {
            self.ends(|other, _| other == legacy)
        } else {
            Vec::new()
        };
        let stream = self.streams.get(handle)?;
        stream.queue.extend(earlier.into_iter().map(Work::Wait).chain([work]));
        let count = stream.done + stream.queue.len().saturating_sub(LONGEST) as u64;
        self.advance(Mark { stream: handle, count });
        Ok(())
    }

    /// Runs work up to a mark. False if that needs another process, which is not there yet.
    pub(crate) fn advance(&mut self, mark: Mark) -> bool {
        while let Ok(stream) = self.streams.get(mark.stream)
            && stream.done < mark.count
            && let Some(work) = stream.queue.pop_front()
        {
            let device = stream.device;
            let finished = self.execute(&work, device);
            let Ok(stream) = self.streams.get(mark.stream) else { break };
            if !finished {
                stream.queue.push_front(work);
                return false;
            }
            stream.done += 1;
        }
        true
    }

    pub(super) fn reached(&mut self, mark: Mark) -> bool {
        self.streams.get(mark.stream).map_or(true, |stream| stream.done >= mark.count)
    }

    fn execute(&mut self, work: &Work, device: usize) -> bool {
        let outcome = match work {
            _ if self.healthy(device).is_err() => Ok(true),
            Work::Kernel(_, launch) => {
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
            Work::Task(_, task) => task(&mut self.memory, device),
            Work::SetLive(address, live) => {
                self.memory.set_live(*address, *live);
                Ok(true)
            }
            Work::Wait(mark) => Ok(self.advance(*mark)),
        };
        outcome.unwrap_or_else(|fault| {
            eprintln!("simulator: fault on device {device}: {}", fault.message);
            self.devices[device].sticky = fault.code;
            true
        })
    }
}

/// Blocks until the marks are reached, and lets other threads in meanwhile.
pub(crate) fn wait(marks: &[Mark], device: usize) -> Result {
    loop {
        let mut driver = lock();
        if marks.iter().filter(|&&mark| !driver.advance(mark)).count() == 0 {
            return driver.healthy(device);
        }
        drop(driver);
        std::thread::sleep(Duration::from_micros(500));
    }
}

//! The collectives. Each holds up its stream until every rank has reached it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::exchange::Communicator;
use super::{INVALID_ARGUMENT, UNHANDLED_CUDA_ERROR, find};
use crate::driver::{Work, wait, with_context};
use crate::ffi::{Handle, status};
use crate::libraries::array::Element;
use crate::memory::Memory;
use crate::status::{Code, LAUNCH_FAILED, Outcome, Result, fault, refuse, require};

#[derive(Clone, Copy, Debug)]
enum Operation {
    Sum(Element),
    Broadcast { root: usize },
}

struct Collective {
    communicator: Arc<Communicator>,
    operation: Operation,
    /// Begins each message, so that ranks which disagree about the call find out.
    header: String,
    send: u64,
    receive: u64,
    len: usize,
    posted: AtomicBool,
}

impl Collective {
    /// Makes what progress it can, and says whether it is done.
    fn advance(&self, memory: &mut Memory, device: usize) -> Outcome<bool> {
        let communicator = &*self.communicator;
        if !self.posted.load(Relaxed) {
            if communicator.posted.swap(true, Relaxed) {
                return Ok(false);
            }
            self.posted.store(true, Relaxed);
            let silent = matches!(self.operation, Operation::Broadcast { root } if root != communicator.rank);
            let data = memory.bytes(device, self.send, if silent { 0 } else { self.len })?;
            if let Err(error) = communicator.post(&[self.header.as_bytes(), data].concat()) {
                return fault(LAUNCH_FAILED, 0, format_args!("NCCL: {error}"));
            }
        }
        let Some(messages) = communicator.collect() else { return Ok(false) };
        let parts: Option<Vec<_>> =
            messages.iter().map(|message| message.strip_prefix(self.header.as_bytes())).collect();
        let Some(parts) = parts else {
            return fault(LAUNCH_FAILED, 0, format_args!("NCCL: another rank is not in {}", self.header));
        };
        let result = match self.operation {
            Operation::Sum(element) => sum(element, &parts),
            Operation::Broadcast { .. } => parts.concat(),
        };
        memory.bytes(device, self.receive, result.len())?.copy_from_slice(&result);
        self.posted.store(false, Relaxed);
        communicator.posted.store(false, Relaxed);
        Ok(true)
    }
}

/// Adds the parts in the order of their ranks, rounding at each step.
fn sum(element: Element, parts: &[&[u8]]) -> Vec<u8> {
    let mut result = parts[0].to_vec();
    for part in &parts[1..] {
        for (total, term) in result.chunks_mut(element.size()).zip(part.chunks(element.size())) {
            element.write(total, element.read(total) + element.read(term));
        }
    }
    result
}

fn begin(
    operation: Operation,
    [send, receive]: [u64; 2],
    len: usize,
    communicator: Arc<Communicator>,
    stream: Handle,
) -> Result {
    let (header, device) = (format!("{operation:?} of {len} bytes."), communicator.device);
    let collective = Collective { communicator, operation, header, send, receive, len, posted: false.into() };
    let work = Work::Task(Arc::new(move |memory, device| collective.advance(memory, device)));
    let queued = with_context(|driver, _| driver.submit_on(device, stream, work).and_then(|()| driver.end_of(stream)));
    let end = queued.map_err(|_| UNHANDLED_CUDA_ERROR)?;
    // The other ranks wait for this one whether or not its caller ever waits for the stream.
    std::thread::spawn(move || wait(end));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ncclAllReduce(
    send: u64,
    receive: u64,
    count: usize,
    ty: u32,
    reduction: u32,
    communicator: Handle,
    stream: Handle,
) -> Code {
    const SUM: u32 = 0;
    status(|| {
        require!(reduction == SUM, INVALID_ARGUMENT, "NCCL: reduction {reduction} is not simulated");
        let element = match ty {
            7 => Element::F32,
            8 => Element::F64,
            _ => return Err(refuse(INVALID_ARGUMENT, format_args!("NCCL: a sum of type {ty} is not simulated"))),
        };
        let len = count.saturating_mul(element.size());
        begin(Operation::Sum(element), [send, receive], len, find(communicator)?, stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncclBroadcast(
    send: u64,
    receive: u64,
    count: usize,
    ty: u32,
    root: i32,
    communicator: Handle,
    stream: Handle,
) -> Code {
    const UINT8: u32 = 1;
    status(|| {
        require!(ty == UINT8, INVALID_ARGUMENT, "NCCL: a broadcast of type {ty} is not simulated");
        let communicator = find(communicator)?;
        require!((root as usize) < communicator.ranks, INVALID_ARGUMENT, "NCCL: root {root} of {}", communicator.ranks);
        begin(Operation::Broadcast { root: root as usize }, [send, receive], count, communicator, stream)
    })
}

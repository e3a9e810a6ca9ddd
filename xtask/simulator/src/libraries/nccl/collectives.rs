//! The collectives. Each holds up its stream until every rank has reached it, or its communicator is aborted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::exchange::Communicator;
use super::{INVALID_ARGUMENT, INVALID_USAGE, UNHANDLED_CUDA_ERROR, find};
use crate::driver::{NodeKind, Work, wait, with_context};
use crate::ffi::{Handle, status};
use crate::libraries::array::Element;
use crate::memory::Memory;
use crate::ptx::{Kind, Type};
use crate::status::{Code, Outcome, Result, refuse, require};

const SUM: u32 = 0;
const PRODUCT: u32 = 1;
const MAX: u32 = 2;
const MIN: u32 = 3;
const AVERAGE: u32 = 4;

/// The values of `ncclDataType_t`.
const TYPES: [&str; 10] = ["s8", "u8", "s32", "u32", "s64", "u64", "f16", "f32", "f64", "bf16"];

#[derive(Clone, Copy, Debug)]
enum Operation {
    AllReduce(u32),
    Broadcast { root: usize },
    AllGather,
}

struct Collective {
    communicator: Arc<Communicator>,
    operation: Operation,
    ty: Type,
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
        if communicator.aborted.load(Relaxed) || communicator.error.load(Relaxed) != 0 {
            return Ok(communicator.aborted.load(Relaxed));
        }
        if !self.posted.load(Relaxed) {
            if communicator.posted.swap(true, Relaxed) {
                return Ok(false);
            }
            self.posted.store(true, Relaxed);
            let silent = matches!(self.operation, Operation::Broadcast { root } if root != communicator.rank);
            let data = memory.bytes(device, self.send, if silent { 0 } else { self.len })?;
            if let Err(code) = communicator.post(&[self.header.as_bytes(), data].concat()) {
                communicator.error.store(code, Relaxed);
            }
        }
        let Some(messages) = communicator.collect() else { return Ok(false) };
        let parts: Option<Vec<_>> =
            messages.iter().map(|message| message.strip_prefix(self.header.as_bytes())).collect();
        let Some(parts) = parts else {
            let code = refuse(INVALID_USAGE, format_args!("NCCL: another rank is not in {}", self.header));
            communicator.error.store(code, Relaxed);
            return Ok(false);
        };
        let result = match self.operation {
            Operation::AllReduce(reduction) => reduce(reduction, self.ty, &parts),
            _ => parts.concat(),
        };
        memory.bytes(device, self.receive, result.len())?.copy_from_slice(&result);
        self.posted.store(false, Relaxed);
        communicator.posted.store(false, Relaxed);
        Ok(true)
    }
}

/// Combines the parts in the order of their ranks, rounding at each step.
fn reduce(reduction: u32, ty: Type, parts: &[&[u8]]) -> Vec<u8> {
    let float = match (ty.kind, ty.bits) {
        (Kind::Brain, _) => Some(Element::BF16),
        (Kind::Float, 16) => Some(Element::F16),
        (Kind::Float, 32) => Some(Element::F32),
        (Kind::Float, _) => Some(Element::F64),
        _ => None,
    };
    let integer = |bytes: &[u8]| ty.value(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)));
    let mut result = parts[0].to_vec();
    for (rank, part) in parts.iter().enumerate().skip(1) {
        let divisor = if reduction == AVERAGE && rank == parts.len() - 1 { parts.len() } else { 1 };
        for (total, term) in result.chunks_mut(ty.bytes()).zip(part.chunks(ty.bytes())) {
            macro_rules! combine {
                ($a:expr, $b:expr, $multiply:expr) => {
                    match reduction {
                        PRODUCT => $multiply($a, $b),
                        MAX => $a.max($b),
                        MIN => $a.min($b),
                        _ => $a + $b,
                    }
                };
            }
            if let Some(float) = float {
                let value = combine!(float.read(total), float.read(term), |a, b| a * b);
                float.write(total, value / divisor as f64);
            } else {
                let value = combine!(integer(total), integer(term), i128::wrapping_mul) / divisor as i128;
                total.copy_from_slice(&value.to_le_bytes()[..ty.bytes()]);
            }
        }
    }
    result
}

fn begin(
    operation: Operation,
    [send, receive]: [u64; 2],
    count: usize,
    ty: u32,
    communicator: Handle,
    stream: Handle,
) -> Result {
    let communicator = find(communicator)?;
    let name = TYPES.get(ty as usize).ok_or(INVALID_ARGUMENT)?;
    let valid = match operation {
        Operation::AllReduce(reduction) => (SUM..=AVERAGE).contains(&reduction),
        Operation::Broadcast { root } => root < communicator.ranks,
        Operation::AllGather => true,
    };
    require!(valid, INVALID_ARGUMENT, "NCCL: {operation:?}");
    let (ty, device) = (Type::named(name).ok_or(INVALID_ARGUMENT)?, communicator.device);
    let (header, len) = (format!("{operation:?} of {count} {name}."), count.saturating_mul(ty.bytes()));
    let collective = Collective { communicator, operation, ty, header, send, receive, len, posted: false.into() };
    let work = Work::Task(NodeKind::Kernel, Arc::new(move |memory, device| collective.advance(memory, device)));
    let queued = with_context(|driver, _| {
        let stream = driver.stream(stream, device)?;
        driver.submit(stream, work).and_then(|()| driver.end_of(stream))
    });
    let end = queued.map_err(|_| UNHANDLED_CUDA_ERROR)?;
    // The other ranks wait for this one whether or not its caller ever waits for the stream.
    std::thread::spawn(move || wait(&[end], device));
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
    status(|| begin(Operation::AllReduce(reduction), [send, receive], count, ty, communicator, stream))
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
    status(|| begin(Operation::Broadcast { root: root as usize }, [send, receive], count, ty, communicator, stream))
}

#[unsafe(no_mangle)]
extern "C" fn ncclAllGather(
    send: u64,
    receive: u64,
    count: usize,
    ty: u32,
    communicator: Handle,
    stream: Handle,
) -> Code {
    status(|| begin(Operation::AllGather, [send, receive], count, ty, communicator, stream))
}

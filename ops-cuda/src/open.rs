//! Finding and opening cards.

use std::sync::{Mutex, OnceLock, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult, CUstream_flags};
use sinew_ops_core::{Device, Error, Result};

use crate::Cuda;
use crate::allocator::Allocator;
use crate::compiler::{Modules, Target};
use crate::driver::{Handle, Status, Version, written};
use crate::staging::Staging;

static OPENED: [OnceLock<Box<Cuda>>; 64] = [const { OnceLock::new() }; 64];

/// The GPU with this number. If the driver, NVRTC or the card is missing or too old, the error says which.
pub fn cuda(index: usize) -> Result<Device> {
    static OPENING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(gpu) = OPENED.get(index).and_then(OnceLock::get) {
        return Ok(gpu.device());
    }
    let gpu = open(index).map_err(|error| error.within(format_args!("cannot open cuda:{index}")))?;
    Ok(OPENED[index].get_or_init(|| Box::new(gpu)).device())
}

/// How many GPUs the driver sees. It is an error if there is no driver.
pub fn device_count() -> Result<usize> {
    driver_version()?;
    // SAFETY: the driver is present, and writes the count.
    unsafe {
        match sys::cuInit(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => return Ok(0),
            status => status.check("starting")?,
        }
        Ok((written("counting devices", |count| sys::cuDeviceGetCount(count))? as usize).min(OPENED.len()))
    }
}

/// `gpu`, with the lifetime that it really has.
pub(crate) fn lasting(gpu: &Cuda) -> &'static Cuda {
    OPENED[gpu.index].get().expect("a `Cuda` is handed out only from its slot")
}

pub(crate) fn driver_version() -> Result<Version> {
    // SAFETY: loading the driver runs only its own initializers.
    if !unsafe { sys::is_culib_present() } {
        // cudarc would panic at the first call.
        return Err(Error::invalid(
            "NVIDIA's driver was not found; install it, or put the folder of libcuda on the library path",
        ));
    }
    // SAFETY: the driver is present, and writes its version.
    let number = unsafe { written("reading its version", |number| sys::cuDriverGetVersion(number)) }? as u32;
    Version(number / 1000, number % 1000 / 10).at_least(Version::OLDEST_CUDA, "the driver's CUDA")
}

fn open(index: usize) -> Result<Cuda> {
    match device_count()? {
        0 => return Err(Error::invalid("the driver sees no GPU")),
        count if index >= count => {
            return Err(Error::invalid(format_args!("the last GPU here is cuda:{}", count - 1)));
        }
        _ => {}
    }
    // SAFETY: the driver is started, and each call writes its result.
    unsafe {
        let card = written("finding the card", |card| sys::cuDeviceGet(card, index as i32))?;
        let ask = |what| written("asking about the card", |answer| sys::cuDeviceGetAttribute(answer, what, card));
        let capability = Version(
            ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
            ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
        );
        let target = Target::for_card(capability, driver_version()?)?;
        let context = written("opening the card", |context| sys::cuDevicePrimaryCtxRetain(context, card))?;
        sys::cuCtxSetCurrent(context).check("opening the card")?;
        Ok(Cuda {
            index,
            name: format!("cuda:{index}"),
            card,
            context: Handle(context),
            main_stream: new_stream()?,
            multiprocessors: ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            modules: Modules::new(target),
            allocator: Allocator::new(card)?,
            staging: Staging::new()?,
            counters: Default::default(),
            products: Default::default(),
            convolutions: Default::default(),
        })
    }
}

/// A stream in the current context.
pub(crate) fn new_stream() -> Result<Handle<sys::CUstream>> {
    let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
    // SAFETY: the call writes the stream.
    unsafe { written("making a stream", |stream| sys::cuStreamCreate(stream, flags)) }.map(Handle)
}

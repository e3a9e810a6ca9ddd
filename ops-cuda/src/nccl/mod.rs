//! Sums and copies tensors between the GPUs of several processes, through NVIDIA's NCCL.

mod watchdog;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{fmt, ptr};

use cudarc::driver::sys::CUstream;
use cudarc::nccl::sys::{ncclComm_t, ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use sinew_ops_core::{DType, Device, Error, Result, Tensor};

use self::watchdog::Watchdog;
use crate::driver::{Handle, Status, Version, written};
use crate::library::Component;
use crate::{Cuda, replay, transfer};

/// The first that says what went wrong.
const OLDEST: Version = Version(2, 13);

/// One process's place in a group that has a GPU each. Every rank makes the same calls in the same order.
///
/// A call is queued on the GPU's stream like a kernel, and doesn't wait for the card or for the other ranks.
/// One that has not ended after `SINEW_NCCL_TIMEOUT` seconds, by default 1800, ends the process.
pub struct Nccl {
    gpu: &'static Cuda,
    functions: &'static Functions,
    /// NCCL lets one thread at a time use it.
    communicator: Mutex<Handle<ncclComm_t>>,
    watchdog: Watchdog,
}

impl Nccl {
    /// Fails if the library is missing or too old.
    pub fn check_library() -> Result<()> {
        functions().map(drop)
    }

    /// The name of a new group. One rank makes it, and sends it to the others by some other means.
    pub fn new_id() -> Result<[u8; 128]> {
        let functions = functions()?;
        // SAFETY: the call writes the id.
        let id = unsafe { written("starting a group", |id| (functions.unique_id)(id)) }?;
        Ok(id.internal.map(|byte| byte as u8))
    }

    /// Joins the group `id` as one of `size` ranks, and waits until all have. No two may have the same GPU.
    pub fn join(device: Device, id: [u8; 128], rank: usize, size: usize) -> Result<Self> {
        let gpu = Cuda::of(device).ok_or_else(|| Error::argument("Nccl::join", "device", "a GPU", device))?;
        let (Ok(count), true) = (c_int::try_from(size), rank < size) else {
            return Err(Error::argument("Nccl::join", "rank", format_args!("a rank in 0..{size}"), rank));
        };
        let (functions, id) = (functions()?, ncclUniqueId { internal: id.map(|byte| byte as c_char) });
        let watchdog = Watchdog::start(gpu, rank)?;
        // SAFETY: the GPU's context is current, and the call writes the communicator.
        let join = || unsafe { written("joining the ranks", |new| (functions.join)(new, count, id, rank as c_int)) };
        let communicator = Mutex::new(Handle(watchdog.watch("join", join)?));
        Ok(Self { gpu, functions, communicator, watchdog })
    }

    /// This rank's GPU.
    pub fn device(&self) -> Device {
        self.gpu.device()
    }

    /// The sum of every rank's `x`, which is `f32` or `f64`. All get the same bits.
    pub fn all_reduce(&self, x: &Tensor) -> Result<Tensor> {
        let kind = match x.dtype() {
            DType::F32 => ncclDataType_t::ncclFloat32,
            DType::F64 => ncclDataType_t::ncclFloat64,
            other => return Err(Error::argument("all_reduce", "x", "f32 or f64", format_args!("{other}"))),
        };
        // SAFETY: both sides hold that many elements of that kind.
        self.queue("all_reduce", x, |from, to, group, stream| unsafe {
            (self.functions.all_reduce)(from, to, x.len(), kind, ncclRedOp_t::ncclSum, group, stream)
        })
    }

    /// The `x` of rank `root`.
    pub fn broadcast(&self, x: &Tensor, root: usize) -> Result<Tensor> {
        let (bytes, root) = (x.len() * x.dtype().size(), c_int::try_from(root).unwrap_or(c_int::MAX));
        // SAFETY: both sides hold that many bytes, and NCCL checks the root.
        self.queue("broadcast", x, |from, to, group, stream| unsafe {
            (self.functions.broadcast)(from, to, bytes, ncclDataType_t::ncclUint8, root, group, stream)
        })
    }

    /// Waits for all that is queued on this rank's GPU, and fails if the GPU has. Errors in values are left for a read.
    pub fn wait(&self) -> Result<()> {
        transfer::wait(self.gpu)
    }

    /// Gives `call` the elements of `x` in a row, and as many new ones to write.
    fn queue(
        &self,
        op: &'static str,
        x: &Tensor,
        call: impl FnOnce(*const c_void, *mut c_void, ncclComm_t, CUstream) -> Code,
    ) -> Result<Tensor> {
        if x.device() != self.device() {
            return Err(Error::argument(op, "x", format_args!("a tensor on {}", self.device()), x.device()));
        }
        replay::expect_not_recording()?;
        let (x, result) = (x.contiguous()?, self.gpu.empty(x.meta())?);
        let (from, to) = (self.gpu.address(&x)? as *const c_void, self.gpu.address(&result)? as *mut c_void);
        let communicator = self.communicator.lock().unwrap_or_else(PoisonError::into_inner);
        let stream = self.gpu.launch_stream()?;
        self.watchdog.watch(op, || call(from, to, communicator.0, stream).check(&format!("queuing {op}")))?;
        Ok(result)
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        let communicator = self.communicator.get_mut().unwrap_or_else(PoisonError::into_inner).0;
        // SAFETY: nothing else has the communicator, and NCCL finishes what is queued on it first.
        let destroy = || unsafe { (self.functions.destroy)(communicator) }.check("leaving the group");
        _ = self.watchdog.watch("destroy", destroy);
    }
}

impl fmt::Debug for Nccl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Nccl({})", self.device())
    }
}

/// An `ncclResult_t`. It is a number, since newer versions have codes that an enum would lack.
#[repr(transparent)]
struct Code(c_int);

impl Status for Code {
    fn check(self, doing: &str) -> Result<()> {
        if self.0 == 0 {
            return Ok(());
        }
        let functions = functions()?;
        // SAFETY: both give a C string that NCCL keeps, and the last error needs no communicator.
        let [kind, details] = unsafe {
            [(functions.describe)(self), (functions.last_error)(ptr::null_mut())].map(|text| CStr::from_ptr(text))
        };
        let message = format!("NCCL failed while {doing}: {}: {}", kind.to_string_lossy(), details.to_string_lossy());
        Err(Error::invalid(message.trim_end_matches([':', ' ', '\n'])))
    }
}

/// A call that moves data. `T` is the reduction, or the root.
type Transfer<T> =
    unsafe extern "C" fn(*const c_void, *mut c_void, usize, ncclDataType_t, T, ncclComm_t, CUstream) -> Code;

struct Functions {
    version: Version,
    unique_id: unsafe extern "C" fn(*mut ncclUniqueId) -> Code,
    join: unsafe extern "C" fn(*mut ncclComm_t, c_int, ncclUniqueId, c_int) -> Code,
    destroy: unsafe extern "C" fn(ncclComm_t) -> Code,
    all_reduce: Transfer<ncclRedOp_t>,
    broadcast: Transfer<c_int>,
    describe: unsafe extern "C" fn(Code) -> *const c_char,
    last_error: unsafe extern "C" fn(ncclComm_t) -> *const c_char,
}

fn functions() -> Result<&'static Functions> {
    static LOADED: OnceLock<Result<Functions>> = OnceLock::new();
    LOADED.get_or_init(load).as_ref().map_err(Error::invalid)
}

pub(crate) fn library_version() -> Result<Version> {
    functions().map(|functions| functions.version)
}

fn load() -> Result<Functions> {
    let library = Component::Nccl.load()?;
    // SAFETY: each type is that of the function in `nccl.h`, and the library is never unloaded.
    unsafe {
        let mut number = 0;
        library.function::<unsafe extern "C" fn(*mut c_int) -> Code>("ncclGetVersion")?(&mut number);
        Ok(Functions {
            version: version(number as u32).at_least(OLDEST, "NCCL")?,
            unique_id: library.function("ncclGetUniqueId")?,
            join: library.function("ncclCommInitRank")?,
            destroy: library.function("ncclCommDestroy")?,
            all_reduce: library.function("ncclAllReduce")?,
            broadcast: library.function("ncclBroadcast")?,
            describe: library.function("ncclGetErrorString")?,
            last_error: library.function("ncclGetLastError")?,
        })
    }
}

/// Up to 2.8, the number had one digit for the minor version.
fn version(number: u32) -> Version {
    let unit = if number < 10_000 { 1000 } else { 10_000 };
    Version(number / unit, number % unit / 100)
}

#[cfg(test)]
mod tests {
    use super::{OLDEST, Version, version};

    #[test]
    fn versions_are_read_in_both_numberings() {
        assert_eq!([2804, 20906, 22809].map(version), [Version(2, 8), Version(2, 9), Version(2, 28)]);
        let error = version(2804).at_least(OLDEST, "NCCL").unwrap_err();
        assert_eq!(error.to_string(), "NCCL is version 2.8, but sinew needs 2.13 or later");
    }
}

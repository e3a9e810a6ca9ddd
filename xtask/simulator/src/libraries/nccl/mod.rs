//! NCCL, between the processes or threads of one host.

mod collectives;
mod exchange;

use std::ffi::c_char;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crate::driver::with_context;
use crate::ffi::{Handle, Out, Table, put_or, status};
use crate::status::{Code, Result, require};
use exchange::Communicator;

const UNHANDLED_CUDA_ERROR: Code = 1;
const SYSTEM_ERROR: Code = 2;
const INVALID_ARGUMENT: Code = 4;
const INVALID_USAGE: Code = 5;

/// `ncclUniqueId`. Its first 16 bytes name a folder.
#[repr(C)]
struct UniqueId([u8; 128]);

type Communicators = Table<Arc<Communicator>, INVALID_ARGUMENT>;

fn communicators() -> MutexGuard<'static, Communicators> {
    static ALL: LazyLock<Mutex<Communicators>> = LazyLock::new(Mutex::default);
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetVersion(version: Out<i32>) -> Code {
    status(|| put_or(version, 22800, INVALID_ARGUMENT))
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetUniqueId(id: Out<UniqueId>) -> Code {
    let random = RandomState::new();
    status(|| put_or(id, UniqueId(std::array::from_fn(|index| random.hash_one(index) as u8)), INVALID_ARGUMENT))
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommInitRank(out: Out<Handle>, ranks: i32, id: UniqueId, rank: i32) -> Code {
    status(|| {
        require!((0..ranks).contains(&rank), INVALID_ARGUMENT, "NCCL: rank {rank} of {ranks}");
        let device = with_context(|_, device| Ok(device)).map_err(|_| UNHANDLED_CUDA_ERROR)?;
        let name = u128::from_le_bytes(id.0.as_chunks().0[0]);
        let communicator = Communicator::join(name, rank as usize, ranks as usize, device)?;
        put_or(out, communicators().add(Arc::new(communicator)), INVALID_ARGUMENT)
    })
}

/// Work that is already queued keeps the communicator alive.
#[unsafe(no_mangle)]
extern "C" fn ncclCommDestroy(communicator: Handle) -> Code {
    status(|| communicators().remove(communicator).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(code: Code) -> *const c_char {
    let text = match code {
        0 => c"no error",
        UNHANDLED_CUDA_ERROR => c"unhandled cuda error",
        SYSTEM_ERROR => c"unhandled system error",
        INVALID_ARGUMENT => c"invalid argument",
        INVALID_USAGE => c"invalid usage",
        _ => c"unknown result code",
    };
    text.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(_communicator: Handle) -> *const c_char {
    c"".as_ptr()
}

fn find(communicator: Handle) -> Result<Arc<Communicator>> {
    communicators().get(communicator).cloned()
}

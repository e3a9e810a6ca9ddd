//! Blocks of memory that are reused instead of freed, since fresh pages cost more than most ops on them.

mod block;
mod expiry;
mod stock;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

pub(super) use self::block::Block;
use self::stock::Stock;
use super::memcheck;

struct Pool {
    stock: Stock,
    /// Whether the thread that runs the clock was started, and has not ended.
    has_sweeper: bool,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool { stock: Stock::new(), has_sweeper: false });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A block of at least `bytes`.
pub(super) fn take(bytes: usize) -> Option<Block> {
    let class = block::class_of(Some(bytes).filter(|&bytes| bytes <= isize::MAX as usize / 4)?);
    let block = pool().stock.take(class)?;
    block.forbid();
    memcheck::mark_unwritten(block.start(), bytes);
    Some(block)
}

pub(super) fn give_back(block: Block) {
    block.forbid();
    let mut pool = pool();
    let is_sweep_due = pool.stock.put(block);
    if !pool.has_sweeper && pool.stock.has_excess() {
        pool.has_sweeper = true;
        start_sweeper();
    }
    if is_sweep_due {
        sweep(pool);
    }
}

/// Frees the memory that is kept for reuse, without waiting for it to expire.
pub fn release_buffers() {
    let blocks = pool().stock.clear();
    return_to_system(blocks);
}

/// Lets blocks expire in a process that has stopped calling ops. Where no thread can be started, only work does that.
#[cold]
fn start_sweeper() {
    let run = || {
        loop {
            thread::sleep(expiry::TICK);
            let mut pool = pool();
            pool.has_sweeper = pool.stock.needs_ticks();
            if !pool.has_sweeper {
                return;
            }
            pool.stock.tick();
            sweep(pool);
        }
    };
    let _ = thread::Builder::new().name("sinew-sweeper".into()).spawn(run);
}

#[cold]
fn sweep(mut pool: MutexGuard<'_, Pool>) {
    let expired = pool.stock.sweep();
    // Other threads need not wait for the system.
    drop(pool);
    return_to_system(expired);
}

fn return_to_system(blocks: Vec<Block>) {
    let bytes: usize = blocks.iter().map(|block| block::class_size(block.class)).sum();
    blocks.into_iter().for_each(Block::return_to_system);
    if bytes >= 1 << 20 {
        // glibc also holds the pages of small blocks, and of those that made way for other sizes.
        // SAFETY: the call has no conditions.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        unsafe {
            libc::malloc_trim(0);
        }
    }
}

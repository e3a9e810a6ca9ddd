//! Ranks trade messages in rounds, as files in a temporary folder. A rank that dies is waited for, as on one real host.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use super::{INVALID_USAGE, SYSTEM_ERROR};
use crate::status::{Result, refuse, require};

const LONGEST_JOIN: Duration = Duration::from_secs(120);

pub(super) struct Communicator {
    folder: PathBuf,
    pub(super) rank: usize,
    pub(super) ranks: usize,
    pub(super) device: usize,
    /// How many rounds this rank has completed.
    round: AtomicU64,
    /// Whether it has posted its message for the next.
    pub(super) posted: AtomicBool,
}

impl Communicator {
    /// Waits for all ranks.
    pub(super) fn join(name: u128, rank: usize, ranks: usize, device: usize) -> Result<Self> {
        let folder = std::env::temp_dir().join(format!("sinew-simulator-{name:032x}"));
        fs::create_dir_all(&folder).map_err(|error| refuse(SYSTEM_ERROR, error))?;
        let communicator = Self { folder, rank, ranks, device, round: 0.into(), posted: false.into() };
        communicator.post(&device.to_le_bytes()).map_err(|error| refuse(SYSTEM_ERROR, error))?;
        let started = Instant::now();
        loop {
            if let Some(devices) = communicator.collect() {
                let distinct = (0..ranks).all(|rank| !devices[..rank].contains(&devices[rank]));
                require!(distinct, INVALID_USAGE, "NCCL: two ranks are on the same device");
                return Ok(communicator);
            }
            require!(started.elapsed() < LONGEST_JOIN, SYSTEM_ERROR, "NCCL: some of {ranks} ranks never joined");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn file(&self, round: u64, rank: usize) -> PathBuf {
        self.folder.join(format!("{round}-{rank}"))
    }

    pub(super) fn post(&self, message: &[u8]) -> io::Result<()> {
        let file = self.file(self.round.load(Ordering::Relaxed), self.rank);
        let draft = file.with_extension("draft");
        fs::write(&draft, message).and_then(|()| fs::rename(&draft, file))
    }

    /// Every rank's message, once all are there. That ends the round.
    pub(super) fn collect(&self) -> Option<Vec<Vec<u8>>> {
        let round = self.round.load(Ordering::Relaxed);
        let files = || (0..self.ranks).map(|rank| self.file(round, rank));
        if !files().all(|file| file.exists()) {
            return None;
        }
        let messages = files().map(|file| fs::read(file).ok()).collect::<Option<_>>()?;
        // All ranks are in this round, so none still needs the last.
        _ = fs::remove_file(self.file(round.wrapping_sub(1), self.rank));
        self.round.store(round + 1, Ordering::Relaxed);
        Some(messages)
    }
}

impl Drop for Communicator {
    /// The last rank to leave removes the folder.
    fn drop(&mut self) {
        let farewell = |rank| self.folder.join(format!("left-{rank}"));
        _ = fs::write(farewell(self.rank), []);
        if (0..self.ranks).all(|rank| farewell(rank).exists()) {
            _ = fs::remove_dir_all(&self.folder);
        }
    }
}

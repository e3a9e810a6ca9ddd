//! Linux's read leases, which `man 2 fcntl` describes.

use std::ffi::c_int;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

/// From `fcntl.h`.
const F_SETSIG: c_int = 10;

/// The file systems, as `statfs` names them, that no other machine writes to unseen.
const LOCAL_FILE_SYSTEMS: [u32; 7] = [
    0x0000_ef53, // ext2 to ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0x2fc1_2fc1, // ZFS
    0xf2f5_2010, // F2FS
    0x0102_1994, // tmpfs
    0x794c_7630, // overlayfs
];

/// While this lives, whoever opens the file to write, or truncates it, waits: by default for 45 seconds at most.
pub(super) struct Lease(File);

impl Lease {
    /// `None` if the file is another user's, is open for writing, or is not local.
    pub(super) fn take(file: &File) -> Option<Self> {
        let lease = Self(file.try_clone().ok().filter(is_local)?);
        // A writer is announced by a signal that would end the process. So it becomes one that is ignored by default,
        // and then is addressed to nobody.
        let steps = [(F_SETSIG, libc::SIGURG), (libc::F_SETLEASE, libc::F_RDLCK), (libc::F_SETOWN, 0)];
        steps.into_iter().all(|(command, argument)| lease.control(command, argument) == 0).then_some(lease)
    }

    pub(super) fn file(&self) -> &File {
        &self.0
    }

    pub(super) fn has_waiting_writer(&self) -> bool {
        self.control(libc::F_GETLEASE, 0) != libc::F_RDLCK
    }

    fn control(&self, command: c_int, argument: c_int) -> c_int {
        // SAFETY: the descriptor is open, and each command in this file takes a number.
        unsafe { libc::fcntl(self.0.as_raw_fd(), command, argument) }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Closing is not enough while a copy of the descriptor is open.
        self.control(libc::F_SETLEASE, libc::F_UNLCK);
    }
}

fn is_local(file: &File) -> bool {
    let mut about = MaybeUninit::uninit();
    // SAFETY: the call only writes `about`, and has written all of it if it gives 0.
    let about = unsafe { (libc::fstatfs(file.as_raw_fd(), about.as_mut_ptr()) == 0).then(|| about.assume_init()) };
    about.is_some_and(|about| LOCAL_FILE_SYSTEMS.contains(&(about.f_type as u32)))
}

//! The three file calls that `std` lacks.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};

/// Grows `file` to `len` bytes, claiming the space where the file system can, so that a full disk shows at once.
pub(super) fn reserve(file: &File, len: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Ok(len @ 1..) = libc::off_t::try_from(len) {
        // SAFETY: the descriptor is open while `file` is borrowed, and the call touches no memory.
        if unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, len) } != 0 {
            let cause = io::Error::last_os_error();
            if matches!(cause.raw_os_error(), Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG)) {
                return Err(cause);
            }
        }
    }
    file.set_len(len)
}

/// Closes `file` and reports failure, which dropping does not. Network file systems report failed writes here.
pub(super) fn close(file: File) -> io::Result<()> {
    // SAFETY: `into_raw_fd` gives up the descriptor, so it is closed exactly once.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Takes an exclusive lock that lasts until `file` is closed, if the file system has locks.
#[cfg(feature = "hdf5")]
pub(super) fn lock(file: &File) {
    // SAFETY: the descriptor is open while `file` is borrowed, and the call touches no memory.
    while unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}

//! The file calls that `std` lacks.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};

/// Sets the length of `file` to `bytes.end`, and preallocates `bytes` where possible, so that a
/// full disk shows at once.
pub(super) fn reserve(file: &File, bytes: Range<u64>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let [Ok(start), Ok(len @ 1..)] =
        [bytes.start, bytes.end - bytes.start].map(libc::off_t::try_from)
    {
        // SAFETY: the descriptor is open while `file` is borrowed, and the call touches no memory.
        if unsafe { libc::fallocate(file.as_raw_fd(), 0, start, len) } != 0 {
            let cause = io::Error::last_os_error();
            if matches!(
                cause.raw_os_error(),
                Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG)
            ) {
                return Err(cause);
            }
        }
    }
    file.set_len(bytes.end)
}

/// Closes `file` and reports failure, which dropping does not. Network file systems report failed
/// writes here.
pub(super) fn close(file: File) -> io::Result<()> {
    // SAFETY: `into_raw_fd` gives up the descriptor, so it is closed exactly once.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Takes a shared lock that lasts until `file` is closed, if the file system has locks. False if
/// another holds the exclusive one.
pub(super) fn try_lock_shared(file: &File) -> bool {
    // SAFETY: the descriptor is open while `file` is borrowed, and the call touches no memory.
    let status = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_SH | libc::LOCK_NB) };
    status == 0 || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock
}

/// Gives `to` the user's attributes and the access lists of `from`, as far as the file system lets
/// this user.
#[cfg(target_os = "linux")]
pub(super) fn copy_extended_attributes(from: &File, to: &File) {
    /// Linux's limit on the list of names, and on each value.
    const MAX_BYTES: usize = 64 << 10;
    let (from, to, mut names, mut value) = (
        from.as_raw_fd(),
        to.as_raw_fd(),
        vec![0u8; MAX_BYTES],
        vec![0u8; MAX_BYTES],
    );
    // SAFETY: both descriptors are open while the files are borrowed. Each buffer has the length
    // that is passed with it, and each name ends with a zero.
    unsafe {
        // A new file inherits this from its directory, though the old one may have none.
        libc::fremovexattr(to, c"system.posix_acl_access".as_ptr());
        let Ok(len) = usize::try_from(libc::flistxattr(from, names.as_mut_ptr().cast(), MAX_BYTES))
        else {
            return;
        };
        let names = names[..len]
            .split_inclusive(|&byte| byte == 0)
            .flat_map(std::ffi::CStr::from_bytes_with_nul);
        // The other namespaces describe the old contents, or where they are stored.
        for name in names.filter(|name| {
            [&b"user."[..], b"system."]
                .iter()
                .any(|kept| name.to_bytes().starts_with(kept))
        }) {
            if let Ok(len) = usize::try_from(libc::fgetxattr(
                from,
                name.as_ptr(),
                value.as_mut_ptr().cast(),
                MAX_BYTES,
            )) {
                libc::fsetxattr(to, name.as_ptr(), value.as_ptr().cast(), len, 0);
            }
        }
    }
}

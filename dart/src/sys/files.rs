//! The file calls that `std` lacks.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// What tells this start of the kernel from all others, on any machine.
pub fn boot_id() -> io::Result<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
}

/// Sets the length of `file` to `bytes.end`, and preallocates `bytes` where possible, so that a
/// full disk shows at once.
pub fn reserve(file: &File, bytes: Range<u64>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let (Ok(start), Ok(len @ 1..)) =
        (bytes.start.try_into(), (bytes.end - bytes.start).try_into())
    {
        use nix::errno::Errno;
        use nix::fcntl::{FallocateFlags, fallocate};

        // Any other error says that the file system cannot do it.
        let outcome = fallocate(file, FallocateFlags::empty(), start, len);
        if let Err(cause @ (Errno::ENOSPC | Errno::EDQUOT | Errno::EFBIG)) = outcome {
            return Err(cause.into());
        }
    }
    file.set_len(bytes.end)
}

/// Closes `file` and reports failure, which dropping does not. Network file systems report failed
/// writes here.
pub fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

/// Takes a shared lock that lasts until `file` is closed, if the file system has locks. False if
/// another holds the exclusive one.
pub fn try_lock_shared(file: &File) -> bool {
    // SAFETY: the descriptor is open while `file` is borrowed, and the call touches no memory.
    let status = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_SH | libc::LOCK_NB) };
    status == 0 || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock
}

/// Gives `to` the user's attributes and the access lists of `from`, as far as the file system lets
/// this user.
#[cfg(target_os = "linux")]
pub fn copy_extended_attributes(from: &File, to: &File) {
    /// Linux's limit on the list of names, and on each value.
    const MAX_BYTES: usize = 64 << 10;
    let from = from.as_raw_fd();
    let to = to.as_raw_fd();
    let mut names = vec![0u8; MAX_BYTES];
    let mut value = vec![0u8; MAX_BYTES];
    // SAFETY: both descriptors are open while the files are borrowed. Each buffer has the length
    // that is passed with it, and each name ends with a zero.
    unsafe {
        // A new file inherits this from its directory, though the old one may have none.
        libc::fremovexattr(to, c"system.posix_acl_access".as_ptr());
        let listed = libc::flistxattr(from, names.as_mut_ptr().cast(), MAX_BYTES);
        names.truncate(listed.try_into().unwrap_or(0));
        for name in names.split_inclusive(|&byte| byte == 0) {
            // The other namespaces describe the old contents, or where they are stored.
            let is_kept = name.starts_with(b"user.") || name.starts_with(b"system.");
            if !is_kept || !name.ends_with(&[0]) {
                continue;
            }
            let name = name.as_ptr().cast();
            let len = libc::fgetxattr(from, name, value.as_mut_ptr().cast(), MAX_BYTES);
            if let Ok(len) = usize::try_from(len) {
                libc::fsetxattr(to, name, value.as_ptr().cast(), len, 0);
            }
        }
    }
}

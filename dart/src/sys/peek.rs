//! Reading the private memory of another process of the node.
#![allow(unsafe_code)]

use std::io;

/// Fills `room` from `address` in process `pid`. That process may be changing the bytes meanwhile.
#[cfg(target_os = "linux")]
pub(crate) fn read(pid: u32, mut address: usize, mut room: &mut [u8]) -> io::Result<()> {
    while !room.is_empty() {
        let local = libc::iovec {
            iov_base: room.as_mut_ptr().cast(),
            iov_len: room.len(),
        };
        let remote = libc::iovec {
            iov_base: std::ptr::without_provenance_mut(address),
            iov_len: room.len(),
        };
        // SAFETY: the kernel writes only to `room`, and checks the other address itself.
        match unsafe { libc::process_vm_readv(pid as libc::pid_t, &local, 1, &remote, 1, 0) } {
            ..=0 => return Err(io::Error::last_os_error()),
            len => (address, room) = (address + len as usize, &mut room[len as usize..]),
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn read(_: u32, _: usize, _: &mut [u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

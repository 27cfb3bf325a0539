//! Reading the private memory of another process of the node.

use std::io;

/// Fills `room` from `address` in process `pid`. That process may be changing the bytes meanwhile.
#[cfg(target_os = "linux")]
pub(crate) fn read(pid: u32, mut address: usize, mut room: &mut [u8]) -> io::Result<()> {
    use nix::sys::uio::{RemoteIoVec, process_vm_readv};

    let pid = nix::unistd::Pid::from_raw(pid as i32);
    while !room.is_empty() {
        let remote = RemoteIoVec {
            base: address,
            len: room.len(),
        };
        let len = process_vm_readv(pid, &mut [io::IoSliceMut::new(room)], &[remote])?;
        if len == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        address += len;
        room = &mut room[len..];
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn read(_: u32, _: usize, _: &mut [u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

//! Mapping pages, and advice about them.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// Readable and writable pages that are committed when first touched, and unmapped on drop.
pub(crate) struct Pages {
    base: usize,
    len: usize,
    /// The addresses to unmap, which include those left over from aligning.
    reserved: Range<usize>,
}

/// Advice that changes no contents.
#[derive(Clone, Copy)]
pub(crate) enum Advice {
    ShowInCoreFiles,
    HideFromCoreFiles,
    UseHugePages,
    /// Commit the pages now.
    Populate,
    /// Make huge pages of them now.
    Collapse,
}

impl Pages {
    /// Maps `len` bytes of `file` from `offset`, or private zeros if there is no file, at a
    /// multiple of `alignment`.
    pub fn map(file: Option<&File>, offset: u64, len: usize, alignment: usize) -> io::Result<Self> {
        let room = len + alignment;
        let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: without an address the kernel picks an unused range, so no existing memory
        // changes.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                room,
                libc::PROT_NONE,
                private | libc::MAP_NORESERVE,
                -1,
                0,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = start.expose_provenance();
        let pages = Pages {
            base: start.next_multiple_of(alignment),
            len,
            reserved: start..start + room,
        };

        let (kind, fd, offset) = match file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd(), offset as libc::off_t),
            None => (private, -1, 0),
        };
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = kind | libc::MAP_NORESERVE | libc::MAP_FIXED;
        // SAFETY: this replaces only a part of the range reserved above.
        if unsafe { libc::mmap(pages.base().cast(), len, access, flags, fd, offset) }
            == libc::MAP_FAILED
        {
            return Err(io::Error::last_os_error());
        }
        Ok(pages)
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.base)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let start = std::ptr::with_exposed_provenance_mut(self.reserved.start);
        // SAFETY: whoever uses an address of these pages also keeps them alive.
        unsafe { libc::munmap(start, self.reserved.len()) };
    }
}

/// Returns whether the kernel has taken the advice. Only Linux does.
pub(crate) fn advise(start: *mut u8, len: usize, advice: Advice) -> bool {
    // The `libc` crate has some of these numbers for glibc alone.
    let number: c_int = match advice {
        Advice::UseHugePages => 14,
        Advice::HideFromCoreFiles => 16,
        Advice::ShowInCoreFiles => 17,
        Advice::Populate => 23,
        Advice::Collapse => 25,
    };
    // SAFETY: none of these kinds of advice changes any contents.
    cfg!(target_os = "linux") && unsafe { libc::madvise(start.cast(), len, number) } == 0
}

/// Asks for huge pages under the capacity of a long vector that is about to be filled.
pub fn ask_for_huge_pages<T>(vector: &Vec<T>) {
    /// An allocator may keep shorter ones among other data, which would inherit the advice.
    const LEAST_BYTES: usize = 32 << 20;
    let bytes = vector.capacity() * size_of::<T>();
    if bytes >= LEAST_BYTES {
        // The first page is included. If the advice split the mapping, growing would copy it.
        let start = vector.as_ptr().cast::<u8>().cast_mut();
        let lead = start.addr() % 4096;
        advise(start.wrapping_sub(lead), lead + bytes, Advice::UseHugePages);
    }
}

/// Whether some page of these addresses is known not to be mapped.
#[cfg(has_mpi)]
pub(crate) fn has_hole(addresses: &Range<usize>) -> bool {
    use nix::errno::Errno;
    use nix::unistd::{SysconfVar, sysconf};

    let Ok(Some(page)) = sysconf(SysconfVar::PAGE_SIZE) else {
        return false;
    };
    let start = addresses.start - addresses.start % page as usize;
    let base = std::ptr::without_provenance_mut(start);
    // SAFETY: with `MS_ASYNC` the kernel changes no contents, and it checks the addresses itself.
    let code = unsafe { libc::msync(base, addresses.end - start, libc::MS_ASYNC) };
    Errno::result(code) == Err(Errno::ENOMEM)
}

/// Zeroes whole pages, by returning them to the system where it can take them.
///
/// # Safety
/// The pages are mapped, of a file if `is_shared`, and nobody else uses them.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) unsafe fn discard(start: *mut u8, len: usize, is_shared: bool) {
    // SAFETY: the caller owns these bytes; both kinds of advice make them read as zero.
    unsafe {
        #[cfg(target_os = "linux")]
        {
            let advice = if is_shared {
                libc::MADV_REMOVE
            } else {
                libc::MADV_DONTNEED
            };
            if libc::madvise(start.cast(), len, advice) == 0 {
                return;
            }
        }
        start.write_bytes(0, len);
    }
}

/// The first stretch of `bytes` that is no hole in `file`; all of them if that cannot be told.
pub(crate) fn next_data(file: &File, bytes: Range<usize>) -> Option<Range<usize>> {
    use nix::unistd::{Whence, lseek};

    let seek =
        |from: usize, whence| lseek(file, from as libc::off_t, whence).map(|found| found as usize);
    let start = match seek(bytes.start, Whence::SeekData) {
        Err(nix::errno::Errno::ENXIO) => return None,
        found => found.unwrap_or(bytes.start),
    };
    let end = seek(start, Whence::SeekHole).map_or(bytes.end, |hole| hole.min(bytes.end));
    (start < end).then_some(start..end)
}

/// A file that has no name, so that it needs no room in `/dev/shm` and a killed job leaves nothing
/// behind.
#[cfg(has_mpi)]
pub(crate) fn nameless_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use nix::sys::memfd::{MFdFlags, memfd_create};
        Ok(memfd_create(c"dash-heap", MFdFlags::MFD_CLOEXEC)?.into())
    }
    #[cfg(not(target_os = "linux"))]
    Err(io::Error::other("this system has no memfd"))
}

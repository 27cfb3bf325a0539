//! Mapped memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::span::Span;
use super::ulimit;

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// What a mapping must leave under `ulimit`, as Rust and MPI end the process when their own
/// allocations fail.
const SPARE_BYTES: u64 = 32 << 20;

/// Zeroed pages that are committed when first touched, and unmapped on drop.
pub(crate) struct Mapping {
    span: Span,
    reserved: Span,
    /// Where the span starts in its file. `None` for private memory.
    file_offset: Option<u64>,
}

impl Mapping {
    /// Maps `len` bytes of `file` from `offset`, or private memory if there is no file.
    pub fn new(file: Option<&File>, offset: u64, len: usize) -> io::Result<Self> {
        ulimit::check_address_space(|_| len as u64 + SPARE_BYTES)?;
        if file.is_none() {
            // The kernel does not check `ulimit -d` for a mapping that replaces another, as this
            // one does. It would let this one exceed the limit, and then refuse all later ones.
            ulimit::check_data(len as u64 + SPARE_BYTES)?;
        }
        let (flags, fd, offset) = match file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd(), offset as libc::off_t),
            None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0),
        };
        // Huge pages need the address to be aligned like the offset, which the kernel does not see
        // to by itself.
        let room = len + HUGE_PAGE;
        let reserve = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without an address the kernel picks an unused range, so no existing memory
        // changes.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), room, libc::PROT_NONE, reserve, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let base = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
        let (span, reserved) = (Span::new(base.cast(), len), Span::new(start.cast(), room));
        let mapping = Mapping {
            span,
            reserved,
            file_offset: file.map(|_| offset as u64),
        };
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            flags | libc::MAP_NORESERVE | libc::MAP_FIXED,
        );
        // SAFETY: this replaces only a part of the range reserved above.
        if unsafe { libc::mmap(base, len, access, flags, fd, offset) } == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        mapping.show_in_core_files(mapping.span, false);
        Ok(mapping)
    }

    /// Says whether a core file gets `part`, which starts on a page. A crash would write all of a
    /// file's mapping, holes and the neighbours' heaps included, so none is shown at first. Of
    /// private memory it writes only the pages in use.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn show_in_core_files(&self, part: Span, is_shown: bool) {
        #[cfg(target_os = "linux")]
        if self.file_offset.is_some() {
            let advice = if is_shown {
                libc::MADV_DODUMP
            } else {
                libc::MADV_DONTDUMP
            };
            // SAFETY: neither kind of advice changes any contents.
            unsafe { libc::madvise(part.base().cast(), part.len(), advice) };
        }
    }

    pub fn span(&self) -> Span {
        self.span
    }

    /// Zeroes whole pages by returning them to the system.
    ///
    /// # Safety
    /// `part` lies in this mapping, and nobody else uses it.
    pub unsafe fn give_back(&self, part: Span) {
        #[cfg(target_os = "linux")]
        {
            let advice = if self.file_offset.is_some() {
                libc::MADV_REMOVE
            } else {
                libc::MADV_DONTNEED
            };
            // SAFETY: the caller owns these pages; both kinds of advice make them read as zero.
            if unsafe { libc::madvise(part.base().cast(), part.len(), advice) } == 0 {
                return;
            }
        }
        // SAFETY: the caller owns these bytes.
        unsafe { part.base().write_bytes(0, part.len()) };
    }

    /// Zeroes a part, so that the pages in use stay in place and the others stay uncommitted.
    /// `file` is the heap's.
    ///
    /// # Safety
    /// `part` lies in this mapping, and nobody else uses it.
    pub unsafe fn zero_in_place(&self, part: Span, file: Option<&File>) {
        // SAFETY: the caller owns these bytes.
        let bytes = unsafe { part.as_mut_slice::<u8>() };
        let Some((file, file_offset)) = file.zip(self.file_offset) else {
            // Reading private memory commits nothing.
            static ZEROS: [u8; 4096] = [0; 4096];
            let used = bytes
                .chunks_mut(ZEROS.len())
                .filter(|page| **page != ZEROS[..page.len()]);
            return used.for_each(|page| page.fill(0));
        };
        // Reading shared memory would commit its pages, so ask the file where its holes are, and
        // skip them.
        let start = file_offset as usize + (part.base().addr() - self.span.base().addr());
        let seek = |from: usize, whence| {
            // SAFETY: this only moves the file's position, which nothing else uses.
            let found =
                unsafe { libc::lseek(file.as_raw_fd(), (start + from) as libc::off_t, whence) };
            usize::try_from(found)
                .map(|found| (found - start).min(part.len()))
                .map_err(|_| io::Error::last_os_error())
        };
        let mut done = 0;
        while done < part.len() {
            let data = match seek(done, libc::SEEK_DATA) {
                Err(error) if error.raw_os_error() == Some(libc::ENXIO) => return,
                found => found.unwrap_or(done),
            };
            done = if data < part.len() {
                seek(data, libc::SEEK_HOLE).unwrap_or(part.len())
            } else {
                data
            };
            bytes[data..done].fill(0);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever holds a span of this mapping also keeps the mapping alive.
        unsafe { libc::munmap(self.reserved.base().cast(), self.reserved.len()) };
    }
}

/// A file that has no name, so that it needs no room in `/dev/shm` and a killed job leaves nothing
/// behind.
#[cfg(feature = "mpi")]
pub(crate) fn nameless_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::FromRawFd;
        // SAFETY: the name is a valid C string.
        let fd = unsafe { libc::memfd_create(c"dash-heap".as_ptr(), libc::MFD_CLOEXEC) };
        // SAFETY: a descriptor that was just made has no other owner.
        if fd < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(unsafe { File::from_raw_fd(fd) })
        }
    }
    #[cfg(not(target_os = "linux"))]
    Err(io::Error::other("this system has no memfd"))
}

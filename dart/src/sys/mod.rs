//! All that wraps the kernel or the CPU. Only the MPI transport and the HDF5 bindings call C beside
//! it.

mod ancestors;

pub(crate) mod census;
pub(crate) mod cores;
#[cfg(has_mpi)]
pub(crate) mod deadline;
#[cfg(has_mpi)]
pub(crate) mod executable;
#[cfg(has_mpi)]
pub(crate) mod exit;
pub mod files;
#[cfg(all(target_os = "linux", not(dash_loom)))]
pub(crate) mod futex;
pub(crate) mod launcher;
pub(crate) mod numa;
pub(crate) mod pages;
pub(crate) mod peek;
mod proc;
pub(crate) mod threads;
pub(crate) mod ulimit;

/// In bytes.
pub const CACHE_LINE: usize = 64;

/// Starts to load the cache line that lies `bytes` after `place`, which need not be mapped.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(place: *const T, bytes: usize) {
    let line = place.cast::<i8>().wrapping_add(bytes);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// As [`prefetch`], and takes the line from other cores' caches, so that a store need not wait.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn prefetch_to_write<T>(place: *const T, bytes: usize) {
    let line = place.cast::<i8>().wrapping_add(bytes);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes nothing. CPUs that lack this one pass over it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line.addr(), options(nomem, nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// Writes to the standard error without a lock or an allocation, as a signal handler must.
pub(crate) fn say_from_handler(text: &str) {
    let _ = nix::unistd::write(std::io::stderr(), text.as_bytes());
}

//! The parts of the baselines that need `unsafe`.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator};

/// `MPI_Win_allocate_shared` of `words` words on this rank, then `MPI_Win_free`.
pub fn allocate_and_free_window(node: &SimpleCommunicator, words: usize) {
    let mut base = std::ptr::null_mut::<u64>();
    let mut window = MaybeUninit::uninit();
    // SAFETY: the communicator is live, both out-pointers are valid, and MPI aborts on failure, so
    // the window is initialised when it is freed.
    unsafe {
        let (bytes, info) = (8 * words as ffi::MPI_Aint, ffi::RSMPI_INFO_NULL);
        ffi::MPI_Win_allocate_shared(bytes, 8, info, node.as_raw(), (&raw mut base).cast(), window.as_mut_ptr());
        assert!(!base.is_null());
        ffi::MPI_Win_free(window.as_mut_ptr());
    }
}

/// `MPI_Allreduce` with `MPI_IN_PLACE`, which the `mpi` crate does not offer.
pub fn sum_in_place(world: &SimpleCommunicator, values: &mut [f64]) {
    let is_open_mpi = mpi::environment::library_version().is_ok_and(|version| version.contains("Open MPI"));
    // The macro's value in Open MPI, and in MPICH and its descendants.
    let in_place = std::ptr::without_provenance(if is_open_mpi { 1 } else { usize::MAX });
    let len = values.len().try_into().expect("a count that MPI takes");
    // SAFETY: the buffer holds `len` doubles, and the call is over when it returns.
    unsafe {
        ffi::MPI_Allreduce(
            in_place,
            values.as_mut_ptr().cast(),
            len,
            ffi::RSMPI_DOUBLE,
            ffi::RSMPI_SUM,
            world.as_raw(),
        );
    }
}

/// A duplicated communicator that one other thread may use.
pub struct ThreadCommunicator(SimpleCommunicator);

// SAFETY: it is only a handle, and `Job::start` insists on MPI_THREAD_MULTIPLE.
unsafe impl Send for ThreadCommunicator {}

impl ThreadCommunicator {
    pub fn duplicate(world: &SimpleCommunicator) -> Self {
        Self(world.duplicate())
    }

    pub fn get(&self) -> &SimpleCommunicator {
        &self.0
    }
}

/// The wrapping sum of `words`, read as `STREAMS` sequences at once with the widest vectors at hand.
pub fn read_all<const STREAMS: usize>(words: &[u64]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<const STREAMS: usize>(words: &[u64]) -> u64 {
            read_streams::<STREAMS>(words)
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { wide::<STREAMS>(words) };
    }
    read_streams::<STREAMS>(words)
}

#[inline(always)]
fn read_streams<const STREAMS: usize>(words: &[u64]) -> u64 {
    let (lines, rest) = words.as_chunks::<16>();
    assert!(rest.is_empty() && lines.len() % STREAMS == 0);
    let each = lines.len() / STREAMS;
    let mut sums = [0u64; 16];
    for i in 0..each {
        for stream in 0..STREAMS {
            for (sum, word) in sums.iter_mut().zip(&lines[stream * each + i]) {
                *sum = sum.wrapping_add(*word);
            }
        }
    }
    sums.into_iter().fold(0, u64::wrapping_add)
}

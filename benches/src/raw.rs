//! The parts of the baselines that need `unsafe`.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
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
        ffi::MPI_Win_allocate_shared(
            bytes,
            8,
            info,
            node.as_raw(),
            (&raw mut base).cast(),
            window.as_mut_ptr(),
        );
        assert!(!base.is_null());
        ffi::MPI_Win_free(window.as_mut_ptr());
    }
}

/// MPI's collectives on doubles, with nothing around the call: the `mpi` crate asks for the
/// communicator's size in some, and has no `MPI_IN_PLACE`.
pub struct Direct<'a> {
    world: &'a SimpleCommunicator,
    ranks: usize,
    in_place: *const c_void,
}

impl<'a> Direct<'a> {
    pub fn new(world: &'a SimpleCommunicator) -> Self {
        let is_open_mpi =
            mpi::environment::library_version().is_ok_and(|version| version.contains("Open MPI"));
        // The macro's value in Open MPI, and in MPICH and its descendants.
        let in_place = std::ptr::without_provenance(if is_open_mpi { 1 } else { usize::MAX });
        Direct {
            world,
            ranks: world.size() as usize,
            in_place,
        }
    }

    pub fn sum_in_place(&self, values: &mut [f64]) {
        let (len, values, world) = (
            count(values.len()),
            values.as_mut_ptr().cast(),
            self.world.as_raw(),
        );
        // SAFETY: the buffer holds `len` doubles, and the call is over when it returns.
        unsafe {
            ffi::MPI_Allreduce(
                self.in_place,
                values,
                len,
                ffi::RSMPI_DOUBLE,
                ffi::RSMPI_SUM,
                world,
            )
        };
    }

    pub fn broadcast(&self, root: usize, values: &mut [f64]) {
        let (len, values) = (count(values.len()), values.as_mut_ptr().cast());
        // SAFETY: the buffer holds `len` doubles, and the call is over when it returns.
        unsafe {
            ffi::MPI_Bcast(
                values,
                len,
                ffi::RSMPI_DOUBLE,
                count(root),
                self.world.as_raw(),
            )
        };
    }

    pub fn all_gather(&self, mine: &[f64], all: &mut [f64]) {
        assert_eq!(all.len(), self.ranks * mine.len());
        let (len, mine, all) = (
            count(mine.len()),
            mine.as_ptr().cast(),
            all.as_mut_ptr().cast(),
        );
        // SAFETY: `mine` holds `len` doubles and `all` as many for each rank. The call is over when
        // it returns.
        unsafe {
            ffi::MPI_Allgather(
                mine,
                len,
                ffi::RSMPI_DOUBLE,
                all,
                len,
                ffi::RSMPI_DOUBLE,
                self.world.as_raw(),
            )
        };
    }

    pub fn all_to_all(&self, send: &[f64], receive: &mut [f64]) {
        assert_eq!(send.len(), receive.len());
        let (len, send, into) = (
            count(send.len() / self.ranks),
            send.as_ptr().cast(),
            receive.as_mut_ptr().cast(),
        );
        // SAFETY: both buffers hold `len` doubles for each rank, and the call is over when it
        // returns.
        unsafe {
            ffi::MPI_Alltoall(
                send,
                len,
                ffi::RSMPI_DOUBLE,
                into,
                len,
                ffi::RSMPI_DOUBLE,
                self.world.as_raw(),
            )
        };
    }
}

fn count(len: usize) -> c_int {
    len.try_into().expect("a count that MPI takes")
}

/// A duplicated communicator that one other thread may use.
pub struct ThreadCommunicator(SimpleCommunicator);

// SAFETY: it is only a handle, and `duplicate` insists on MPI_THREAD_MULTIPLE.
unsafe impl Send for ThreadCommunicator {}

impl ThreadCommunicator {
    pub fn duplicate(world: &SimpleCommunicator) -> Self {
        assert_eq!(
            mpi::environment::threading_support(),
            mpi::Threading::Multiple
        );
        Self(world.duplicate())
    }

    pub fn get(&self) -> &SimpleCommunicator {
        &self.0
    }
}

/// Runs `kernel` compiled for AVX2 if the CPU has it, as DASH does its own. Mark the closure
/// `#[inline(always)]`.
#[inline(always)]
pub fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { wide(kernel) };
    }
    kernel()
}

/// As [`with_avx2`], and the compiler knows that `target` aliases nothing.
#[inline(always)]
pub fn with_avx2_into<T>(target: &mut [T], kernel: impl FnOnce(&mut [T])) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<T>(target: &mut [T], kernel: impl FnOnce(&mut [T])) {
            kernel(target);
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { wide(target, kernel) };
    }
    kernel(target);
}

/// Compressed rows whose columns were checked once, so that a product checks none, as in C.
pub struct CheckedRows {
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
    width: usize,
}

impl CheckedRows {
    pub fn new(rows: Vec<BTreeMap<usize, f64>>, width: usize) -> Self {
        let mut matrix = CheckedRows {
            starts: vec![0],
            columns: Vec::new(),
            values: Vec::new(),
            width,
        };
        for row in rows {
            assert!(row.keys().all(|&column| column < width));
            matrix
                .columns
                .extend(row.keys().map(|&column| column as u32));
            matrix.values.extend(row.values());
            matrix.starts.push(matrix.values.len());
        }
        matrix
    }

    /// Each row is added up in `SUMS` independent sums.
    pub fn multiply<const SUMS: usize>(&self, x: &[f64], y: &mut [f64]) {
        assert_eq!(x.len(), self.width);
        // SAFETY: every column is below the width.
        let factor = |column: u32| unsafe { *x.get_unchecked(column as usize) };
        with_avx2_into(
            y,
            #[inline(always)]
            |y| {
                for (y, ends) in y.iter_mut().zip(self.starts.windows(2)) {
                    let (columns, last_columns) =
                        self.columns[ends[0]..ends[1]].as_chunks::<SUMS>();
                    let (values, last_values) = self.values[ends[0]..ends[1]].as_chunks::<SUMS>();
                    let mut sums = [0.0; SUMS];
                    for (columns, values) in columns.iter().zip(values) {
                        for lane in 0..SUMS {
                            sums[lane] += values[lane] * factor(columns[lane]);
                        }
                    }
                    for (&column, value) in last_columns.iter().zip(last_values) {
                        sums[0] += value * factor(column);
                    }
                    *y = sums.iter().sum();
                }
            },
        );
    }
}

/// Fills `out`, which must be whole cache lines, with `line(0)`, `line(1)` and so on. If the CPU
/// has AVX2 the stores are non-temporal, and so do not load the lines first. Mark the closure
/// `#[inline(always)]`.
#[inline(always)]
pub fn store_lines(out: &mut [f64], line: impl Fn(usize) -> [f64; 8]) {
    assert!(out.as_ptr().addr().is_multiple_of(64) && out.len().is_multiple_of(8));
    let out = out.as_chunks_mut::<8>().0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        use std::arch::x86_64::{__m256d, _mm_sfence, _mm256_stream_pd};
        #[target_feature(enable = "avx2")]
        fn stream(out: &mut [[f64; 8]], line: impl Fn(usize) -> [f64; 8]) {
            for (number, target) in out.iter_mut().enumerate() {
                for (half, values) in target
                    .chunks_mut(4)
                    .zip(dash::bytemuck::cast::<_, [__m256d; 2]>(line(number)))
                {
                    // SAFETY: `half` is 32 aligned bytes. Nothing reads it before the fence: a
                    // panic ends the process.
                    unsafe { _mm256_stream_pd(half.as_mut_ptr(), values) };
                }
            }
            _mm_sfence();
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { stream(out, line) };
    }
    out.iter_mut()
        .enumerate()
        .for_each(|(number, target)| *target = line(number));
}

//! The runtime's own communicator. Its collectives are for start-up and shutdown alone.
#![allow(unsafe_code)]

use std::array::from_fn;
use std::ffi::c_int;

use bytemuck::Pod;
use mpi::ffi;
use mpi::traits::Communicator;

use super::code::check;
use super::staging::StagingBuffers;
use crate::base::error::Result;

/// Frames are matched by their contents, so one tag serves all. Direct transfers take the others.
pub(super) const FRAME_TAG: c_int = 0;

pub(crate) struct Comm {
    pub(super) raw: ffi::MPI_Comm,
    pub rank: usize,
    pub size: usize,
}

// SAFETY: MPI handles are not tied to a thread; the network's lock and home thread enforce the
// thread level.
unsafe impl Send for Comm {}

/// An MPI operation under way, with the buffer that MPI holds until it is done.
pub(super) struct Operation {
    request: ffi::MPI_Request,
    buffer: StagingBuffers,
}

// SAFETY: an MPI request is not tied to a thread; the network's lock and home thread enforce the
// thread level.
unsafe impl Send for Operation {}

impl Operation {
    /// `begin` gets the buffer's address and fills in the request.
    pub fn start(
        mut buffer: StagingBuffers,
        call: &str,
        begin: impl FnOnce(*mut u8, *mut ffi::MPI_Request) -> c_int,
    ) -> Result<Self> {
        // SAFETY: a constant of the library.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        check(begin(buffer.as_mut_ptr(), &mut request), call)?;
        Ok(Operation { request, buffer })
    }

    /// The caller must keep the buffer until the request is done.
    pub fn into_parts(mut self) -> (ffi::MPI_Request, StagingBuffers) {
        (self.request, std::mem::take(&mut self.buffer))
    }

    /// Gives the buffer back once the operation is done.
    pub fn test(&mut self) -> Result<Option<StagingBuffers>> {
        let mut done = 0;
        check(
            // SAFETY: the request is ours.
            unsafe { ffi::MPI_Test(&mut self.request, &mut done, ffi::RSMPI_STATUS_IGNORE) },
            "MPI_Test",
        )?;
        Ok((done != 0).then(|| std::mem::take(&mut self.buffer)))
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        // If the buffer is still here, MPI may yet use it.
        std::mem::forget(std::mem::take(&mut self.buffer));
    }
}

impl Comm {
    pub fn of_world() -> Result<Self> {
        Self::duplicate(&mpi::topology::SimpleCommunicator::world())
    }

    /// A duplicate keeps our messages apart from the program's. Its errors are returned, not fatal.
    pub fn duplicate(parent: &impl Communicator) -> Result<Self> {
        // SAFETY: `parent` is a live communicator, and `raw` is set before it is used.
        let raw = unsafe {
            let mut raw = ffi::RSMPI_COMM_NULL;
            check(ffi::MPI_Comm_dup(parent.as_raw(), &mut raw), "MPI_Comm_dup")?;
            check(
                ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN),
                "MPI_Comm_set_errhandler",
            )?;
            raw
        };
        Ok(Comm {
            raw,
            rank: parent.rank() as usize,
            size: parent.size() as usize,
        })
    }

    /// The ranks that can share memory with this one, in their order. Free it before `self`.
    pub fn of_node(&self) -> Result<Comm> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the communicators are live, and `raw` is set before it is used.
        let raw = unsafe {
            let mut raw = ffi::RSMPI_COMM_NULL;
            let shared = ffi::RSMPI_COMM_TYPE_SHARED;
            check(
                ffi::MPI_Comm_split_type(self.raw, shared, 0, ffi::RSMPI_INFO_NULL, &mut raw),
                "MPI_Comm_split_type",
            )?;
            ffi::MPI_Comm_rank(raw, &mut rank);
            ffi::MPI_Comm_size(raw, &mut size);
            raw
        };
        Ok(Comm {
            raw,
            rank: rank as usize,
            size: size as usize,
        })
    }

    /// The least of each number over all ranks.
    pub fn least<const N: usize>(&self, mine: [i64; N]) -> Result<[i64; N]> {
        let mut least = [0; N];
        // SAFETY: both buffers hold that many numbers.
        let code = unsafe {
            ffi::MPI_Allreduce(
                mine.as_ptr().cast(),
                least.as_mut_ptr().cast(),
                N as c_int,
                ffi::RSMPI_INT64_T,
                ffi::RSMPI_MIN,
                self.raw,
            )
        };
        check(code, "MPI_Allreduce").map(|()| least)
    }

    /// For each flag, the lowest rank that sets it.
    pub fn first_ranks<const N: usize>(&self, flags: [bool; N]) -> Result<[Option<usize>; N]> {
        let least = self.least(flags.map(|flag| if flag { self.rank as i64 } else { i64::MAX }))?;
        Ok(least.map(|rank| (rank != i64::MAX).then_some(rank as usize)))
    }

    /// For each value, that of the lowest rank that has one.
    pub fn first_values<const N: usize>(
        &self,
        values: [Option<u64>; N],
    ) -> Result<[Option<u64>; N]> {
        let firsts = self.first_ranks(values.map(|value| value.is_some()))?;
        let brought = |n: usize| values[n].filter(|_| firsts[n] == Some(self.rank));
        let least: [i64; N] =
            self.least(from_fn(|n| brought(n).map_or(i64::MAX, u64::cast_signed)))?;
        Ok(from_fn(|n| firsts[n].map(|_| least[n].cast_unsigned())))
    }

    pub fn all_gather<T: Pod>(&self, mine: T) -> Result<Vec<T>> {
        let mut all = vec![T::zeroed(); self.size];
        let len = size_of::<T>() as c_int;
        // SAFETY: the buffers hold one `T`, and one for each rank.
        let code = unsafe {
            let bytes = ffi::RSMPI_UINT8_T;
            ffi::MPI_Allgather(
                (&raw const mine).cast(),
                len,
                bytes,
                all.as_mut_ptr().cast(),
                len,
                bytes,
                self.raw,
            )
        };
        check(code, "MPI_Allgather").map(|()| all)
    }

    /// Gives all ranks the bytes of `root`.
    pub fn broadcast(&self, root: usize, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let [len] = self.first_values([(self.rank == root).then_some(bytes.len() as u64)])?;
        bytes.resize(len.unwrap_or(0) as usize, 0);
        let base = bytes.as_mut_ptr().cast();
        let len = bytes.len() as c_int;
        check(
            // SAFETY: the buffer has that length on every rank.
            unsafe { ffi::MPI_Bcast(base, len, ffi::RSMPI_UINT8_T, root as c_int, self.raw) },
            "MPI_Bcast",
        )?;
        Ok(bytes)
    }

    /// Starts to add up `value` over all ranks. The sum will be the buffer's second half.
    pub(super) fn start_sum(&self, value: i64) -> Result<Operation> {
        // SAFETY: the operation owns the buffer, which holds two `i64`s and is aligned as `malloc`
        // aligns.
        Operation::start(
            bytemuck::bytes_of(&[value, 0]).to_vec().into(),
            "MPI_Iallreduce",
            |base, request| unsafe {
                ffi::MPI_Iallreduce(
                    base.cast(),
                    base.add(8).cast(),
                    1,
                    ffi::RSMPI_INT64_T,
                    ffi::RSMPI_SUM,
                    self.raw,
                    request,
                )
            },
        )
    }

    pub(super) fn send(&self, buffer: StagingBuffers, len: usize, to: usize) -> Result<Operation> {
        assert!(len <= buffer.len());
        // SAFETY: the operation owns the buffer, which is long enough.
        Operation::start(buffer, "MPI_Isend", |base, request| unsafe {
            ffi::MPI_Isend(
                base.cast(),
                len as c_int,
                ffi::RSMPI_UINT8_T,
                to as c_int,
                FRAME_TAG,
                self.raw,
                request,
            )
        })
    }

    /// The sender and the length of a message that has arrived, and that no receive has matched.
    pub(super) fn probe(&self, tag: c_int) -> Result<Option<(usize, usize)>> {
        let mut found = 0;
        let mut len = 0;
        // SAFETY: the communicator is live, and a status is plain numbers, which MPI fills in.
        unsafe {
            let mut status = std::mem::zeroed();
            let code = ffi::MPI_Iprobe(
                ffi::RSMPI_ANY_SOURCE,
                tag,
                self.raw,
                &mut found,
                &mut status,
            );
            check(code, "MPI_Iprobe")?;
            if found == 0 {
                return Ok(None);
            }
            ffi::MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut len);
            Ok(Some((status.MPI_SOURCE as usize, len as usize)))
        }
    }

    /// From any rank.
    pub(super) fn receive(&self, buffer: StagingBuffers) -> Result<Operation> {
        let len = buffer.len() as c_int;
        // SAFETY: the operation owns the buffer, which is that long.
        Operation::start(buffer, "MPI_Irecv", |base, request| unsafe {
            ffi::MPI_Irecv(
                base.cast(),
                len,
                ffi::RSMPI_UINT8_T,
                ffi::RSMPI_ANY_SOURCE,
                FRAME_TAG,
                self.raw,
                request,
            )
        })
    }

    /// Receives a message that has arrived, if there is one. Only then is `buffer` called.
    pub(super) fn receive_arrived(
        &self,
        buffer: impl FnOnce() -> StagingBuffers,
    ) -> Result<Option<Operation>> {
        let mut found = 0;
        // SAFETY: the communicator is live, and the operation owns the buffer, which is that long.
        unsafe {
            let mut message = ffi::RSMPI_MESSAGE_NULL;
            let ignored = ffi::RSMPI_STATUS_IGNORE;
            let code = ffi::MPI_Improbe(
                ffi::RSMPI_ANY_SOURCE,
                FRAME_TAG,
                self.raw,
                &mut found,
                &mut message,
                ignored,
            );
            check(code, "MPI_Improbe")?;
            let Some(buffer) = (found != 0).then(buffer) else {
                return Ok(None);
            };
            let len = buffer.len() as c_int;
            let begin = |base: *mut u8, request| {
                ffi::MPI_Imrecv(base.cast(), len, ffi::RSMPI_UINT8_T, &mut message, request)
            };
            Operation::start(buffer, "MPI_Imrecv", begin).map(Some)
        }
    }

    /// Collective.
    pub fn free(mut self) {
        // SAFETY: the communicator is ours, and `self` is its only handle.
        unsafe { ffi::MPI_Comm_free(&mut self.raw) };
    }
}

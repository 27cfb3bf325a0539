//! The runtime's own communicator. Its collectives are for start-up and shutdown alone.
#![allow(unsafe_code)]

use std::array::from_fn;
use std::ffi::c_int;

use bytemuck::Pod;

use super::library;
use super::staging::StagingBuffers;
use super::table::{Code, Handle, Status, mpi};
use crate::base::error::{Result, error};

/// Frames are matched by their contents, so one tag serves all.
pub(super) const FRAME_TAG: c_int = 0;
/// For `MPI_Comm_create_group`, whose messages Open MPI sends among ours. The standard promises no
/// higher tag. Direct transfers take those between the two.
pub(super) const CREATION_TAG: c_int = 32_767;

pub(crate) struct Comm {
    pub(super) raw: Handle,
    pub rank: usize,
    pub size: usize,
}

/// An MPI operation under way, with the buffer that MPI holds until it is done.
pub(super) struct Operation {
    request: Handle,
    buffer: StagingBuffers,
}

impl Operation {
    /// `begin` gets the buffer's address and fills in the request.
    pub fn start(
        mut buffer: StagingBuffers,
        begin: impl FnOnce(*mut u8, &mut Handle) -> Code,
    ) -> Result<Self> {
        let mut request = Handle::default();
        begin(buffer.as_mut_ptr(), &mut request).check()?;
        Ok(Operation { request, buffer })
    }

    /// The caller must keep the buffer until the request is done.
    pub fn into_parts(mut self) -> (Handle, StagingBuffers) {
        (self.request, std::mem::take(&mut self.buffer))
    }

    /// Gives the buffer back once the operation is done.
    pub fn test(&mut self) -> Result<Option<StagingBuffers>> {
        let mut done = 0;
        mpi()
            .MPI_Test(&mut self.request, &mut done, &mut Status::default())
            .check()?;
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
    fn new(raw: Handle) -> Self {
        let mut rank = 0;
        let mut size = 0;
        mpi().MPI_Comm_rank(raw, &mut rank);
        mpi().MPI_Comm_size(raw, &mut size);
        Comm {
            raw,
            rank: rank as usize,
            size: size as usize,
        }
    }

    pub fn of_world() -> Result<Self> {
        Self::duplicate(mpi().abi.comm_world)
    }

    /// # Safety
    /// If MPI is running, `number` is the Fortran handle of a live communicator or the null one.
    pub unsafe fn of_fortran_handle(number: i32) -> Result<Self> {
        if !library::is_running() {
            return Err(error!(
                InvalidArgument,
                "MPI is not running, so {number} names no communicator. Call `run_on_handle` \
                 between MPI_Init and MPI_Finalize, or call `run`."
            ));
        }
        let parent = (mpi().abi.comm_from_fortran)(number);
        if parent.is_zero() || parent == mpi().abi.comm_null {
            return Err(error!(
                InvalidArgument,
                "the handle {number} is MPI_COMM_NULL, or names no communicator. Pass what \
                 MPI_Comm_c2f returns, and only on the ranks of that communicator."
            ));
        }
        Self::duplicate(parent)
    }

    /// A duplicate keeps our messages apart from the program's. Its errors are returned, not fatal.
    pub fn duplicate(parent: Handle) -> Result<Self> {
        let mpi = mpi();
        let mut is_inter = 0;
        mpi.MPI_Comm_test_inter(parent, &mut is_inter).check()?;
        if is_inter != 0 {
            return Err(error!(
                InvalidArgument,
                "DASH cannot run on an intercommunicator. Join its groups with MPI_Intercomm_merge."
            ));
        }
        let mut raw = Handle::default();
        mpi.MPI_Comm_dup(parent, &mut raw).check()?;
        mpi.MPI_Comm_set_errhandler(raw, mpi.abi.errors_return)
            .check()?;
        Ok(Comm::new(raw))
    }

    /// The ranks that can share memory with this one, in their order. Free it before `self`.
    pub fn of_node(&self) -> Result<Comm> {
        let abi = &mpi().abi;
        let mut raw = Handle::default();
        mpi()
            .MPI_Comm_split_type(self.raw, abi.comm_type_shared, 0, abi.info_null, &mut raw)
            .check()?;
        Ok(Comm::new(raw))
    }

    /// The least of each number over all ranks.
    pub fn least<const N: usize>(&self, mine: [i64; N]) -> Result<[i64; N]> {
        let mut least = [0; N];
        // SAFETY: both buffers hold that many numbers.
        let code = unsafe {
            mpi().MPI_Allreduce(
                mine.as_ptr(),
                least.as_mut_ptr(),
                N as c_int,
                mpi().abi.int64,
                mpi().abi.min,
                self.raw,
            )
        };
        code.check().map(|()| least)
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
            let bytes = mpi().abi.uint8;
            mpi().MPI_Allgather(
                (&raw const mine).cast(),
                len,
                bytes,
                all.as_mut_ptr().cast(),
                len,
                bytes,
                self.raw,
            )
        };
        code.check().map(|()| all)
    }

    /// Gives all ranks the bytes of `root`.
    pub fn broadcast(&self, root: usize, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let [len] = self.first_values([(self.rank == root).then_some(bytes.len() as u64)])?;
        bytes.resize(len.unwrap_or(0) as usize, 0);
        let base = bytes.as_mut_ptr();
        let len = bytes.len() as c_int;
        // SAFETY: the buffer has that length on every rank.
        unsafe { mpi().MPI_Bcast(base, len, mpi().abi.uint8, root as c_int, self.raw) }.check()?;
        Ok(bytes)
    }

    /// Starts to add up `value` over all ranks. The sum will be the buffer's second half.
    pub(super) fn start_sum(&self, value: i64) -> Result<Operation> {
        // A `Vec<u8>` of its own need not be aligned for the numbers.
        let mut buffer = StagingBuffers::new(2 * size_of::<i64>());
        bytemuck::cast_slice_mut(&mut buffer[..])[0] = value;
        // SAFETY: the operation owns the buffer, which holds two aligned `i64`s.
        Operation::start(buffer, |base, request| unsafe {
            mpi().MPI_Iallreduce(
                base.cast(),
                base.add(8).cast(),
                1,
                mpi().abi.int64,
                mpi().abi.sum,
                self.raw,
                request,
            )
        })
    }

    pub(super) fn send(&self, buffer: StagingBuffers, len: usize, to: usize) -> Result<Operation> {
        assert!(len <= buffer.len());
        // SAFETY: the operation owns the buffer, which is long enough.
        Operation::start(buffer, |base, request| unsafe {
            mpi().MPI_Isend(
                base,
                len as c_int,
                mpi().abi.uint8,
                to as c_int,
                FRAME_TAG,
                self.raw,
                request,
            )
        })
    }

    /// The sender and the length of a message that has arrived, and that no receive has matched.
    pub(super) fn probe(&self, tag: c_int) -> Result<Option<(usize, usize)>> {
        let mpi = mpi();
        let mut found = 0;
        let mut status = Status::default();
        mpi.MPI_Iprobe(mpi.abi.any_source, tag, self.raw, &mut found, &mut status)
            .check()?;
        Ok((found != 0).then(|| (mpi.abi.status.source_of(&status), mpi.bytes_in(&status))))
    }

    /// From any rank.
    pub(super) fn receive(&self, buffer: StagingBuffers) -> Result<Operation> {
        let len = buffer.len() as c_int;
        // SAFETY: the operation owns the buffer, which is that long.
        Operation::start(buffer, |base, request| unsafe {
            mpi().MPI_Irecv(
                base,
                len,
                mpi().abi.uint8,
                mpi().abi.any_source,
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
        let mpi = mpi();
        let mut found = 0;
        let mut message = Handle::default();
        mpi.MPI_Improbe(
            mpi.abi.any_source,
            FRAME_TAG,
            self.raw,
            &mut found,
            &mut message,
            &mut Status::default(),
        )
        .check()?;
        if found == 0 {
            return Ok(None);
        }
        let buffer = buffer();
        let len = buffer.len() as c_int;
        // SAFETY: the operation owns the buffer, which is that long.
        let receive = Operation::start(buffer, |base, request| unsafe {
            mpi.MPI_Imrecv(base, len, mpi.abi.uint8, &mut message, request)
        });
        receive.map(Some)
    }

    /// Collective.
    pub fn free(mut self) {
        mpi().MPI_Comm_free(&mut self.raw);
    }
}

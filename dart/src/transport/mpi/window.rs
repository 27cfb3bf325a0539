//! The one dynamic window, through which far units read arenas during a `read` phase.
#![allow(unsafe_code)]

use std::ffi::c_int;

use mpi::ffi;

use super::code::check;
use super::comm::{Comm, Operation};
use crate::base::error::Result;
use crate::memory::arenas::AREAS;
use crate::memory::span::Span;

pub(crate) struct Window {
    raw: ffi::MPI_Win,
    attached: [Option<Span>; AREAS],
}

// SAFETY: as for `Comm`.
unsafe impl Send for Window {}

impl Window {
    /// Collective.
    pub fn new(comm: &Comm) -> Result<Self> {
        // SAFETY: the communicator is live, and `raw` is set before it is used.
        unsafe {
            let mut raw = ffi::RSMPI_WIN_NULL;
            check(ffi::MPI_Win_create_dynamic(ffi::RSMPI_INFO_NULL, comm.raw, &mut raw), "MPI_Win_create_dynamic")?;
            check(ffi::MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN), "MPI_Win_set_errhandler")?;
            check(ffi::MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, raw), "MPI_Win_lock_all")?;
            Ok(Window { raw, attached: [None; AREAS] })
        }
    }

    /// The arena must stay mapped until `free`.
    pub(super) fn attach(&mut self, area: usize, arena: Span) -> Result<()> {
        if self.attached[area].is_none() {
            // SAFETY: the runtime keeps its heap until the network has closed.
            check(unsafe { ffi::MPI_Win_attach(self.raw, arena.base().cast(), arena.len() as _) }, "MPI_Win_attach")?;
            self.attached[area] = Some(arena);
        }
        Ok(())
    }

    pub(super) fn attachments(&self) -> usize {
        self.attached.iter().flatten().count()
    }

    pub(super) fn sync(&self) -> Result<()> {
        // SAFETY: the window is live and locked.
        check(unsafe { ffi::MPI_Win_sync(self.raw) }, "MPI_Win_sync")
    }

    /// Fetches into `buffer`, after its first `skip` bytes.
    pub(super) fn get(&self, buffer: Vec<u8>, skip: usize, len: usize, from: usize, address: u64) -> Result<Operation> {
        assert!(skip + len <= buffer.len());
        // SAFETY: the operation owns the buffer, which is long enough.
        Operation::start(buffer, "MPI_Rget", |base, request| unsafe {
            let (len, bytes) = (len as c_int, ffi::RSMPI_UINT8_T);
            ffi::MPI_Rget(base.add(skip).cast(), len, bytes, from as c_int, address as _, len, bytes, self.raw, request)
        })
    }

    /// Collective.
    pub(super) fn free(mut self) {
        // SAFETY: the window is ours, and no get is under way.
        unsafe {
            ffi::MPI_Win_unlock_all(self.raw);
            for arena in self.attached.iter().flatten() {
                ffi::MPI_Win_detach(self.raw, arena.base().cast());
            }
            ffi::MPI_Win_free(&mut self.raw);
        }
    }
}

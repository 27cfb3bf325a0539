//! The one dynamic window, through which far units read blocks during a `read` phase.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::{Arc, Weak};

use mpi::ffi;

use super::code::check;
use super::comm::{Comm, Operation};
use super::staging::StagingBuffers;
use crate::base::error::{Result, error};
use crate::memory::placer::Region;
use crate::memory::span::Span;

/// Open MPI refuses more than 64, or 48 over UCX.
const MOST_REGIONS: usize = 32;

pub(crate) struct MpiWindow {
    raw: ffi::MPI_Win,
    /// Dropping a block may not call MPI, so its region is detached here, once it is found to be
    /// gone.
    attached: RefCell<Vec<(Weak<Span>, Span)>>,
}

// SAFETY: an MPI window is not tied to a thread; the network's lock and home thread enforce the
// thread level.
unsafe impl Send for MpiWindow {}

impl MpiWindow {
    /// Collective.
    pub fn new(comm: &Comm) -> Result<Self> {
        // SAFETY: the communicator is live, and `raw` is set before it is used.
        unsafe {
            let mut raw = ffi::RSMPI_WIN_NULL;
            check(
                ffi::MPI_Win_create_dynamic(ffi::RSMPI_INFO_NULL, comm.raw, &mut raw),
                "MPI_Win_create_dynamic",
            )?;
            check(
                ffi::MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN),
                "MPI_Win_set_errhandler",
            )?;
            check(
                ffi::MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, raw),
                "MPI_Win_lock_all",
            )?;
            Ok(MpiWindow {
                raw,
                attached: RefCell::default(),
            })
        }
    }

    /// The region's memory must stay mapped until `free`.
    pub(super) fn attach(&mut self, region: &Region) -> Result<()> {
        // A new region may lie where an old one did.
        self.detach_dropped();
        let attached = self.attached.get_mut();
        if attached
            .iter()
            .any(|(known, _)| known.as_ptr() == Arc::as_ptr(region))
        {
            return Ok(());
        }
        if attached.len() == MOST_REGIONS {
            return Err(error!(
                Exhausted,
                "MPI's window has room for no more than {MOST_REGIONS} large arrays."
            ));
        }
        check(
            // SAFETY: the runtime keeps its heap until the network has closed.
            unsafe { ffi::MPI_Win_attach(self.raw, region.base().cast(), region.len() as _) },
            "MPI_Win_attach",
        )?;
        attached.push((Arc::downgrade(region), **region));
        Ok(())
    }

    fn detach_dropped(&self) {
        for (_, span) in self
            .attached
            .borrow_mut()
            .extract_if(.., |(region, _)| region.strong_count() == 0)
        {
            // SAFETY: it is attached, and no unit reads a block that its owner has freed.
            unsafe { ffi::MPI_Win_detach(self.raw, span.base().cast()) };
        }
    }

    pub(super) fn attachments(&self) -> usize {
        self.attached.borrow().len()
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.detach_dropped();
        // SAFETY: the window is live and locked.
        check(unsafe { ffi::MPI_Win_sync(self.raw) }, "MPI_Win_sync")
    }

    /// Fetches into `buffer`, after its first `skip` bytes.
    pub(super) fn get(
        &self,
        buffer: StagingBuffers,
        skip: usize,
        len: usize,
        from: usize,
        address: u64,
    ) -> Result<Operation> {
        assert!(skip + len <= buffer.len());
        // SAFETY: the operation owns the buffer, which is long enough.
        Operation::start(buffer, "MPI_Rget", |base, request| unsafe {
            let len = len as c_int;
            let bytes = ffi::RSMPI_UINT8_T;
            ffi::MPI_Rget(
                base.add(skip).cast(),
                len,
                bytes,
                from as c_int,
                address as _,
                len,
                bytes,
                self.raw,
                request,
            )
        })
    }

    /// Collective.
    pub(super) fn free(mut self) {
        // SAFETY: the window is ours, and no get is under way.
        unsafe {
            ffi::MPI_Win_unlock_all(self.raw);
            for (_, span) in self.attached.get_mut() {
                ffi::MPI_Win_detach(self.raw, span.base().cast());
            }
            ffi::MPI_Win_free(&mut self.raw);
        }
    }
}

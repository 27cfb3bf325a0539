//! The one dynamic window, through which far units read blocks during a `read` phase.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::{Arc, Weak};

use super::comm::{Comm, Operation};
use super::staging::StagingBuffers;
use super::table::{Handle, mpi};
use crate::base::error::{Result, error};
use crate::memory::placer::Region;
use crate::memory::span::Span;

/// Open MPI refuses more than 64, or 48 over UCX.
const MOST_REGIONS: usize = 32;

pub(crate) struct MpiWindow {
    raw: Handle,
    /// Dropping a block may not call MPI, so its region is detached here, once it is found to be
    /// gone.
    attached: RefCell<Vec<(Weak<Span>, Span)>>,
}

impl MpiWindow {
    /// Collective.
    pub fn new(comm: &Comm) -> Result<Self> {
        let mpi = mpi();
        let mut raw = Handle::default();
        mpi.MPI_Win_create_dynamic(mpi.abi.info_null, comm.raw, &mut raw)
            .check()?;
        mpi.MPI_Win_set_errhandler(raw, mpi.abi.errors_return)
            .check()?;
        mpi.MPI_Win_lock_all(mpi.abi.mode_nocheck, raw).check()?;
        Ok(MpiWindow {
            raw,
            attached: RefCell::default(),
        })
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
        // SAFETY: the runtime keeps its heap until the network has closed.
        unsafe { mpi().MPI_Win_attach(self.raw, region.base(), region.len() as isize) }.check()?;
        attached.push((Arc::downgrade(region), **region));
        Ok(())
    }

    fn detach_dropped(&self) {
        self.detach_where(|region| region.strong_count() == 0);
    }

    fn detach_where(&self, is_unused: impl Fn(&Weak<Span>) -> bool) {
        let mut attached = self.attached.borrow_mut();
        for (_, span) in attached.extract_if(.., |(region, _)| is_unused(region)) {
            // SAFETY: it is attached, and leaves the list here. The call touches none of its bytes.
            unsafe { mpi().MPI_Win_detach(self.raw, span.base()) };
        }
    }

    pub(super) fn attachments(&self) -> usize {
        self.attached.borrow().len()
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.detach_dropped();
        mpi().MPI_Win_sync(self.raw).check()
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
        Operation::start(buffer, |base, request| unsafe {
            let len = len as c_int;
            let bytes = mpi().abi.uint8;
            mpi().MPI_Rget(
                base.add(skip),
                len,
                bytes,
                from as c_int,
                address as isize,
                len,
                bytes,
                self.raw,
                request,
            )
        })
    }

    /// Collective.
    pub(super) fn free(mut self) {
        mpi().MPI_Win_unlock_all(self.raw);
        self.detach_where(|_| true);
        mpi().MPI_Win_free(&mut self.raw);
    }
}

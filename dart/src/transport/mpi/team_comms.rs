//! The communicators that teams have lent to the program.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::{Arc, Weak};

use super::comm::{CREATION_TAG, Comm};
use super::table::{Handle, mpi};
use crate::base::error::Result;
use crate::base::members::Members;

pub(crate) struct TeamComms {
    /// The runtime's own communicator, which outlives this.
    parent: Handle,
    made: Vec<(Weak<Members>, Handle)>,
}

impl TeamComms {
    pub(super) fn new(parent: &Comm) -> Self {
        TeamComms {
            parent: parent.raw,
            made: Vec::new(),
        }
    }

    pub fn find(&self, team: &Arc<Members>) -> Option<Handle> {
        let mut made = self.made.iter();
        let (_, comm) = made.find(|(known, _)| known.as_ptr() == Arc::as_ptr(team))?;
        Some(*comm)
    }

    /// Collective over the team, and blocks in MPI. No member may make another communicator
    /// meanwhile.
    pub fn make(&mut self, team: &Arc<Members>) -> Result<Handle> {
        // MPICH has room for about 2,000, and dropping a team may not call MPI.
        self.free_where(|team| team.strong_count() == 0);

        let mpi = mpi();
        let ranks = Vec::from_iter(team.world.iter().map(|unit| unit as c_int));
        let mut all = Handle::default();
        let mut group = Handle::default();
        let mut comm = Handle::default();
        mpi.MPI_Comm_group(self.parent, &mut all).check()?;
        // SAFETY: the list has that length.
        unsafe { mpi.MPI_Group_incl(all, ranks.len() as c_int, ranks.as_ptr(), &mut group) }
            .check()?;
        let created = mpi.MPI_Comm_create_group(self.parent, group, CREATION_TAG, &mut comm);
        mpi.MPI_Group_free(&mut group);
        mpi.MPI_Group_free(&mut all);
        created.check()?;
        self.made.push((Arc::downgrade(team), comm));
        // It may have inherited ours, but code that checks no return value expects MPI's default.
        mpi.MPI_Comm_set_errhandler(comm, mpi.abi.errors_are_fatal)
            .check()?;
        Ok(comm)
    }

    pub fn free(&mut self, team: &Arc<Members>) {
        self.free_where(|known| known.as_ptr() == Arc::as_ptr(team));
    }

    pub(super) fn free_all(mut self) {
        self.free_where(|_| true);
    }

    /// The call is collective by the standard, but Open MPI and MPICH wait for no other rank in it.
    fn free_where(&mut self, test: impl Fn(&Weak<Members>) -> bool) {
        for (_, mut comm) in self.made.extract_if(.., |(team, _)| test(team)) {
            mpi().MPI_Comm_free(&mut comm);
        }
    }
}

/// The number by which Fortran knows a communicator.
pub(crate) fn fortran_handle(comm: Handle) -> i32 {
    (mpi().abi.comm_to_fortran)(comm)
}

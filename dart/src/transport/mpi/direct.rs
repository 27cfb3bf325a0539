//! The MPI side of direct transfers, which use the program's memory and a tag of their own.
//!
//! A sender learns a tag only after its receive has been posted. So a message with such a tag that
//! no receive matches belongs to one that was cancelled. It is received here and dropped, as its
//! sender cannot go on until then.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::c_int;

use super::comm::{CREATION_TAG, Comm, FRAME_TAG};
use super::regions::ShownRegions;
use super::table::{Handle, Status, mpi};
use crate::base::error::Result;
use crate::memory::span::Span;
use crate::transport::Event;

#[derive(Clone, Copy, PartialEq)]
enum DirectRole {
    Send,
    Receive { tag: c_int, is_cancelled: bool },
}

/// Where a receive puts its message.
enum Room {
    /// What the caller of [`DirectTransfers::receive`] has lent until the receive has ended.
    Lent(Span),
    /// For a message that nobody wants.
    Owned(Vec<u8>),
}

struct DirectOperation {
    request: Handle,
    role: DirectRole,
    peer: usize,
    /// 0 if nobody waits for it.
    id: u64,
    /// Where a message that nobody wants goes.
    unwanted: Vec<u8>,
}

#[derive(Default)]
pub(super) struct DirectTransfers {
    operations: Vec<DirectOperation>,
    regions: ShownRegions,
    /// Those of receives under way, and of cancelled ones whose messages may still come.
    tags_in_use: BTreeSet<c_int>,
    /// Messages sent less messages received.
    pub balance: i64,
}

impl DirectTransfers {
    pub fn is_idle(&self) -> bool {
        self.operations.is_empty()
    }

    pub fn regions_used(&self) -> usize {
        self.regions.len()
    }

    fn admits(&mut self, bytes: Span) -> bool {
        let start = bytes.base().addr();
        c_int::try_from(bytes.len()).is_ok() && self.regions.admit(start..start + bytes.len())
    }

    /// Returns the tag for the sender, or `None` if MPI must not see this room.
    ///
    /// # Safety
    /// Nothing else touches `room` until the end of `id` is reported, or `recall` returns true.
    pub unsafe fn receive(
        &mut self,
        comm: &Comm,
        from: usize,
        room: Span,
        id: u64,
    ) -> Result<Option<c_int>> {
        let free_tag = (FRAME_TAG + 1..CREATION_TAG).find(|tag| !self.tags_in_use.contains(tag));
        let Some(tag) = free_tag.filter(|_| self.admits(room)) else {
            return Ok(None);
        };
        self.tags_in_use.insert(tag);
        self.post_receive(comm, from, tag, Room::Lent(room), id)?;
        Ok(Some(tag))
    }

    fn post_receive(
        &mut self,
        comm: &Comm,
        from: usize,
        tag: c_int,
        room: Room,
        id: u64,
    ) -> Result<()> {
        let (room, unwanted) = match room {
            Room::Lent(span) => (span, Vec::new()),
            Room::Owned(mut bytes) => (Span::new(bytes.as_mut_ptr(), bytes.len()), bytes),
        };
        let mut request = Handle::default();
        // SAFETY: the room is lent, or the operation keeps it. Its length fits a `c_int`.
        let code = unsafe {
            mpi().MPI_Irecv(
                room.base(),
                room.len() as c_int,
                mpi().abi.uint8,
                from as c_int,
                tag,
                comm.raw,
                &mut request,
            )
        };
        code.check()?;
        self.operations.push(DirectOperation {
            request,
            role: DirectRole::Receive {
                tag,
                is_cancelled: false,
            },
            peer: from,
            id,
            unwanted,
        });
        Ok(())
    }

    /// Sends `bytes`, or else an empty message. Returns whether it was the bytes.
    ///
    /// # Safety
    /// The bytes stay mapped and unwritten until the end of `id` is reported, or `recall` returns
    /// true.
    pub unsafe fn send(
        &mut self,
        comm: &Comm,
        to: usize,
        tag: c_int,
        bytes: Option<Span>,
        id: u64,
    ) -> Result<bool> {
        let bytes = bytes.filter(|&bytes| self.admits(bytes));
        let sent = bytes.unwrap_or(Span::EMPTY);
        let mut request = Handle::default();
        // SAFETY: the caller lends the bytes, whose length fits a `c_int`.
        let code = unsafe {
            mpi().MPI_Isend(
                sent.base(),
                sent.len() as c_int,
                mpi().abi.uint8,
                to as c_int,
                tag,
                comm.raw,
                &mut request,
            )
        };
        code.check()?;
        self.balance += 1;
        self.operations.push(DirectOperation {
            request,
            role: DirectRole::Send,
            peer: to,
            id: bytes.map_or(0, |_| id),
            unwanted: Vec::new(),
        });
        Ok(bytes.is_some())
    }

    /// Whether MPI has let go of the memory of `id`. If not, a receive is cancelled. A send cannot
    /// be, but its receiver takes it in any case.
    pub fn recall(&mut self, id: u64) -> bool {
        let Some(operation) = self.operations.iter_mut().find(|it| it.id == id) else {
            return true;
        };
        if let DirectRole::Receive { is_cancelled, .. } = &mut operation.role
            && !std::mem::replace(is_cancelled, true)
        {
            // It stays listed until a test finds it ended.
            mpi().MPI_Cancel(&mut operation.request);
        }
        false
    }

    /// Reports the operations that have ended. Returns whether there were any.
    pub fn test(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        let before = self.operations.len();
        for place in (0..before).rev() {
            let Some(arrived) = self.operations[place].test()? else {
                continue;
            };
            let DirectOperation { role, peer, id, .. } = self.operations.remove(place);
            if let (DirectRole::Receive { tag, .. }, Some(_)) = (role, arrived) {
                self.tags_in_use.remove(&tag);
                self.balance -= 1;
            }
            if id != 0 {
                events.push(Event::moved(peer, id, arrived.unwrap_or(0)));
            }
        }
        Ok(self.operations.len() < before)
    }

    /// Starts to receive the messages of cancelled receives.
    pub fn drain_unwanted(&mut self, comm: &Comm) -> Result<()> {
        let is_posted = |tag| {
            let mut roles = self.operations.iter().map(|operation| operation.role);
            roles.any(|role| matches!(role, DirectRole::Receive { tag: its, .. } if its == tag))
        };
        let cancelled = self.tags_in_use.iter().copied();
        for tag in Vec::from_iter(cancelled.filter(|&tag| !is_posted(tag))) {
            if let Some((from, len)) = comm.probe(tag)? {
                self.post_receive(comm, from, tag, Room::Owned(vec![0; len]), 0)?;
            }
        }
        Ok(())
    }
}

impl DirectOperation {
    /// `None` while it is under way. Then the bytes received, or `None` if none were.
    fn test(&mut self) -> Result<Option<Option<usize>>> {
        let mpi = mpi();
        let mut is_done = 0;
        let mut status = Status::default();
        mpi.MPI_Test(&mut self.request, &mut is_done, &mut status)
            .check()?;
        if is_done == 0 || self.role == DirectRole::Send {
            return Ok((is_done != 0).then_some(None));
        }
        let mut was_cancelled = 0;
        mpi.MPI_Test_cancelled(&status, &mut was_cancelled);
        Ok(Some((was_cancelled == 0).then(|| mpi.bytes_in(&status))))
    }
}

/// MPI may yet write to the buffers of unwanted messages.
impl Drop for DirectTransfers {
    fn drop(&mut self) {
        for operation in self.operations.drain(..) {
            std::mem::forget(operation.unwanted);
        }
    }
}

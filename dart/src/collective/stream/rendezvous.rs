//! Long data between the processes of a node, in one copy: the sender offers its addresses, and the
//! receiver reads there.
//!
//! The sender waits for the reply. If it must give up sooner, its bytes may change under the
//! reader. So an offer names a ticket in shared memory, which the sender clears before it returns,
//! and which the reader checks after it has read. What cannot be read, for that reason or any
//! other, goes in blocks.
#![allow(unsafe_code)]

use std::io::ErrorKind::{PermissionDenied, Unsupported};

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use smallvec::SmallVec;

use super::intake::{Intake, Runs};
use super::payload::Parts;
use super::state::{Stream, Turn};
use super::tag;
use crate::base::counters::add_bytes_of_this_thread;
use crate::base::error::{Result, error};
use crate::base::notice::notice;
use crate::memory::heap::HeapBlock;
use crate::memory::span::Span;
use crate::sync::{AtomicU64, Relaxed, SeqCst, fence};
use crate::sys::peek;
use crate::transport::wire::codec::damaged;

/// Below this, the system call and the reply cost more than a second copy.
pub(crate) const RENDEZVOUS_FROM: usize = 24 << 10;

/// What is read at a time for a sink. It stays in cache until it is used.
const CHUNK_BYTES: usize = 128 << 10;

/// The head of an offer message. The address and the length of each run of bytes follow it. An
/// empty message in its place says that the data will come in blocks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rendezvous {
    pid: u64,
    ticket_offset: u64,
    ticket_value: u64,
}

/// The reply to an offer.
const TAKEN: u8 = 0;
const DECLINED: u8 = 1;
/// The system forbids reading the sender's memory, so the sender should make no more offers.
const FORBIDDEN: u8 = 2;

struct RendezvousTicket(HeapBlock, Rendezvous);

fn word(span: &Span) -> &AtomicU64 {
    // SAFETY: a ticket is one aligned word in a heap that stays mapped. Another process may reuse
    // it at any time, which can only change the number that is loaded.
    unsafe { &span.as_words()[0] }
}

impl Drop for RendezvousTicket {
    fn drop(&mut self) {
        withdraw(word(&self.0.span));
    }
}

/// Clears the ticket, after which the sender may change its bytes. The fence pairs with that in
/// `has_stood`.
fn withdraw(ticket: &AtomicU64) {
    ticket.store(0, Relaxed);
    fence(SeqCst);
}

/// Whether the offer still stood when the reader had finished.
fn has_stood(ticket: &AtomicU64, value: u64) -> bool {
    fence(SeqCst);
    ticket.load(Relaxed) == value
}

type Units = SmallVec<[usize; 4]>;

impl Stream {
    /// The units of this node whose `runs` total at least `RENDEZVOUS_FROM` bytes, in the order of
    /// the list.
    fn neighbours_in(&self, runs: impl Iterator<Item = (usize, usize)>) -> Units {
        let members = self.team.members();
        let site = self.engine().site();
        let mut totals = SmallVec::<[(usize, usize); 4]>::new();
        for (unit, len) in runs.filter(|(unit, _)| {
            site.pid.is_some() && site.near.contains_key(&members.world_unit(*unit))
        }) {
            match totals.iter_mut().rfind(|(other, _)| *other == unit) {
                Some((_, total)) => *total += len,
                None => totals.push((unit, len)),
            }
        }
        totals
            .into_iter()
            .filter(|(_, total)| *total >= RENDEZVOUS_FROM)
            .map(|(unit, _)| unit)
            .collect()
    }

    fn new_ticket(&self) -> Option<RendezvousTicket> {
        let engine = self.engine();
        let pid = engine
            .site()
            .pid
            .filter(|_| !engine.site().offers_are_forbidden.load(Relaxed))?;
        let block = engine.heap().allocate_control(8).ok()?;
        let ticket_value = engine.fresh_token();
        word(&block.span).store(ticket_value, Relaxed);
        let offer = Rendezvous {
            pid: pid.into(),
            ticket_offset: block.offset,
            ticket_value,
        };
        Some(RendezvousTicket(block, offer))
    }

    /// Moves by direct reads whatever can go that way. Sets the length of each run received to 0,
    /// and returns the units that have read their `sends`. The caller moves the rest in blocks.
    pub(super) async fn rendezvous(
        &self,
        turn: Turn,
        sends: &[(usize, &[u8])],
        receives: &mut Runs,
        intake: &mut Intake<'_, '_>,
    ) -> Result<Units> {
        let members = self.team.members();
        let mut gone = Units::new();
        let readers = self.neighbours_in(sends.iter().map(|(unit, bytes)| (*unit, bytes.len())));
        let runs_for = |reader| {
            sends
                .iter()
                .filter(move |(unit, _)| *unit == reader)
                .map(|(_, bytes)| *bytes)
        };
        let ticket = (!readers.is_empty()).then(|| self.new_ticket()).flatten();
        for &reader in &readers {
            let runs: SmallVec<[[usize; 2]; 2]> = runs_for(reader)
                .map(|run| [run.as_ptr().expose_provenance(), run.len()])
                .collect();
            let body: Parts<'_> = ticket
                .iter()
                .flat_map(|ticket| [bytes_of(&ticket.1), bytemuck::cast_slice(&runs)])
                .collect();
            self.send_data(turn, tag::RENDEZVOUS, members.world_unit(reader), &body);
        }
        let mut senders = self.neighbours_in(receives.iter().copied());
        // Each unit starts with its next neighbour, so that they do not all crowd one.
        senders.sort_by_key(|&unit| unit.wrapping_sub(members.me));
        for sender in senders {
            let from = members.world_unit(sender);
            let offer = self.receive_data(turn, tag::RENDEZVOUS, from).await?;
            if !offer.is_empty() {
                let runs = receives
                    .iter()
                    .enumerate()
                    .filter(|(_, (unit, _))| *unit == sender);
                let reply = self.read_from_sender(
                    from,
                    &offer,
                    &mut runs.map(|(place, (_, len))| (place, *len)),
                    intake,
                )?;
                self.send_data(turn, tag::REPLY, from, &[&[reply]]);
                receives
                    .iter_mut()
                    .filter(|(unit, _)| *unit == sender && reply == TAKEN)
                    .for_each(|(_, len)| *len = 0);
            }
        }
        for &reader in readers.iter().filter(|_| ticket.is_some()) {
            match self
                .receive_data(turn, tag::REPLY, members.world_unit(reader))
                .await?[..]
            {
                [TAKEN] => {
                    let bytes = runs_for(reader).map(|run| run.len() as u64).sum();
                    self.engine().tally(0).bytes.add(bytes);
                    add_bytes_of_this_thread(bytes);
                    gone.push(reader);
                }
                [FORBIDDEN] => self.stop_offering(),
                _ => (),
            }
        }
        Ok(gone)
    }

    /// `runs` are places in the intake, with their lengths. Returns the reply.
    fn read_from_sender(
        &self,
        from: usize,
        body: &[u8],
        runs: &mut dyn Iterator<Item = (usize, usize)>,
        intake: &mut Intake<'_, '_>,
    ) -> Result<u8> {
        let (offer, sources) = body
            .split_at_checked(size_of::<Rendezvous>())
            .ok_or_else(damaged)?;
        let offer: Rendezvous = pod_read_unaligned(offer);
        let Ok(ticket) = self.engine().site().near[&from].span(offer.ticket_offset, 8) else {
            return Ok(DECLINED);
        };
        let mut sources = sources
            .chunks_exact(size_of::<[usize; 2]>())
            .map(pod_read_unaligned::<[usize; 2]>);
        let ([mut address, mut left], mut chunk, mut has_fed) = ([0, 0], Vec::new(), false);
        for (place, len) in runs {
            let mut done = 0;
            while done < len {
                while left == 0 {
                    [address, left] = sources.next().ok_or_else(damaged)?;
                }
                let step = left.min(len - done);
                let room = match intake {
                    Intake::Rooms(rooms) => &mut rooms[place].1[done..][..step],
                    Intake::Sink { element_size, .. } => {
                        chunk.resize(step.min(CHUNK_BYTES.next_multiple_of(*element_size)), 0);
                        &mut chunk[..]
                    }
                };
                let outcome = peek::read(offer.pid as u32, address, room);
                let step = room.len();
                match outcome {
                    _ if !has_stood(word(&ticket), offer.ticket_value) => return Ok(DECLINED),
                    Ok(()) => (),
                    Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => return Ok(DECLINED),
                    // Falling back to blocks would give the sink the bytes read so far a second
                    // time.
                    Err(cause) if has_fed => {
                        return Err(error!(Transport, "cannot read unit {from}'s data: {cause}"));
                    }
                    Err(cause) if matches!(cause.kind(), PermissionDenied | Unsupported) => {
                        return Ok(FORBIDDEN);
                    }
                    Err(_) => return Ok(DECLINED),
                }
                if let Intake::Sink { sink, .. } = intake {
                    sink(place, done, &chunk);
                    has_fed = true;
                }
                (address, left, done) = (address + step, left - step, done + step);
            }
        }
        Ok(TAKEN)
    }

    #[cold]
    fn stop_offering(&self) {
        if !self
            .engine()
            .site()
            .offers_are_forbidden
            .swap(true, Relaxed)
            && self.engine().site().me == 0
        {
            notice(
                "the system does not let ranks read each other's memory, so long collectives \
                 within a node copy their data twice. To allow it, set the sysctl \
                 kernel.yama.ptrace_scope to 0, or give the container SYS_PTRACE.",
            );
        }
    }
}

#[cfg(all(test, dash_loom))]
#[test]
fn loom_bytes_that_changed_under_the_reader_are_not_taken() {
    crate::sync::model(3, || {
        let shared = std::sync::Arc::new([7, 1].map(AtomicU64::new));
        let sender = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                withdraw(&shared[0]);
                shared[1].store(2, Relaxed);
            }
        });
        let read = shared[1].load(Relaxed);
        assert!(read == 1 || !has_stood(&shared[0], 7));
        sender.join().unwrap();
    });
}

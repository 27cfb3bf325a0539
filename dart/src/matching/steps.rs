//! The steps of a header exchange on their way along a line's edges: by flags where that is possible, else by message.
#![allow(unsafe_code)]

use std::future::poll_fn;
use std::task::Poll;

use super::flags::{EDGE_BYTES, Slot, Step};
use super::stream::{Stream, Turn};
use super::tag;
use crate::base::error::{Error, Result, error};
use crate::base::id::Space;
use crate::engine::mailbox::Mailbox;
use crate::engine::spins;
use crate::engine::wait::Origin;
use crate::engine::watch::Watch;
use crate::sync::Relaxed;
use crate::wire::codec::{Buffer, Field, damaged};
use crate::wire::message::Message;

impl Stream {
    /// A unit that has posted under this number sends no step, and may share no edge by which to see this unit's.
    fn stray_post(&self, mailbox: &Mailbox, turn: Turn) -> Option<Error> {
        let (other, members) = (mailbox.sender_of(self.data_key(turn, tag::POST))?, self.team.members());
        let (me, other, Origin { op, at }) = (members.me, members.call(other), turn.origin);
        Some(error!(
            Mismatch,
            "unit {me} called {op} (at {at}), but {other} began an exchange among neighbours. Every unit must make the \
             same calls under one ID."
        ))
    }

    /// Returns whether the step went by flags.
    #[inline]
    pub(super) fn send_step(&self, edge: usize, turn: Turn, step: &Step) -> Result<bool> {
        let link = &self.links[edge];
        if turn.in_order && self.slot(edge, link.is_upper, turn.seq).is_some_and(|slot| link.turns.write(slot, step)) {
            let tally = self.engine().tallies.shard(self.proposal);
            tally.messages.add(1);
            tally.bytes.add(16 + step.payload.len() as u64);
            return Ok(true);
        }
        self.mail_step(edge, turn, step).map(|()| false)
    }

    fn mail_step(&self, edge: usize, turn: Turn, step: &Step) -> Result<()> {
        let head = [self.links[edge].offset, turn.in_order.into(), step.signature, step.token];
        let last = self.key.space == Space::Allocation;
        let message = Message::Step { stream: self.key.clone(), seq: turn.seq, last };
        let _mailbox = self.engine().mailbox.lock();
        self.ended.get().cloned().map_or(Ok(()), Err)?;
        self.engine().send(self.team.members().edges[edge].peer, &message, &[bytemuck::bytes_of(&head), &step.payload]);
        self.edges_ended.fetch_add(last.into(), Relaxed);
        Ok(())
    }

    /// Returns (flags, in order).
    fn parse_step(mut body: &[u8], step: &mut Step) -> Option<(u64, bool)> {
        let input = &mut body;
        let (flags, in_order) = (u64::read(input)?, u64::read(input)? == 1);
        *step = Step { signature: u64::read(input)?, token: u64::read(input)?, payload: Buffer::from_slice(input) };
        Some((flags, in_order))
    }

    /// For the line's owner with nothing else under way, or under the mailbox's lock.
    #[inline]
    fn slot(&self, edge: usize, is_upper: bool, seq: u64) -> Option<Slot<'_>> {
        let flags = self.links[edge].flags.get().filter(|_| self.ended.get().is_none())?;
        // SAFETY: flags are only used as atomic words. Their owner frees them once both units have ended the line. This
        // one has not, and by the rule above no other thread ends it meanwhile.
        Some(Slot::new(unsafe { flags.as_words() }, is_upper, seq))
    }

    /// With the same rule.
    #[inline]
    fn read_flags(&self, edge: usize, seq: u64, step: &mut Step) -> bool {
        step.token = self.token.load(Relaxed);
        self.slot(edge, !self.links[edge].is_upper, seq).is_some_and(|slot| slot.read(step))
    }

    /// The quick try of a blocking call whose own step went by flags.
    #[inline]
    pub(super) fn spin_for_step(&self, edge: usize, turn: Turn, step: &mut Step) -> bool {
        let link = &self.links[edge];
        let Some(slot) = self.slot(edge, !link.is_upper, turn.seq) else { return false };
        step.token = self.token.load(Relaxed);
        (0..spins()).take_while(|_| !slot.is_written()).for_each(|_| std::hint::spin_loop());
        let found = slot.read(step);
        if found {
            link.turns.heard_in_order(turn.seq);
        }
        found
    }

    pub(super) async fn receive_step(&self, edge: usize, turn: Turn, step: &mut Step) -> Result<()> {
        let (link, peer) = (&self.links[edge], self.team.members().edges[edge].peer);
        let mut watch = Watch::new(self.engine(), self.wait(turn), Some(peer));
        let look = |_: &mut std::task::Context<'_>| {
            if turn.in_order && self.read_flags(edge, turn.seq, step) {
                return Poll::Ready(Ok(true));
            }
            // Flags ring no bell, and a task may read them only under the lock.
            if !turn.in_order && link.flags.get().is_some() {
                watch.look_again();
            }
            let has_lasted = watch.has_lasted();
            watch.look(|mailbox| {
                if let Some(error) = self.ended.get() {
                    return Some(Err(error.clone()));
                }
                if self.read_flags(edge, turn.seq, step) {
                    return Some(Ok(true));
                }
                let Some(body) = mailbox.streams.take(&self.key, peer, turn.seq) else {
                    let obstacle = self.obstacle(mailbox, turn.seq, Some(peer));
                    return obstacle.or_else(|| has_lasted.then(|| self.stray_post(mailbox, turn))?).map(Err);
                };
                Some(Self::parse_step(&body, step).ok_or_else(damaged).and_then(|(flags, in_order)| {
                    if flags != 0 && link.flags.get().is_none() {
                        let _ = link
                            .flags
                            .set(self.engine().site.near.get(&peer).ok_or_else(damaged)?.span(flags, EDGE_BYTES)?);
                    }
                    Ok(in_order)
                }))
            })
        };
        if poll_fn(look).await? && turn.in_order {
            link.turns.heard_in_order(turn.seq);
        }
        Ok(())
    }

    /// Whether a step of collective `seq` has arrived that satisfies `test`.
    pub fn any_step(&self, mailbox: &Mailbox, seq: u64, test: &mut dyn FnMut(&Step) -> bool) -> bool {
        let mut step = Step::default();
        self.ended.get().is_none()
            && ((0..self.links.len()).any(|edge| self.read_flags(edge, seq, &mut step) && test(&step))
                || mailbox
                    .streams
                    .peek(&self.key, seq)
                    .any(|body| Self::parse_step(body, &mut step).is_some() && test(&step)))
    }
}

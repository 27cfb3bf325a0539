//! The steps of a header exchange on their way along a stream's edges: by flags where that is
//! possible, else by message.
#![allow(unsafe_code)]

use std::future::poll_fn;
use std::ops::Range;
use std::task::Poll;

use super::flags::{EDGE_BYTES, Slot};
use super::payload::Parts;
use super::state::{Stream, Turn};
use crate::base::counters::add_bytes_of_this_thread;
use crate::base::error::Result;
use crate::base::id::{SEQ_STRIDE, Space};
use crate::base::wait::will_sleep;
use crate::engine::spins;
use crate::sync::Relaxed;
use crate::transport::wire::codec::{WireField, damaged};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

/// The result so far of a header exchange, over the units heard from.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    /// 0 once units are found to disagree, or one brings an error.
    pub signature: u64,
    /// The token proposed by the group's first unit. Flags do not carry it: collective 0 has
    /// settled it.
    pub token: u64,
}

pub(super) struct Step {
    pub stamp: Stamp,
    pub payload: Packet,
}

/// Counts the steps that one round has written to shared-memory flags.
#[derive(Default)]
pub(super) struct Flagged {
    pub steps: u64,
    bytes: u64,
}

/// How a step that goes as a message starts: where the edge's flags are, whether it is in order,
/// and the stamp.
type Head = [u64; 4];

fn split_head(body: &[u8]) -> Option<(Head, &[u8])> {
    body.split_at_checked(size_of::<Head>())
        .map(|(head, rest)| (bytemuck::pod_read_unaligned(head), rest))
}

impl Stream {
    /// Returns whether the step went by flags. If so it is added to `flagged`, which must go to
    /// `announce`.
    #[inline]
    pub(super) fn send_step(
        &self,
        edge: usize,
        turn: Turn,
        stamp: Stamp,
        payload: &[&[u8]],
        flagged: &mut Flagged,
    ) -> Result<bool> {
        let link = &self.links[edge];
        let slot = turn
            .in_order
            .then(|| self.slot(edge, link.is_upper, turn.seq))
            .flatten();
        if !slot.is_some_and(|slot| link.turns.write(slot, stamp.signature, payload)) {
            return self.mail_step(edge, turn, stamp, payload).map(|()| false);
        }
        flagged.steps += 1;
        flagged.bytes += 16 + payload.iter().map(|part| part.len() as u64).sum::<u64>();
        Ok(true)
    }

    /// Adds the steps to the counters, and wakes their readers that sleep. Both stall until the
    /// steps' stores have left this core, so the caller first polls for the peers' steps, which
    /// hides that delay.
    #[inline]
    pub(super) fn announce(&self, flagged: Flagged, edges: Range<usize>, turn: Turn) {
        let tally = self.engine().tally(self.proposal);
        tally.stored_messages.add(flagged.steps);
        tally.bytes.add(flagged.bytes);
        add_bytes_of_this_thread(flagged.bytes);
        let is_asleep = |edge: &usize| {
            self.slot(*edge, self.links[*edge].is_upper, turn.seq)
                .is_some_and(|slot| slot.has_sleeper())
        };
        edges.filter(is_asleep).for_each(|edge| self.nudge(edge));
    }

    #[cold]
    fn nudge(&self, edge: usize) {
        self.engine().send(
            self.edges()[edge].port.peer,
            &Message::Nudge {
                key_hash: self.key_hash,
            },
            &[],
        );
    }

    fn mail_step(&self, edge: usize, turn: Turn, stamp: Stamp, payload: &[&[u8]]) -> Result<()> {
        let head: Head = [
            self.links[edge].offset,
            turn.in_order.into(),
            stamp.signature,
            stamp.token,
        ];
        let last = self.key.space == Space::Allocation;
        let port = self.edges()[edge].port;
        let message = Message::Step {
            stream: self.key.clone(),
            is_down: port.is_down,
            seq: turn.seq,
            last: last.then_some(self.opened_in),
        };
        let mut body = Parts::from_slice(&[bytemuck::bytes_of(&head)]);
        body.extend_from_slice(payload);
        let _gate = self.gate.lock();
        self.check_not_ended()?;
        self.engine().send(port.peer, &message, &body);
        self.edges_ended.fetch_add(last.into(), Relaxed);
        Ok(())
    }

    /// An edge's flags are freed once both its units have ended the stream. So the caller must keep
    /// this unit from ending it while the slot is in use: by holding the gate, or by being the
    /// stream's owner with no task under way.
    #[inline]
    fn slot(&self, edge: usize, is_upper: bool, seq: u64) -> Option<Slot<'_>> {
        let flags = self.links[edge]
            .flags
            .get()
            .filter(|_| self.ended.get().is_none())?;
        // SAFETY: flags are only used as atomic words. This unit has not ended the stream, and the
        // caller keeps it so.
        Some(Slot::new(
            unsafe { flags.as_words() },
            is_upper,
            seq / SEQ_STRIDE,
        ))
    }

    #[inline]
    fn read_slot(&self, slot: Slot<'_>) -> Option<Step> {
        let (signature, payload) = slot.read()?;
        Some(Step {
            stamp: Stamp {
                signature,
                token: self.token.load(Relaxed),
            },
            payload: payload.into(),
        })
    }

    /// Spins briefly for the peer's step in the flags, and returns whether it has come. For a
    /// blocking call whose own step went by flags, and had `len` bytes of payload. The peer's is
    /// probably as long.
    #[inline]
    pub(super) fn spin_for_step(&self, edge: usize, turn: Turn, len: usize) -> bool {
        let Some(slot) = self.slot(edge, !self.links[edge].is_upper, turn.seq) else {
            return false;
        };
        for _ in 0..spins() {
            slot.prefetch(len);
            if slot.is_written() {
                return true;
            }
            std::hint::spin_loop();
        }
        false
    }

    /// Follows `spin_for_step`: on a shared core it yields a few times, until the step has come.
    pub(super) fn yield_for_step(&self, edge: usize, turn: Turn) {
        let Some(slot) = self.slot(edge, !self.links[edge].is_upper, turn.seq) else {
            return;
        };
        let time = self.engine().give_way_until(|| slot.is_written());
        if let Some(profile) = self.engine().profile().filter(|_| !time.is_zero()) {
            profile.note_blocked(time.as_nanos() as u64);
            profile.note_wait_for(
                self.edges()[edge].port.peer,
                time.as_nanos() as u64,
                turn.origin,
            );
        }
    }

    /// The peer's step, if it is in the flags by now. For a blocking call.
    #[inline(always)]
    pub(super) fn take_flagged_step(&self, edge: usize, turn: Turn) -> Option<Step> {
        let link = &self.links[edge];
        let step = self.read_slot(self.slot(edge, !link.is_upper, turn.seq)?)?;
        link.turns.heard_in_order(turn.count());
        Some(step)
    }

    /// The step, and whether it was sent in order.
    fn read_flags(&self, edge: usize, turn: Turn, will_sleep: bool) -> Option<(Step, bool)> {
        self.links[edge].flags.get()?;
        let _gate = (!turn.in_order).then(|| self.gate.lock());
        let slot = self.slot(edge, !self.links[edge].is_upper, turn.seq)?;
        if will_sleep && !slot.is_written() {
            slot.mark_asleep();
        }
        Some((self.read_slot(slot)?, true))
    }

    fn read_mail(&self, edge: usize, mut payload: Packet) -> Result<(Step, bool)> {
        let ([flags, in_order, signature, token], rest) =
            split_head(&payload).ok_or_else(damaged)?;
        payload.keep_last(rest.len());
        if flags != 0 && self.links[edge].flags.get().is_none() {
            let heap = self
                .engine()
                .site()
                .near
                .get(&self.edges()[edge].port.peer)
                .ok_or_else(damaged)?;
            let _ = self.links[edge].flags.set(heap.span(flags, EDGE_BYTES)?);
        }
        Ok((
            Step {
                stamp: Stamp { signature, token },
                payload,
            },
            in_order == 1,
        ))
    }

    pub(super) async fn receive_step(&self, edge: usize, turn: Turn) -> Result<Step> {
        let port = self.edges()[edge].port;
        let mut watch = self.watch(turn, port.peer);
        let mut dissent_since = None;
        let (step, in_order) = poll_fn(|cx| {
            let will_sleep = will_sleep(cx.waker());
            // Writing flags does not raise `Wakers::changes`, so a spinning `watch` would never
            // look at them.
            if let Some(step) = (!will_sleep)
                .then(|| self.read_flags(edge, turn, false))
                .flatten()
            {
                return Poll::Ready(Ok(step));
            }
            let take = || {
                if let Some(error) = self.ended.get() {
                    return Some(Err(error.clone()));
                }
                self.read_flags(edge, turn, will_sleep).map(Ok).or_else(|| {
                    let mail = self.engine().take_step(&self.key, port, turn.seq)?;
                    Some(self.read_mail(edge, mail))
                })
            };
            watch.poll(cx.waker(), take, |now| {
                let dissent = self.look_for_dissent(turn, &mut dissent_since, now);
                self.obstacle(turn.seq, Some(port), now).or(|| dissent)
            })
        })
        .await?;
        if in_order && turn.in_order {
            self.links[edge].turns.heard_in_order(turn.count());
        }
        Ok(step)
    }

    /// Shows `is_enough` the signature and the payload of each step of collective `seq` that has
    /// arrived. Returns whether it has accepted one. Flags come first, as they cost the least.
    pub fn peek_at_steps(&self, seq: u64, is_enough: &mut dyn FnMut(u64, &[u8]) -> bool) -> bool {
        let gate = self.gate.lock();
        if self.has_ended() {
            return false;
        }
        for (edge, link) in self.links.iter().enumerate() {
            let slot = self.slot(edge, !link.is_upper, seq);
            if let Some((signature, payload)) = slot.and_then(|slot| slot.read())
                && is_enough(signature, &payload)
            {
                return true;
            }
        }
        drop(gate);
        self.engine().progress();
        self.engine().peek_at_steps(&self.key, seq, |step| {
            split_head(step)
                .is_some_and(|([_, _, signature, _], payload)| is_enough(signature, payload))
        })
    }

    /// Sends a step of a call's second or later exchange. It travels as a data message under `tag`,
    /// never by flags.
    pub(super) fn send_tagged_step(
        &self,
        edge: usize,
        turn: Turn,
        tag: u8,
        stamp: Stamp,
        payload: &[&[u8]],
    ) {
        let signature = stamp.signature.to_ne_bytes();
        let mut body = Parts::from_slice(&[&signature]);
        body.extend_from_slice(payload);
        self.send_data(turn, tag, self.edges()[edge].port.peer, &body);
    }

    pub(super) async fn receive_tagged_step(
        &self,
        edge: usize,
        turn: Turn,
        tag: u8,
    ) -> Result<Step> {
        let mut payload = self
            .receive_data(turn, tag, self.edges()[edge].port.peer)
            .await?;
        let mut rest = &payload[..];
        let signature = u64::read(&mut rest).ok_or_else(damaged)?;
        payload.keep_last(rest.len());
        Ok(Step {
            stamp: Stamp {
                signature,
                token: self.token.load(Relaxed),
            },
            payload,
        })
    }
}

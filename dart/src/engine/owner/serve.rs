//! Serving other units' one-sided requests.
//!
//! A long answer is only made when it can leave, so that many slow readers do not fill this unit's
//! memory with copies.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};

use super::access::{NO_ERROR, access, access_wide, read};
use super::locks::{Locks, Words};
use super::segments::{ServedSegments, stale};
use super::seqlock::{Seqlocks, is_wide};
use crate::base::error::{Error, Result};
use crate::base::members::WORLD;
use crate::engine::failure::state::Failures;
use crate::memory::atomic_span::AtomicSpan;
use crate::memory::pins::Pin;
use crate::memory::span::{Span, width_for};
use crate::transport::wire::codec::{WireField, damaged};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::request::{Extent, Request, Verb};

/// A shorter answer may queue: the asker's credit bounds their number.
const LONG_ANSWER_BYTES: usize = 4 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub segments: &'a ServedSegments,
    pub failures: &'a Failures,
}

#[derive(Default)]
pub(crate) struct Server {
    /// For each asker, in order, from the first request whose answer found no room.
    deferred: BTreeMap<usize, VecDeque<(Request, Packet)>>,
    locks: Locks,
}

impl Server {
    pub fn serve(&mut self, owner: Owner<'_>, from: usize, request: Request, body: Packet) {
        if let Verb::Lock(step) = request.verb {
            let words = owner.memory_of(request).and_then(|(memory, _)| {
                // SAFETY: only a mutex sends this verb, and its segment is shared as atomic words
                // of this width.
                unsafe { Words::new(memory) }.ok_or_else(damaged)
            });
            return self.locks.serve(
                words,
                request.target,
                step,
                (from, request.id),
                |(to, id), outcome| match outcome {
                    Ok(serving) => owner.answer(to, id, &[NO_ERROR, &serving.to_ne_bytes()]),
                    Err(error) => owner.answer(to, id, &[&Some(error).encoded()]),
                },
            );
        }
        if let Verb::ReadDirectly { offset, len, tag } = request.verb {
            // If it gets nothing the asker makes an ordinary request, whose answer has the error.
            let memory = owner.memory_of(request).ok();
            let bytes = memory.and_then(|(memory, _)| memory.part(offset, len));
            // SAFETY: the asker holds a read access until it has the bytes, or for ever if that is
            // in doubt. The heap stays mapped until the transport has closed.
            unsafe { owner.segments.outbox.send_directly(from, tag, bytes, 0) };
            return;
        }
        if self.deferred.contains_key(&from) || !owner.try_to_serve(from, request, &body) {
            self.deferred
                .entry(from)
                .or_default()
                .push_back((request, body));
        }
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Retries the deferred requests. Call it after the transport has made progress, which may have
    /// made room.
    pub fn resume(&mut self, owner: Owner<'_>) {
        self.deferred.retain(|&from, queue| {
            while queue
                .front()
                .is_some_and(|(request, body)| owner.try_to_serve(from, *request, body))
            {
                queue.pop_front();
            }
            !queue.is_empty()
        });
    }
}

impl Owner<'_> {
    fn answer(self, to: usize, id: u64, body: &[&[u8]]) {
        if id != 0 {
            self.segments.outbox.send(to, &Message::Answer { id }, body);
        }
    }

    fn try_to_serve(self, from: usize, request: Request, body: &[u8]) -> bool {
        let extents = body
            .chunks_exact(size_of::<Extent>())
            .map(bytemuck::pod_read_unaligned::<Extent>);
        let is_long = request.answer_bytes(extents, body.len()) > LONG_ANSWER_BYTES;
        if is_long && !self.segments.outbox.transport.has_room(from) {
            return false;
        }
        let answer = |body: &[&[u8]]| self.answer(from, request.id, body);
        if let Err(error) = self.carry_out(request, body, &answer) {
            answer(&[&Some(error).encoded()]);
        }
        true
    }

    fn carry_out(self, request: Request, body: &[u8], answer: &dyn Fn(&[&[u8]])) -> Result<()> {
        if request.verb == Verb::Read {
            let (memory, _) = self.memory_of(request)?;
            // SAFETY: the sender holds a read access, so the block is neither written nor reused
            // until the sender has given that up, or for ever if that is in doubt.
            return read(unsafe { memory.as_slice() }, request, body, answer);
        }
        let arenas = &self.segments.heap.arenas;
        let segment = request.target.segment;
        let pin;
        let (memory, element_size) = if request.target.team.is_some() {
            self.memory_of(request)?
        } else {
            pin = Pin::new(arenas, segment).ok_or_else(|| stale(self.segments.me))?;
            let placement = pin.placement;
            if request.verb == Verb::Describe {
                answer(&[NO_ERROR, &placement.encoded()]);
                return Ok(());
            }
            let memory = arenas.span(placement.offset, placement.bytes as usize)?;
            (memory, placement.element_size as usize)
        };
        let width = width_for(element_size);
        if usize::from(request.width) != width {
            return Err(damaged());
        }
        // SAFETY: the sender holds a share access, so all units touch the block by atomic words of
        // its elements' width. It is not reused while it is pinned; a collective one not until the
        // sender has given that access up, or for ever if that is in doubt.
        let memory = unsafe { AtomicSpan::new(memory, width) };
        if is_wide(element_size) {
            let locks = Seqlocks::in_heap(arenas, segment, element_size)?;
            access_wide((memory, element_size), locks, request, body, answer)
        } else {
            access(memory, request, body, answer)
        }
    }

    /// This unit's part of a collective segment, and the size of its elements.
    fn memory_of(self, request: Request) -> Result<(Span, usize)> {
        let team = request.target.team.ok_or_else(damaged)?;
        let directory = self.segments.directory(team);
        let segment = request.target.segment;
        let memory = directory.and_then(|team| {
            team.table
                .look_up(segment, |served| (served.span, served.element_size))
        });
        memory.ok_or_else(|| {
            self.casualty_in(team)
                .unwrap_or_else(|| stale(self.segments.me))
        })
    }

    /// The failure or death of a member of the team, if any. It can make this unit leave a phase
    /// and drop the array before the others, whose requests should then report that cause and not a
    /// stale pointer.
    fn casualty_in(self, team: u64) -> Option<Error> {
        let directory = self
            .segments
            .directory(team)
            .or_else(|| self.segments.directory(WORLD))?;
        self.failures
            .known()
            .casualty(&directory.members)
            .map(|(error, _)| error)
    }
}

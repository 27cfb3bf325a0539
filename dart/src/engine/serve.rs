//! Carrying out other units' one-sided requests.
#![allow(unsafe_code)]

use std::sync::atomic::fence;

use super::Engine;
use crate::base::error::{Error, Result, error};
use crate::base::id::DataKey;
use crate::base::members::WORLD;
use crate::memory::pins::Pin;
use crate::memory::span::{PREFETCH_DISTANCE, Span};
use crate::memory::word;
use crate::sync::{Acquire, Release};
use crate::wire::codec::{Field, damaged};
use crate::wire::message::Message;
use crate::wire::request::{Extent, Request, Verb};

const NO_ERROR: &[u8] = &[0];

impl Engine {
    pub(super) fn serve(&self, from: usize, request: Request, body: &[u8]) {
        let answer = |body: &[&[u8]]| self.send(from, &Message::Data { key: DataKey::reply(request.id) }, body);
        if let Err(error) = self.carry_out(request, body, &answer) {
            answer(&[&Some(error).encoded()]);
        }
    }

    pub fn stale(&self, owner: usize) -> Error {
        error!(
            StalePointer,
            "the memory on unit {owner} has been freed, or belongs to another team or element type. Keep an allocation \
             alive while its pointers are in use."
        )
    }

    fn carry_out(&self, request: Request, body: &[u8], answer: &dyn Fn(&[&[u8]])) -> Result<()> {
        let (segment, stale) = (request.target.segment, || self.stale(self.site.me));
        let Some(team) = request.target.team else {
            let pin = Pin::new(&self.heap.arenas, segment).ok_or_else(stale)?;
            if request.verb == Verb::Describe {
                answer(&[NO_ERROR, &pin.placement.encoded()]);
                return Ok(());
            }
            let memory = self.heap.arenas.span(pin.placement.offset, pin.placement.bytes as usize)?;
            // SAFETY: the pin keeps the block, which is only ever accessed by atomic words.
            return unsafe { access(memory, request, body, answer) };
        };
        let memory = self.segments.directory(team).and_then(|team| team.table.look_up(segment, |served| served.span));
        let memory = memory.ok_or_else(|| self.casualty_in(team).unwrap_or_else(stale))?;
        // SAFETY: the sender holds an access of the kind that its verb needs, and the block is neither reused nor
        // touched in another way until the sender has given that up, or for ever if that is in doubt.
        unsafe { access(memory, request, body, answer) }
    }

    /// A failure lets this unit leave a phase, and drop the array, before the others. They need the cause, not that effect.
    fn casualty_in(&self, team: u64) -> Option<Error> {
        let directory = self.segments.directory(team).or_else(|| self.segments.directory(WORLD))?;
        self.mailbox.lock().trouble.casualty(&directory.members).map(|(error, _)| error)
    }
}

/// # Safety
/// For `Verb::Read` nobody writes to `memory`; for the other verbs all accesses are atomic at the request's width.
unsafe fn access(memory: Span, request: Request, body: &[u8], answer: &dyn Fn(&[&[u8]])) -> Result<()> {
    let width = usize::from(request.width);
    let (extents, mut data) = body.split_at_checked(request.pieces as usize * 8).ok_or_else(damaged)?;
    let smallest = if matches!(request.verb, Verb::Accumulate(..) | Verb::Fetch(_)) { 4 } else { 1 };
    if !width.is_power_of_two() || !(smallest..=8).contains(&width) {
        return Err(damaged());
    }
    let resolve = |bytes: &[u8]| {
        let extent: Extent = bytemuck::pod_read_unaligned(bytes);
        memory.part(extent.offset(), extent.len()).filter(|_| (extent.offset() | extent.len()) & (width - 1) == 0)
    };
    let pieces: Vec<Span> = extents.chunks_exact(8).map(resolve).collect::<Option<_>>().ok_or_else(damaged)?;
    let total = pieces.iter().map(|piece| piece.len()).sum();
    match request.verb {
        Verb::Read => {
            // SAFETY: the caller's promise.
            let slices = pieces.iter().map(|piece| unsafe { piece.as_slice::<u8>() });
            answer(&[NO_ERROR].into_iter().chain(slices).collect::<Vec<_>>());
        }
        Verb::Get => {
            let (mut out, mut done) = (vec![0; total], 0);
            for piece in pieces {
                // SAFETY: the caller's promise; alignment was checked.
                unsafe { piece.load_words(width, &mut out[done..done + piece.len()]) };
                done += piece.len();
            }
            fence(Acquire);
            answer(&[NO_ERROR, &out]);
        }
        Verb::Put | Verb::Accumulate(..) if data.len() == total => {
            // As for a near put: whoever sees this one also sees the earlier ones.
            fence(Release);
            pieces.iter().take(PREFETCH_DISTANCE).for_each(|piece| piece.prefetch());
            for (place, piece) in pieces.iter().enumerate() {
                pieces.get(place + PREFETCH_DISTANCE).inspect(|ahead| ahead.prefetch());
                let values = data.split_off(..piece.len()).expect("the total was checked");
                // SAFETY: the caller's promise; alignment and width were checked.
                unsafe {
                    match request.verb {
                        Verb::Accumulate(class, op) => word::accumulate(*piece, width, class, op, values),
                        _ => piece.store_words(width, values),
                    }
                }
            }
            answer(&[NO_ERROR]);
        }
        Verb::Fetch(action) if pieces.len() == 1 && total == width => {
            // SAFETY: the caller's promise; alignment and width were checked.
            answer(&[NO_ERROR, &unsafe { word::apply(pieces[0], action) }.to_ne_bytes()]);
        }
        _ => return Err(damaged()),
    }
    Ok(())
}

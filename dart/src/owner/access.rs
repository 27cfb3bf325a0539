//! Carrying out a request on this unit's memory.
#![allow(unsafe_code)]

use std::sync::atomic::fence;

use smallvec::SmallVec;

use crate::base::error::Result;
use crate::memory::span::{PREFETCH_DISTANCE, Span};
use crate::memory::word;
use crate::sync::{Acquire, Release};
use crate::wire::codec::{Buffer, damaged};
use crate::wire::request::{Extent, Request, Verb};

/// How an answer starts if all went well.
pub(super) const NO_ERROR: &[u8] = &[0];

/// # Safety
/// For `Verb::Read` nobody writes to `memory`; for the other verbs all accesses are atomic at the request's width.
pub(super) unsafe fn access(memory: Span, request: Request, body: &[u8], answer: &dyn Fn(&[&[u8]])) -> Result<()> {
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
    let pieces: SmallVec<[Span; 4]> =
        extents.chunks_exact(8).map(resolve).collect::<Option<_>>().ok_or_else(damaged)?;
    let total = pieces.iter().map(|piece| piece.len()).sum();
    match request.verb {
        Verb::Read => {
            // SAFETY: the caller's promise.
            let slices = pieces.iter().map(|piece| unsafe { piece.as_slice::<u8>() });
            answer(&[NO_ERROR].into_iter().chain(slices).collect::<SmallVec<[_; 4]>>());
        }
        Verb::Get => {
            let (mut out, mut done) = (Buffer::from_elem(0, total), 0);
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

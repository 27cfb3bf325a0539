//! Carrying out a request on this unit's memory. Each function passes the reply to `answer`, and
//! fails if the request is malformed.

use std::ops::Range;
use std::sync::atomic::fence;

use bytemuck::pod_read_unaligned;
use smallvec::{SmallVec, smallvec};

use super::seqlock::Seqlocks;
use crate::base::error::Result;
use crate::memory::atomic_span::AtomicSpan;
use crate::memory::span::PREFETCH_DISTANCE;
use crate::memory::word::{self, overflow};
use crate::sync::{Acquire, Release, SeqCst};
use crate::sys::prefetch;
use crate::transport::wire::codec::{Buffer, damaged};
use crate::transport::wire::request::{Extent, Request, Verb};

/// How an answer starts if all went well.
pub(super) const NO_ERROR: &[u8] = &[0];

/// A packed request names each element by an index of this size.
const INDEX_BYTES: usize = size_of::<u32>();

/// Serves a `Verb::Read`.
pub(super) fn read(
    memory: &[u8],
    request: Request,
    body: &[u8],
    answer: &dyn Fn(&[&[u8]]),
) -> Result<()> {
    // The constant sizes make the copies single moves.
    match usize::from(request.packed) {
        0 => (),
        4 => return read_packed(memory, 4, body, answer),
        8 => return read_packed(memory, 8, body, answer),
        size => return read_packed(memory, size, body, answer),
    }
    let (extents, _) = split_body(request, body).ok_or_else(damaged)?;
    let mut parts: SmallVec<[&[u8]; 4]> = smallvec![NO_ERROR];
    for extent in extents {
        let piece = memory.get(extent.offset()..extent.offset() + extent.len());
        parts.push(piece.ok_or_else(damaged)?);
    }
    answer(&parts);
    Ok(())
}

#[inline(always)]
fn read_packed(memory: &[u8], size: usize, body: &[u8], answer: &dyn Fn(&[&[u8]])) -> Result<()> {
    let records = records(body, memory.as_ptr(), size, 0)?;
    let mut out = vec![0; records.len() * size];
    for (place, (offset, _)) in records.enumerate() {
        let element = memory.get(offset..offset + size).ok_or_else(damaged)?;
        out[place * size..][..size].copy_from_slice(element);
    }
    answer(&[NO_ERROR, &out]);
    Ok(())
}

/// Serves a request for shared elements of one word each.
pub(super) fn access(
    memory: AtomicSpan<'_>,
    request: Request,
    body: &[u8],
    answer: &dyn Fn(&[&[u8]]),
) -> Result<()> {
    let verb = request.verb;
    let width = memory.width();
    if width < 4 && matches!(verb, Verb::Accumulate(..) | Verb::Fetch(_)) {
        return Err(damaged());
    }
    // The constant sizes make the copies single moves.
    match usize::from(request.packed) {
        0 => (),
        4 if width == 4 => return access_packed(memory, verb, 4, body, answer),
        8 if width == 8 => return access_packed(memory, verb, 8, body, answer),
        size => return access_packed(memory, verb, size, body, answer),
    }
    let (extents, mut data) = split_body(request, body).ok_or_else(damaged)?;
    let pieces: SmallVec<[AtomicSpan<'_>; 4]> = extents
        .map(|extent| memory.part(extent.offset(), extent.len()))
        .collect::<Option<_>>()
        .ok_or_else(damaged)?;
    let total = pieces.iter().map(|piece| piece.len()).sum();
    match verb {
        Verb::Get => {
            let mut out = Buffer::from_elem(0, total);
            let mut done = 0;
            for piece in pieces {
                piece.load(&mut out[done..done + piece.len()]);
                done += piece.len();
            }
            fence(Acquire);
            answer(&[NO_ERROR, &out]);
        }
        Verb::Put | Verb::Accumulate(..) if data.len() == total => {
            // As for a near put: whoever sees this one also sees the earlier ones.
            fence(Release);
            let mut has_wrapped = false;
            for piece in pieces.iter().take(PREFETCH_DISTANCE) {
                piece.span().prefetch();
            }
            for (place, &piece) in pieces.iter().enumerate() {
                if let Some(ahead) = pieces.get(place + PREFETCH_DISTANCE) {
                    ahead.span().prefetch();
                }
                let values = data
                    .split_off(..piece.len())
                    .expect("the total was checked");
                match verb {
                    Verb::Accumulate(class, op) => {
                        has_wrapped |= word::accumulate(piece, class, op, values)
                    }
                    _ => piece.store(values),
                }
            }
            if has_wrapped {
                return Err(overflow());
            }
            // The answer says that every unit can see the stores.
            fence(SeqCst);
            answer(&[NO_ERROR]);
        }
        Verb::Fetch(action) if pieces.len() == 1 && total == width => {
            answer(&[NO_ERROR, &word::apply(pieces[0], action).to_ne_bytes()]);
        }
        _ => return Err(damaged()),
    }
    Ok(())
}

#[inline(always)]
fn access_packed(
    memory: AtomicSpan<'_>,
    verb: Verb,
    size: usize,
    body: &[u8],
    answer: &dyn Fn(&[&[u8]]),
) -> Result<()> {
    let value_bytes = if verb.writes() { size } else { 0 };
    let records = records(body, memory.span().base(), size, value_bytes)?;
    let mut out = vec![0; records.len() * (size - value_bytes)];
    let mut has_wrapped = false;
    fence(Release);
    for (place, (offset, value)) in records.enumerate() {
        let element = memory.part(offset, size).ok_or_else(damaged)?;
        match verb {
            Verb::Get => element.load(&mut out[place * size..][..size]),
            Verb::Accumulate(class, op) => {
                has_wrapped |= word::accumulate(element, class, op, value)
            }
            _ => return Err(damaged()),
        }
    }
    if has_wrapped {
        return Err(overflow());
    }
    fence(Acquire);
    answer(&[NO_ERROR, &out]);
    Ok(())
}

/// The records of a packed request for elements of `size` bytes: the offset of each in `block`, and
/// the value that comes with it. It prefetches the elements that come next.
#[inline(always)]
fn records(
    body: &[u8],
    block: *const u8,
    size: usize,
    value_bytes: usize,
) -> Result<impl ExactSizeIterator<Item = (usize, &[u8])>> {
    let records = body.chunks_exact(INDEX_BYTES + value_bytes);
    if !records.remainder().is_empty() {
        return Err(damaged());
    }
    let offset_of =
        move |record: &[u8]| pod_read_unaligned::<u32>(&record[..INDEX_BYTES]) as usize * size;
    let mut ahead = records.clone();
    for record in ahead.by_ref().take(PREFETCH_DISTANCE) {
        prefetch(block, offset_of(record));
    }
    Ok(records.map(
        #[inline(always)]
        move |record| {
            if let Some(later) = ahead.next() {
                prefetch(block, offset_of(later));
            }
            (offset_of(record), &record[INDEX_BYTES..])
        },
    ))
}

/// The extents of a request that is not packed, and the data that follows them.
fn split_body(request: Request, body: &[u8]) -> Option<(impl Iterator<Item = Extent>, &[u8])> {
    let (extents, data) = body.split_at_checked(request.pieces as usize * size_of::<Extent>())?;
    let extents = extents.chunks_exact(size_of::<Extent>());
    Some((extents.map(pod_read_unaligned::<Extent>), data))
}

/// Serves a get or a put of shared elements of `size` bytes that are wider than a word. `memory` is
/// the block that `locks` are for.
pub(super) fn access_wide(
    (memory, size): (AtomicSpan<'_>, usize),
    locks: Seqlocks<'_>,
    request: Request,
    body: &[u8],
    answer: &dyn Fn(&[&[u8]]),
) -> Result<()> {
    let (ranges, mut data) = named_bytes(request, size, body).ok_or_else(damaged)?;
    let resolve = |range: Range<usize>| {
        let is_whole = range.start.is_multiple_of(size) && range.end.is_multiple_of(size);
        Some((
            range.start / size,
            memory.part(range.start, range.len()).filter(|_| is_whole)?,
        ))
    };
    let pieces: Vec<(usize, AtomicSpan<'_>)> = ranges
        .into_iter()
        .map(resolve)
        .collect::<Option<_>>()
        .ok_or_else(damaged)?;
    let total = pieces.iter().map(|(_, piece)| piece.len()).sum();
    match request.verb {
        Verb::Get => {
            let mut out = Buffer::from_elem(0, total);
            let mut room = &mut out[..];
            for (place, piece) in pieces {
                let room = room
                    .split_off_mut(..piece.len())
                    .expect("it holds the total");
                locks.load(place, piece, room);
            }
            answer(&[NO_ERROR, &out]);
        }
        Verb::Put if data.len() == total => {
            for (place, piece) in pieces {
                let values = data
                    .split_off(..piece.len())
                    .expect("the total was checked");
                locks.store(place, piece, values);
            }
            // The answer says that every unit can see the stores.
            fence(SeqCst);
            answer(&[NO_ERROR]);
        }
        _ => return Err(damaged()),
    }
    Ok(())
}

/// The ranges of bytes that a get or a put names, and the data that comes with it. Extents that
/// touch are joined, as a long element takes several.
fn named_bytes(request: Request, size: usize, body: &[u8]) -> Option<(Vec<Range<usize>>, &[u8])> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    if request.packed != 0 {
        for index in body.chunks_exact(INDEX_BYTES) {
            let start = (pod_read_unaligned::<u32>(index) as usize).checked_mul(size)?;
            ranges.push(start..start.checked_add(size)?);
        }
        return Some((ranges, &[]));
    }
    let (extents, data) = split_body(request, body)?;
    for extent in extents {
        match ranges.last_mut() {
            Some(last) if last.end == extent.offset() => last.end += extent.len(),
            _ => ranges.push(extent.offset()..extent.offset() + extent.len()),
        }
    }
    Some((ranges, data))
}

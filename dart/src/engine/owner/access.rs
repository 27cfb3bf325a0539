//! Carrying out a request on this unit's memory.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::fence;

use smallvec::SmallVec;

use super::seqlock::Seqlocks;
use crate::base::error::Result;
use crate::memory::span::{PREFETCH_DISTANCE, Span};
use crate::memory::word::{self, overflow};
use crate::sync::{Acquire, Release, SeqCst};
use crate::transport::wire::codec::{Buffer, damaged};
use crate::transport::wire::request::{Extent, Request, Verb};

/// How an answer starts if all went well.
pub(super) const NO_ERROR: &[u8] = &[0];

/// Carries out `request` on `memory`, and passes the reply to `answer`. A malformed request is an
/// error.
///
/// # Safety
/// For `Verb::Read` nobody writes to `memory`; for the other verbs all accesses are atomic at the
/// request's width.
pub(super) unsafe fn access(
    memory: Span,
    request: Request,
    body: &[u8],
    answer: &dyn Fn(&[&[u8]]),
) -> Result<()> {
    let width = usize::from(request.width);
    let (extents, mut data) = body
        .split_at_checked(request.pieces as usize * 8)
        .ok_or_else(damaged)?;
    let smallest = if matches!(request.verb, Verb::Accumulate(..) | Verb::Fetch(_)) {
        4
    } else {
        1
    };
    if !width.is_power_of_two() || !(smallest..=8).contains(&width) {
        return Err(damaged());
    }
    // SAFETY: `access_packed` shares this function's contract, and the width was checked against
    // the verb. The constant sizes make the copies single moves.
    unsafe {
        match usize::from(request.packed) {
            0 => (),
            4 if width == 4 => return access_packed(memory, request.verb, (4, 4), body, answer),
            8 if width == 8 => return access_packed(memory, request.verb, (8, 8), body, answer),
            size => return access_packed(memory, request.verb, (size, width), body, answer),
        }
    }
    let resolve = |bytes: &[u8]| {
        let extent: Extent = bytemuck::pod_read_unaligned(bytes);
        memory
            .part(extent.offset(), extent.len())
            .filter(|_| (extent.offset() | extent.len()) & (width - 1) == 0)
    };
    let pieces: SmallVec<[Span; 4]> = extents
        .chunks_exact(8)
        .map(resolve)
        .collect::<Option<_>>()
        .ok_or_else(damaged)?;
    let total = pieces.iter().map(|piece| piece.len()).sum();
    match request.verb {
        Verb::Read => {
            // SAFETY: for `Verb::Read` the caller guarantees that nobody writes to `memory`, in
            // which the pieces lie.
            let slices = pieces.iter().map(|piece| unsafe { piece.as_slice::<u8>() });
            answer(
                &[NO_ERROR]
                    .into_iter()
                    .chain(slices)
                    .collect::<SmallVec<[_; 4]>>(),
            );
        }
        Verb::Get => {
            let mut out = Buffer::from_elem(0, total);
            let mut done = 0;
            for piece in pieces {
                // SAFETY: the caller guarantees that all accesses are atomic at `width`; `resolve`
                // checked the alignment.
                unsafe { piece.load_words(width, &mut out[done..done + piece.len()]) };
                done += piece.len();
            }
            fence(Acquire);
            answer(&[NO_ERROR, &out]);
        }
        Verb::Put | Verb::Accumulate(..) if data.len() == total => {
            // As for a near put: whoever sees this one also sees the earlier ones.
            fence(Release);
            let mut has_wrapped = false;
            pieces
                .iter()
                .take(PREFETCH_DISTANCE)
                .for_each(|piece| piece.prefetch());
            for (place, piece) in pieces.iter().enumerate() {
                pieces
                    .get(place + PREFETCH_DISTANCE)
                    .inspect(|ahead| ahead.prefetch());
                let values = data
                    .split_off(..piece.len())
                    .expect("the total was checked");
                // SAFETY: the caller guarantees that all accesses are atomic at `width`. The pieces
                // are aligned to it, and for `Accumulate` it is 4 or 8.
                unsafe {
                    match request.verb {
                        Verb::Accumulate(class, op) => {
                            has_wrapped |= word::accumulate(*piece, width, class, op, values)
                        }
                        _ => piece.store_words(width, values),
                    }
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
            // SAFETY: the piece is one aligned word of 4 or 8 bytes, and the caller guarantees
            // atomic access to it.
            answer(&[
                NO_ERROR,
                &unsafe { word::apply(pieces[0], action) }.to_ne_bytes(),
            ]);
        }
        _ => return Err(damaged()),
    }
    Ok(())
}

/// Serves a request that names single elements of `size` bytes by 4-byte indices.
///
/// # Safety
/// For `Verb::Read` nobody writes to `memory`; for the other verbs all accesses are atomic at
/// `width`. That is a power of two up to 8, and at least 4 for `Verb::Accumulate`.
#[inline(always)]
unsafe fn access_packed(
    memory: Span,
    verb: Verb,
    (size, width): (usize, usize),
    body: &[u8],
    answer: &dyn Fn(&[&[u8]]),
) -> Result<()> {
    let records = body.chunks_exact(size_of::<u32>() + if verb.writes() { size } else { 0 });
    if !size.is_multiple_of(width) || !records.remainder().is_empty() {
        return Err(damaged());
    }
    let resolve = |record: &[u8]| {
        memory.part(
            bytemuck::pod_read_unaligned::<u32>(&record[..4]) as usize * size,
            size,
        )
    };
    let mut ahead = records
        .clone()
        .map(|record| resolve(record).inspect(|element| element.prefetch()));
    ahead.by_ref().take(PREFETCH_DISTANCE).for_each(drop);
    let mut out = vec![
        0;
        if verb.writes() {
            0
        } else {
            records.len() * size
        }
    ];
    let mut has_wrapped = false;
    fence(Release);
    for (place, record) in records.enumerate() {
        ahead.next();
        let element = resolve(record).ok_or_else(damaged)?;
        // SAFETY: the caller guarantees no writers for `Read`, and otherwise atomic access at
        // `width`. An element starts at a multiple of its size, and so of the width.
        unsafe {
            match verb {
                Verb::Read => out[place * size..][..size].copy_from_slice(element.as_slice()),
                Verb::Get => element.load_words(width, &mut out[place * size..][..size]),
                Verb::Accumulate(class, op) => {
                    has_wrapped |= word::accumulate(element, width, class, op, &record[4..])
                }
                _ => return Err(damaged()),
            }
        }
    }
    if has_wrapped {
        return Err(overflow());
    }
    fence(Acquire);
    answer(&[NO_ERROR, &out]);
    Ok(())
}

/// As [`access`], for a get or a put of elements of `size` bytes that are wider than a word.
///
/// # Safety
/// `memory` is the block that `locks` are for, and all its accesses go through them.
pub(super) unsafe fn access_wide(
    (memory, size): (Span, usize),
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
    let pieces: Vec<(usize, Span)> = ranges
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
                // SAFETY: `resolve` found whole elements of the block there, and the caller
                // guarantees the locks.
                unsafe { locks.load(place, piece, room) };
            }
            answer(&[NO_ERROR, &out]);
        }
        Verb::Put if data.len() == total => {
            for (place, piece) in pieces {
                let values = data
                    .split_off(..piece.len())
                    .expect("the total was checked");
                // SAFETY: `resolve` found whole elements of the block there, and the caller
                // guarantees the locks.
                unsafe { locks.store(place, piece, values) };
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
        for index in body.chunks_exact(size_of::<u32>()) {
            let start = (bytemuck::pod_read_unaligned::<u32>(index) as usize).checked_mul(size)?;
            ranges.push(start..start.checked_add(size)?);
        }
        return Some((ranges, &[]));
    }
    let (extents, data) = body.split_at_checked(request.pieces as usize * size_of::<Extent>())?;
    for extent in extents
        .chunks_exact(size_of::<Extent>())
        .map(bytemuck::pod_read_unaligned::<Extent>)
    {
        match ranges.last_mut() {
            Some(last) if last.end == extent.offset() => last.end += extent.len(),
            _ => ranges.push(extent.offset()..extent.offset() + extent.len()),
        }
    }
    Some((ranges, data))
}

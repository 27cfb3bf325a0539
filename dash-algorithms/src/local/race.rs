//! A unit's part of a search.
//!
//! Threads claim chunks in rising order. A thread stops when its next chunk lies beyond a match of
//! this unit, or beyond one that another unit has already handed to the coming reduction. Every
//! chunk before the lowest match is therefore searched, whatever the timing.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dart::internal::{Lookout, Workers};
use dart::{Call, Context};

use super::split::{LEAF, serially};
use crate::layout::Layout;

/// Greater than every position, so that the least of the units' answers is the first match.
pub(crate) const NOT_FOUND: usize = usize::MAX;

/// Above this many elements, a search on one thread can afford short first chunks, with more checks
/// on other units.
const LONG: usize = 16 * LEAF;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    /// The match with the lowest position.
    First,
    /// Any match at all.
    Any,
}

/// Returns the lowest matching rank among the given ones.
pub(crate) type Scan<'a> = &'a (dyn Fn(Range<usize>) -> Option<usize> + Sync);

/// Searches this unit's elements, and returns the position that it must contribute to the reduction
/// of `call`, or `NOT_FOUND`. That reduction must be the next collective, over `N` numbers with the
/// position first.
pub(crate) fn race<const N: usize>(
    ctx: &Context,
    call: &Call<'_>,
    layout: &dyn Layout,
    goal: Goal,
    scan: Scan<'_>,
) -> usize {
    let len = layout.local_len();
    let position_of = |rank| layout.run(rank).position;
    let workers = Workers::of(ctx, len);
    let is_parallel = workers.is_parallel();
    let chunk = if is_parallel {
        (len / 256).clamp(1, LEAF)
    } else {
        LEAF
    };
    // A long search on one thread starts with short chunks, to notice another unit's early match
    // soon. The chunks then grow, so that it seldom stops to check.
    let (first_len, last_len) = if !is_parallel && len > LONG {
        (LEAF / 32, 4 * LEAF)
    } else {
        (chunk, chunk)
    };

    // Short ranges and early matches never wake a thread or look at another unit.
    let early = serially(ctx, || scan(0..len.min(first_len)));
    if early.is_some() || len <= first_len {
        return early.map_or(NOT_FOUND, position_of);
    }

    let next = AtomicUsize::new(first_len);
    let best = AtomicUsize::new(NOT_FOUND);
    let heard = AtomicUsize::new(NOT_FOUND);
    let search = |lookout: &Lookout<'_>| {
        let mut chunk_len = first_len;
        loop {
            let start = next.fetch_add(chunk_len, Relaxed);
            if start >= len.min(best.load(Relaxed)) {
                return;
            }
            let useful_below = if goal == Goal::First {
                position_of(start)
            } else {
                NOT_FOUND
            };
            if let Some(found) = lookout.find_below(useful_below) {
                heard.fetch_min(found, Relaxed);
                return;
            }
            if let Some(rank) = scan(start..len.min(start + chunk_len)) {
                best.fetch_min(rank, Relaxed);
            }
            chunk_len = last_len.min(2 * chunk_len);
        }
    };
    workers.run_with_lookout::<N, _>(call, |lookout| {
        let threads = if is_parallel {
            rayon::current_num_threads()
        } else {
            1
        };
        on_threads(threads, &|| search(lookout));
    });
    let best = best.into_inner();
    // Another unit's match is handed on, so that it also stops the units that only hear from this
    // one.
    heard.into_inner().min(if best == NOT_FOUND {
        NOT_FOUND
    } else {
        position_of(best)
    })
}

fn on_threads(threads: usize, work: &(dyn Fn() + Sync)) {
    if threads <= 1 {
        return work();
    }
    rayon::join(
        || on_threads(threads / 2, work),
        || on_threads(threads - threads / 2, work),
    );
}

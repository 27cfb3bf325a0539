//! A unit's part of a scan.
//!
//! Each segment is scanned on its own. Then its *carries* are put in front of every element, from
//! the inside out: `stripes + (groups + (segments + prefix))`, with the totals of the earlier
//! segments in its group, of the earlier groups in its stripe, and of the earlier stripes.
//!
//! Every total is the very value with which its part ends, and rounding is monotonic, so a sum of
//! floats that are not negative never falls. Adding the carries up first would be cheaper, and
//! would lose that. No chain of additions is long, so rounding errors do not build up.

use std::convert::Infallible;
use std::ops::Range;
use std::slice::from_ref;
use std::sync::OnceLock;

use dart::Context;

use super::simd::widest;
use super::split::ThreadShare;
use super::total::{Combine, combine_last_two};
use crate::operand::Operand;
use crate::range::Element;
use crate::segments::{Lists, Segments};

/// The segments in a group.
const GROUP: usize = 512;

/// Scans `slice` in place, going on from `total`.
#[inline]
pub(crate) fn scan_slice<T: Copy>(
    total: &mut T,
    slice: &mut [T],
    is_exclusive: bool,
    op: impl Fn(T, T) -> T,
) {
    let mut before = *total;
    for element in slice {
        let after = op(before, *element);
        *element = if is_exclusive { before } else { after };
        before = after;
    }
    *total = before;
}

#[inline]
pub(crate) fn prepend<T: Copy>(carry: &T, slice: &mut [T], op: impl Fn(T, T) -> T) {
    widest(
        #[inline(always)]
        || {
            let carry = *carry;
            for element in slice {
                *element = op(carry, *element);
            }
        },
    );
}

/// Lists of segments' carries: how many each segment has, and their values, the outermost first.
pub(crate) struct Carries<T> {
    pub(crate) counts: Lists<u8>,
    pub(crate) values: Lists<T>,
}

impl<T: Clone> Carries<T> {
    pub(crate) fn new(lists: usize) -> Self {
        Self {
            counts: vec![Vec::new(); lists],
            values: vec![Vec::new(); lists],
        }
    }
}

/// The running totals of a stripe, which are the carries of its next segment.
pub(crate) struct Ladder<T> {
    /// The total of the whole groups so far, if any, and then that of the group that has begun, if
    /// any.
    totals: Vec<T>,
    segments: usize,
}

impl<T: Copy> Ladder<T> {
    pub(crate) fn new() -> Self {
        Self {
            totals: Vec::new(),
            segments: 0,
        }
    }

    /// Adds the next segment's carries to one list of `carries`, and steps over its `total`.
    pub(crate) fn climb(
        &mut self,
        total: &T,
        carries: &mut Carries<T>,
        list: usize,
        op: Combine<'_, T>,
    ) {
        carries.counts[list].push(self.totals.len() as u8);
        carries.values[list].extend_from_slice(&self.totals);
        self.totals.extend_from_slice(from_ref(total));
        if !self.segments.is_multiple_of(GROUP) {
            combine_last_two(&mut self.totals, op);
        }
        self.segments += 1;
        if self.segments.is_multiple_of(GROUP) {
            combine_last_two(&mut self.totals, op);
        }
    }

    /// The carries of segments that follow each other.
    pub(crate) fn climb_all(&mut self, totals: &Lists<T>, op: Combine<'_, T>) -> Carries<T> {
        let mut carries = Carries::new(totals.len());
        for (block, totals) in totals.iter().enumerate() {
            totals
                .iter()
                .for_each(|total| self.climb(total, &mut carries, block, op));
        }
        carries
    }

    /// The stripe's total, or nothing if it is empty.
    pub(crate) fn into_total(mut self, op: Combine<'_, T>) -> Vec<T> {
        combine_last_two(&mut self.totals, op);
        self.totals
    }
}

type ScanSlice<'a, T> = &'a (dyn Fn(&mut T, &mut [T]) + Sync);
type Prepend<'a, T> = &'a (dyn Fn(&T, &mut [T]) + Sync);

/// The loops that are compiled for one operation.
pub(crate) struct Scanner<'a, T> {
    pub(crate) op: Combine<'a, T>,
    pub(crate) scan_slice: ScanSlice<'a, T>,
    pub(crate) prepend: Prepend<'a, T>,
    pub(crate) is_exclusive: bool,
    /// This unit's share of the whole scan.
    pub(crate) elements: usize,
}

impl<T: Element> Scanner<'_, T> {
    /// Scans each segment of `source`, or else of `target`, into `target`, and returns their totals
    /// by block. An exclusive scan has no value yet for a segment's first element.
    pub(crate) fn scan_segments(
        &self,
        ctx: &Context,
        segments: &Segments<'_>,
        source: Option<&Operand<'_, T>>,
        target: &mut [T],
    ) -> Lists<T> {
        let by_block: Vec<_> = segments.blocks.iter().map(|_| OnceLock::new()).collect();
        self.for_each_block(ctx, segments, target, &|block, part| {
            let mut totals = Vec::new();
            for (number, ranks) in segments.of_block(block).enumerate() {
                let mut rank = ranks.start;
                for span in segments.layout.spans(ranks) {
                    let slice = part.at(span);
                    source.inspect(|source| source.copy_to(rank, slice));
                    rank += slice.len();
                    let (first, rest) = slice.split_at_mut(usize::from(totals.len() == number));
                    totals.extend_from_slice(first);
                    (self.scan_slice)(&mut totals[number], rest);
                }
            }
            by_block[block].get_or_init(|| totals);
        });
        by_block
            .into_iter()
            .map(|totals| totals.into_inner().expect("every block was scanned"))
            .collect()
    }

    /// Puts each segment's `carries`, and what comes before its stripe, in front of its elements.
    pub(crate) fn add_carries(
        &self,
        ctx: &Context,
        segments: &Segments<'_>,
        carries: &Carries<T>,
        before_stripes: &Lists<T>,
        target: &mut [T],
    ) {
        self.for_each_block(ctx, segments, target, &|block, part| {
            let mut values = &carries.values[block][..];
            let outermost = &before_stripes[segments.blocks[block].stripe];
            for (ranks, &count) in segments.of_block(block).zip(&carries.counts[block]) {
                let own = values
                    .split_off(..usize::from(count))
                    .expect("the counts describe the values");
                self.carry_into(
                    part,
                    segments.layout.spans(ranks),
                    own.iter().rev().chain(outermost),
                    true,
                );
            }
        });
    }

    /// Combines `carries`, the innermost first, into the elements in `spans`. `is_beginning` says
    /// that the first element starts a scanned run: in an exclusive scan it has no value yet, and
    /// takes the innermost carry.
    pub(crate) fn carry_into<'c>(
        &self,
        part: &mut ThreadShare<'_, T>,
        spans: impl Iterator<Item = Range<usize>>,
        carries: impl Iterator<Item = &'c T> + Clone,
        is_beginning: bool,
    ) {
        let mut lacks_first = self.is_exclusive && is_beginning;
        for span in spans {
            let slice = part.at(span);
            for carry in carries.clone() {
                let (first, rest) =
                    slice.split_at_mut(usize::from(std::mem::take(&mut lacks_first)));
                first.copy_from_slice(&from_ref(carry)[..first.len()]);
                (self.prepend)(carry, rest);
            }
        }
    }

    fn for_each_block(
        &self,
        ctx: &Context,
        segments: &Segments<'_>,
        target: &mut [T],
        body: &(impl Fn(usize, &mut ThreadShare<'_, T>) + Sync),
    ) {
        let offset_of = |block: usize| {
            segments
                .layout
                .span(segments.blocks[block].ranks.start)
                .start
        };
        let Ok(()) =
            segments
                .split(ctx, self.elements)
                .write(target, &offset_of, &|blocks, mut part| {
                    blocks.for_each(|block| body(block, &mut part));
                    Ok::<_, Infallible>(())
                });
    }
}

//! An algorithm's input, addressed by rank.

use std::borrow::Cow;
use std::ops::Range;

use dart::{Call, Context, Result};

use crate::buffer::zeroed;
use crate::fallible::checked;
use crate::layout::Layout;
use crate::plan::Addressing;
use crate::range::{Descriptor, Element};
use crate::redistribute::transfer;

pub(crate) struct Operand<'a, T: Element> {
    /// `None` if `data` is a copy that holds the elements by rank.
    layout: Option<&'a dyn Layout>,
    data: Cow<'a, [T]>,
}

impl<'a, T: Element> Operand<'a, T> {
    pub(crate) fn own(range: &Descriptor<'a>, storage: &'a [T]) -> Self {
        Self { layout: Some(range.layout), data: Cow::Borrowed(storage) }
    }

    /// The elements of `range` at the positions that this unit holds in `to`. If the owners differ, this is
    /// collective and copies one unit's share.
    pub(crate) fn aligned(
        ctx: &Context,
        call: &Call<'_>,
        (range, storage): (&Descriptor<'a>, &'a [T]),
        to: &dyn Layout,
    ) -> Result<Self> {
        if range.layout.owners() == to.owners() || ctx.team().size() == 1 {
            return Ok(Self::own(range, storage));
        }
        let mut copy = checked(ctx, call, zeroed(to.local_len(), range.id))?;
        transfer(ctx, call, (range.layout, storage), (to, &mut copy), Addressing::Ranks)?;
        Ok(Self { layout: None, data: Cow::Owned(copy) })
    }

    /// As [`Self::aligned`], for an algorithm whose next step is a reduction, and with the check of both ranges. A
    /// valid pair with the same owners costs no collective: the reduction's header stands in for it.
    pub(crate) fn paired(
        ctx: &Context,
        call: &Call<'_>,
        first: &Descriptor<'_>,
        (second, storage): (&Descriptor<'a>, &'a [T]),
    ) -> Result<Self> {
        if let Err(error) = first.check_with(ctx, second) {
            call.check(ctx, Err(error))?;
        }
        Self::aligned(ctx, call, (second, storage), first.layout)
    }

    /// The first elements of `ranks`, as many as are contiguous; at least one.
    #[inline]
    pub(crate) fn head(&self, ranks: Range<usize>) -> &[T] {
        let span = self.layout.map_or(ranks.clone(), |layout| layout.span(ranks.start));
        &self.data[span.start..span.end.min(span.start + ranks.len())]
    }

    /// The elements `ranks` as slices, each with the rank of its first.
    pub(crate) fn slices(&self, mut ranks: Range<usize>) -> impl Iterator<Item = (usize, &[T])> {
        std::iter::from_fn(move || {
            let (rank, slice) = (ranks.start, (!ranks.is_empty()).then(|| self.head(ranks.clone()))?);
            ranks.start += slice.len();
            Some((rank, slice))
        })
    }

    /// As [`Self::slices`], with equally long slices of `other`.
    pub(crate) fn pairs<'b, U: Element>(
        &'b self,
        other: &'b Operand<'_, U>,
        ranks: Range<usize>,
    ) -> impl Iterator<Item = (usize, &'b [T], &'b [U])> {
        self.slices(ranks).flat_map(move |(first, ours)| {
            let slices = other.slices(first..first + ours.len());
            slices.map(move |(rank, theirs)| (rank, &ours[rank - first..][..theirs.len()], theirs))
        })
    }
}

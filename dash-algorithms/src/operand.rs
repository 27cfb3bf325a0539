//! An algorithm's inputs, addressed by the ranks of the layout whose owners do the work.

use std::ops::Range;

use dart::{Call, Context, Result};

use crate::layout::Layout;
use crate::range::{Descriptor, Element};
use crate::redistribute::by_position::Addressing;
use crate::redistribute::by_position::Mover;
use crate::redistribute::rounds::{RoundBatch, Rounds, window_for};

/// Elements that are at hand on this unit.
pub(crate) struct Operand<'a, T> {
    places: Places<'a>,
    data: &'a [T],
}

enum Places<'a> {
    Offsets(&'a dyn Layout),
    Slots(&'a RoundBatch),
}

impl<'a, T: Element> Operand<'a, T> {
    pub(crate) fn own(range: &Descriptor<'a>, storage: &'a [T]) -> Self {
        Self {
            places: Places::Offsets(range.layout),
            data: storage,
        }
    }

    /// The first elements of `ranks`, as many as are contiguous; at least one.
    #[inline]
    pub(crate) fn head(&self, ranks: Range<usize>) -> &[T] {
        let span = match self.places {
            Places::Offsets(layout) => layout.span(ranks.start),
            Places::Slots(batch) => batch.slot(ranks.start)..batch.len(),
        };
        &self.data[span.start..span.end.min(span.start + ranks.len())]
    }

    /// The elements `ranks` as slices, each with the rank of its first.
    pub(crate) fn slices(&self, mut ranks: Range<usize>) -> impl Iterator<Item = (usize, &[T])> {
        std::iter::from_fn(move || {
            let rank = ranks.start;
            let slice = (!ranks.is_empty()).then(|| self.head(ranks.clone()))?;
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

    /// Fills `target` with the elements from `rank` on.
    pub(crate) fn copy_to(&self, rank: usize, target: &mut [T]) {
        for (first, slice) in self.slices(rank..rank + target.len()) {
            target[first - rank..][..slice.len()].copy_from_slice(slice);
        }
    }
}

/// Whether elements must travel to get from one layout to the other. The same on every unit.
pub(crate) fn must_move(ctx: &Context, from: &dyn Layout, to: &dyn Layout) -> bool {
    ctx.team().size() > 1 && !from.has_owners_of(to)
}

/// A range whose elements are needed by the units that hold the same positions in the layout `to`.
pub(crate) struct Input<'a, T> {
    from: &'a dyn Layout,
    storage: &'a [T],
    to: &'a dyn Layout,
    /// `None` if the elements are there already.
    mover: Option<Mover<T>>,
    fetched: Vec<T>,
}

/// The layout of an input that has to travel, and the size of its elements.
pub(crate) type Travel<'a> = Option<(&'a dyn Layout, usize)>;

impl<'a, T: Element> Input<'a, T> {
    pub(crate) fn new(
        ctx: &Context,
        (range, storage): (&Descriptor<'a>, &'a [T]),
        to: &'a dyn Layout,
    ) -> Self {
        let mover = must_move(ctx, range.layout, to)
            .then(|| Mover::new(ctx, Addressing::Offsets(0), Addressing::Slots));
        Self {
            from: range.layout,
            storage,
            to,
            mover,
            fetched: Vec::new(),
        }
    }

    /// The input `second`, to be paired with the elements of `first`, after checking both. Only a
    /// unit that finds an error runs a collective here. It meets the others' next one, so the
    /// algorithm must go on to one under `call`.
    pub(crate) fn paired(
        ctx: &Context,
        call: &Call<'_>,
        first: &Descriptor<'a>,
        (second, storage): (&Descriptor<'a>, &'a [T]),
    ) -> Result<Self> {
        if let Err(error) = first.check_with(ctx, second) {
            call.check(ctx, Err(error))?;
        }
        Ok(Self::new(ctx, (second, storage), first.layout))
    }

    pub(crate) fn travel(&self) -> Travel<'a> {
        self.mover.as_ref().map(|_| (self.from, size_of::<T>()))
    }

    /// The elements of `batch`. Collective if they travel.
    pub(crate) fn fetch<'b>(
        &'b mut self,
        ctx: &Context,
        call: &Call<'_>,
        batch: &'b RoundBatch,
    ) -> Result<Operand<'b, T>> {
        let Some((mover, round)) = self.mover.as_mut().zip(batch.round) else {
            return Ok(Operand {
                places: Places::Offsets(self.from),
                data: self.storage,
            });
        };
        self.fetched.resize(batch.len(), T::zeroed());
        mover.run(
            ctx,
            call,
            round,
            (self.from, self.storage),
            (self.to, &mut self.fetched),
        )?;
        Ok(Operand {
            places: Places::Slots(batch),
            data: &self.fetched,
        })
    }
}

/// This unit's elements of `layout` in batches: a single one, unless an input travels. Only then is
/// it collective, and every unit gets as many.
pub(crate) fn batches<'a>(
    ctx: &Context,
    call: &Call<'_>,
    layout: &'a dyn Layout,
    inputs: &[Travel<'_>],
) -> Result<impl Iterator<Item = RoundBatch> + use<'a>> {
    let travelling = || inputs.iter().flatten();
    let rounds = match travelling().map(|(_, size)| *size).max() {
        None => None,
        Some(size) => {
            let mut layouts: Vec<_> = travelling().map(|(layout, _)| *layout).collect();
            let window = (window_for(size) / layouts.len()).max(1);
            layouts.push(layout);
            Some(Rounds::balanced(ctx, call, &layouts, window)?)
        }
    };
    let all = rounds
        .is_none()
        .then(|| RoundBatch::all(layout.local_len()));
    let in_rounds = rounds
        .into_iter()
        .flatten()
        .map(move |round| RoundBatch::of(round, layout));
    Ok(all.into_iter().chain(in_rounds))
}

//! Cuts work that moves elements into rounds, so that its buffers stay small on any layout.
//!
//! The positions are cut into one *stripe* a unit, as a blocked array's are, and each round takes a
//! *window* of every stripe. That keeps all units busy on blocked and on cyclic layouts alike.

use std::ops::Range;

use dart::{Call, Context, Result};

use crate::layout::Layout;

const WINDOW_BYTES: usize = 1 << 20;
/// A round's plan takes up to 48 bytes an element, so small elements need a limit of their own.
const WINDOW_ELEMENTS: usize = 1 << 16;

/// How many values of `size` bytes a unit should handle in one round.
pub(crate) fn window_for(size: usize) -> usize {
    (WINDOW_BYTES / size.max(1)).clamp(1, WINDOW_ELEMENTS)
}

/// The rounds that are still to come.
#[derive(Clone)]
pub(crate) struct Rounds {
    rest: Round,
    window: usize,
}

impl Rounds {
    /// Rounds over the positions `0..len`. Local.
    pub(crate) fn new(len: usize, units: usize, window: usize) -> Self {
        Self {
            rest: Round::whole(len, units),
            window,
        }
    }

    /// Rounds over the positions that all `layouts` have, in which no unit holds much more than
    /// `window` elements of any. The windows are narrower than that where they fall on few units.
    /// Collective.
    pub(crate) fn balanced(
        ctx: &Context,
        call: &Call<'_>,
        layouts: &[&dyn Layout],
        window: usize,
    ) -> Result<Self> {
        let len = layouts.iter().map(|layout| layout.len()).min().unwrap_or(0);
        let units = ctx.team().size();
        let mut rounds = Self::new(len, units, window);
        let limit = 2 * window;
        while rounds.window > 1 && len.min(units * rounds.window) > limit {
            let load =
                |round: Round, layout| round.ranks(layout).map(|ranks| ranks.len()).sum::<usize>();
            let loads = rounds
                .clone()
                .flat_map(|round| layouts.iter().map(move |&layout| load(round, layout)));
            let heaviest = call.reduce(ctx, Ok(loads.max().unwrap_or(0)), usize::max)?;
            if heaviest <= limit {
                break;
            }
            rounds.window = (rounds.window / (heaviest / window)).max(1);
        }
        Ok(rounds)
    }
}

impl Iterator for Rounds {
    type Item = Round;

    fn next(&mut self) -> Option<Round> {
        let round = Round {
            end: self.rest.end.min(self.rest.start + self.window),
            ..self.rest
        };
        self.rest.start = round.end;
        (round.start < round.end).then_some(round)
    }
}

/// The part `start..end` of every stripe.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    len: usize,
    units: usize,
    stripe: usize,
    start: usize,
    end: usize,
}

impl Round {
    /// One round for all of the positions `0..len`.
    pub(crate) fn whole(len: usize, units: usize) -> Self {
        let stripe = len.div_ceil(units);
        Self {
            len,
            units,
            stripe,
            start: 0,
            end: stripe,
        }
    }

    /// The positions that the round takes from the stripe of `unit`.
    pub(crate) fn window(self, unit: usize) -> Range<usize> {
        self.len.min(unit * self.stripe + self.start)..self.len.min(unit * self.stripe + self.end)
    }

    pub(crate) fn windows(self) -> impl Iterator<Item = Range<usize>> + Clone {
        (0..self.units).map(move |unit| self.window(unit))
    }

    /// This unit's elements in each window.
    pub(crate) fn ranks(self, layout: &dyn Layout) -> impl Iterator<Item = Range<usize>> {
        self.windows()
            .map(|window| layout.rank_of(window.start)..layout.rank_of(window.end))
    }
}

/// The elements that this unit works on in one go. Their *slots* count them in order of rank.
pub(crate) struct RoundBatch {
    len: usize,
    /// The slot and the rank of each element that follows a gap in the ranks.
    jumps: Vec<(usize, usize)>,
    /// `None` if the batch is all of the unit's elements.
    pub(crate) round: Option<Round>,
}

impl RoundBatch {
    pub(crate) fn all(len: usize) -> Self {
        Self {
            len,
            jumps: Vec::new(),
            round: None,
        }
    }

    pub(crate) fn of(round: Round, layout: &dyn Layout) -> Self {
        let mut batch = Self {
            len: 0,
            jumps: Vec::new(),
            round: Some(round),
        };
        let mut next = 0;
        for ranks in round.ranks(layout).filter(|ranks| !ranks.is_empty()) {
            if ranks.start != next {
                batch.jumps.push((batch.len, ranks.start));
            }
            batch.len += ranks.len();
            next = ranks.end;
        }
        batch
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn rank(&self, slot: usize) -> usize {
        let passed = &self.jumps[..self.jumps.partition_point(|jump| jump.0 <= slot)];
        passed.last().map_or(slot, |jump| jump.1 + (slot - jump.0))
    }

    pub(crate) fn slot(&self, rank: usize) -> usize {
        let passed = &self.jumps[..self.jumps.partition_point(|jump| jump.1 <= rank)];
        passed.last().map_or(rank, |jump| jump.0 + (rank - jump.1))
    }

    /// The ranks of `slots`, in stretches without a gap.
    pub(crate) fn ranks(&self, mut slots: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let rank = (!slots.is_empty()).then(|| self.rank(slots.start))?;
            let next_jump = self
                .jumps
                .get(self.jumps.partition_point(|jump| jump.0 <= slots.start));
            let len = next_jump.map_or(slots.end, |jump| jump.0.min(slots.end)) - slots.start;
            slots.start += len;
            Some(rank..rank + len)
        })
    }
}

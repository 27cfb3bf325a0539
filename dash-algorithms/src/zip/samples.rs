//! A zip's witnesses: copies of what its closure finds at some positions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use dart::Context;
use dart::internal::{Probe, Role, Witnesses};

use super::access::Access;
use crate::local::split::serially;
use crate::payload::witnesses::{most_pairs, spread};

/// Taken before the closure writes there.
pub(super) struct Samples(Vec<Vec<u8>>);

impl Samples {
    /// As many as `witnesses` wants of a unit with this `shape`.
    pub fn take(access: &mut impl Access, shape: &[usize], witnesses: &Witnesses<'_>) -> Self {
        if !witnesses.are_wanted() || shape.is_empty() {
            return Samples(Vec::new());
        }
        let mut positions = Positions::new(access, shape);
        Samples(
            spread(positions.len(), witnesses.per_role())
                .map(|rank| positions.copy(rank).to_vec())
                .collect(),
        )
    }

    pub fn add_to(self, ctx: &Context, witnesses: &mut Witnesses<'_>) {
        let Samples(samples) = self;
        if samples.is_empty() {
            return;
        }
        // Positions only serve to spread the witnesses that are kept, so any that rise with the
        // unit will do.
        let first = ctx.team().unit() * samples.len();
        serially(ctx, || {
            for (n, sample) in samples.iter().enumerate() {
                witnesses.add(Role::Sample, first + n, sample);
            }
            for n in spread(samples.len(), most_pairs(witnesses)) {
                witnesses.add_pair(first + n, &samples[n], &samples[(n + 1) % samples.len()]);
            }
        });
    }
}

/// A unit's positions, numbered in row-major order.
pub(super) struct Positions<'a, A> {
    access: &'a mut A,
    shape: &'a [usize],
    places: Vec<usize>,
    saved: Vec<u8>,
}

impl<'a, A: Access> Positions<'a, A> {
    pub fn new(access: &'a mut A, shape: &'a [usize]) -> Self {
        Positions {
            access,
            shape,
            places: vec![0; shape.len()],
            saved: Vec::new(),
        }
    }

    fn len(&self) -> usize {
        if self.shape.is_empty() {
            0
        } else {
            self.shape.iter().product()
        }
    }

    fn copy(&mut self, mut rank: usize) -> &[u8] {
        for (place, len) in self.places.iter_mut().zip(self.shape).rev() {
            *place = rank % len;
            rank /= len;
        }
        self.saved.clear();
        self.access.save(&self.places, &mut self.saved);
        &self.saved
    }

    /// Adds two neighbours whose values differ, as samples alone would miss a rare key or a
    /// threshold. `total` is what this unit has reduced its values to. It runs after the zip, and
    /// any operands will do as witnesses, so it takes those that the zip has left.
    pub fn add_change(
        mut self,
        ctx: &Context,
        witnesses: &mut Witnesses<'_>,
        probe: Probe<'_>,
        total: Option<u64>,
    ) {
        // With `None` every position is a sample already.
        let Some(samples) = witnesses.per_role().filter(|_| self.len() > 0) else {
            return;
        };
        // The zip may never have shown the closure these operands, so a panic here is not the
        // program's.
        let Ok(Some(change)) =
            catch_unwind(AssertUnwindSafe(|| self.find_change(samples, probe, total)))
        else {
            return;
        };
        let [before, after] = [change - 1, change].map(|rank| self.copy(rank).to_vec());
        let position = ctx.team().unit();
        serially(ctx, || {
            witnesses.add(Role::Before, position, &before);
            witnesses.add(Role::Match, position, &after);
        });
    }

    /// A position whose value differs from that of the one before it.
    fn find_change(
        &mut self,
        samples: usize,
        probe: Probe<'_>,
        total: Option<u64>,
    ) -> Option<usize> {
        let len = self.len();
        let mut value_at = |rank| probe(self.copy(rank), None);
        let first = value_at(0);
        let Some(mut different) = spread(len, Some(samples)).find(|&rank| value_at(rank) != first)
        else {
            return if total == first {
                None
            } else {
                (1..len).find(|&rank| value_at(rank) != first)
            };
        };
        let mut same = 0;
        while different - same > 1 {
            let middle = same.midpoint(different);
            if value_at(middle) == first {
                same = middle
            } else {
                different = middle
            }
        }
        Some(different)
    }
}

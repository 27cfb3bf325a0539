//! A zip's witnesses: copies of what its closure finds at some positions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use dart::Context;
use dart::internal::{Probe, Role, Witnesses};

use super::access::{Access, Patch};
use super::sweep::places_of;
use crate::local::split::serially;
use crate::payload::witnesses::{most_pairs, spread};
use crate::redistribute::rounds::RoundBatch;

/// Taken before the closure writes there.
pub(super) struct ZipSamples(Vec<Vec<u8>>);

impl ZipSamples {
    /// As many as `witnesses` wants.
    pub fn take(mut positions: Positions<'_, impl Access>, witnesses: &Witnesses<'_>) -> Self {
        let slots = spread(positions.len(), witnesses.per_role());
        ZipSamples(slots.map(|slot| positions.copy(slot).to_vec()).collect())
    }

    pub fn add_to(self, ctx: &Context, witnesses: &mut Witnesses<'_>) {
        let ZipSamples(samples) = self;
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

/// The positions of a batch, numbered by their slots.
pub(super) struct Positions<'a, A> {
    access: &'a mut A,
    shape: &'a [usize],
    batch: &'a RoundBatch,
    saved: Vec<u8>,
}

impl<'a, A: Access> Positions<'a, A> {
    pub fn new(access: &'a mut A, shape: &'a [usize], batch: &'a RoundBatch) -> Self {
        Positions {
            access,
            shape,
            batch,
            saved: Vec::new(),
        }
    }

    fn len(&self) -> usize {
        self.batch.len()
    }

    fn copy(&mut self, slot: usize) -> &[u8] {
        let places = places_of(self.batch.rank(slot), self.shape);
        self.saved.clear();
        self.access.save(
            &Patch {
                places: &places,
                rows: 1,
                len: 1,
                slot,
            },
            &mut self.saved,
        );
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

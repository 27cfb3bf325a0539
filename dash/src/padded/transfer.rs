//! Which points a transfer between two levels of a grid reads, and whether the levels suit it.

use std::array::from_fn;

use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::internal::{Value, can_be_exact, magnitude_bits};
use dash_algorithms::{Element, GlobalRange};
use num_traits::Zero;

use super::Padded;
use crate::Border;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Restrict,
    Prolong,
}

/// A restriction or a prolongation on which all units agree.
pub(super) struct Transfer<T, const N: usize, const K: usize> {
    direction: Direction,
    pub weights: [T; K],
    pub is_halved: [bool; N],
}

impl<T: Element + Zero, const N: usize, const K: usize> Transfer<T, N, K> {
    /// Checks the two levels. Collective.
    #[track_caller]
    pub fn agree(
        direction: Direction,
        ctx: &Context,
        levels: [&Padded<T, N>; 2],
        weights: [T; K],
    ) -> Result<Self> {
        const { assert!(K > 0, "there must be a weight") };
        let [fine, coarse] = levels;
        let is_halved = from_fn(|axis| coarse.shape()[axis] != fine.shape()[axis]);
        let transfer = Self {
            direction,
            weights,
            is_halved,
        };

        let [fine, coarse] = levels.map(|level| level.parts().0);
        let valid = fine
            .check(ctx)
            .and(coarse.check(ctx))
            .and_then(|()| transfer.check(levels))
            .and_then(|()| {
                levels[usize::from(direction == Direction::Prolong)]
                    .expect_corners("a change of level")
            });
        let shown = Value::of(&weights);
        let args = [
            fine.arg("fine array"),
            coarse.arg("coarse array"),
            shown.arg("weights"),
        ];
        let op = if direction == Direction::Restrict {
            "restrict"
        } else {
            "prolong"
        };
        Call::new(op, &args).check_later(ctx, valid)?;
        Ok(transfer)
    }

    /// The fine point that goes with coarse point `j` and the first weight.
    #[inline(always)]
    pub fn first_fine(j: usize) -> isize {
        (2 * j + 1) as isize - (K / 2) as isize
    }

    /// Fine point `i` gets the weights whose numbers have the parity of this, from half of it
    /// downwards.
    #[inline(always)]
    pub fn twice_coarse(i: usize) -> isize {
        (i + K / 2) as isize - 1
    }

    /// The coarse points that go with fine point `i`, each with the number of its weight.
    #[inline(always)]
    pub fn coarse_taps(i: usize) -> impl Iterator<Item = (isize, usize)> {
        let twice = Self::twice_coarse(i);
        (0..K)
            .skip(twice as usize % 2)
            .step_by(2)
            .map(move |k| ((twice - k as isize) / 2, k))
    }

    /// For integers, a weighted sum has at most so many more bits than its largest point.
    pub fn gain_bits(&self) -> u32 {
        let halved = self
            .is_halved
            .iter()
            .filter(|&&is_halved| is_halved)
            .count();
        halved as u32 * (magnitude_bits(&self.weights) + K.next_power_of_two().ilog2())
    }

    fn check(&self, levels: [&Padded<T, N>; 2]) -> Result<()> {
        let mut halved = (0..N).filter(|&axis| self.is_halved[axis]);
        if let Some(flaw) = self
            .misalignment(levels)
            .or_else(|| halved.find_map(|axis| self.flaw(levels, axis)))
        {
            return Err(Error::new(ErrorKind::InvalidArgument, flaw));
        }
        if !can_be_exact::<T>(self.gain_bits()) {
            let message = format!(
                "array {}: the products of the weights overflow. Use smaller ones.",
                levels[0].id()
            );
            return Err(Error::new(ErrorKind::Overflow, message));
        }
        Ok(())
    }

    fn misalignment(&self, [fine, coarse]: [&Padded<T, N>; 2]) -> Option<String> {
        let is_aligned = |axis: usize| {
            let [fine, coarse] = [fine, coarse].map(|level| &level.pattern().axes()[axis]);
            let factor = if self.is_halved[axis] { 2 } else { 1 };
            fine.parts() == coarse.parts()
                && (0..fine.parts())
                    .all(|part| fine.block_of(part).end / factor == coarse.block_of(part).end)
        };
        if (0..N).all(is_aligned) {
            return None;
        }
        let [fine, coarse] = [fine, coarse]
            .map(|it| format!("array {} ({:?}, {})", it.id(), it.shape(), it.pattern()));
        Some(format!(
            "{coarse} is no coarser level of {fine}. Allocate it with `Pattern::coarsened`."
        ))
    }

    /// What is wrong with a halved `axis`.
    fn flaw(&self, [fine, coarse]: [&Padded<T, N>; 2], axis: usize) -> Option<String> {
        let (source, target, width) = match self.direction {
            Direction::Restrict => (fine, coarse, K / 2),
            Direction::Prolong => (coarse, fine, (K + 2) / 4),
        };
        let extent = fine.shape()[axis];
        let is_odd = extent % 2 == 1;
        let is_periodic = [fine, coarse]
            .iter()
            .any(|level| matches!(level.borders()[axis], Border::Periodic));
        let is_open = matches!(source.borders()[axis], Border::None);

        let message = if extent == 1 {
            format!(
                "array {}: axis {axis} has one point, and so no coarser level. Keep it as it is \
                 in array {}.",
                fine.id(),
                coarse.id()
            )
        } else if source.widths()[axis] < width {
            format!(
                "array {} has the widths {:?}, but {K} weights need {width} ghosts.",
                source.id(),
                source.widths()
            )
        } else if is_odd && is_periodic {
            format!(
                "array {}: axis {axis} is periodic with {extent} points, and an odd period has no \
                 coarser level. Stop coarsening there, or choose an even extent.",
                fine.id()
            )
        } else if is_odd && K.is_multiple_of(2) && self.direction == Direction::Restrict {
            format!(
                "array {}: {K} weights join cells in pairs, but axis {axis} has {extent}, so the \
                 last would be lost. Stop coarsening there, or choose an even extent.",
                fine.id()
            )
        } else if is_open && self.reads_beyond(source.shape()[axis], target.shape()[axis]) {
            format!(
                "array {}: on axis {axis} the {K} weights cross a `Border::None`. Choose another \
                 border, such as `Border::Mirror`, or `Border::Fixed` for zeros.",
                source.id()
            )
        } else {
            return None;
        };
        Some(message)
    }

    /// Whether a weight other than zero falls outside the source, on a halved axis with these
    /// extents.
    fn reads_beyond(&self, source_len: usize, target_len: usize) -> bool {
        let is_beyond =
            |(index, k): (isize, usize)| index as usize >= source_len && !self.weights[k].is_zero();
        let mut near_the_ends =
            (0..target_len.min(K)).chain(target_len.saturating_sub(K)..target_len);
        near_the_ends.any(|point| match self.direction {
            Direction::Restrict => (Self::first_fine(point)..).zip(0..K).any(is_beyond),
            Direction::Prolong => Self::coarse_taps(point).any(is_beyond),
        })
    }
}

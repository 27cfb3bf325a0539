//! Which points a transfer between two levels of a grid reads, and whether the levels suit it.

use std::array::from_fn;

use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::internal::{Value, can_be_exact, magnitude_bits};
use dash_algorithms::{Element, GlobalRange};
use num_traits::Zero;

use super::Padded;
use crate::pattern::coarse_below;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Restrict,
    Prolong,
}

/// A restriction or a prolongation on which all units agree.
pub(super) struct Transfer<T, const N: usize, const K: usize> {
    direction: Direction,
    pub weights: [T; K],
    /// What the result is multiplied by.
    pub factor: Option<T>,
    /// The fine points for each coarse one.
    pub ratios: [usize; N],
}

/// Only a ratio of 2 may leave a point over.
fn ratio_of(fine: usize, coarse: usize) -> usize {
    if fine == coarse {
        1
    } else if fine / 2 > coarse && coarse > 0 && fine.is_multiple_of(coarse) {
        fine / coarse
    } else {
        2
    }
}

impl<T: Element + Zero, const N: usize, const K: usize> Transfer<T, N, K> {
    /// Checks the two levels. Collective.
    #[track_caller]
    pub fn agree(
        direction: Direction,
        ctx: &Context,
        levels: [&Padded<T, N>; 2],
        weights: [T; K],
        factor: Option<T>,
    ) -> Result<Self> {
        const { assert!(K > 0, "there must be a weight") };
        let [fine, coarse] = levels;
        let ratios = from_fn(|axis| ratio_of(fine.shape()[axis], coarse.shape()[axis]));
        let transfer = Self {
            direction,
            weights,
            factor,
            ratios,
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
        let shown_factor = factor.unwrap_or(T::zero());
        let shown_factor = Value::of(&shown_factor);
        let args = [
            fine.arg("fine array"),
            coarse.arg("coarse array"),
            shown.arg("weights"),
            shown_factor.arg("factor"),
        ];
        let op = if direction == Direction::Restrict {
            "restrict"
        } else {
            "prolong"
        };
        let args = &args[..3 + usize::from(factor.is_some())];
        Call::new(op, args).check_later(ctx, valid)?;
        Ok(transfer)
    }

    /// The fine point that goes with coarse point `j` and the first weight.
    #[inline(always)]
    pub fn first_fine(j: usize, ratio: usize) -> isize {
        (ratio * j + ratio / 2) as isize - (K / 2) as isize
    }

    /// At a ratio of 2, fine point `i` gets the weights whose numbers have the parity of this, from half of it
    /// downwards.
    #[inline(always)]
    pub fn twice_coarse(i: usize) -> isize {
        (i + K / 2) as isize - 1
    }

    /// The coarse points that go with fine point `i`, each with the number of its weight.
    #[inline(always)]
    pub fn coarse_taps(i: usize, ratio: usize) -> impl Iterator<Item = (isize, usize)> {
        let distance = i as isize - Self::first_fine(0, ratio);
        let first = distance.rem_euclid(ratio as isize) as usize;
        (first..K)
            .step_by(ratio)
            .map(move |k| ((distance - k as isize) / ratio as isize, k))
    }

    /// For integers, a weighted sum has at most so many more bits than its largest point.
    pub fn gain_bits(&self) -> u32 {
        let coarsened = self.ratios.iter().filter(|&&ratio| ratio > 1).count();
        let of_axis = magnitude_bits(&self.weights) + K.next_power_of_two().ilog2();
        coarsened as u32 * of_axis + self.factor.map_or(0, |factor| magnitude_bits(&[factor]))
    }

    fn check(&self, levels: [&Padded<T, N>; 2]) -> Result<()> {
        let mut coarsened = (0..N).filter(|&axis| self.ratios[axis] > 1);
        if let Some(flaw) = self
            .misalignment(levels)
            .or_else(|| coarsened.find_map(|axis| self.flaw(levels, axis)))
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
            let end = |part| coarse_below(fine.block_of(part).end, self.ratios[axis]);
            fine.parts() == coarse.parts()
                && (0..fine.parts()).all(|part| end(part) == coarse.block_of(part).end)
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

    /// What is wrong with a coarsened `axis`.
    fn flaw(&self, [fine, coarse]: [&Padded<T, N>; 2], axis: usize) -> Option<String> {
        let ratio = self.ratios[axis];
        let (source, target, width) = match self.direction {
            Direction::Restrict => (fine, coarse, K / 2),
            Direction::Prolong => (coarse, fine, (K / 2).div_ceil(ratio)),
        };
        let extent = fine.shape()[axis];
        let is_odd = ratio == 2 && extent % 2 == 1;
        let is_periodic = [fine, coarse]
            .iter()
            .any(|level| level.borders()[axis].is_periodic());
        let open_faces = source.borders()[axis].open_faces();
        let lens = [source, target].map(|level| level.shape()[axis]);

        let message = if extent == 1 {
            format!(
                "array {}: axis {axis} has one point, and so no coarser level. Keep it as it is \
                 in array {}.",
                fine.id(),
                coarse.id()
            )
        } else if source.sides()[axis].iter().any(|&side| side < width) {
            format!(
                "array {} has the widths {}, but {K} weights need {width} ghosts.",
                source.id(),
                source.margins.padding.widths_in_words()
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
        } else if self.reads_beyond(open_faces, lens, ratio) {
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

    /// Whether a weight other than zero crosses an open face of the source, on a coarsened axis
    /// with these extents.
    fn reads_beyond(
        &self,
        open_faces: [bool; 2],
        [source_len, target_len]: [usize; 2],
        ratio: usize,
    ) -> bool {
        let is_beyond = |(index, k): (isize, usize)| {
            index as usize >= source_len
                && open_faces[usize::from(index >= 0)]
                && !self.weights[k].is_zero()
        };
        let mut near_the_ends =
            (0..target_len.min(K)).chain(target_len.saturating_sub(K)..target_len);
        near_the_ends.any(|point| match self.direction {
            Direction::Restrict => (Self::first_fine(point, ratio)..).zip(0..K).any(is_beyond),
            Direction::Prolong => Self::coarse_taps(point, ratio).any(is_beyond),
        })
    }
}

//! A zip's witnesses: copies of what its closure finds at some positions, taken before it writes there.

use dart::{Context, Role, Witnesses};

use super::access::Access;
use crate::local::split::serially;
use crate::payload::witnesses::{most_pairs, spread};

pub(super) struct Samples(Vec<Vec<u8>>);

impl Samples {
    /// As many as `witnesses` wants of a unit with this `shape`.
    pub fn take(access: &mut impl Access, shape: &[usize], witnesses: &Witnesses<'_>) -> Self {
        if !witnesses.are_wanted() || shape.is_empty() {
            return Samples(Vec::new());
        }
        let mut places = vec![0; shape.len()];
        let save = |mut rank: usize| {
            for (place, len) in places.iter_mut().zip(shape).rev() {
                *place = rank % len;
                rank /= len;
            }
            let mut saved = Vec::new();
            access.save(&places, &mut saved);
            saved
        };
        Samples(spread(shape.iter().product(), witnesses.per_role()).map(save).collect())
    }

    pub fn add_to(self, ctx: &Context, witnesses: &mut Witnesses<'_>) {
        let Samples(samples) = self;
        if samples.is_empty() {
            return;
        }
        // Positions only serve to spread the witnesses that are kept, so any that rise with the unit will do.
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

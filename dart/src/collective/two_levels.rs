//! All-to-alls of short parts in a large team.
//!
//! The units stand in rows of about sqrt(P). A part first goes along its sender's column to its
//! receiver's row, in a bundle with the others for that row, and then along the row. So a unit has
//! 2 sqrt(P) partners, and its messages are sqrt(P) times as long.

use std::collections::BTreeMap;

use bytemuck::{bytes_of, pod_read_unaligned};

use super::call::Call;
use super::delivery::Parts;
use crate::base::error::Result;
use crate::collective::stream::context::Context;
use crate::transport::wire::codec::damaged;

/// A smaller team sends every part straight to its receiver.
const MOST_ON_ONE_LEVEL: usize = 64;
/// A longer message takes more time for its bytes than for being a message, so sending it twice
/// would not pay.
const LONG_PART_BYTES: usize = 16 << 10;

/// The sender, the receiver and the length of a part in a bundle.
type PartLabel = [u64; 3];

/// Whether parts of about this size go through two levels.
pub fn takes_two_levels(units: usize, part_bytes: usize) -> bool {
    units > MOST_ON_ONE_LEVEL && part_bytes < LONG_PART_BYTES
}

fn parts_in(mut bundle: &[u8]) -> impl Iterator<Item = (PartLabel, &[u8])> {
    std::iter::from_fn(move || {
        let label: PartLabel = pod_read_unaligned(bundle.split_off(..size_of::<PartLabel>())?);
        Some((label, bundle.split_off(..label[2] as usize)?))
    })
}

impl Call<'_> {
    /// Whether `parts`, whose lengths other units do not know, go through two levels. Collective if
    /// the team is large.
    pub(super) fn chooses_two_levels<'p>(
        &self,
        ctx: &Context,
        valid: &Result<()>,
        parts: impl Iterator<Item = (usize, &'p [u8])>,
    ) -> Result<bool> {
        let units = ctx.team().size();
        if !takes_two_levels(units, 0) {
            return Ok(false);
        }
        let own = parts.fold([0, 0], |[count, bytes], (_, part)| {
            [count + 1, bytes + part.len()]
        });
        let [count, bytes] = self.reduce(ctx, valid.clone().map(|()| own), |a, b| {
            [a[0] + b[0], a[1] + b[1]]
        })?;
        Ok(count / units > 2 * units.isqrt() && takes_two_levels(units, bytes / count))
    }

    /// Collective. `receive` gets the parts for this unit with their senders, in unit order.
    pub(super) fn ship_by_two_levels<'p, R>(
        &self,
        ctx: &Context,
        parts: impl Iterator<Item = (usize, &'p [u8])>,
        receive: impl FnOnce(&[(usize, &[u8])]) -> R,
    ) -> Result<R> {
        let me = ctx.team().unit();
        let units = ctx.team().size();
        let width = units.isqrt().next_power_of_two();
        let relay_for = |to: usize| {
            let first = to / width * width;
            first + me % width % width.min(units - first)
        };
        let own =
            parts.map(|(to, bytes)| ([me, to, bytes.len()].map(|number| number as u64), bytes));
        let passing = self.ship_bundles(ctx, own, relay_for)?;
        let arrived = self.ship_bundles(
            ctx,
            passing.iter().flat_map(|bundle| parts_in(bundle)),
            |to| to,
        )?;
        drop(passing);

        let mut parts = Vec::new();
        for (label, bytes) in arrived.iter().flat_map(|bundle| parts_in(bundle)) {
            if label[0] as usize >= units {
                return Err(damaged());
            }
            parts.push((label[0] as usize, bytes));
        }
        parts.sort_by_key(|(from, _)| *from);
        Ok(receive(&parts))
    }

    fn ship_bundles<'p>(
        &self,
        ctx: &Context,
        parts: impl Iterator<Item = (PartLabel, &'p [u8])>,
        next_unit: impl Fn(usize) -> usize,
    ) -> Result<Vec<Vec<u8>>> {
        let mut bundles = BTreeMap::<usize, Vec<u8>>::new();
        for (label, bytes) in parts {
            let bundle = bundles.entry(next_unit(label[1] as usize)).or_default();
            bundle.extend_from_slice(bytes_of(&label));
            bundle.extend_from_slice(bytes);
        }
        let bundles = Parts::Addressed(bundles.iter().map(|(&unit, bundle)| (unit, &bundle[..])));
        let arrived = self.ship(ctx, Ok(()), bundles, |delivery| delivery.into_vectors())?;
        Ok(arrived.into_iter().map(|(_, bundle)| bundle).collect())
    }
}

/// Copies `parts` end to end into `room`, which has just that size.
pub(super) fn lay_end_to_end(parts: &[(usize, &[u8])], mut room: &mut [u8]) {
    for (_, part) in parts {
        let place = room
            .split_off_mut(..part.len())
            .expect("the parts were measured");
        place.copy_from_slice(part);
    }
}

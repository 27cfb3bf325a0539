//! One order of work items for all units, whatever order each was given them in.
//!
//! Items are known by their `Debug` text, which far more types have than `Hash`, floats among them.

use std::fmt::{self, Debug, Write};
use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;

use crate::base::error::{Error, Result, error};
use crate::collective::call::Call;
use crate::collective::stream::context::Context;

/// The most characters of an item that an error shows.
const SHOWN: usize = 200;

struct TextHasher<H>(H);

impl<H: Hasher> Write for TextHasher<H> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}

/// A hash of the items in their order, which is never 0.
pub(super) fn hash_of(items: &[impl Debug]) -> u64 {
    let mut hasher = TextHasher(FixedState::default().build_hasher());
    for item in items {
        // An item that cannot be printed whole is known by as much as it has printed.
        let _ = write!(hasher, "{item:?}");
        hasher.0.write_u8(0xff);
    }
    hasher.0.finish().max(1)
}

/// The items' indices, in the order of their hashes. Collective, for lists of one length.
///
/// Fails on all units unless all have the same items.
#[cold]
pub(super) fn agree_on_order(
    ctx: &Context,
    call: &Call<'_>,
    items: &[impl Debug],
) -> Result<Vec<usize>> {
    let hashes: Vec<u64> = items.chunks(1).map(hash_of).collect();
    let mut sorted: Vec<usize> = (0..items.len()).collect();
    sorted.sort_by_key(|&index| hashes[index]);

    let mut of_first_unit: Vec<u64> = sorted.iter().map(|&index| hashes[index]).collect();
    ctx.broadcast_slice(0, &mut of_first_unit)?;
    let mut unmatched = of_first_unit.into_iter().peekable();
    let surplus = sorted.iter().find(|&&index| {
        while unmatched.next_if(|&hash| hash < hashes[index]).is_some() {}
        unmatched.next_if_eq(&hashes[index]).is_none()
    });
    call.check(
        ctx,
        surplus.map_or(Ok(()), |&index| Err(other_items(ctx, &items[index]))),
    )?;
    Ok(sorted)
}

fn other_items(ctx: &Context, item: &impl Debug) -> Error {
    let text: String = format!("{item:?}").chars().take(SHOWN).collect();
    error!(
        Mismatch,
        "units pass different items: unit {} has {text}, which unit 0 lacks or has less often. \
         Every unit must pass the same items, in any order. For data that differs by unit, pass \
         indices and look it up in the closure.",
        ctx.team().unit()
    )
}

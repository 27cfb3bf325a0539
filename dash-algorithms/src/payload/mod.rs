//! Values that ride along with a collective's header.

pub(crate) mod witnesses;

use bytemuck::{Pod, Zeroable, bytes_of, pod_collect_to_vec};
use dart::internal::CallExt;
use dart::{Call, Context, Result};

use crate::local::total::{Combine, combine_last_two};

/// Above this many bytes a value is kept off the stack, and out of vector lanes.
const LARGE: usize = 64;

pub(crate) const fn is_large<T>() -> bool {
    size_of::<T>() > LARGE
}

/// Combines the units' values in unit order. Each brings one or none, and all get one or none.
/// Collective.
pub(crate) fn across_units<T: Pod>(
    ctx: &Context,
    call: &Call<'_>,
    local: Result<Vec<T>>,
    op: Combine<'_, T>,
) -> Result<Vec<T>> {
    if const { !is_large::<T>() } {
        return by_value(ctx, call, local, op);
    }
    // Witnesses can only follow a value of a known size, so a unit that has none sends zeros. The
    // last byte tells.
    let to_bytes = |values: Vec<T>| match values.first() {
        Some(value) => [bytes_of(value), &[1]].concat(),
        None => vec![0; size_of::<T>() + 1],
    };
    let from_bytes = |bytes: &[u8]| match bytes {
        [value @ .., 1] => pod_collect_to_vec(value),
        _ => Vec::new(),
    };
    let total = call.reduce_vec(ctx, local.map(to_bytes), |lower, upper| {
        let mut values = from_bytes(&lower);
        values.append(&mut from_bytes(&upper));
        combine_last_two(&mut values, op);
        to_bytes(values)
    })?;
    Ok(from_bytes(&total))
}

/// An `Option<T>` as plain data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Maybe<T> {
    is_present: u8,
    value: T,
}

/// The path for small values. It allocates nothing, as an allocation would show in the time of a
/// short range.
fn by_value<T: Pod>(
    ctx: &Context,
    call: &Call<'_>,
    local: Result<Vec<T>>,
    op: Combine<'_, T>,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let local = local.map(|local| {
        values = local;
        values.pop().map_or(Maybe::zeroed(), |value| Maybe {
            is_present: 1,
            value,
        })
    });
    let total = call.reduce(ctx, local, |lower, upper| {
        match (lower.is_present, upper.is_present) {
            (0, _) => upper,
            (_, 0) => lower,
            _ => {
                let mut value = lower.value;
                op(&mut value, &{ upper.value });
                Maybe {
                    is_present: 1,
                    value,
                }
            }
        }
    })?;
    values.extend((total.is_present != 0).then_some(total.value));
    Ok(values)
}

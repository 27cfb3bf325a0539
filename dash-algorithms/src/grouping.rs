//! Combining the elements of equal keys. The results stay where they are found,
//! until `dash` has allocated an array of the right length for them.

use bytemuck::{Pod, Zeroable};
use dart::internal::{CallExt, ScanExt};
use dart::{Call, Context, Result};

use crate::buffer::zeroed;
use crate::layout::Layout;
use crate::local::split::serially;
use crate::ordered::Ordered;
use crate::range::{Descriptor, Element, Private};
use crate::redistribute::redistribute;
use crate::sort::stable::sort_stretches;
use crate::stretches::Stretches;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Entry<K, V> {
    key: K,
    value: V,
}

/// What some consecutive units know of the last group among their entries.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Tail<K, W> {
    /// 0, 1, or 2 for more.
    groups: u8,
    key: K,
    total: W,
}

/// A sort tells -0 from 0, but they are one key.
fn group_of<K: Ordered>(key: K) -> K::Key {
    key.key().merge_zeros(Private)
}

fn is_same<K: Ordered>(a: K, b: K) -> bool {
    group_of(a) == group_of(b)
}

/// This unit's share of the distinct `keys` in rising order, each with its count. Collective.
pub fn counted<K: Element + Ordered>(
    ctx: &Context,
    call: &Call<'_>,
    keys: (Descriptor<'_>, &[K]),
) -> Result<(Vec<K>, Vec<usize>)> {
    let valid = keys.0.check(ctx);
    groups(ctx, call, valid, keys, |_, _| Ok(()), |()| 1, &|a, b| a + b)
}

/// As [`counted`], with `op` over each key's values in the order of their positions.
pub fn reduced_by_key<K: Element + Ordered, V: Element>(
    ctx: &Context,
    call: &Call<'_>,
    keys: (Descriptor<'_>, &[K]),
    (values, storage): (Descriptor<'_>, &[V]),
    op: &(dyn Fn(V, V) -> V + Sync),
) -> Result<(Vec<K>, Vec<V>)> {
    let valid = keys.0.check_with(ctx, &values);
    let fetch =
        |to: &dyn Layout, own: &mut [V]| redistribute(ctx, call, values.layout, storage, to, own);
    groups(ctx, call, valid, keys, fetch, |value| value, op)
}

/// Sorts the keys with the values that `fetch_values` lays beside them, and folds each run.
fn groups<K: Element + Ordered, V: Element, W: Element>(
    ctx: &Context,
    call: &Call<'_>,
    valid: Result<()>,
    (keys, key_storage): (Descriptor<'_>, &[K]),
    fetch_values: impl FnOnce(&dyn Layout, &mut [V]) -> Result<()>,
    lift: fn(V) -> W,
    op: &(dyn Fn(W, W) -> W + Sync),
) -> Result<(Vec<K>, Vec<W>)> {
    let team = ctx.team();
    let blocked = Stretches::blocked(keys.layout.len(), team.size(), team.unit());
    let len = blocked.local_len();
    let buffers = valid.and_then(|()| {
        Ok((
            zeroed(len, keys.id)?,
            zeroed(len, keys.id)?,
            zeroed(len, keys.id)?,
        ))
    });
    let (mut own_keys, mut own_values, mut entries): (Vec<K>, Vec<V>, Vec<Entry<K, V>>) =
        call.agree(ctx, buffers)?;
    redistribute(ctx, call, keys.layout, key_storage, &blocked, &mut own_keys)?;
    fetch_values(&blocked, &mut own_values)?;
    for ((entry, key), value) in entries.iter_mut().zip(own_keys).zip(own_values) {
        // Keys of built-in types show 0, whichever zero comes first.
        let key = key.merge_zeros(Private);
        *entry = Entry { key, value };
    }
    let sorted = Descriptor {
        layout: &blocked,
        ..keys
    };
    sort_stretches("grouping", ctx, (sorted, &mut entries), |entry| {
        group_of(entry.key)
    })?;

    let (mut keys, mut totals): (Vec<K>, Vec<W>) = serially(ctx, || {
        let groups = entries.chunk_by(|a, b| is_same(a.key, b.key));
        let total_of =
            |group: &[Entry<K, V>]| group.iter().map(|entry| lift(entry.value)).reduce(op);
        groups
            .filter_map(|group| Some((group[0].key, total_of(group)?)))
            .unzip()
    });
    drop(entries);
    join_across_units(ctx, call, &mut keys, &mut totals, op)?;
    Ok((keys, totals))
}

/// A group may span many units. Each unit passes its last one on, and the unit on which the next
/// begins keeps it.
fn join_across_units<K: Element + Ordered, W: Element>(
    ctx: &Context,
    call: &Call<'_>,
    keys: &mut Vec<K>,
    totals: &mut Vec<W>,
    op: &(dyn Fn(W, W) -> W + Sync),
) -> Result<()> {
    let own = match keys.last().zip(totals.last()) {
        Some((&key, &total)) => Tail {
            groups: keys.len().min(2) as u8,
            key,
            total,
        },
        None => Tail::zeroed(),
    };
    let join = |lower: Tail<K, W>, upper: Tail<K, W>| match (lower.groups, upper.groups) {
        (_, 0) => lower,
        (0, _) => upper,
        (_, 1) if is_same(lower.key, upper.key) => Tail {
            total: op(lower.total, upper.total),
            ..lower
        },
        _ => Tail { groups: 2, ..upper },
    };
    let below = call
        .scan(ctx, Ok(own), join)?
        .below
        .filter(|below| below.groups > 0);
    match below {
        Some(below) if keys.first().is_some_and(|&first| is_same(below.key, first)) => {
            keys[0] = below.key;
            totals[0] = serially(ctx, || op(below.total, totals[0]));
        }
        Some(below) => {
            keys.insert(0, below.key);
            totals.insert(0, below.total);
        }
        None => (),
    }
    if ctx.team().unit() + 1 < ctx.team().size() {
        keys.pop();
        totals.pop();
    }
    Ok(())
}

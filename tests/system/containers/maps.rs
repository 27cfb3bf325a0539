//! The hash map, against a serial one that takes each unit's batch in turn.

use std::collections::BTreeMap;

use dash::{Context, ErrorKind, HashMap, Result};

use crate::harness::Case;
use crate::support::seeded::for_seeds;
use crate::support::{fails_everywhere, on_threads};

pub const CASES: &[Case] = &[
    case!(random_batches, units = [1, 2, 3, 4]),
    case!(grows_evenly_and_serves_many_threads, units = [1, 4]),
    case!(different_maps_are_refused, units = [2]),
    case!(equal_floats_are_one_key, units = [1, 3]),
    case!(an_emptied_map_keeps_the_rest, units = [2]),
];

/// Composition of the functions `x -> a x + b`: associative, but not commutative.
fn compose([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn random_batches(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    for_seeds(ctx, 4, |random| {
        let mut map = HashMap::<String, [u32; 2]>::new(ctx.team(), "map")?;
        let mut serial = BTreeMap::new();
        for _ in 0..12 {
            // The empty key, and keys whose lengths take one, two and three bytes to write.
            let key = |n: usize| "é".repeat(if n < 39 { 3 * n } else { 9000 });
            let mut batch = |_| -> Vec<_> {
                (0..random.usize(..3) * 15)
                    .map(|_| {
                        (
                            key(random.usize(..40)),
                            [random.u32(..) | 1, random.u32(..)],
                        )
                    })
                    .collect()
            };
            let batches: Vec<_> = (0..units).map(&mut batch).collect();
            let (mine, keys) = (
                batches[me].iter().cloned(),
                batches[me].iter().map(|(key, _)| key),
            );
            match random.u8(..4) {
                0 => {
                    map.insert(ctx, mine)?;
                    serial.extend(batches.concat());
                }
                1 => {
                    let mut remove =
                        |batch: &Vec<_>| batch.iter().map(|(key, _)| serial.remove(key)).collect();
                    let removed: Vec<Vec<_>> = batches.iter().map(&mut remove).collect();
                    assert_eq!(map.remove(ctx, keys.clone())?, removed[me]);
                }
                _ => {
                    map.insert_or_combine(ctx, mine, compose)?;
                    for (key, value) in batches.concat() {
                        serial
                            .entry(key)
                            .and_modify(|old| *old = compose(*old, value))
                            .or_insert(value);
                    }
                }
            }
            assert!(
                map.get(ctx, keys.clone())?
                    .into_iter()
                    .eq(keys.map(|key| serial.get(key).copied()))
            );
            assert_eq!(
                (map.len(ctx)?, map.is_empty(ctx)?),
                (serial.len(), serial.is_empty())
            );
            assert!(
                map.local()
                    .all(|(key, value)| serial[key] == *value && map.owner(key) == me)
            );
        }
        Ok(())
    })
}

fn grows_evenly_and_serves_many_threads(ctx: &Context) -> Result<()> {
    const KEYS: u64 = 40_000;
    let team = ctx.team();
    let mut map = HashMap::<u64, u64>::new(team, "map")?;
    // One unit brings them all, and they differ only in their high bits.
    map.insert(
        ctx,
        (0..if team.unit() == 0 { KEYS } else { 0 }).map(|i| (i << 40, i)),
    )?;
    assert!(
        map.local().len().abs_diff(KEYS as usize / team.size()) < 1000,
        "{map:?}"
    );
    map.local_mut().for_each(|(_, value)| *value += 1);

    on_threads(4, |t| {
        let wanted = (t as u64 + team.unit() as u64..KEYS + 100).step_by(7);
        let found = map.get(
            &team.context(("reader", t))?,
            wanted.clone().map(|i| i << 40),
        )?;
        assert!(
            found
                .into_iter()
                .eq(wanted.map(|i| (i < KEYS).then_some(i + 1)))
        );
        Ok(())
    })?;
    Ok(())
}

fn different_maps_are_refused(ctx: &Context) -> Result<()> {
    let (team, unit) = (ctx.team(), ctx.team().unit());
    let mut maps = [
        HashMap::<u32, u32>::new(team, "left")?,
        HashMap::new(team, "right")?,
    ];
    fails_everywhere(
        ctx,
        maps[unit].insert(ctx, [(1, 2)]),
        ErrorKind::Mismatch,
        &["left", "right"],
    )?;
    assert_eq!(maps[0].len(ctx)? + maps[1].len(ctx)?, 0);

    let made = if unit == 0 {
        HashMap::<u32, u8>::new(team, "m").err()
    } else {
        HashMap::<String, u8>::new(team, "m").err()
    };
    fails_everywhere(
        ctx,
        made.map_or(Ok(()), Err),
        ErrorKind::Mismatch,
        &["u32", "String"],
    )
}

fn equal_floats_are_one_key(ctx: &Context) -> Result<()> {
    /// `keys` are all equal, and `other` is not.
    fn check<K: dash::Key + Copy>(ctx: &Context, keys: [K; 2], other: K) -> Result<()> {
        let mut map = HashMap::<K, usize>::new(ctx.team(), "map")?;
        map.insert(ctx, [(keys[1], 100)])?;
        map.insert_or_combine(ctx, keys.map(|key| (key, 1)), |a, b| a + b)?;
        map.mailbox(
            ctx,
            |old, ()| old.unwrap_or(0) + 1,
            |mail| keys.iter().try_for_each(|key| mail.send(key, ())),
        )?;
        let count = Some(100 + 4 * ctx.team().size());
        let asked = [keys[0], keys[1], other];
        assert_eq!(map.len(ctx)?, 1);
        assert_eq!(map.owner(keys[0]), map.owner(keys[1]));
        assert_eq!(map.get(ctx, asked)?, [count, count, None]);
        assert_eq!(
            map.snapshot(ctx, "snapshot")?.gather(asked)?,
            [count, count, None]
        );
        map.remove(ctx, [keys[1]])?;
        assert!(map.is_empty(ctx)?);
        Ok(())
    }
    check(ctx, [[0.0, 1.0], [-0.0, 1.0]], [0.0f64, -1.0])?;
    check(
        ctx,
        [[[1.0, f32::NAN]], [[1.0, -f32::NAN]]],
        [[1.0, f32::INFINITY]],
    )?;
    check(
        ctx,
        [0.0, -0.0].map(|zero: f64| [dash::Complex::new(1.0, zero)]),
        [dash::Complex::ZERO],
    )?;
    check(
        ctx,
        [[dash::f16::ZERO], [dash::f16::NEG_ZERO]],
        [dash::f16::ONE],
    )?;
    // An integer with the bits of -0 is left alone.
    check(ctx, [[1u64 << 63]; 2], [0])
}

/// The table shrinks on the way.
fn an_emptied_map_keeps_the_rest(ctx: &Context) -> Result<()> {
    let mut map = HashMap::<u32, u32>::new(ctx.team(), "map")?;
    map.insert(ctx, (0..2000).map(|key| (key, key)))?;
    map.remove(ctx, 50..2000)?;
    assert_eq!(
        map.get(ctx, 0..60)?,
        Vec::from_iter((0..60).map(|key| (key < 50).then_some(key)))
    );
    Ok(())
}

//! The two collectives of the search for splitters, on short lists in which numbers travel seven
//! bits a byte.
//!
//! A small team makes each in one header exchange, which has the fewest hops. In a large one that
//! would send the lists log2 P times, and a node's leader would hand them to all its units. There
//! they are relayed in steps that double the distance (Bruck's scheme), and each unit sends them once.

use dart::internal::{CallExt, PostExt};
use dart::{Call, Context, Result};

pub(super) const SMALL_TEAM: usize = 16;
const MORE: u8 = 0x80;

pub(super) fn push_number(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= usize::from(MORE) {
        bytes.push(number as u8 | MORE);
        number >>= 7;
    }
    bytes.push(number as u8);
}

pub(super) fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let digits = bytes.split_off(..=bytes.iter().position(|&digit| digit < MORE)?)?;
    Some(
        digits
            .iter()
            .rfold(0, |number, &digit| number << 7 | usize::from(digit & !MORE)),
    )
}

pub(super) fn encode<'a>(numbers: impl IntoIterator<Item = &'a usize>) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers
        .into_iter()
        .for_each(|&number| push_number(&mut bytes, number));
    bytes
}

pub(super) fn decode(mut bytes: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || take_number(&mut bytes))
}

/// Some units' bytes, each with its unit. Units without any are left out.
type Parts = Vec<(usize, Vec<u8>)>;

fn join<'a>(parts: impl IntoIterator<Item = &'a (usize, Vec<u8>)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (unit, part) in parts {
        push_number(&mut bytes, *unit);
        push_number(&mut bytes, part.len());
        bytes.extend_from_slice(part);
    }
    bytes
}

fn parts_in(mut bytes: &[u8]) -> impl Iterator<Item = (usize, Vec<u8>)> {
    std::iter::from_fn(move || {
        let unit = take_number(&mut bytes)?;
        let len = take_number(&mut bytes)?;
        Some((unit, bytes.split_off(..len)?.to_vec()))
    })
}

fn distances(units: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..units.next_power_of_two().ilog2()).map(|step| 1 << step)
}

/// Sends `bytes` to the unit `distance` further round the team, and returns those of the unit as
/// far back.
fn pass(ctx: &Context, call: &Call<'_>, distance: usize, bytes: &[u8]) -> Result<Vec<u8>> {
    let me = ctx.team().unit();
    let units = ctx.team().size();
    call.post(ctx, &[((me + distance) % units, bytes)])?
        .receive((me + units - distance) % units)
}

/// Every unit's bytes, in unit order. Collective.
pub(super) fn all_gather(ctx: &Context, call: &Call<'_>, own: Vec<u8>) -> Result<Parts> {
    let me = ctx.team().unit();
    let units = ctx.team().size();
    let mut known = Parts::from_iter((!own.is_empty()).then_some((me, own)));
    if units <= SMALL_TEAM {
        let all = call.reduce_vec(ctx, Ok(join(&known)), |lower, upper| {
            [lower, upper].concat()
        })?;
        return Ok(parts_in(&all).collect());
    }
    // Before each step a unit knows the bytes of `distance` units from itself on, round the team.
    for distance in distances(units) {
        let is_needed = |(unit, _): &&(usize, _)| (unit + units - me) % units < units - distance;
        let arrived = pass(
            ctx,
            call,
            units - distance,
            &join(known.iter().filter(is_needed)),
        )?;
        known.extend(parts_in(&arrived));
    }
    known.sort_by_key(|(unit, _)| *unit);
    Ok(known)
}

/// The sums over the units of lists that have one length. An error on any unit is returned on all.
/// Collective.
pub(super) fn all_sum(
    ctx: &Context,
    call: &Call<'_>,
    own: Result<Vec<usize>>,
) -> Result<Vec<usize>> {
    let me = ctx.team().unit();
    let units = ctx.team().size();
    if units <= SMALL_TEAM {
        let add = |a: Vec<u8>, b: Vec<u8>| {
            encode(&Vec::from_iter(
                decode(&a).zip(decode(&b)).map(|(a, b)| a + b),
            ))
        };
        let sums = call.reduce_vec(ctx, own.map(|own| encode(&own)), add)?;
        return Ok(decode(&sums).collect());
    }
    // The reverse of `all_gather` leaves each unit with the sums of its own share of the list.
    let mut sums = call.agree(ctx, own)?;
    let len = sums.len();
    let start_of = |unit: usize| unit * len / units;
    sums.rotate_left(start_of(me));
    for distance in distances(units).rev() {
        let given = sums.split_off(start_of(me + distance) - start_of(me));
        let arrived = pass(ctx, call, distance, &encode(&given))?;
        for (sum, term) in sums.iter_mut().zip(decode(&arrived)) {
            *sum += term;
        }
    }
    let shares = all_gather(ctx, call, encode(&sums))?;
    Ok(shares.iter().flat_map(|(_, bytes)| decode(bytes)).collect())
}

#[cfg(test)]
#[test]
fn everything_reaches_every_unit() {
    for units in [1, 2, 7, 17, 22] {
        let each_unit = |ctx: &Context| {
            let call = Call::new("test", &[]);
            let me = ctx.team().unit();
            let expected = (0..units)
                .filter(|unit| unit % 3 > 0)
                .map(|unit| (unit, vec![7; unit % 3]));
            assert!(
                all_gather(ctx, &call, vec![7; me % 3])?
                    .into_iter()
                    .eq(expected)
            );
            for len in [0, 5, 100] {
                let sums = all_sum(
                    ctx,
                    &call,
                    Ok((0..len).map(|n| n * ((me + 1) << 40)).collect()),
                )?;
                assert!(
                    sums.into_iter()
                        .eq((0..len).map(|n| n * ((units * (units + 1)) << 39)))
                );
            }
            Ok(())
        };
        dart::run_in_process(units, each_unit).unwrap();
    }
}

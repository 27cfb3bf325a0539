//! Collectives on many tiny lists, for the sort's search for splitters. A message for each pair of
//! units would be mostly overhead. So each takes ceil(log2 P) messages from a unit, in steps that
//! double the distance (Bruck's scheme), and numbers travel seven bits a byte.

use dart::internal::PostExt;
use dart::{Call, Context, Result};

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

fn encode<'a>(numbers: impl IntoIterator<Item = &'a usize>) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers
        .into_iter()
        .for_each(|&number| push_number(&mut bytes, number));
    bytes
}

fn decode(mut bytes: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || take_number(&mut bytes))
}

fn join<'a>(parts: impl IntoIterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        push_number(&mut bytes, part.len());
        bytes.extend_from_slice(part);
    }
    bytes
}

fn parts(mut bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let len = take_number(&mut bytes)?;
        bytes.split_off(..len).map(<[u8]>::to_vec)
    })
}

fn distances(units: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..units.next_power_of_two().ilog2()).map(|step| 1 << step)
}

/// Sends `bytes` to the unit `distance` further round the team, and returns those of the unit as
/// far back.
fn pass(ctx: &Context, distance: usize, bytes: &[u8]) -> Result<Vec<u8>> {
    let me = ctx.team().unit();
    let units = ctx.team().size();
    Call::new("sort", &[])
        .post(ctx, &[((me + distance) % units, bytes)])?
        .receive((me + units - distance) % units)
}

/// Every unit's bytes, by unit.
pub(super) fn all_gather(ctx: &Context, ours: Vec<u8>) -> Result<Vec<Vec<u8>>> {
    let units = ctx.team().size();
    // The bytes of this unit and of the following ones, wrapping round the team.
    let mut known = vec![ours];
    for distance in distances(units) {
        let arrived = pass(
            ctx,
            units - distance,
            &join(&known[..distance.min(units - distance)]),
        )?;
        known.extend(parts(&arrived));
    }
    known.rotate_right(ctx.team().unit());
    Ok(known)
}

/// The sums over the units of one list of numbers for each unit. The lists have the same lengths
/// everywhere.
pub(super) fn all_sum(ctx: &Context, mut lists: Vec<Vec<usize>>) -> Result<Vec<Vec<usize>>> {
    // The reverse of `all_gather` leaves each unit with the sums of its own list.
    lists.rotate_left(ctx.team().unit());
    for distance in distances(lists.len()).rev() {
        let arrived = pass(
            ctx,
            distance,
            &encode(lists.split_off(distance).iter().flatten()),
        )?;
        lists
            .iter_mut()
            .flatten()
            .zip(decode(&arrived))
            .for_each(|(sum, term)| *sum += term);
    }
    Ok(all_gather(ctx, encode(&lists[0]))?
        .iter()
        .map(|bytes| decode(bytes).collect())
        .collect())
}

/// Delivers one message to each unit, and returns those for this one, by sender.
pub(super) fn all_to_all(ctx: &Context, mut messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
    let me = ctx.team().unit();
    let units = ctx.team().size();
    // After the rotation a message's index is the distance to its receiver. It takes one hop for
    // each set bit of that.
    messages.rotate_left(me);
    for distance in distances(units) {
        let places = || (0..units).filter(|place| place & distance != 0);
        let arrived = pass(ctx, distance, &join(places().map(|place| &messages[place])))?;
        places()
            .zip(parts(&arrived))
            .for_each(|(place, message)| messages[place] = message);
    }
    messages.reverse();
    messages.rotate_right((me + 1) % units);
    Ok(messages)
}

/// As [`all_to_all`], with one number for each unit.
pub(super) fn swap_numbers(ctx: &Context, numbers: &[usize]) -> Result<Vec<usize>> {
    let arrived = all_to_all(ctx, numbers.iter().map(|number| encode([number])).collect())?;
    Ok(arrived.iter().flat_map(|bytes| decode(bytes)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everything_reaches_its_unit() {
        for units in [1, 2, 3, 6, 8] {
            let each_unit = |ctx: &Context| {
                let me = ctx.team().unit();
                let all = || 0..units;
                assert!(
                    all_gather(ctx, vec![7; me])?
                        .into_iter()
                        .eq(all().map(|unit| vec![7; unit]))
                );
                let sums = all_sum(ctx, all().map(|unit| vec![(me + 1) << 40; unit]).collect())?;
                assert!(
                    sums.into_iter()
                        .eq(all().map(|unit| vec![(units * (units + 1)) << 39; unit]))
                );
                let numbers =
                    swap_numbers(ctx, &Vec::from_iter(all().map(|unit| 1000 * me + unit)))?;
                assert!(numbers.into_iter().eq(all().map(|unit| 1000 * unit + me)));
                Ok(())
            };
            dart::run_in_process(units, each_unit).unwrap();
        }
    }
}

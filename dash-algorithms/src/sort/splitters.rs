//! Where to cut each unit's sorted run so that every unit receives exactly as many elements as it holds.
//!
//! This is a quickselect for all cuts at once. Equal elements are told apart by their unit and offset, so no input
//! unbalances it. A round is two all-reduces of one record for each open cut, and no unit ever holds samples of all
//! the others for all cuts.

use std::cmp::Ordering;

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use dart::{Call, Context, Result, Workers, fingerprint};

/// Precedes the element in a pivot's record: its draw in the lottery, its unit and its offset.
type Ticket = [u64; 3];
const TICKET: usize = size_of::<Ticket>();

/// The search for the cut that has `rank` elements of all units below it.
struct Search {
    rank: usize,
    /// This unit's cut lies in `low..=high`.
    low: usize,
    high: usize,
    /// The sums of `low` and of `high` over the units.
    all_low: usize,
    all_high: usize,
}

impl Search {
    fn is_open(&self) -> bool {
        self.all_low < self.rank && self.rank < self.all_high
    }

    /// Where the cut would be if this unit's elements were a fair sample of all.
    fn guess(&self) -> usize {
        let scaled = (self.rank - self.all_low) as u128 * (self.high - self.low) as u128;
        self.low + (scaled / (self.all_high - self.all_low) as u128) as usize
    }

    /// The least draw wins, and a unit's chance is in proportion to its candidates.
    fn draw(&self, unit: usize) -> u64 {
        let random = fingerprint(&(unit, self.rank, self.all_low, self.all_high));
        let uniform = ((random >> 11) + 1) as f64 / (1u64 << 53) as f64;
        (uniform.ln().abs() / (self.high - self.low) as f64).to_bits()
    }
}

/// For each of `ranks`, how many elements of `sorted` are among that many least of all `total`. Collective.
pub(super) fn find_cuts<T: Pod + Sync>(
    ctx: &Context,
    sorted: &[T],
    ranks: &[usize],
    total: usize,
    less: &(dyn Fn(&T, &T) -> bool + Sync),
) -> Result<Vec<usize>> {
    let me = ctx.team().unit();
    let record = TICKET + size_of::<T>();
    let start = |&rank| Search { rank, low: 0, high: sorted.len(), all_low: 0, all_high: total };
    let mut searches: Vec<Search> = ranks.iter().map(start).collect();
    loop {
        let mut open: Vec<&mut Search> = searches.iter_mut().filter(|search| search.is_open()).collect();
        if open.is_empty() {
            break;
        }
        let mut pivots = vec![u8::MAX; open.len() * record];
        for (search, pivot) in open.iter().zip(pivots.chunks_mut(record)).filter(|(s, _)| s.low < s.high) {
            let offset = search.guess();
            pivot[..TICKET].copy_from_slice(bytes_of(&[search.draw(me), me as u64, offset as u64]));
            pivot[TICKET..].copy_from_slice(bytes_of(&sorted[offset]));
        }
        let pivots = hold_lottery(ctx, pivots, record)?;

        let count = |(search, pivot): (&&mut Search, &[u8])| {
            let [_, unit, offset] = ticket(pivot);
            let (value, candidates) = (pod_read_unaligned(&pivot[TICKET..]), &sorted[search.low..search.high]);
            match me.cmp(&(unit as usize)) {
                Ordering::Less => search.low + candidates.partition_point(|x| !less(&value, x)),
                Ordering::Equal => offset as usize,
                Ordering::Greater => search.low + candidates.partition_point(|x| less(x, &value)),
            }
        };
        let below: Vec<usize> = Workers::of(ctx, 0).run(|| open.iter().zip(pivots.chunks(record)).map(count).collect());
        let mut all_below = below.clone();
        ctx.all_reduce_slice(&mut all_below, |a, b| a + b)?;

        for (i, search) in open.iter_mut().enumerate() {
            if all_below[i] < search.rank {
                let owns_pivot = ticket(&pivots[i * record..])[1] == me as u64;
                (search.low, search.all_low) = (below[i] + usize::from(owns_pivot), all_below[i] + 1);
            } else {
                (search.high, search.all_high) = (below[i], all_below[i]);
            }
        }
    }
    Ok(searches.iter().map(|search| if search.rank == search.all_low { search.low } else { search.high }).collect())
}

fn ticket(record: &[u8]) -> Ticket {
    pod_read_unaligned(&record[..TICKET])
}

/// Keeps, at each position, the record with the least ticket.
fn hold_lottery(ctx: &Context, records: Vec<u8>, record: usize) -> Result<Vec<u8>> {
    Call::new("sort", &[]).reduce_vec(ctx, Ok(records), |mut winners: Vec<u8>, others: Vec<u8>| {
        for (winner, other) in winners.chunks_mut(record).zip(others.chunks(record)) {
            if ticket(other) < ticket(winner) {
                winner.copy_from_slice(other);
            }
        }
        winners
    })
}

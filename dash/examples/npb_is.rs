//! IS of the NAS Parallel Benchmarks: ten sorts of integer keys, checked against the published
//! ranks.
//!
//! `npb_is [S|W|A]`

mod common;

use std::time::Instant;

use common::nas::Random;
use common::{Args, verify};
use dash::{Array, Context, Result};

struct Class {
    keys: usize,
    key_limit: u32,
    probes: [usize; 5],
    /// The published ranks of the probes in round `t`.
    ranks: fn(usize) -> [usize; 5],
}

const CLASSES: [Class; 3] = [
    Class {
        keys: 1 << 16,
        key_limit: 1 << 11,
        probes: [48427, 17148, 23627, 62548, 4431],
        ranks: |t| [t, 18 + t, 346 + t, 64917 - t, 65463 - t],
    },
    Class {
        keys: 1 << 20,
        key_limit: 1 << 16,
        probes: [357773, 934767, 875723, 898999, 404505],
        ranks: |t| [1247 + t, 11696 + t, 1039987 - t, 1043896 - t, 1048018 - t],
    },
    Class {
        keys: 1 << 23,
        key_limit: 1 << 19,
        probes: [2112377, 662041, 5336171, 3642833, 4250760],
        ranks: |t| [103 + t, 17522 + t, 123927 + t, 8288933 - t, 8388265 - t],
    },
];

fn main() -> Result<()> {
    dash::run(|ctx| {
        let class = Args::new("npb_is [S|W|A]")?.class(CLASSES)?;
        let mut keys = Array::<u32>::new(ctx.team(), "keys", class.keys)?;
        let mut sorted = Array::<u32>::new(ctx.team(), "sorted", class.keys)?;
        dash::generate(ctx, &mut keys, |i| {
            let mut random = Random::new(314_159_265, 4 * i as u64);
            (f64::from(class.key_limit / 4) * (0..4).map(|_| random.draw()).sum::<f64>()) as u32
        })?;

        let start = Instant::now();
        let mut ranks = Vec::new();
        for t in 1..=10 {
            dash::fill(ctx, &mut keys.slice_mut(t..=t), t as u32)?;
            dash::fill(
                ctx,
                &mut keys.slice_mut(t + 10..=t + 10),
                class.key_limit - t as u32,
            )?;
            dash::copy(ctx, &keys, &mut sorted)?;
            dash::sort(ctx, &mut sorted)?;

            ranks.clear();
            for probe in keys.read(ctx, |keys| keys.gather(&class.probes))? {
                ranks.push(dash::find_if(ctx, &sorted, |&key| key >= probe)?.unwrap_or(class.keys));
            }
            let published = (class.ranks)(t);
            verify(
                ranks == published,
                &format!("the ranks in round {t} are {published:?}, not {ranks:?}"),
            )?;
        }
        let seconds = start.elapsed().as_secs_f64();

        let is_sorted = is_sorted(ctx, &sorted)?;
        if ctx.team().unit() == 0 {
            let ranks: Vec<_> = ranks.iter().map(usize::to_string).collect();
            println!(
                "ranks {}\nsorted {is_sorted}\nseconds {seconds:.4}",
                ranks.join(" ")
            );
        }
        verify(is_sorted, "the keys are in order")
    })
}

/// For a blocked array, where it is enough to look at each part and at the ends of all parts.
fn is_sorted(ctx: &Context, keys: &Array<u32>) -> Result<bool> {
    let local = keys.local();
    let ends: Vec<u32> = local
        .first()
        .into_iter()
        .chain(local.last())
        .copied()
        .collect();
    let unsorted_parts = ctx.all_reduce(usize::from(!local.is_sorted()), |a, b| a + b)?;
    Ok(unsorted_parts == 0 && ctx.all_gather_varying(&ends)?.concat().is_sorted())
}

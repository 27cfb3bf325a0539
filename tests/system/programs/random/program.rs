//! One random program: several threads on every unit, each with a script of its own, around some
//! common data.

use dash::{Array, GlobalMutex, Result, Shared, SharedArray, Team};
use fastrand::Rng;

use super::script::{Script, distribution};

const TABLE: usize = 500;
const COUNTERS: usize = 11;

/// What all threads of all units use at once.
pub struct Common {
    /// Element `i` is `3 * i`, and nobody writes.
    pub table: Array<u64>,
    pub counters: SharedArray<u64>,
    pub mutex: GlobalMutex,
    /// Raised by a get and a put, under the mutex.
    pub guarded: Shared<u64>,
}

/// What the common data should have become.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Expected {
    pub counters: [u64; COUNTERS],
    pub guarded: u64,
}

/// Runs the program of `seed`, and panics if any result differs from the model's.
pub fn run(team: &Team, seed: u64) -> Result<()> {
    let mut plan = Rng::with_seed(seed);
    let ctx = &team.context(("program", seed))?;
    let mut table =
        Array::with_distribution(team, ("table", seed), TABLE, distribution(&mut plan))?;
    dash::generate(ctx, &mut table, |i| 3 * i as u64)?;
    let common = &Common {
        table,
        counters: SharedArray::new(team, ("counters", seed), COUNTERS)?,
        mutex: GlobalMutex::new(team, ("mutex", seed))?,
        guarded: Shared::new(team, ("guarded", seed))?,
    };

    let mut scripts: Vec<u64> = (0..plan.usize(1..=4)).map(|_| plan.u64(..)).collect();
    Rng::with_seed(seed ^ team.unit() as u64).shuffle(&mut scripts);
    let outcomes: Vec<_> = dash::thread::scope(|scope| {
        let start = |&seed| scope.spawn(move || Script::run(team, seed, common));
        let threads: Vec<_> = scripts.iter().map(start).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a script's result is wrong"))
            .collect()
    });

    let mut expected = Expected::default();
    for outcome in outcomes {
        let script = outcome?;
        expected.guarded += script.guarded;
        expected
            .counters
            .iter_mut()
            .zip(script.counters)
            .for_each(|(sum, added)| *sum += added);
    }
    ctx.barrier()?;
    let mut found = Expected {
        guarded: common.guarded.get()?,
        ..Expected::default()
    };
    common.counters.get_range_into(.., &mut found.counters)?;
    assert_eq!(found, expected);
    ctx.barrier()
}

//! Random multi-threaded programs against a serial model.
//!
//! A seed fixes the program, the units, the settings and the schedule. One seed in eight leaves the
//! schedule to the system, with real delays and a pool of threads. `TEST_SEEDS=0..10000` chooses
//! the seeds, and `TEST_SEEDS=7` replays one.

mod program;
mod script;

use std::ops::Range;
use std::time::Duration;

use dash::{Builder, Context, ErrorKind, Result, Simulation};
use dash_system_tests::Lane;
use fastrand::Rng;

pub use program::run;

use crate::harness::Case;
use crate::support::{on_threads, scheduled};

pub const CASES: &[Case] = &[
    case!(in_every_lane, units = [1, 3, 4]),
    job!(with_delays_and_reordering, on = [InProcess]),
    job!(with_a_killed_unit, on = [InProcess]),
    job!(with_deaths_at_any_step, on = [InProcess]),
];

fn in_every_lane(ctx: &Context) -> Result<()> {
    (0..4).try_for_each(|seed| run(ctx.team(), seed))
}

fn with_delays_and_reordering(_: &Lane) {
    for_each_seed(0..200, |seed, rng| {
        let units = rng.usize(1..=5);
        simulation(units, rng)
            .run(|ctx| run(ctx.team(), seed))
            .map(|finished| assert_eq!(finished.len(), units))
    });
}

/// No survivor gets a wrong result, all learn of the death, and they can go on without the dead
/// unit.
fn with_a_killed_unit(_: &Lane) {
    // With the last two, a unit hears of the death from another before it does from the transport.
    for_each_seed((0..100).chain([2662, 2805]), |seed, rng| {
        let units = rng.usize(2..=5);
        let (victim, after) = (rng.usize(..units), rng.u64(..100));
        let survivors = simulation(units, rng).kill(victim, after).run(|ctx| {
            // A short program may end before the victim does.
            let error = run(ctx.team(), seed)
                .and_then(|()| (0..=after + 1).try_for_each(|_| ctx.barrier()));
            let error = error.expect_err("a barrier passed without the dead unit");
            if ctx.team().unit() == victim {
                return Err(error);
            }
            assert_eq!(
                (error.kind(), error.unit()),
                (ErrorKind::PeerDied, Some(victim)),
                "{error}"
            );
            let team = ctx.team().shrink()?;
            run(&team, !seed).map(|()| team.size())
        })?;
        assert_eq!(survivors, vec![units - 1; units - 1]);
        Ok(())
    });
}

/// No wait hangs, and every result is right or an error that names a death.
fn with_deaths_at_any_step(_: &Lane) {
    for_each_seed(0..25, |seed, rng| {
        let units = rng.usize(2..=4);
        simulation(units, rng)
            .deterministic(seed)
            .deaths(2)
            .explore(4, |ctx| {
                let mut team = ctx.team().clone();
                loop {
                    match run(&team, seed) {
                        Err(error) if error.kind() == ErrorKind::PeerDied => {
                            team = team.shrink()?
                        }
                        outcome => return outcome,
                    }
                }
            })
    });
}

fn simulation(units: usize, rng: &mut Rng) -> Simulation {
    let block_bytes = [56, 1000, 1 << 18][rng.usize(..3)];
    let settings = Builder::new()
        .threads(rng.usize(1..=2))
        .block_bytes(block_bytes)
        .timeout(Duration::from_secs(60));
    let simulation = Simulation::new(units)
        .nodes(rng.usize(1..=units))
        .shuffle(rng.u64(..))
        .settings(settings);
    if rng.u8(..8) == 0 {
        simulation
    } else {
        scheduled(simulation, rng.u64(..))
    }
}

fn for_each_seed(
    default: impl Iterator<Item = u64>,
    test: impl Fn(u64, &mut Rng) -> Result<()> + Sync,
) {
    const AT_ONCE: usize = 4;
    let chosen = std::env::var("TEST_SEEDS")
        .map(|text| parse(&text).expect("TEST_SEEDS is like 7 or 0..100"));
    let seeds: Vec<_> = chosen.map_or_else(|_| default.collect(), Vec::from_iter);
    let run_share = |first| {
        seeds
            .iter()
            .copied()
            .skip(first)
            .step_by(AT_ONCE)
            .try_for_each(|seed| {
                let _replay = Replay(seed);
                test(seed, &mut Rng::with_seed(seed).fork()).map_err(|error| panic!("{error}"))
            })
    };
    on_threads(AT_ONCE, run_share).unwrap();
}

fn parse(seeds: &str) -> Option<Range<u64>> {
    match seeds.split_once("..") {
        Some((start, end)) => {
            Some(start.parse().ok()?..end.parse().ok()?).filter(|seeds| !seeds.is_empty())
        }
        None => seeds.parse().ok().map(|seed| seed..seed + 1),
    }
}

/// Says how to run a seed again, if it panics.
struct Replay(u64);

impl Drop for Replay {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "to replay: TEST_SEEDS={} scripts/test --mpi none random::",
                self.0
            );
        }
    }
}

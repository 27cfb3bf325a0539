//! Survivors notice a death, agree on a smaller team, restore and go on.

use std::path::Path;
use std::time::{Duration, Instant};

use dash::io::{Checkpoints, Snapshot};
use dash::{Array, Context, Distribution, ErrorKind, GlobalMutex, Result, Simulation, Team};
use dash_system_tests::{Lane, Scratch};

use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(survivors_finish_on_many_seeds, on = [InProcess]),
    job!(
        every_wait_ends_and_the_team_shrinks,
        when = Lane::survives_failures
    ),
    program!(wait_for_the_doomed),
];

const LEN: usize = 41;
const STEPS: u64 = 6;

fn mix(own: u64, far: u64, sum: u64) -> u64 {
    (own.rotate_left(7) ^ far)
        .wrapping_mul(31)
        .wrapping_add(sum)
}

fn serial() -> Vec<u64> {
    (0..STEPS).fold((0..LEN as u64).collect(), |old: Vec<u64>, _| {
        let sum = old.iter().fold(0, |sum, &x| x.wrapping_add(sum));
        (0..LEN)
            .map(|i| mix(old[i], old[(7 * i + 3) % LEN], sum))
            .collect()
    })
}

/// Each step allocates, reduces and reads from other units; every other one saves.
fn solve(ctx: &Context, dir: &Path) -> Result<Vec<u64>> {
    let (store, mut done) = (Checkpoints::new(dir), 0);
    let mut state = Array::with_distribution(ctx.team(), "state", LEN, Distribution::Cyclic)?;
    dash::generate(ctx, &mut state, |i| i as u64)?;
    if let Some(saved) = store.latest(ctx)? {
        saved.read_into(ctx, "state", &mut state)?;
        done = saved.value("step")?;
    }
    for step in done + 1..=STEPS {
        let sum = ctx.all_reduce(
            state.local().iter().fold(0, |sum, &x| x.wrapping_add(sum)),
            u64::wrapping_add,
        )?;
        let mut next = Array::new(ctx.team(), ("step", step), LEN)?;
        state.read(ctx, |old| {
            for (i, new) in next.local_indices().zip(next.local_mut()) {
                *new = mix(old.get(i)?, old.get((7 * i + 3) % LEN)?, sum);
            }
            Result::Ok(())
        })?;
        state = next;
        if step % 2 == 0 {
            store.save(
                ctx,
                Snapshot::new().array("state", &state).value("step", step),
            )?;
        }
    }
    state.to_vec(ctx)
}

fn elastic<R>(mut team: Team, body: impl Fn(&Context) -> Result<R>) -> Result<R> {
    loop {
        match team.with_context("attempt", &body) {
            Err(error) if error.kind() == ErrorKind::PeerDied => team = team.shrink()?,
            outcome => return outcome,
        }
    }
}

/// `TEST_SEEDS=FIRST..END` replays or widens the run.
fn survivors_finish_on_many_seeds(_: &Lane) {
    let seeds = std::env::var("TEST_SEEDS").unwrap_or("0..100".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let (seeds, mut losses) = (first.parse().unwrap()..end.parse::<u64>().unwrap(), [0; 3]);
    for seed in seeds.clone() {
        // The seed's lowest four bits spread the deaths over some 1,000 steps.
        let units = 3 + seed as usize % 3;
        let simulation = Simulation::new(units)
            .nodes(1 + seed as usize / 2 % 3)
            .deaths(2)
            .deterministic(16 * seed + 6);
        let dir = Scratch::new();
        let results = simulation.run(|ctx| elastic(ctx.team().clone(), |ctx| solve(ctx, &dir)));
        let results = results.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(
            results.iter().all(|result| *result == serial()),
            "seed {seed}"
        );
        losses[units - results.len()] += 1;
    }
    assert!(
        4 * losses[0] <= seeds.count(),
        "too few kills struck: {losses:?}"
    );
}

fn die() -> ! {
    let _ = std::process::Command::new("sh")
        .args(["-c", "kill -9 $PPID"])
        .status();
    unreachable!("SIGKILL cannot be survived")
}

/// Arguments: a directory, the first unit to die, the second, and whether that one dies before or
/// after the shrink.
fn wait_for_the_doomed() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let [first, second] = [2, 3].map(|i| args[i].parse::<usize>().unwrap());
    dash::run(|ctx| {
        let (world, me) = (ctx.team(), ctx.team().unit());
        assert!(world.info().survives_failures);
        wait_in_every_way(ctx, first)?;
        if me == second && args[4] == "before" {
            die();
        }
        let team = world.shrink()?;
        if me == second {
            die();
        }
        let (size, result) = elastic(team, |ctx| {
            Ok((ctx.team().size(), solve(ctx, Path::new(&args[1]))?))
        })?;
        assert_eq!(result, serial());
        println!("unit {me} finished among {size}");
        Ok(())
    })
}

/// Returns once the `victim` is dead and every kind of wait for it has ended in time.
fn wait_in_every_way(ctx: &Context, victim: usize) -> Result<()> {
    const DELAY: Duration = Duration::from_millis(300);
    let team = ctx.team();
    let (mut words, mutex) = (
        Array::<u64>::new(team, "words", team.size())?,
        GlobalMutex::new(team, "mutex")?,
    );
    let mut table = Array::<u64>::new(team, "table", 100_000 * team.size())?;
    table.local_mut().fill(7);
    let (reading, started) = (team.context("reading")?, Instant::now());
    if team.unit() == victim {
        // It dies inside two phases, holding the mutex.
        return words.share(ctx, |_| {
            table.read(&reading, |_| {
                mutex.lock(|| {
                    ctx.barrier()?;
                    std::thread::sleep(DELAY);
                    die()
                })
            })
        });
    }
    let outcome = words.share(ctx, |words| {
        table.read(&reading, |table| {
            ctx.barrier()?;
            let waits: [(&str, &(dyn Fn() -> Result<()> + Sync)); 6] = [
                ("barrier", &|| team.context("barrier")?.barrier()),
                ("future", &|| {
                    team.context("future")?
                        .all_reduce_async(1, u8::max)
                        .wait()
                        .map(drop)
                }),
                ("allocation", &|| {
                    Array::<u8>::new(team, "late", 8).map(drop)
                }),
                ("mutex", &|| mutex.lock(|| Ok(()))),
                ("word", &|| {
                    words.wait_until(victim, |word| word == 1).map(drop)
                }),
                ("gets", &|| {
                    // A node neighbour's memory stays mapped, so gets from it never wait and go on
                    // being right.
                    let is_far = team.node_of(victim) != team.node_of(team.unit());
                    while is_far || started.elapsed() < 2 * DELAY {
                        assert!(
                            table
                                .get_range(100_000 * victim..100_000 * (victim + 1))?
                                .iter()
                                .all(|&x| x == 7)
                        );
                        assert!(
                            started.elapsed() < Duration::from_secs(20),
                            "gets from a dead host go on succeeding"
                        );
                    }
                    team.context("after the gets")?.barrier()
                }),
            ];
            std::thread::scope(|scope| {
                for (name, thread) in waits.map(|(name, wait)| (name, scope.spawn(wait))) {
                    let error = thread.join().unwrap().expect_err(name);
                    assert_eq!(
                        (error.kind(), error.unit()),
                        (ErrorKind::PeerDied, Some(victim)),
                        "{name}: {error}"
                    );
                }
            });
            Result::Ok(())
        })
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::PeerDied);
    let delay = started.elapsed().saturating_sub(DELAY);
    assert!(
        delay < Duration::from_secs(5),
        "the death took {delay:?} to arrive"
    );
    println!("unit {} noticed within {delay:?}", team.unit());
    Ok(())
}

fn every_wait_ends_and_the_team_shrinks(lane: &Lane) {
    for (deaths, survivors) in [
        (["0", "1", "before"], [2, 3]),
        (["3", "0", "after"], [1, 2]),
    ] {
        let dir = Scratch::new();
        let job = lane
            .program("io::elastic::wait_for_the_doomed")
            .ranks(4)
            .fault_tolerant();
        let outcome = job
            .arg(&*dir)
            .args(deaths)
            .timeout(Duration::from_secs(60))
            .run();
        for unit in survivors {
            outcome.assert_stdout(&format!("unit {unit} finished among 2"));
        }
        println!(
            "{}",
            outcome
                .stdout
                .lines()
                .filter(|line| line.contains("noticed"))
                .collect::<Vec<_>>()
                .join("; ")
        );
        assert_eq!(outcome.assert_success().left_running, 0, "{outcome}");
    }
}

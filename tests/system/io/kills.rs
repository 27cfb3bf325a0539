//! A unit dies at many points of a save. The last complete checkpoint must restore, bit for bit.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dash::io::{Checkpoints, Snapshot};
use dash::{Context, Distribution, ErrorKind, NArray, Result, Simulation};
use dash_system_tests::{Lane, Place, Scratch, Signal};

use super::support::{names_in, zeroed};
use crate::harness::Case;
use crate::support::scheduled;

pub const CASES: &[Case] = &[
    job!(a_unit_dies_at_every_collective_of_a_save, on = [InProcess]),
    job!(sigkill_during_saves, on = [InProcess, OneHost, TwoHosts]),
    program!(save_for_ever),
];

const LEN: usize = 3000;

fn element(step: u64, i: usize) -> u64 {
    step << 32 | i as u64
}

/// Saves steps, going on from the newest checkpoint, until `saved` returns false.
fn save_steps(ctx: &Context, dir: &Path, mut saved: impl FnMut(u64) -> bool) -> Result<()> {
    // With only one kept, pruning too early would leave none.
    let store = Checkpoints::new(dir).keep(1).buffer_bytes(512);
    let mut step = store
        .latest(ctx)?
        .map_or(Ok(0), |saved| saved.value("step"))?;
    let mut arrays = [
        zeroed(ctx, "a", [LEN], Distribution::Blocked)?,
        zeroed(ctx, "b", [LEN], Distribution::Cyclic)?,
    ];
    loop {
        step += 1;
        for array in &mut arrays {
            array
                .local_indices()
                .zip(array.local_mut())
                .for_each(|([i], x)| *x = element(step, i));
        }
        store.save(
            ctx,
            Snapshot::new()
                .array("a", &arrays[0])
                .array("b", &arrays[1])
                .value("step", step),
        )?;
        if !saved(step) {
            return Ok(());
        }
    }
}

/// The step of the newest checkpoint, which must be whole; 0 if there is none.
fn restored_step(dir: &Path) -> u64 {
    let steps = dash::run_in_process(2, |ctx| {
        let Some(saved) = Checkpoints::new(dir).latest(ctx)? else {
            return Ok(0);
        };
        assert!(saved.skipped().is_empty(), "{:?}", saved.skipped());
        let step = saved.value("step")?;
        for name in ["a", "b"] {
            let array: NArray<u64, 1> = saved.read(ctx, name, name)?;
            assert!(
                array
                    .to_vec(ctx)?
                    .into_iter()
                    .eq((0..LEN).map(|i| element(step, i)))
            );
        }
        Ok(step)
    });
    steps.unwrap()[0]
}

fn a_unit_dies_at_every_collective_of_a_save(_: &Lane) {
    for victim in [0, 2] {
        for point in 0.. {
            let (dir, completed) = (Scratch::new(), AtomicU64::new(0));
            let note = |step| {
                completed.fetch_max(step, Ordering::Relaxed);
                step < 2
            };
            let survivors = scheduled(Simulation::new(3), point)
                .kill(victim, point)
                .run(|ctx| match save_steps(ctx, &dir, note) {
                    Err(error) if error.kind() == ErrorKind::PeerDied => Ok(()),
                    outcome => outcome,
                });
            let (restored, completed) = (restored_step(&dir), completed.into_inner());
            assert!(
                (completed..=completed + 1).contains(&restored),
                "unit {victim} at {point}: {restored}, {completed}"
            );
            if survivors.unwrap().len() == 3 {
                assert!(point > 20 && restored == 2, "only {point} points");
                break;
            }
        }
    }
}

fn save_for_ever() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let body = |ctx: &Context| {
        save_steps(ctx, Path::new(&args[1]), |step| {
            if ctx.team().unit() == 0 {
                println!("saved {step} .");
            }
            true
        })
    };
    if args[2] == "in-process" {
        dash::run_in_process(3, body).map(drop)
    } else {
        dash::run(body)
    }
}

fn sigkill_during_saves(lane: &Lane) {
    // An MPI job takes seconds to start and end; a single process takes milliseconds.
    let (kills, ranks) = if lane.place() == Place::InProcess {
        (40, 1)
    } else {
        (2, 3)
    };
    let dir = Scratch::new();
    for kill in 0..kills {
        let mut job = lane
            .program("io::kills::save_for_ever")
            .ranks(3)
            .arg(&*dir)
            .arg(lane.place().name())
            .spawn();
        job.wait_for("saved");
        std::thread::sleep(Duration::from_micros(317 * kill as u64));
        assert!(
            job.signal(2 * kill % ranks, Signal::Kill),
            "the rank is not running\n{}",
            job.outcome()
        );
        let outcome = job.finish();
        let announced = outcome.stdout.lines().filter_map(|line| {
            line.strip_prefix("saved ")?
                .strip_suffix(" .")?
                .parse()
                .ok()
        });
        assert!(restored_step(&dir) >= announced.max().unwrap(), "{outcome}");
    }
    dash::run_in_process(2, |ctx| save_steps(ctx, &dir, |_| false)).unwrap();
    assert_eq!(
        names_in(&dir).len(),
        1,
        "a save clears away what killed ones left"
    );
}

//! A job dies at many points of an append. Every finished frame must read, with h5py too.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dash::io::{Frame, Series};
use dash::{Context, Distribution, ErrorKind, NArray, Result, Simulation};
use dash_system_tests::{Lane, Place, Scratch, Signal};

use super::python::{h5py, python};
use super::series::{SCRIPT, counting};
use crate::harness::Case;
use crate::support::scheduled;

pub const CASES: &[Case] = &[
    job!(a_unit_dies_at_every_collective, on = [InProcess]),
    job!(
        sigkill_at_random,
        on = [InProcess, OneHost, TwoHosts],
        needs = h5py
    ),
    program!(append_for_ever),
];

/// Goes on from `first` until `appended` returns false.
fn append_steps(
    ctx: &Context,
    series: &Series,
    first: u64,
    mut appended: impl FnMut(u64) -> bool,
) -> Result<()> {
    for step in first.. {
        let base = (step + first) as u8;
        let u = counting(
            ctx,
            "u",
            ([300], Distribution::Blocked),
            (|i| i as u32, base),
        )?;
        let v = counting(
            ctx,
            "v",
            ([9, 9], Distribution::Cyclic),
            (|i| i as u32, base),
        )?;
        series.append(
            ctx,
            Frame::new(step, step as f64)
                .field("u", &u)
                .field("v", &v)
                .attribute("base", base),
        )?;
        if !appended(step) {
            break;
        }
    }
    Ok(())
}

fn a_unit_dies_at_every_collective(_: &Lane) {
    for (victim, is_compressed) in [(0, false), (2, false), (0, true)] {
        for point in 0.. {
            let (dir, finished) = (Scratch::new(), AtomicU64::new(0));
            let series = || Series::new(dir.join("run.h5"));
            let note = |step| finished.fetch_max(step + 1, Ordering::Relaxed) < 2 && step < 1;
            let survivors = scheduled(Simulation::new(3), point)
                .kill(victim, point)
                .run(|ctx| {
                    match append_steps(
                        ctx,
                        &if is_compressed {
                            series().compressed(1)
                        } else {
                            series()
                        },
                        0,
                        note,
                    ) {
                        Err(error) if error.kind() == ErrorKind::PeerDied => Ok(()),
                        outcome => outcome,
                    }
                });
            let check = |ctx: &Context| {
                let series = series();
                let frames = series.claim(ctx).and_then(|()| series.frames(ctx))?;
                for &(step, _) in &frames {
                    let v: NArray<u32, 2> = series.field(step, "v").read(ctx, "v")?;
                    assert!(v.local().iter().copied().eq(step as u32..step as u32 + 81));
                }
                Ok(frames.len() as u64)
            };
            let (found, finished) = (
                dash::run_in_process(1, check).unwrap()[0],
                finished.into_inner(),
            );
            assert!(
                (finished..=finished + 1).contains(&found),
                "unit {victim} at {point}: {found}, {finished}"
            );
            if survivors.unwrap().len() == 3 {
                assert!(point > 20 && found == 2, "only {point} points");
                break;
            }
        }
    }
}

fn append_for_ever() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let body = |ctx: &Context| {
        let series = Series::new(&args[1]);
        series.claim(ctx)?;
        // As after a checkpoint, some steps are repeated.
        append_steps(
            ctx,
            &series,
            (series.frames(ctx)?.len() as u64).saturating_sub(3),
            |step| {
                if ctx.team().unit() == 0 {
                    println!("appended {step} .");
                }
                true
            },
        )
    };
    if args[2] == "in-process" {
        dash::run_in_process(1, body).map(drop)
    } else {
        dash::run(body)
    }
}

/// `TEST_REPEATS` raises the number of kills.
fn sigkill_at_random(lane: &Lane) {
    // An MPI job takes seconds to start and end; a single process takes milliseconds.
    let (kills, ranks) = if lane.place() == Place::InProcess {
        (40, 1)
    } else {
        (2, 3)
    };
    let kills = std::env::var("TEST_REPEATS").map_or(kills, |text| text.parse().unwrap());
    let (dir, mut rng, mut repairs) = (Scratch::new(), fastrand::Rng::with_seed(1), 0);
    for kill in 0..kills {
        // Each series lives through ten kills.
        let path = dir.join(format!("run-{}.h5", kill / 10));
        let program = lane.program("io::series_kills::append_for_ever").ranks(3);
        let mut job = program.arg(&path).arg(lane.place().name()).spawn();
        job.wait_for("appended");
        std::thread::sleep(Duration::from_micros(rng.u64(..3000)));
        assert!(
            job.signal(2 * kill % ranks, Signal::Kill),
            "the rank is not running\n{}",
            job.outcome()
        );
        let output = job.finish().stdout;
        let announced = output.lines().filter_map(|line| {
            line.strip_prefix("appended ")?
                .strip_suffix(" .")?
                .parse::<u64>()
                .ok()
        });
        repairs += usize::from(keep_a_copy(
            &path,
            &dir.join(format!("killed-{kill}-{}.h5", announced.max().unwrap())),
        ));
    }
    python("h5py", SCRIPT, &dir, &["after_kills"]).unwrap();
    if std::env::var_os("TEST_REPEATS").is_some() {
        eprintln!("{repairs} of {kills} kills left a journal");
    }
}

/// The series itself stays as the kill left it, for the next job. Only a copy that ends with a
/// journal is repaired.
fn keep_a_copy(path: &Path, copy: &Path) -> bool {
    let bytes = fs::read(path).unwrap();
    fs::write(copy, &bytes).unwrap();
    bytes.ends_with(b"DASHJNL1") && Series::repair(copy).unwrap()
}

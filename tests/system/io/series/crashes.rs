//! When a host crashes, a series has every frame whose `append` has returned, and so every frame of
//! a checkpoint.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use dash::io::{Checkpoints, Frame, Series, Snapshot, in_background};
use dash::{Array, Context, Result};
use dash_system_tests::{Lane, Scratch};

use crate::harness::Case;
use crate::io::crashes::{can_mount_an_image, new_image, with_mounted};
use crate::io::network::Preloaded;

pub const CASES: &[Case] = &[
    job!(each_step_of_a_commit_reaches_the_disk_first, on = [OneHost]),
    job!(
        a_crashed_host_has_the_frames_of_its_checkpoint,
        on = [InProcess],
        when = can_mount_an_image
    ),
    program!(write_with_each_option),
    program!(write_until_the_crash),
    program!(read_after_the_crash),
];

const LEN: usize = 50_000;
const STEPS: u64 = 3;
const NAMES: [&str; 2] = ["plain.h5", "packed.h5"];

/// Each step has a frame in both series, and then a checkpoint. The last goes through the
/// background.
fn write_steps(ctx: &Context, dir: &Path) -> Result<()> {
    let both = [
        Series::new(dir.join(NAMES[0])),
        Series::new(dir.join(NAMES[1])).compressed(1),
    ];
    let store = Checkpoints::new(dir.join("saves"));
    let mut array = Array::new(ctx.team(), "array", LEN)?;
    for step in 1..STEPS {
        dash::fill(ctx, &mut array, step)?;
        for series in &both {
            series.append(ctx, Frame::new(step, step as f64).field("a", &array))?;
        }
        store.save(ctx, Snapshot::new().value("step", step))?;
    }
    dash::fill(ctx, &mut array, STEPS)?;
    in_background(ctx, |background| {
        for series in &both {
            background.append(series, Frame::new(STEPS, STEPS as f64).field("a", &array))?;
        }
        background.save(&store, Snapshot::new().value("step", STEPS))
    })
}

fn write_with_each_option() -> Result<()> {
    let dir = std::env::args().nth(1).expect("a directory");
    let dir = Path::new(&dir);
    dash::run(|ctx| {
        write_steps(ctx, dir)?;
        let array = Array::<u8>::new(ctx.team(), "scratch", LEN)?;
        Series::new(dir.join("scratch.h5"))
            .durable(false)
            .append(ctx, Frame::new(0, 0.0).field("a", &array))
    })
}

fn each_step_of_a_commit_reaches_the_disk_first(lane: &Lane) {
    let scratch = Scratch::new();
    let dir = fs::canonicalize(&*scratch).unwrap();
    let library = Preloaded::build("syncs.c");
    library
        .program(lane, "io::series::crashes::write_with_each_option")
        .ranks(3)
        .arg(&dir)
        .run()
        .assert_success();

    let log = library.log();
    // Each rank must sync what it has written, since each may be on a host of its own.
    let mut unsynced = BTreeSet::new();
    // For each series, a letter for each write and each sync.
    let mut calls = [String::new(), String::new()];
    let mut checkpoints = 0;
    for line in log.lines() {
        let [pid, call, path, new_path] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        assert!(
            call != "sync" || !path.contains("scratch."),
            "`durable(false)` should not wait for the disk"
        );
        if let Some(series) = NAMES
            .iter()
            .position(|name| Path::new(path) == dir.join(name))
        {
            if call == "write" {
                unsynced.insert((pid, path));
                calls[series].push('w');
            } else if call == "sync" && unsynced.remove(&(pid, path)) && unsynced.is_empty() {
                calls[series].push('s');
            }
        }
        if call == "rename" && new_path.contains("/checkpoint-") {
            assert!(unsynced.is_empty(), "{unsynced:?} before {line}");
            checkpoints += 1;
            for calls in &mut calls {
                // The elements, the journal in one write, and the changes.
                let stages = Vec::from_iter(calls.split_terminator('s').map(str::len));
                assert!(matches!(stages[..], [_, 1, _]), "{calls} before {line}");
                calls.clear();
            }
        }
    }
    assert_eq!(checkpoints, STEPS);
}

fn a_crashed_host_has_the_frames_of_its_checkpoint(lane: &Lane) {
    let dir = Scratch::new();
    assert!(new_image(&dir));
    for (image, program) in [
        ("live.img", "write_until_the_crash"),
        ("crashed.img", "read_after_the_crash"),
    ] {
        let command = with_mounted(&dir, image, &std::env::current_exe().unwrap());
        let job = lane.job(command.get_program()).args(command.get_args());
        job.env("TEST_PROGRAM", format!("io::series::crashes::{program}"))
            .run()
            .assert_success();
    }
}

fn write_until_the_crash() -> Result<()> {
    dash::run_in_process(2, |ctx| write_steps(ctx, Path::new("disk")))?;
    // This commits the file system's journal, as the system would within seconds.
    File::create("disk/other")?.sync_all()?;
    // The image has what has reached the disk, and nothing that is only in the cache.
    fs::copy("live.img", "crashed.img")?;
    Ok(())
}

fn read_after_the_crash() -> Result<()> {
    let outcomes = dash::run_in_process(2, |ctx| {
        assert_eq!(
            Checkpoints::new("disk/saves")
                .latest(ctx)?
                .unwrap()
                .value::<u64>("step")?,
            STEPS
        );
        for path in NAMES.map(|name| Path::new("disk").join(name)) {
            let series = Series::new(&path);
            assert_eq!(series.frames(ctx)?.len() as u64, STEPS);
            for step in 1..=STEPS {
                let array: Array<u64> = series.field(step, "a").read(ctx, "a")?;
                assert!(array.len() == LEN && array.local().iter().all(|&value| value == step));
            }
            let xdmf = fs::read_to_string(path.with_extension("xdmf"))?;
            assert!(
                xdmf.ends_with("</Xdmf>\n") && xdmf.matches("<Time ").count() as u64 == STEPS,
                "{xdmf}"
            );
        }
        Ok(())
    });
    outcomes.map(drop)
}

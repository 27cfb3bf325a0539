//! Writing a dataset changes nothing else, in its file or in another, and never a file that a
//! writer holds.

use std::fs;
use std::io::ErrorKind::{InvalidInput, NotFound, ResourceBusy};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use dash::io::Hdf5;
use dash::{Array, Context, Result};
use dash_system_tests::Lane;

use super::network::Lockless;
use super::python::{h5py, python, python_with};
use super::support::*;
use super::views::working_in;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(only_the_named_dataset_changes, units = [2], needs = h5py),
    case!(
        a_file_that_h5py_writes_is_refused,
        units = [2],
        needs = h5py
    ),
    case!(a_writer_without_a_lock_is_noticed, units = [2]),
    case!(rewriting_does_not_grow_the_file, units = [1]),
    job!(teams_share_a_file_without_flock),
    program!(write_from_every_unit),
];

const SCRIPT: &str = include_str!("hdf5_edits.py");

fn six(ctx: &Context) -> Result<Array<i32>> {
    let mut array = Array::new(ctx.team(), "six", 6)?;
    number(&mut array, |i| 100 + i as i32);
    Ok(array)
}

fn only_the_named_dataset_changes(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (array, dataset) = (six(ctx)?, |name: &str| Hdf5::new(dir.join("a.h5"), name));
        once(ctx, || python("h5py", SCRIPT, dir, &["make"]))?;
        let (bytes, names) = (fs::read(dir.join("a.h5"))?, names_in(dir));
        let refusals = [
            ("run/x", "b.h5"),
            ("/run//new/./x", "b.h5"),
            ("detour/x", "b.h5"),
            ("lost/x", "as a group"),
            ("first/x", "as a group"),
            ("run", "as a dataset"),
            ("shortcut", "as a dataset"),
            ("dangling", "as a dataset"),
            ("/", "root"),
            ("tied", "dimension scales"),
            ("axis", "dimension scales"),
        ];
        for (name, words) in refusals {
            assert_refused(
                ctx,
                dataset(name).write(ctx, &array),
                InvalidInput,
                &[name, "a.h5", words],
            )?;
        }
        assert!(fs::read(dir.join("a.h5"))? == bytes && names_in(dir) == names);
        reading_a_virtual_dataset_needs_its_sources(ctx, dir)?;

        for name in [
            "far",
            "soft",
            "hard",
            "renamed",
            "virtual",
            "outside",
            "shortcut/x",
            "longer",
        ] {
            dataset(name).write(ctx, &array)?;
        }
        for name in ["alike", "typed", "packed", "unwritten"] {
            dataset(name).write(ctx, &array)?;
            dataset(&format!("{name}-scale")).write(ctx, &array)?;
        }
        Hdf5::new(dir.join("large.h5"), "x").write(ctx, &array)?;
        once(ctx, || python("h5py", SCRIPT, dir, &["check"]))
    })
}

fn reading_a_virtual_dataset_needs_its_sources(ctx: &Context, dir: &Path) -> Result<()> {
    let read = || Hdf5::new("a.h5", "virtual").read::<i32, 1, usize>(ctx, "virtual");
    assert_numbered(&working_in(dir, read)?, |i| i as i32);
    let apart = dir.join("apart");
    once(ctx, || {
        fs::create_dir(&apart)
            .and_then(|()| fs::copy(dir.join("a.h5"), apart.join("a.h5")).map(drop))
    })?;
    let outcome = working_in(if ctx.team().unit() == 1 { &apart } else { dir }, read);
    assert_refused(ctx, outcome, NotFound, &["unit 1", "b.h5"])
}

fn h5py_holding(dir: &Path, how: &str) -> Child {
    let mut command = Command::new(python_with("h5py").unwrap());
    command
        .args(["-c", SCRIPT, "hold", how])
        .current_dir(dir)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    assert_eq!(
        BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "open"
    );
    child
}

fn a_file_that_h5py_writes_is_refused(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (array, dataset) = (six(ctx)?, |name: &str| Hdf5::new(dir.join("held.h5"), name));
        for how in ["writer", "swmr", "reader"] {
            let holder = (ctx.team().unit() == 1).then(|| h5py_holding(dir, how));
            ctx.barrier()?;
            let written = dataset("ours").write(ctx, &array);
            if how == "reader" {
                written?;
            } else {
                assert_refused(ctx, written, ResourceBusy, &["held.h5", "open for writing"])?;
                assert_refused(
                    ctx,
                    dataset(how).info(ctx),
                    ResourceBusy,
                    &["held.h5", "open for writing"],
                )?;
            }
            assert!(holder.is_none_or(|mut holder| holder.wait().unwrap().success()));
        }
        for theirs in ["writer", "swmr"] {
            assert_numbered(
                &dataset(theirs).read::<i32, 1, usize>(ctx, "theirs")?,
                |i| i as i32,
            );
        }
        assert_eq!(names_in(dir), ["held.h5"]);
        Ok(())
    })
}

fn a_writer_without_a_lock_is_noticed(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (path, array, leads) = (dir.join("a.h5"), six(ctx)?, ctx.team().unit() == 0);
        Hdf5::new(&path, "a").write(ctx, &array)?;
        let append = |_| {
            if leads {
                fs::File::options()
                    .append(true)
                    .open(&path)
                    .unwrap()
                    .write_all(b"theirs")
                    .unwrap();
            }
        };
        assert_refused(
            ctx,
            Hdf5::new(&path, "b").on_progress(append).write(ctx, &array),
            ResourceBusy,
            &["a.h5"],
        )?;
        assert!(fs::read(&path)?.ends_with(b"theirs"));
        Ok(())
    })
}

fn rewriting_does_not_grow_the_file(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        for len in [100_000, 100_000, 100_001, 100_002, 100_003] {
            Hdf5::new(dir.join("a.h5"), "a")
                .write(ctx, &Array::<u8>::new(ctx.team(), "a", len)?)?;
            assert!(fs::metadata(dir.join("a.h5"))?.len() < 120_000);
        }
        Ok(())
    })
}

fn write_from_every_unit() -> Result<()> {
    dash::run(|ctx| {
        in_scratch(ctx, |dir| {
            let (me, dataset) = (ctx.team().unit(), |unit, round| {
                Hdf5::new(dir.join("a.h5"), format!("{unit}/{round}"))
            });
            let alone = ctx.split(me, 0)?.context("alone")?;
            let array = six(&alone)?;
            (0..15).try_for_each(|round| dataset(me, round).write(&alone, &array))?;
            ctx.barrier()?;
            for round in 0..15 {
                assert_numbered(
                    &dataset(me, round).read::<i32, 1, usize>(&alone, "again")?,
                    |i| 100 + i as i32,
                );
            }
            assert_eq!(names_in(dir), ["a.h5"]);
            Ok(())
        })
    })
}

fn teams_share_a_file_without_flock(lane: &Lane) {
    Lockless::build()
        .program(lane, "io::hdf5_edits::write_from_every_unit")
        .ranks(4)
        .run()
        .assert_success();
}

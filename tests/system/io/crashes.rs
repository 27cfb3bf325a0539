//! What is left of a file when the host crashes after a write, or the writer is killed during one.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use dash::io::{Checkpoints, MatrixMarket, Npy, Progress, Snapshot};
use dash::{Array, Context, Result, SparseMatrix};
use dash_system_tests::{Lane, Scratch, Signal};

use super::network::Preloaded;
use super::support::{entries_of, names_in};
use crate::harness::Case;

pub const CASES: &[Case] = &[
    job!(nothing_is_replaced_before_it_is_on_the_disk, on = [OneHost]),
    job!(
        a_crashed_host_has_what_was_written,
        on = [InProcess],
        when = can_mount_an_image
    ),
    job!(the_drafts_of_killed_writers_go, on = [InProcess]),
    program!(write_twice),
    program!(write_until_the_crash),
    program!(read_after_the_crash),
    program!(stall_in_a_write),
];

const LEN: usize = 50_000;

/// Writes `value` in every format, with the default options.
fn write_all(ctx: &Context, dir: &Path, value: u32) -> Result<()> {
    let mut array = Array::new(ctx.team(), "array", LEN)?;
    dash::fill(ctx, &mut array, value)?;
    Npy::new(dir.join("a.npy")).write(ctx, &array)?;
    #[cfg(feature = "hdf5")]
    {
        dash::io::Hdf5::new(dir.join("a.h5"), "a").write(ctx, &array)?;
        dash::io::Hdf5::new(dir.join("packed.h5"), "a")
            .compressed(1)
            .write(ctx, &array)?;
        dash::io::Hdf5::new(dir.join("labels.h5"), "/")
            .attribute("value", value)
            .write_attributes(ctx)?;
    }
    let diagonal = array.local_indices().map(|i| (i, i, value));
    MatrixMarket::new(dir.join("a.mtx")).write(
        ctx,
        &SparseMatrix::from_triplets(ctx, "matrix", [LEN; 2], diagonal)?,
    )?;
    Checkpoints::new(dir.join("saves"))
        .keep(1)
        .save(ctx, Snapshot::new().array("a", &array))
        .map(drop)
}

const FILES: usize = if cfg!(feature = "hdf5") { 6 } else { 3 };

fn write_twice() -> Result<()> {
    let dir = std::env::args().nth(1).expect("a directory");
    let dir = Path::new(&dir);
    dash::run(|ctx| {
        write_all(ctx, dir, 1)?;
        write_all(ctx, dir, 2)?;
        Npy::new(dir.join("scratch.npy"))
            .durable(false)
            .write(ctx, &Array::<u8>::new(ctx.team(), "scratch", LEN)?)
    })
}

fn nothing_is_replaced_before_it_is_on_the_disk(lane: &Lane) {
    let scratch = Scratch::new();
    let dir = fs::canonicalize(&*scratch).unwrap();
    let library = Preloaded::build("syncs.c");
    library
        .program(lane, "io::crashes::write_twice")
        .ranks(3)
        .arg(&dir)
        .run()
        .assert_success();

    let log = library.log();
    // Each rank must sync what it has written, since each may be on a host of its own.
    let mut unsynced = BTreeSet::new();
    let mut unsynced_directory = None;
    let mut published = 0;
    for line in log.lines() {
        let [pid, call, path, new_path] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let path = Path::new(path);
        match call {
            "write" => drop(unsynced.insert((pid, path))),
            "sync" => {
                assert!(
                    !line.contains("scratch.npy"),
                    "`durable(false)` should not wait for the disk"
                );
                unsynced.remove(&(pid, path));
                unsynced_directory.take_if(|directory| *directory == path);
            }
            _ if path.starts_with(&dir) => {
                assert_eq!(unsynced_directory, None, "before {line}");
                let is_on_the_disk = !unsynced
                    .iter()
                    .any(|(_, written)| written.starts_with(path));
                assert_eq!(is_on_the_disk, !new_path.ends_with("scratch.npy"), "{line}");
                if is_on_the_disk && !new_path.contains("partial") {
                    unsynced_directory = Path::new(new_path).parent();
                    published += 1;
                }
            }
            _ => {}
        }
    }
    assert_eq!(published, 2 * FILES);
}

/// Runs `program` with the ext4 `image` mounted on `dir/disk`, in a mount namespace of its own.
pub fn with_mounted(dir: &Path, image: &str, program: &Path) -> Command {
    let script = r#"cd "$0" && mkdir -p disk && mount -o loop "$1" disk && "$2""#;
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "sh", "-c", script])
        .arg(dir)
        .arg(image)
        .arg(program);
    command
}

pub fn new_image(dir: &Path) -> bool {
    let mut mkfs = Command::new("mkfs.ext4");
    mkfs.args(["-q", "-b", "4096"])
        .arg(dir.join("live.img"))
        .arg("24M");
    mkfs.output().is_ok_and(|output| output.status.success())
}

/// That takes root and a loop device. Without them, the order of the calls is all that can be
/// tested.
pub fn can_mount_an_image(_: &Lane) -> bool {
    let dir = Scratch::new();
    new_image(&dir)
        && with_mounted(&dir, "live.img", Path::new("true"))
            .output()
            .is_ok_and(|it| it.status.success())
}

fn a_crashed_host_has_what_was_written(lane: &Lane) {
    let dir = Scratch::new();
    assert!(new_image(&dir));
    for (image, program) in [
        ("live.img", "write_until_the_crash"),
        ("crashed.img", "read_after_the_crash"),
    ] {
        let command = with_mounted(&dir, image, &std::env::current_exe().unwrap());
        let job = lane.job(command.get_program()).args(command.get_args());
        job.env("TEST_PROGRAM", format!("io::crashes::{program}"))
            .run()
            .assert_success();
    }
}

fn write_until_the_crash() -> Result<()> {
    dash::run_in_process(2, |ctx| {
        (1..=2).try_for_each(|value| write_all(ctx, Path::new("disk"), value))
    })?;
    // This commits the journal, with the renames in it, as the system would within seconds.
    File::create("disk/other")?.sync_all()?;
    // The image has what has reached the disk, and nothing that is only in the cache.
    fs::copy("live.img", "crashed.img")?;
    Ok(())
}

fn read_after_the_crash() -> Result<()> {
    let outcomes = dash::run_in_process(2, |ctx| {
        let check = |array: Array<u32>| {
            assert!(array.len() == LEN && array.local().iter().all(|&value| value == 2))
        };
        check(Npy::new("disk/a.npy").read(ctx, "a")?);
        check(
            Checkpoints::new("disk/saves")
                .latest(ctx)?
                .unwrap()
                .read(ctx, "a", "a")?,
        );
        #[cfg(feature = "hdf5")]
        {
            check(dash::io::Hdf5::new("disk/a.h5", "a").read(ctx, "a")?);
            check(dash::io::Hdf5::new("disk/packed.h5", "a").read(ctx, "a")?);
            assert_eq!(
                dash::io::Hdf5::new("disk/labels.h5", "/")
                    .attributes(ctx)?
                    .value::<u32>("value")?,
                2
            );
        }
        let matrix = MatrixMarket::new("disk/a.mtx").read::<u32>(ctx, "matrix")?;
        assert!(
            entries_of(ctx, &matrix)?
                .into_iter()
                .eq((0..LEN).map(|i| (i, i, 2)))
        );
        Ok(())
    });
    outcomes.map(drop)
}

fn write_alone(path: &Path, report: fn(Progress)) -> Result<()> {
    let outcomes = dash::run_in_process(2, |ctx| {
        let array = Array::<u32>::new(ctx.team(), "array", LEN)?;
        #[cfg(feature = "hdf5")]
        if path.ends_with("a.h5") {
            return dash::io::Hdf5::new(path, "a")
                .on_progress(report)
                .write(ctx, &array);
        }
        Npy::new(path).on_progress(report).write(ctx, &array)
    });
    outcomes.map(drop)
}

fn stall_in_a_write() -> Result<()> {
    write_alone(Path::new(&std::env::args().nth(1).expect("a file")), |_| {
        println!("writing");
        std::thread::sleep(std::time::Duration::from_secs(600));
    })
}

fn the_drafts_of_killed_writers_go(lane: &Lane) {
    for name in ["a.npy", "a.h5"] {
        let dir = Scratch::new();
        let path = dir.join(name);
        let drafts = || {
            names_in(&dir)
                .iter()
                .filter(|name| name.ends_with(".partial"))
                .count()
        };
        let stalled = || {
            let mut job = lane
                .program("io::crashes::stall_in_a_write")
                .arg(&path)
                .spawn();
            job.wait_for("writing");
            job
        };
        let kill = |job: dash_system_tests::Running| {
            assert!(job.signal(0, Signal::Kill));
            job.finish().assert_failure();
        };
        for _ in 0..3 {
            kill(stalled());
            assert_eq!(drafts(), 1);
        }
        // Writers that are alive keep theirs.
        let rivals = [stalled(), stalled()];
        assert_eq!(drafts(), 2);
        rivals.into_iter().for_each(kill);
        write_alone(&path, drop).unwrap();
        assert_eq!(names_in(&dir), [name]);
    }
}

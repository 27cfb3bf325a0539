//! Bad files and failing disks: one error on all units, with the array and the old file as they
//! were.

use std::fs::{self, File};
use std::io::ErrorKind::StorageFull;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use dash::ErrorKind::{Format, Io, Mismatch};
use dash::io::{Checkpoints, Npy, Snapshot};
use dash::{Array, Context, Distribution, Result};
use dash_system_tests::{Lane, Scratch};

use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(bad_files_leave_the_array_untouched, units = [1, 3]),
    case!(an_error_on_one_unit_reaches_all, units = [3]),
    case!(a_failed_write_leaves_the_old_file, units = [3]),
    case!(replacing_keeps_links_and_permissions, units = [2]),
    job!(
        a_full_disk_is_an_error,
        on = [InProcess],
        needs = a_mount_namespace
    ),
    program!(fill_the_disk),
];

fn claiming(shape: &str) -> Vec<u8> {
    let text = format!("{{'descr': '<u4', 'fortran_order': False, 'shape': ({shape},)}}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(text.len() as u16).to_le_bytes()[..],
        text.as_bytes(),
        &[0; 400],
    ]
    .concat()
}

fn bad_files_leave_the_array_untouched(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (path, good) = (dir.join("a.npy"), claiming("100"));
        let file = Npy::new(&path);
        let mut array = zeroed(ctx, "a", [100], Distribution::Blocked)?;
        number(&mut array, |i| i as u32);
        assert_fails(
            ctx,
            file.read_into(ctx, &mut array),
            Io,
            &["a.npy", "No such file"],
        )?;
        assert_fails(
            ctx,
            Npy::new(dir).read_into(ctx, &mut array),
            Format,
            &["not a regular file"],
        )?;
        let bad: [(&[u8], &str); 10] = [
            (b"", "not a .npy file"),
            (b"x,y\n1,2\n3,4\n5,6\n", "not a .npy file"),
            (&good[..9], "truncated"),
            (&good[..30], "truncated"),
            (&good[..good.len() - 1], "truncated"),
            (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}", "claims 4294967307"),
            (b"\x93NUMPY\x04\x00\x03\x00\x00\x00{}\n", "version 4.0"),
            (&claiming("1000000000000"), "[1000000000000]"),
            (&claiming("4611686018427387904, 4"), "truncated"),
            (&claiming("-1"), "damaged"),
        ];
        for (bytes, words) in bad {
            once(ctx, || fs::write(&path, bytes))?;
            assert_fails(
                ctx,
                file.read_into(ctx, &mut array),
                Format,
                &["a.npy", words],
            )?;
            assert_fails(
                ctx,
                file.read::<u32, 1, usize>(ctx, "new"),
                Format,
                &["a.npy", words],
            )?;
        }
        once(ctx, || fs::write(&path, claiming("99")))?;
        assert_fails(
            ctx,
            file.read_into(ctx, &mut array),
            Format,
            &["[99]", "[100]"],
        )?;
        assert_fails(
            ctx,
            file.read::<f32, 1, usize>(ctx, "new"),
            Format,
            &["u32", "f32"],
        )?;
        assert_fails(
            ctx,
            file.read::<u32, 2, [usize; 2]>(ctx, "new"),
            Format,
            &["[99]", "rank 2"],
        )?;
        assert_numbered(&array, |i| i as u32);
        Ok(())
    })
}

fn an_error_on_one_unit_reaches_all(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let path = dir.join("a.npy");
        for distribution in DISTRIBUTIONS {
            let mut array = zeroed::<u8, 1>(ctx, "a", [3000], distribution)?;
            Npy::new(&path).write(ctx, &array)?;
            // Only the last unit reads the byte that goes missing.
            let cut = |_| {
                File::options()
                    .write(true)
                    .open(&path)
                    .unwrap()
                    .set_len(128 + 2999)
                    .unwrap()
            };
            let outcome = Npy::new(&path)
                .buffer_bytes(32)
                .on_progress(cut)
                .read_into(ctx, &mut array);
            assert_eq!(outcome.as_ref().unwrap_err().unit(), Some(2));
            assert_fails(ctx, outcome, Format, &["a.npy", "truncated"])?;
        }
        let own = Npy::new(dir.join(if ctx.team().unit() == 1 {
            "b.npy"
        } else {
            "a.npy"
        }));
        assert_fails(ctx, own.info(ctx), Mismatch, &["a.npy", "b.npy"])
    })
}

fn a_failed_write_leaves_the_old_file(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (path, array) = (dir.join("a.npy"), Array::<u64>::new(ctx.team(), "a", 1000)?);
        once(ctx, || fs::write(&path, "old"))?;
        let lose_the_draft = |_| {
            assert_eq!(fs::read(&path).unwrap(), b"old");
            names_in(dir)
                .iter()
                .filter(|name| *name != "a.npy")
                .for_each(|name| drop(fs::remove_file(dir.join(name))));
        };
        assert_fails(
            ctx,
            Npy::new(&path)
                .on_progress(lose_the_draft)
                .write(ctx, &array),
            Io,
            &["a.npy"],
        )?;
        assert_fails(
            ctx,
            Npy::new(dir.join("no/a.npy")).write(ctx, &array),
            Io,
            &["no/a.npy", "No such file"],
        )?;
        assert_fails(
            ctx,
            Npy::new(dir).write(ctx, &array),
            Io,
            &["not a regular file"],
        )?;
        assert_eq!(
            (names_in(dir), fs::read(&path)?),
            (vec!["a.npy".into()], b"old".into())
        );
        Ok(())
    })
}

fn replacing_keeps_links_and_permissions(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (real, link) = (dir.join("x".repeat(250)), dir.join("link.npy"));
        once(ctx, || {
            File::create(&real)?.set_permissions(fs::Permissions::from_mode(0o600))?;
            symlink(&real, &link)
        })?;
        Npy::new(&link)
            .durable(true)
            .write(ctx, &Array::<u8>::new(ctx.team(), "a", 5)?)?;
        assert!(link.is_symlink());
        assert_eq!(
            (
                fs::metadata(&real)?.len(),
                fs::metadata(&real)?.permissions().mode() & 0o777
            ),
            (133, 0o600)
        );
        Ok(())
    })
}

/// Runs `program` with a 1 MiB file system on `dir`, in a mount namespace of its own.
fn on_a_small_disk(dir: &Path, program: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs -o size=1m small "$0" && cd "$0" && "$1""#,
    ]);
    command.arg(dir).arg(program);
    command
}

fn a_mount_namespace(_: &Lane) -> std::result::Result<(), String> {
    let output = on_a_small_disk(&Scratch::new(), Path::new("true"))
        .output()
        .map_err(|cause| cause.to_string())?;
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| String::from_utf8_lossy(&output.stderr).trim().to_owned())
}

fn a_full_disk_is_an_error(lane: &Lane) {
    let dir = Scratch::new();
    let command = on_a_small_disk(&dir, &std::env::current_exe().unwrap());
    let job = lane.job(command.get_program()).args(command.get_args());
    job.env("TEST_PROGRAM", "io::failures::fill_the_disk")
        .run()
        .assert_success();
}

fn fill_the_disk() -> Result<()> {
    let outcomes = dash::run_in_process(3, |ctx| {
        let (small, large) = (
            Array::<u8>::new(ctx.team(), "s", 100)?,
            Array::<u8>::new(ctx.team(), "l", 2 << 20)?,
        );
        let file = Npy::new("a.npy");
        file.write(ctx, &small)?;
        assert_refused(
            ctx,
            file.write(ctx, &large),
            StorageFull,
            &["a.npy", "No space left"],
        )?;
        assert_eq!(file.info(ctx)?.shape(), [100]);

        let store = Checkpoints::new("saves");
        store.save(ctx, Snapshot::new().array("a", &small))?;
        let both = Snapshot::new().array("a", &small).array("b", &large);
        assert_refused(ctx, store.save(ctx, both), StorageFull, &["No space left"])?;
        assert_eq!(store.latest(ctx)?.unwrap().number(), 1);
        assert_eq!(
            names_in(Path::new("saves")),
            [".claim", "checkpoint-00000001"]
        );
        assert_eq!(names_in(Path::new(".")), ["a.npy", "saves"]);

        #[cfg(feature = "hdf5")]
        {
            let dataset = dash::io::Hdf5::new("a.h5", "a");
            dataset.write(ctx, &small)?;
            assert_refused(
                ctx,
                dataset.write(ctx, &large),
                StorageFull,
                &["a.h5", "No space left"],
            )?;
            let mut noise = Array::<u8>::new(ctx.team(), "noise", 2 << 20)?;
            fastrand::Rng::with_seed(ctx.team().unit() as u64).fill(noise.local_mut());
            assert_refused(
                ctx,
                dataset.clone().compressed(1).write(ctx, &noise),
                StorageFull,
                &["a.h5"],
            )?;
            for series in [
                dash::io::Series::new("run.h5"),
                dash::io::Series::new("run.h5").compressed(1),
            ] {
                let append = |step, field| {
                    series.append(ctx, dash::io::Frame::new(step, 0.0).field("a", field))
                };
                append(1, &small)?;
                assert_refused(
                    ctx,
                    append(1, &noise),
                    StorageFull,
                    &["run.h5", "No space left"],
                )?;
                append(2, &small)?;
                assert_eq!(
                    (
                        series.frames(ctx)?.len(),
                        series.field(1, "a").info(ctx)?.shape()
                    ),
                    (2, &[100][..])
                );
            }
            once(ctx, || {
                fs::write("ballast", large.local().repeat(2)).or(Ok(()))
            })?;
            assert_fails(
                ctx,
                dataset.write(ctx, &small),
                Io,
                &["a.h5", "No space left"],
            )?;
            assert_eq!(dataset.info(ctx)?.shape(), [100]);
        }
        Ok(())
    });
    outcomes.map(drop)
}

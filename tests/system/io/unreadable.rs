//! A unit that cannot read, or sees other files, fails the call by name. It is no evidence of
//! damage.

use std::fs::{self, Permissions};
use std::io::ErrorKind::{InvalidData, IsADirectory, NotFound, PermissionDenied};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use dash::io::{Checkpoints, Npy, Snapshot};
use dash::{Array, Context, Result};

use super::support::*;
use super::views::{unprivileged, working_in};
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(one_unit_cannot_read_a_checkpoint, units = [3]),
    case!(no_unit_can_read_a_checkpoint, units = [1, 2]),
    case!(one_unit_cannot_read_a_file, units = [3]),
    case!(units_may_read_copies_of_a_file, units = [2]),
];

type Harm = fn() -> std::io::Result<()>;

fn forbid(path: impl AsRef<Path>) -> std::io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o000))
}

/// Runs `body` in `dir/all`, except on the `victim`, which gets a copy that has come to `harm`.
fn with_one_harmed<R>(
    ctx: &Context,
    dir: &Path,
    victim: usize,
    harm: Harm,
    body: impl FnOnce() -> R,
) -> R {
    if ctx.team().unit() != victim {
        return working_in(&dir.join("all"), body);
    }
    let copy = dir.join(format!("copy-{victim}"));
    assert!(
        Command::new("cp")
            .arg("-a")
            .arg(dir.join("all"))
            .arg(&copy)
            .status()
            .unwrap()
            .success()
    );
    let outcome = working_in(&copy, || {
        harm().unwrap();
        unprivileged(body)
    });
    assert!(
        Command::new("chmod")
            .args(["-R", "u+rwx"])
            .arg(&copy)
            .status()
            .unwrap()
            .success()
    );
    fs::remove_dir_all(copy).unwrap();
    outcome
}

fn save_two(ctx: &Context, dir: &Path) -> Result<()> {
    let array = Array::<u32>::new(ctx.team(), "a", 1000)?;
    (1..=2).try_for_each(|step| {
        Checkpoints::new(dir)
            .save(ctx, Snapshot::new().array("a", &array).value("step", step))
            .map(drop)
    })
}

fn one_unit_cannot_read_a_checkpoint(ctx: &Context) -> Result<()> {
    const ARRAY: &str = "saves/checkpoint-00000002/a.npy";
    let harms: [(Harm, _); 8] = [
        (|| fs::remove_dir_all("saves"), NotFound),
        (|| fs::remove_dir_all("saves/checkpoint-00000002"), NotFound),
        (|| fs::remove_file(ARRAY), NotFound),
        (|| forbid("saves"), PermissionDenied),
        (|| forbid(ARRAY), PermissionDenied),
        (|| fs::write(ARRAY, "short"), InvalidData),
        (
            || fs::write("saves/checkpoint-00000002/manifest", ""),
            InvalidData,
        ),
        (|| fs::write(ARRAY, [1; 4128]), InvalidData),
    ];
    in_scratch(ctx, |dir| {
        save_two(ctx, &dir.join("all/saves"))?;
        for (victim, (harm, kind)) in [0, 2]
            .into_iter()
            .flat_map(|victim| harms.map(|harm| (victim, harm)))
        {
            let outcome = with_one_harmed(ctx, dir, victim, harm, || {
                Checkpoints::new("saves").buffer_bytes(500).latest(ctx)
            });
            let message = outcome.as_ref().unwrap_err().to_string();
            assert!(
                !message.contains("damaged") && !message.contains("remove"),
                "{message}"
            );
            assert_refused(ctx, outcome, kind, &[&format!("unit {victim}"), "saves"])?;
        }
        Ok(())
    })
}

fn no_unit_can_read_a_checkpoint(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (store, array) = (Checkpoints::new(dir), dir.join("checkpoint-00000002/a.npy"));
        save_two(ctx, dir)?;
        once(ctx, || forbid(&array))?;
        assert_refused(
            ctx,
            unprivileged(|| store.latest(ctx)),
            PermissionDenied,
            &["checkpoint-00000002/a.npy"],
        )?;

        // Links into a file system that is not mounted.
        once(ctx, || {
            fs::remove_file(&array).and_then(|()| symlink(dir.join("away/a.npy"), &array))
        })?;
        assert_refused(
            ctx,
            store.latest(ctx),
            NotFound,
            &["checkpoint-00000002/a.npy"],
        )?;
        once(ctx, || symlink(dir.join("away"), dir.join("scratch")))?;
        assert_refused(
            ctx,
            Checkpoints::new(dir.join("scratch/saves")).latest(ctx),
            NotFound,
            &["scratch/saves"],
        )
    })
}

fn one_unit_cannot_read_a_file(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let mut array = Array::<u32>::new(ctx.team(), "a", 1000)?;
        once(ctx, || fs::create_dir_all(dir.join("all/in")))?;
        Npy::new(dir.join("all/in/a.npy")).write(ctx, &array)?;
        #[cfg(feature = "hdf5")]
        dash::io::Hdf5::new(dir.join("all/in/a.h5"), "a").write(ctx, &array)?;
        number(&mut array, |i| i as u32);
        let before = names_in(&dir.join("all/in"));

        let harms: [(Harm, _); 2] = [
            (|| fs::remove_dir_all("in"), NotFound),
            (|| forbid("in"), PermissionDenied),
        ];
        for (harm, kind) in harms {
            with_one_harmed(ctx, dir, 1, harm, || {
                let file = Npy::new("in/a.npy");
                assert_refused(
                    ctx,
                    file.read_into(ctx, &mut array),
                    kind,
                    &["unit 1", "a.npy"],
                )?;
                assert_refused(ctx, file.write(ctx, &array), kind, &["unit 1", "a.npy"])?;
                #[cfg(feature = "hdf5")]
                {
                    let dataset = dash::io::Hdf5::new("in/a.h5", "a");
                    assert_refused(
                        ctx,
                        dataset.read_into(ctx, &mut array),
                        kind,
                        &["unit 1", "a.h5"],
                    )?;
                    assert_refused(ctx, dataset.write(ctx, &array), kind, &["unit 1", "a.h5"])?;
                }
                let saved =
                    Checkpoints::new("in/saves").save(ctx, Snapshot::new().array("a", &array));
                assert_refused(ctx, saved, kind, &["unit 1", "saves"])?;
                once(ctx, || fs::remove_dir_all("in/saves"))
            })?;
        }
        assert_refused(
            ctx,
            Npy::new(dir).write(ctx, &array),
            IsADirectory,
            &["not a regular file"],
        )?;
        assert_numbered(&array, |i| i as u32);
        assert_numbered(
            &Npy::new(dir.join("all/in/a.npy")).read::<u32, 1, usize>(ctx, "old")?,
            |_| 0,
        );
        assert_eq!(names_in(&dir.join("all/in")), before);
        Ok(())
    })
}

/// As when input is staged to each host's own disk.
fn units_may_read_copies_of_a_file(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let mut array = Array::<u32>::new(ctx.team(), "a", 1000)?;
        number(&mut array, |i| i as u32);
        Checkpoints::new(dir.join("all/saves")).save(ctx, Snapshot::new().array("a", &array))?;
        let restore = || {
            Checkpoints::new("saves")
                .latest(ctx)?
                .unwrap()
                .read::<u32, 1, usize>(ctx, "a", "again")
        };
        assert_numbered(&with_one_harmed(ctx, dir, 1, || Ok(()), restore)?, |i| {
            i as u32
        });
        Ok(())
    })
}

//! What becomes of a file that is replaced, of its other names, and of those who are using it.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind::{PermissionDenied, ResourceBusy};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use dash::io::{Npy, Progress};
use dash::{Array, Context, Result};

use super::python::{numpy, python};
use super::support::*;
use super::views::unprivileged;
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(
        access_is_inherited_and_other_names_are_left,
        units = [2],
        needs = numpy
    ),
    case!(a_protected_or_locked_file_is_refused, units = [2]),
    case!(readers_never_mix_two_versions, units = [3]),
];

type Write = fn(&Context, &Path, &Array<u8>, &(dyn Fn(Progress) + Sync)) -> Result<()>;

const FORMATS: &[(&str, Write)] = &[
    ("a.npy", |ctx, path, array, report| {
        Npy::new(path).on_progress(report).write(ctx, array)
    }),
    #[cfg(feature = "hdf5")]
    ("a.h5", |ctx, path, array, report| {
        dash::io::Hdf5::new(path, "a")
            .on_progress(report)
            .write(ctx, array)
    }),
];

/// Gives user 4242 the right to read, where the file system has access lists and attributes; or
/// checks that it is so.
const ATTRIBUTES: &str = "
import errno, os, struct, sys
entries = [(1, 6, -1), (2, 4, 4242 if os.stat(sys.argv[2]).st_uid == 4242 else os.getuid()), (4, \
                          0, -1), (16, 4, -1), (32, 0, -1)]
acl = struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *entry) for entry in entries)
for name, value in ('user.origin', b'run 7'), ('system.posix_acl_access', acl):
    try:
        if sys.argv[1] == 'set':
            os.setxattr(sys.argv[2], name, value)
        assert os.getxattr(sys.argv[2], name) == value
    except OSError as error:
        assert error.errno == errno.ENOTSUP, (name, error)
";

fn access_is_inherited_and_other_names_are_left(ctx: &Context) -> Result<()> {
    let access = |path: &Path| {
        fs::metadata(path)
            .map(|file| (file.uid(), file.gid(), file.mode()))
            .unwrap()
    };
    for (name, write) in FORMATS {
        in_scratch(ctx, |dir| {
            let (path, backup, link) = (dir.join(name), dir.join("backup"), dir.join("link"));
            let mut array = Array::new(ctx.team(), "a", 100)?;
            write(ctx, &path, &array, &drop)?;
            once(ctx, || {
                // Only root can give a file away.
                let _ = chown(&path, Some(4242), Some(4343));
                fs::set_permissions(&path, Permissions::from_mode(0o640))?;
                python("numpy", ATTRIBUTES, dir, &["set", name])?;
                fs::hard_link(&path, &backup).and_then(|()| symlink(name, &link))
            })?;
            let (before, bytes) = (access(&path), fs::read(&path)?);
            array.local_mut().fill(7);
            let leads = ctx.team().unit() == 0;
            let the_draft_is_as_private = |_| {
                let drafts: Vec<_> = names_in(dir)
                    .into_iter()
                    .filter(|name| name.ends_with(".partial"))
                    .collect();
                assert!(!leads || access(&dir.join(&drafts[0])) == before);
            };
            write(ctx, &link, &array, &the_draft_is_as_private)?;
            assert!(link.is_symlink() && fs::read(&path)? != bytes && fs::read(&backup)? == bytes);
            assert_eq!(access(&path), before);
            once(ctx, || python("numpy", ATTRIBUTES, dir, &["check", name]))
        })?;
    }
    Ok(())
}

#[allow(unsafe_code)]
fn locked(path: &Path, how: libc::c_int) -> File {
    let file = File::open(path).unwrap();
    // SAFETY: the descriptor is open, and the call touches no memory.
    assert_eq!(
        unsafe { libc::flock(std::os::fd::AsRawFd::as_raw_fd(&file), how) },
        0
    );
    file
}

fn a_protected_or_locked_file_is_refused(ctx: &Context) -> Result<()> {
    for (name, write) in FORMATS {
        in_scratch(ctx, |dir| {
            let (path, mut array) = (dir.join(name), Array::new(ctx.team(), "a", 100)?);
            let holder = |how| {
                let file = (ctx.team().unit() == 1).then(|| locked(&path, how));
                ctx.barrier().map(|()| file)
            };
            write(ctx, &path, &array, &drop)?;
            let bytes = fs::read(&path)?;
            array.local_mut().fill(7);

            once(ctx, || {
                fs::set_permissions(&path, Permissions::from_mode(0o444))
            })?;
            assert_refused(
                ctx,
                unprivileged(|| write(ctx, &path, &array, &drop)),
                PermissionDenied,
                &[name],
            )?;
            once(ctx, || {
                fs::set_permissions(&path, Permissions::from_mode(0o644))
            })?;
            let writer = holder(libc::LOCK_EX)?;
            assert_refused(
                ctx,
                write(ctx, &path, &array, &drop),
                ResourceBusy,
                &[name, "open for writing"],
            )?;
            assert!(fs::read(&path)? == bytes && names_in(dir) == [*name]);
            drop(writer);

            // A reader goes on with the old version.
            let _reader = holder(libc::LOCK_SH)?;
            write(ctx, &path, &array, &drop)?;
            assert!(fs::read(&path)? != bytes);
            Ok(())
        })?;
    }
    Ok(())
}

fn readers_never_mix_two_versions(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let (path, done) = (dir.join("a.npy"), AtomicBool::new(false));
        let mut array = Array::<u8>::new(ctx.team(), "a", 300)?;
        for version in [0, 1] {
            array.local_mut().fill(version);
            Npy::new(dir.join(version.to_string())).write(ctx, &array)?;
        }
        let replace = |version: u8| {
            fs::copy(dir.join(version.to_string()), dir.join("next"))?;
            fs::rename(dir.join("next"), &path)
        };
        once(ctx, || replace(0))?;
        let versions = dash::thread::scope(|scope| {
            let writer = (ctx.team().unit() == 0).then(|| {
                scope.spawn(|| {
                    for version in [1, 0]
                        .into_iter()
                        .cycle()
                        .take_while(|_| !done.load(Ordering::Relaxed))
                    {
                        replace(version).unwrap();
                        dash::thread::sleep(std::time::Duration::from_micros(500));
                    }
                })
            });
            let mut read = || match Npy::new(&path).read_into(ctx, &mut array) {
                // On a busy machine the writer may win every race. That is loud, and so allowed.
                Err(error) if error.io_kind() == Some(ResourceBusy) => Ok(vec![0]),
                outcome => outcome.and_then(|()| ctx.all_gather(array.local()[0])),
            };
            let versions: Result<Vec<_>> = (0..60).map(|_| read()).collect();
            done.store(true, Ordering::Relaxed);
            writer.into_iter().for_each(|writer| writer.join().unwrap());
            versions
        })?;
        assert!(
            versions
                .iter()
                .all(|seen| seen.iter().all(|&version| version == seen[0])),
            "{versions:?}"
        );
        Ok(())
    })
}

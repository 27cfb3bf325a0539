//! Proving that one name leads all units to the same file.
//!
//! It need not: working directories can differ, and each host may have a disk of its own at that
//! path.
//!
//! Before *writing*, unit 0 makes a *witness*, an entry with a random name beside the file, and
//! every unit looks for it. A draft is its own witness.
//!
//! *Reading* must work where nothing can be written, so the units compare what the system tells
//! them of the file. If that differs they have [`Copies`], as when input is staged to each host.
//! Those count only once their data is equal.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::hash::Hash;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use dart::{Call, Context, Error, Result, fingerprint};

use super::draft::{Draft, fresh_token};
use super::failure::{bad_format, cannot, in_use, refused};
use super::original::Version;
use super::{agree, lookup, raw};

/// How many times to try opening a file that writers keep replacing.
pub(super) const MAX_REOPENINGS: usize = 100;

const SHARE_IT: &str = "Use a file system that all units share. A relative path starts at each \
                        unit's own working directory.";

/// Checks that all units may write in place to `target`, which need not exist yet. Collective.
#[track_caller]
pub(super) fn prove(ctx: &Context, target: &Path) -> Result<()> {
    let witness = Draft::new(ctx, target)?;
    let seen = agree::first(ctx, || {
        witness
            .create(None)
            .map(|_| 0)
            .map_err(cannot("write", target))
    })
    .and_then(|_| check_witness(ctx, witness.path(), target));
    drop(witness);
    // No unit goes on while the witness is still there.
    seen.and_then(|()| ctx.barrier())
}

/// Checks that every unit sees the `witness` that unit 0 has made for `target`. Collective.
#[track_caller]
pub(super) fn check_witness(ctx: &Context, witness: &Path, target: &Path) -> Result<()> {
    lookup::refresh(witness);
    let seen = fs::metadata(witness)
        .map(drop)
        .map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                let flaw = "that name leads to another place on this unit than on unit 0";
                refused(
                    cause.kind(),
                    format!("cannot write {target:?}: {flaw}. {SHARE_IT}"),
                )
            }
            _ => cannot("write", target)(cause),
        });
    agree::all(ctx, seen)
}

/// A file that every unit has opened.
pub(super) struct Opened<R> {
    pub file: File,
    /// What this unit has read of it. Pass that to [`compare`].
    pub contents: R,
    /// `None` if it is one file. Otherwise its data must be compared before it is used.
    pub copies: Option<Copies>,
}

/// Runs `open` until no unit has a version of the file at `path` that a writer has replaced
/// meanwhile. Collective.
#[track_caller]
pub(super) fn open<R>(
    ctx: &Context,
    path: &Path,
    open: impl Fn() -> Result<(File, R)>,
) -> Result<Opened<R>> {
    for _ in 0..MAX_REOPENINGS {
        let opened = open();
        let about = match &opened {
            Ok((file, _)) => file
                .metadata()
                .map(|about| vec![about])
                .map_err(cannot("open", path)),
            Err(error) => Err(error.clone()),
        };
        let copies = Copies::find(ctx, about)?;
        let (file, contents) = opened?;
        if copies.is_none() || ctx.all_reduce(u8::from(raw::is_current(&file, path)), u8::min)? == 1
        {
            return Ok(Opened {
                file,
                contents,
                copies,
            });
        }
    }
    Err(in_use(path))
}

/// Checks that all units found the same `description` in the file at `path`. Collective.
#[track_caller]
pub(super) fn compare(ctx: &Context, path: &Path, description: &impl Hash) -> Result<()> {
    let [is_alike] = are_alike(ctx, Ok([fingerprint(description)]))?;
    if is_alike {
        Ok(())
    } else {
        Err(differs(&format!("{path:?}")))
    }
}

/// Which units have which of several files of one name.
pub(super) struct Copies {
    /// For each unit, a number that is equal on those that have the same copy.
    copy_of: Vec<u64>,
    unit: usize,
}

impl Copies {
    /// `None` if all units have the same `files`. Collective.
    #[track_caller]
    pub fn find(ctx: &Context, files: Result<Vec<Metadata>>) -> Result<Option<Self>> {
        static KERNEL: LazyLock<u64> = LazyLock::new(|| {
            dart::internal::files::boot_id().map_or_else(|_| fresh_token(), |id| fingerprint(&id))
        });
        let identity = files.map(|files| {
            // Unlike the time of the last write, that of the last change cannot be set, and so is
            // not copied.
            let stamps = Vec::from_iter(
                files
                    .iter()
                    .map(|file| (Version::of(file), file.ctime(), file.ctime_nsec())),
            );
            let devices = Vec::from_iter(files.iter().map(Metadata::dev));
            [fingerprint(&stamps), fingerprint(&devices), *KERNEL]
        });
        let [has_one_stamp, has_one_device, has_one_kernel] = are_alike(ctx, identity.clone())?;
        // Each kernel numbers its devices in its own way.
        if has_one_stamp && (has_one_device || !has_one_kernel) {
            return Ok(None);
        }
        Ok(Some(Self {
            copy_of: ctx.all_gather(fingerprint(&identity?))?,
            unit: ctx.team().unit(),
        }))
    }

    /// This unit's place among those that have its copy, and their number. They share the work of
    /// reading it.
    pub fn sharers(&self) -> (usize, usize) {
        let count = |units: &[u64]| {
            units
                .iter()
                .filter(|&&copy| copy == self.copy_of[self.unit])
                .count()
        };
        (count(&self.copy_of[..self.unit]), count(&self.copy_of))
    }

    /// Checks that the XOR of its sharers' `digest`s is the same for each copy of `name`.
    /// Collective.
    #[track_caller]
    pub fn compare(&self, ctx: &Context, name: &str, digest: u64) -> Result<()> {
        let mut totals = BTreeMap::<u64, u64>::new();
        for (&copy, digest) in self.copy_of.iter().zip(ctx.all_gather(digest)?) {
            *totals.entry(copy).or_default() ^= digest;
        }
        if totals.values().min() == totals.values().max() {
            Ok(())
        } else {
            Err(differs(name))
        }
    }
}

fn differs(name: &str) -> Error {
    let message = format!(
        "{name} differs between units: they see different files, or it is being written. \
         {SHARE_IT}"
    );
    bad_format(message)
}

/// For each of the `numbers`, whether all units have the same.
#[track_caller]
fn are_alike<const N: usize>(ctx: &Context, numbers: Result<[u64; N]>) -> Result<[bool; N]> {
    let widen = |a: [[u64; 2]; N], b: [[u64; 2]; N]| {
        std::array::from_fn(|n| [a[n][0].min(b[n][0]), a[n][1].max(b[n][1])])
    };
    let ranges = numbers.map(|numbers| numbers.map(|number| [number; 2]));
    let ranges = Call::new("file comparison", &[]).reduce(ctx, ranges, widen)?;
    Ok(ranges.map(|[least, greatest]| least == greatest))
}

//! Saving to a series of checkpoints, and finding its newest intact one.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use dart::internal::{CallExt, TeamExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Result};

use super::claim::{self, ClaimTurn};
use super::directory::{Directory, MANIFEST, ScratchDirectory, array_file};
use super::manifest::Manifest;
use super::saved::Checkpoint;
use super::snapshot::Snapshot;
use super::verify::{Verification, verify};
use crate::io::failure::{cannot, notice};
use crate::io::npy::create::{Assurance, create};
use crate::io::progress::{Pacing, pacing_options};
use crate::io::{agree, background, same_file};

/// How often `latest` starts again because another job has changed the series meanwhile.
const MAX_RESTARTS: usize = 20;

/// A series of checkpoints in one directory. One job may save to it, and any number may restore
/// from it.
///
/// Whenever a process is killed or the power fails, the last checkpoint whose `save` returned can
/// still be restored.
///
/// ```
/// use dash::io::{Checkpoints, Snapshot};
/// # let dir = tempfile::tempdir()?;
/// let count_to = |total: u32, ctx: &dash::Context| {
///     let store = Checkpoints::new(&dir);
///     let mut counts = dash::Array::<u32>::new(ctx.team(), "counts", 10)?;
///     let mut done = 0;
///     if let Some(saved) = store.latest(ctx)? {
///         saved.read_into(ctx, "counts", &mut counts)?;
///         done = saved.value("step")?;
///     }
///     for step in done + 1..=total {
///         counts.local_mut().iter_mut().for_each(|count| *count += 1);
///         store.save(
///             ctx,
///             Snapshot::new().array("counts", &counts).value("step", step),
///         )?;
///     }
///     Ok((done, dash::sum(ctx, &counts)?))
/// };
/// assert_eq!(dash::run_in_process(4, |ctx| count_to(2, ctx))?[0], (0, 20));
/// assert_eq!(dash::run_in_process(3, |ctx| count_to(3, ctx))?[0], (2, 30));
/// # dash::Result::Ok(())
/// ```
#[derive(Debug)]
#[must_use = "no file is touched until `save` or `latest`"]
pub struct Checkpoints<'a> {
    directory: Directory,
    keep: usize,
    pacing: Pacing<'a>,
    /// The numbers of the checkpoints that `latest` found damaged. Pruning must not keep them in
    /// place of intact ones.
    damaged: Mutex<Vec<u64>>,
}

impl<'a> Checkpoints<'a> {
    /// The series in `directory`, which all units must spell alike. The first `save` creates it.
    /// Local.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        let directory = Directory(directory.as_ref().to_owned());
        Self {
            directory,
            keep: 2,
            pacing: Pacing::default(),
            damaged: Mutex::default(),
        }
    }

    /// How many checkpoints `save` leaves: 2 by default, and at least 1. All units must choose the
    /// same. Local.
    pub fn keep(mut self, count: usize) -> Self {
        self.keep = count;
        self
    }

    pacing_options!('a);

    /// Makes the directory and reserves it for this job until its `run` ends, as the first `save`
    /// does. Collective.
    ///
    /// Call it before [`latest`](Self::latest), so that a job that was started twice is refused
    /// before it resumes the other's state. The error's `io_kind` is then `ResourceBusy`. The claim
    /// of a killed job lapses.
    ///
    /// ```
    /// use dash::io::Checkpoints;
    /// # let dir = tempfile::tempdir()?;
    /// dash::run_in_process(2, |ctx| {
    ///     let store = Checkpoints::new(&dir);
    ///     store.claim(ctx)?;
    ///     assert!(store.latest(ctx)?.is_none());
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn claim(&self, ctx: &Context) -> Result<()> {
        let name = self.name();
        agree::begin(
            ctx,
            &Call::new("Checkpoints::claim", &[agree::arg("directory", &name)]),
            Ok(()),
            || {
                let take = || {
                    self.directory
                        .create()
                        .and_then(|()| claim::claim(ctx.team(), &self.directory))
                };
                agree::first(ctx, || take().map(|_| 0))?;
                same_file::prove(ctx, &self.directory.0.join(MANIFEST))
            },
        )
    }

    /// Adds a checkpoint, removes the oldest beyond [`keep`](Self::keep), and returns the new one's
    /// number. Collective. On return it is on the disk.
    ///
    /// It is refused if another job has [claimed](Self::claim) the directory, or another team is
    /// saving to it.
    #[track_caller]
    pub fn save(&self, ctx: &Context, snapshot: Snapshot<'_>) -> Result<u64> {
        let leads = ctx.team().unit() == 0;
        let has_its_frames = background::catch_up(ctx).map_or(Ok(()), Err);
        self.begin_save(ctx, &snapshot, has_its_frames, || {
            let mut turn = None;
            let token = agree::first(ctx, || {
                self.directory.create()?;
                let taken = ClaimTurn::take(ctx.team(), &self.directory)?;
                taken.begin().inspect(|_| turn = Some(taken))
            })?;
            let scratch = ScratchDirectory {
                job: ctx.team().job_id(),
                token,
            };
            let path = self.directory.scratch(scratch);
            let published = self.write(ctx, &path, &snapshot).and_then(|manifest| {
                agree::first(ctx, || {
                    // The turn ends before any unit returns, so another team can follow at once.
                    let turn = turn.take().expect("unit 0 took it");
                    let damaged = self.damaged().clone();
                    turn.publish(scratch, &manifest.encode(), self.keep, &damaged)
                })
            });
            // No other unit may do this: unit 0 could be publishing the same directory.
            if published.is_err() && leads {
                let _ = std::fs::remove_dir_all(&path);
            }
            published
        })
    }

    /// Runs `steps` once the units agree on the save, and all are `ready`.
    #[track_caller]
    pub(in crate::io) fn begin_save<R>(
        &self,
        ctx: &Context,
        snapshot: &Snapshot<'_>,
        ready: Result<()>,
        steps: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let name = self.name();
        let contents = Arg::shown("snapshot", snapshot.fingerprint(), snapshot);
        let keep = Arg::number("number to keep", self.keep as u64);
        let args = [
            agree::arg("directory", &name),
            contents,
            keep,
            self.pacing.arg(),
        ];
        let usable = match self.keep {
            0 => Err(Error::new(
                ErrorKind::InvalidArgument,
                "`keep(0)` would delete every checkpoint. Keep 1 or more.",
            )),
            _ => snapshot.check(ctx),
        };
        agree::begin(
            ctx,
            &Call::new("Checkpoints::save", &args),
            ready.and(usable),
            steps,
        )
    }

    /// The newest checkpoint that is intact, or `None` if none was ever saved. Collective.
    ///
    /// It reads every byte to verify it. Newer ones that are damaged are reported on stderr and in
    /// [`Checkpoint::skipped`]. If all are damaged it is an error, so that a job never silently
    /// starts afresh. A checkpoint that some unit cannot read is an `Io` error too, and no older
    /// one is tried.
    #[track_caller]
    pub fn latest(&self, ctx: &Context) -> Result<Option<Checkpoint<'a>>> {
        let name = self.name();
        let args = [agree::arg("directory", &name), self.pacing.arg()];
        agree::begin(
            ctx,
            &Call::new("Checkpoints::latest", &args),
            Ok(()),
            || {
                let mut numbers = self.list(ctx)?;
                for _ in 0..MAX_RESTARTS {
                    match self.newest_intact(ctx, &numbers) {
                        // A job that is saving here may have removed the checkpoint in favour of a
                        // newer one.
                        Err(error) if error.kind() == ErrorKind::Io => match self.list(ctx)? {
                            now if now == numbers || now.is_empty() => return Err(error),
                            now => numbers = now,
                        },
                        outcome => return outcome,
                    }
                }
                self.newest_intact(ctx, &numbers)
            },
        )
    }

    /// The checkpoint numbers that any unit sees, newest first. A union, so that a stale listing on
    /// one host hides none.
    #[track_caller]
    fn list(&self, ctx: &Context) -> Result<Vec<u64>> {
        Call::new("checkpoint list", &[]).reduce_vec(
            ctx,
            self.directory.numbers(),
            |lower, upper| {
                BTreeSet::from_iter(lower.into_iter().chain(upper))
                    .into_iter()
                    .rev()
                    .collect()
            },
        )
    }

    #[track_caller]
    fn newest_intact(&self, ctx: &Context, numbers: &[u64]) -> Result<Option<Checkpoint<'a>>> {
        let mut skipped = Vec::<Error>::new();
        for &number in numbers {
            let path = self.directory.checkpoint(number);
            match verify(ctx, &path, &self.pacing)? {
                Verification::Intact(manifest) => {
                    for damage in skipped.iter().filter(|_| ctx.team().unit() == 0) {
                        notice(format_args!(
                            "using checkpoint {number}, since a newer one is damaged: {damage}"
                        ));
                    }
                    return Ok(Some(Checkpoint {
                        number,
                        path,
                        manifest,
                        skipped,
                        pacing: self.pacing.clone(),
                    }));
                }
                Verification::Damaged(damage) => {
                    self.damaged().push(number);
                    skipped.push(damage);
                }
            }
        }
        let Some(newest) = skipped.first() else {
            return Ok(None);
        };
        let name = self.name();
        let cure = "Restore the directory from a backup, or remove it to start afresh.";
        Err(Error::new(
            ErrorKind::Format,
            format!("every checkpoint in {name} is damaged. The newest: {newest} {cure}"),
        ))
    }

    fn write(&self, ctx: &Context, scratch: &Path, snapshot: &Snapshot<'_>) -> Result<Manifest> {
        same_file::check_witness(ctx, scratch, &self.directory.0)?;
        let mut meter = self.pacing.meter(
            snapshot
                .arrays
                .iter()
                .map(|(_, array)| array.stored_bytes())
                .sum(),
        );
        let mut manifest = Manifest {
            values: snapshot.values(),
            ..Manifest::default()
        };
        for (name, array) in &snapshot.arrays {
            let path = array_file(scratch, name);
            let make = || File::create_new(&path).map_err(cannot("write", &path));
            let seal = create(
                ctx,
                (&path, &path),
                make,
                array,
                Assurance::Sealed,
                &mut meter,
            )?;
            manifest.arrays.insert(name.clone(), seal);
        }
        Ok(manifest)
    }

    fn damaged(&self) -> MutexGuard<'_, Vec<u64>> {
        self.damaged.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn name(&self) -> String {
        format!("{:?}", self.directory.0)
    }
}

//! Saving to a series of checkpoints, and finding its newest intact one.

use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use dart::{Arg, Call, Context, Error, ErrorKind, Result};

use super::directory::{Directory, array_file};
use super::manifest::Manifest;
use super::saved::Checkpoint;
use super::snapshot::Snapshot;
use super::verify::{Verdict, verify};
use crate::io::agree;
use crate::io::progress::{Pacing, pacing_options};

/// A series of checkpoints in one directory, which only one team may use at a time.
///
/// Whenever a process is killed or the power fails, the last checkpoint whose `save` returned can still be restored.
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
///         store.save(ctx, Snapshot::new().array("counts", &counts).value("step", step))?;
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
    /// Those that `latest` found damaged. They must not push an intact one out.
    damaged: Mutex<Vec<u64>>,
}

impl<'a> Checkpoints<'a> {
    /// The series in `directory`, which all units must spell alike. The first `save` creates it. Local.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        let directory = Directory(directory.as_ref().to_owned());
        Self { directory, keep: 2, pacing: Pacing::default(), damaged: Mutex::default() }
    }

    /// How many checkpoints `save` leaves: 2 by default, and at least 1. Local.
    pub fn keep(mut self, count: usize) -> Self {
        self.keep = count;
        self
    }

    pacing_options!('a);

    /// Adds a checkpoint, removes the oldest beyond [`keep`](Self::keep), and returns the new one's number.
    /// Collective. On return it is on the disk.
    #[track_caller]
    pub fn save(&self, ctx: &Context, snapshot: Snapshot<'_>) -> Result<u64> {
        let (name, leads) = (self.name(), ctx.team().unit() == 0);
        let contents = Arg::shown("snapshot", snapshot.fingerprint(), &snapshot);
        let args = [agree::arg("directory", &name), contents, self.pacing.arg()];
        let usable = match self.keep {
            0 => {
                Err(Error::new(ErrorKind::InvalidArgument, "`keep(0)` would delete every checkpoint. Keep 1 or more."))
            }
            _ => snapshot.check(ctx),
        };
        agree::begin(ctx, &Call::new("Checkpoints::save", &args), usable, || {
            let token = agree::first(ctx, || self.directory.begin())?;
            let scratch = self.directory.scratch(token);
            let published = self.write(ctx, &scratch, &snapshot).and_then(|manifest| {
                agree::first(ctx, || {
                    let number = self.directory.publish(token, &manifest.encode())?;
                    if let Err(error) = self.directory.prune(self.keep, &self.damaged()) {
                        notice(format_args!("checkpoint {number} is saved, but an old one remains: {error}"));
                    }
                    Ok(number)
                })
            });
            // No other unit may do this: unit 0 could be publishing the same directory.
            if published.is_err() && leads {
                let _ = std::fs::remove_dir_all(&scratch);
            }
            published
        })
    }

    /// The newest checkpoint that is intact, or `None` if none was ever saved. Collective.
    ///
    /// It reads every byte to verify it. Newer ones that are damaged are reported on stderr and in
    /// [`Checkpoint::skipped`]. If all are damaged it is an error, so that a job never silently starts afresh.
    #[track_caller]
    pub fn latest(&self, ctx: &Context) -> Result<Option<Checkpoint<'a>>> {
        let (name, leads) = (self.name(), ctx.team().unit() == 0);
        let args = [agree::arg("directory", &name), self.pacing.arg()];
        agree::begin(ctx, &Call::new("Checkpoints::latest", &args), Ok(()), || {
            let listed = if leads { self.directory.numbers() } else { Ok(Vec::new()) };
            let mut skipped = Vec::<Error>::new();
            for number in Call::new("checkpoint list", &[]).reduce_vec(ctx, listed, |first, _| first)? {
                let path = self.directory.checkpoint(number);
                match verify(ctx, &path, &self.pacing)? {
                    Verdict::Intact(manifest) => {
                        for damage in skipped.iter().filter(|_| leads) {
                            notice(format_args!("using checkpoint {number}, since a newer one is damaged: {damage}"));
                        }
                        return Ok(Some(Checkpoint { number, path, manifest, skipped, pacing: self.pacing.clone() }));
                    }
                    Verdict::Damaged(damage) => {
                        self.damaged().push(number);
                        skipped.push(damage);
                    }
                }
            }
            let Some(newest) = skipped.first() else { return Ok(None) };
            let cure = "Restore the directory from a backup, or remove it to start afresh.";
            Err(Error::new(
                ErrorKind::Format,
                format!("every checkpoint in {name} is damaged. The newest: {newest} {cure}"),
            ))
        })
    }

    fn write(&self, ctx: &Context, scratch: &Path, snapshot: &Snapshot<'_>) -> Result<Manifest> {
        let mut meter = self.pacing.meter(snapshot.arrays.iter().map(|(_, array)| array.bytes()).sum());
        let mut manifest = Manifest { values: snapshot.values(), ..Manifest::default() };
        for (name, array) in &snapshot.arrays {
            manifest.arrays.insert(name.clone(), array.save(ctx, &array_file(scratch, name), &mut meter)?);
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

/// One write, so that other units' output cannot split the line.
fn notice(text: std::fmt::Arguments<'_>) {
    let _ = std::io::stderr().write_all(format!("dash: {text}\n").as_bytes());
}

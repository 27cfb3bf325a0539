//! The directory that holds a series of checkpoints. Only unit 0 changes its entries, while it
//! holds the save's `Turn`.
//!
//! A checkpoint gets its name by one `rename` and loses it by another, so whatever has a
//! checkpoint's name is complete, wherever a process is killed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use dart::Result;

use crate::io::draft::{fresh_token, sync_directory};
use crate::io::failure::cannot;
use crate::io::lookup::{self, directory_of};

pub(super) const MANIFEST: &str = "manifest";
const PREFIX: &str = "checkpoint-";
const SCRATCH_PREFIX: &str = ".checkpoint-partial-";

#[derive(Clone, Debug)]
pub(super) struct Directory(pub PathBuf);

/// The name of a directory that is not a checkpoint yet, or no longer.
#[derive(Clone, Copy)]
pub(super) struct ScratchDirectory {
    pub job: u64,
    pub token: u64,
}

impl ScratchDirectory {
    pub fn fresh(job: u64) -> Self {
        Self {
            job,
            token: fresh_token(),
        }
    }

    /// Whether `job` made the scratch directory at `path`.
    pub fn is_of(job: u64, path: &Path) -> bool {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&Self::prefix(job)))
    }

    fn prefix(job: u64) -> String {
        format!("{SCRATCH_PREFIX}{job:016x}-")
    }
}

pub(super) fn array_file(checkpoint: &Path, name: &str) -> PathBuf {
    checkpoint.join(format!("{name}.npy"))
}

impl Directory {
    pub fn checkpoint(&self, number: u64) -> PathBuf {
        self.0.join(format!("{PREFIX}{number:08}"))
    }

    pub fn scratch(&self, scratch: ScratchDirectory) -> PathBuf {
        self.0.join(format!(
            "{}{:016x}",
            ScratchDirectory::prefix(scratch.job),
            scratch.token
        ))
    }

    fn names(&self) -> Result<Vec<String>> {
        lookup::refresh(&self.0);
        let names = match fs::read_dir(&self.0) {
            // A missing directory is an empty series, unless a dangling link suggests an unmounted
            // file system.
            Err(cause)
                if cause.kind() == io::ErrorKind::NotFound && !is_behind_a_broken_link(&self.0) =>
            {
                return Ok(Vec::new());
            }
            entries => entries.and_then(|entries| {
                entries
                    .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                    .collect()
            }),
        };
        names.map_err(cannot("list", &self.0))
    }

    /// The numbers of the published checkpoints, newest first.
    pub fn numbers(&self) -> Result<Vec<u64>> {
        let number = |name: &String| {
            let number = name.strip_prefix(PREFIX)?.parse().ok()?;
            self.checkpoint(number).ends_with(name).then_some(number)
        };
        let mut numbers: Vec<u64> = self.names()?.iter().filter_map(number).collect();
        numbers.sort_unstable_by(|a, b| b.cmp(a));
        Ok(numbers)
    }

    /// Makes the directory, unless it exists.
    pub fn create(&self) -> Result<()> {
        lookup::refresh(&self.0);
        create_durably(&self.0).map_err(cannot("create", &self.0))
    }

    pub fn newest(&self) -> Result<Option<u64>> {
        Ok(self.numbers()?.first().copied())
    }

    /// The paths of all scratch directories.
    pub fn scratches(&self) -> Result<Vec<PathBuf>> {
        let names = self
            .names()?
            .into_iter()
            .filter(|name| name.starts_with(SCRATCH_PREFIX));
        Ok(names.map(|name| self.0.join(name)).collect())
    }

    pub fn begin(&self, scratch: ScratchDirectory) -> Result<()> {
        fs::create_dir(self.scratch(scratch)).map_err(cannot("write in", &self.0))
    }

    /// Adds the manifest to a scratch directory whose arrays are on the disk, and makes it the
    /// newest checkpoint.
    pub fn publish(&self, scratch: ScratchDirectory, manifest: &str) -> Result<u64> {
        let number = self.newest()?.map_or(1, |newest| newest.saturating_add(1));
        let scratch = self.scratch(scratch);
        let target = self.checkpoint(number);
        let publish = || {
            let mut file = File::create_new(scratch.join(MANIFEST))?;
            file.write_all(manifest.as_bytes())?;
            file.sync_all()?;
            sync_directory(&scratch)?;
            fs::rename(&scratch, &target)?;
            sync_directory(&self.0)
        };
        publish().map_err(cannot("publish", &target))?;
        Ok(number)
    }

    /// The paths of everything older than the newest `keep` checkpoints, of which the `damaged`
    /// ones do not count. An entry that is named like a checkpoint but fails `was_saved` is neither
    /// counted nor listed.
    pub fn surplus(&self, keep: usize, damaged: &[u64]) -> Result<Vec<PathBuf>> {
        let mut numbers = self.numbers()?;
        numbers.retain(|&number| was_saved(&self.checkpoint(number)));
        let Some(oldest) = numbers
            .iter()
            .filter(|number| !damaged.contains(number))
            .nth(keep - 1)
        else {
            return Ok(Vec::new());
        };
        Ok(numbers
            .iter()
            .filter(|&number| number < oldest)
            .map(|&number| self.checkpoint(number))
            .collect())
    }

    /// Removes a checkpoint or a scratch directory. It loses its name first, so nobody can use a
    /// part of it.
    pub fn discard(&self, path: &Path, job: u64) -> Result<()> {
        let doomed = self.scratch(ScratchDirectory::fresh(job));
        fs::rename(path, &doomed)
            .and_then(|()| fs::remove_dir_all(&doomed))
            .map_err(cannot("remove", path))
    }
}

/// Whether `path` has a manifest, or holds only `.npy` files, like a checkpoint that has lost its
/// manifest.
fn was_saved(path: &Path) -> bool {
    let is_array = |entry: io::Result<fs::DirEntry>| {
        entry.is_ok_and(|entry| entry.path().extension() == Some("npy".as_ref()))
    };
    path.join(MANIFEST).is_file()
        || fs::read_dir(path).is_ok_and(|mut entries| entries.all(is_array))
}

fn is_behind_a_broken_link(path: &Path) -> bool {
    path.ancestors()
        .any(|ancestor| ancestor.is_symlink() && !ancestor.exists())
}

/// As `create_dir_all`, but each new directory's name is on the disk on return.
fn create_durably(path: &Path) -> io::Result<()> {
    let missing = path
        .ancestors()
        .take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists())
        .count();
    fs::create_dir_all(path)?;
    path.ancestors()
        .take(missing)
        .try_for_each(|created| sync_directory(directory_of(created)))
}

//! Changing an HDF5 file all at once or not at all.
//!
//! The library overwrites its records in place and in no safe order, so a kill in between could
//! cost the whole file. Here it writes through an overlay. What it adds goes straight behind the
//! file's old end, where no reader looks. What it changes is held back, appended as a journal, and
//! only then carried out.

pub(super) mod claim;
mod driver;
mod journal;
mod overlay;
pub(super) mod snapshot;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dart::internal::files;
use dart::{Error, Result};
use hdf5::plist::FileAccess;
use hdf5::sync::sync;

use self::claim::Claim;
use self::driver::{Mode, lock};
use self::journal::FileJournal;
use self::overlay::Overlay;
use super::failure::unusable_file;
use crate::io::failure::{cannot, refused};

/// A set of changes to one file. Dropping it without `commit` abandons them.
pub(super) struct Transaction {
    /// Before `file`, so that it is dropped first.
    abandonment: Abandonment,
    file: hdf5::File,
    overlay: driver::SharedOverlay,
    /// The file's name in messages.
    name: PathBuf,
}

/// Keeps the library from writing anything more as it closes a transaction that was not committed.
struct Abandonment(Option<driver::SharedOverlay>);

impl Drop for Abandonment {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|overlay| lock(overlay).failure = Some(io::ErrorKind::Interrupted.into()));
    }
}

impl Transaction {
    /// On a file that others may read, and that must survive a kill. New groups get the format of
    /// HDF5 1.8, which stays fast with many members.
    pub fn in_place(file: File, name: &Path, claim: Arc<Claim>) -> Result<Self> {
        let mut overlay = Overlay::new(file).map_err(cannot("write", name))?;
        overlay.intent = Some(claim.announce()?);
        overlay.claim = Some(claim);
        let len = overlay.len;
        let transaction = Self::open(overlay, name, FileAccess::build().libver_v18().finish())?;
        let mut overlay = lock(&transaction.overlay);
        // A transaction that broke off may have left space behind the end. Its units may yet write
        // there.
        overlay.end = overlay.end.max(len);
        overlay.frontier = overlay.end;
        overlay.undo = Some(overlay.end);
        drop(overlay);
        Ok(transaction)
    }

    /// On a file that nobody else uses, and that is thrown away if this fails. It may be empty.
    pub fn on_draft(file: File, name: &Path) -> Result<Self> {
        let mut overlay = Overlay::new(file).map_err(cannot("write", name))?;
        overlay.frontier = 0;
        Self::open(overlay, name, FileAccess::try_new())
    }

    fn open(overlay: Overlay, name: &Path, access: hdf5::Result<FileAccess>) -> Result<Self> {
        let overlay = Arc::new(Mutex::new(overlay));
        let opened = access.and_then(|access| driver::open(&overlay, name, &access, Mode::Write));
        take_failure(&overlay, name)?;
        let file = opened.map_err(unusable_file(name))?;
        Ok(Self {
            abandonment: Abandonment(Some(overlay.clone())),
            file,
            overlay,
            name: name.to_owned(),
        })
    }

    /// Runs `calls` of the HDF5 library on the file. If the library refuses one, the error reads
    /// "cannot `what`".
    pub fn edit<R>(
        &self,
        what: &str,
        calls: impl FnOnce(&hdf5::File) -> hdf5::Result<R>,
    ) -> Result<R> {
        let outcome = calls(&self.file);
        take_failure(&self.overlay, &self.name)?;
        outcome.map_err(refusal(what, &self.name))
    }

    /// Reserves disk space from `offset` to the end of what the library has allocated, for other
    /// units to write to.
    pub fn reserve(&self, offset: u64) -> Result<()> {
        self.announce()?;
        let overlay = lock(&self.overlay);
        if offset < overlay.frontier {
            let cause = "it reuses its free space, so a kill could damage it. Use a new file";
            return Err(refusal("add a frame", &self.name)(cause.into()));
        }
        files::reserve(&overlay.file, offset..overlay.end).map_err(cannot("write", &self.name))
    }

    /// Gives the intent up until the next change, so that a successor need not copy the file. Call
    /// it while the units fill reserved space.
    pub fn pause(&self) {
        lock(&self.overlay).intent = None;
    }

    /// Fails if the claim is lost. Call it before the library reads again after a pause, in which a
    /// successor may have changed the file.
    pub fn announce(&self) -> Result<()> {
        lock(&self.overlay).announce();
        take_failure(&self.overlay, &self.name)
    }

    /// All of the library's objects in the file must have been dropped.
    pub fn commit(self, durable: bool) -> Result<()> {
        self.announce()?;
        let Self {
            mut abandonment,
            file,
            overlay,
            name,
        } = self;
        abandonment.0 = None;
        let closed = file.close();
        take_failure(&overlay, &name)?;
        closed.map_err(refusal("finish", &name))?;
        let overlay = Arc::into_inner(overlay).expect("the library has closed the file");
        finish(&mut overlay.into_inner().expect("no hook panics"), durable)
            .map_err(cannot("write", &name))
    }
}

fn finish(overlay: &mut Overlay, durable: bool) -> io::Result<()> {
    let patches = std::mem::take(&mut overlay.patches);
    let file = &overlay.file;
    let flush = || if durable { file.sync_data() } else { Ok(()) };
    file.set_len(overlay.end)?;
    flush()?;
    if !patches.is_empty() {
        let journal = FileJournal {
            offset: overlay.end,
            patches,
        };
        let record = journal.encode()?;
        // This write changes what readers see. Those of this process hold the library's lock while
        // they look.
        sync(|| file.write_all_at(&record, journal.offset))?;
        flush()?;
        // The journal is complete, so a failure must no longer truncate the file: `repair` can
        // finish the change.
        overlay.undo = None;
        journal.apply(file, durable)?;
    }
    overlay.undo = None;
    // Network file systems send the writes, and report their failures, when a descriptor is closed.
    files::close(file.try_clone()?)
}

fn take_failure(overlay: &driver::SharedOverlay, name: &Path) -> Result<()> {
    let overlay = lock(overlay);
    if let Some(refusal) = &overlay.refusal {
        return Err(refusal.clone());
    }
    // Copy the error: it must stay in the overlay, where it blocks all further writes to the file.
    let copy = |cause: &io::Error| {
        cause
            .raw_os_error()
            .map_or_else(|| cause.kind().into(), io::Error::from_raw_os_error)
    };
    overlay
        .failure
        .as_ref()
        .map_or(Ok(()), |cause| Err(cannot("write", name)(copy(cause))))
}

/// For `map_err`: the library will not do `what` in the file `name`.
pub(super) fn refusal<'a>(what: &'a str, name: &'a Path) -> impl Fn(hdf5::Error) -> Error + 'a {
    move |cause| {
        super::failure::of_the_system(&cause, "write", name).unwrap_or_else(|| {
            refused(
                io::ErrorKind::InvalidInput,
                format!("cannot {what} in {name:?}: {cause}."),
            )
        })
    }
}

/// Finishes the transaction that a kill broke off, and tells whether there was one.
pub(super) fn repair(file: &File, name: &Path) -> Result<bool> {
    let applied = FileJournal::find(file)
        .and_then(|journal| journal.map(|it| it.apply(file, true)).transpose());
    applied
        .map(|journal| journal.is_some())
        .map_err(cannot("repair", name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_group(transaction: &Transaction, number: usize) {
        transaction
            .edit("add", |file| {
                file.create_group(&format!("all/{number}")).map(drop)
            })
            .unwrap();
    }

    /// Enough groups for the library to change the kind of their index, and to split its nodes.
    #[test]
    fn a_kill_between_any_two_writes_leaves_the_old_file_or_a_repairable_one() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a.h5");
        let copy = dir.path().join("copy.h5");
        let open = |path: &Path| {
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)
                .unwrap()
        };
        let groups = |path: &Path| {
            let file = hdf5::File::open(path)?;
            file.group("all")
                .and_then(|all| all.groups())
                .map(|groups| groups.len())
        };
        let draft = Transaction::on_draft(open(&path), &path).unwrap();
        draft.commit(false).unwrap();
        let claim = Arc::new(Claim::take(&path).unwrap());
        let mut damaged_without_repair = 0;
        for number in 0..60 {
            let before = std::fs::read(&path).unwrap();
            let transaction = Transaction::in_place(open(&path), &path, claim.clone()).unwrap();
            add_group(&transaction, number);
            let Transaction {
                mut abandonment,
                file,
                overlay,
                ..
            } = transaction;
            abandonment.0 = None;
            file.close().unwrap();
            let mut overlay = lock(&overlay);
            assert!(std::fs::read(&path).unwrap().starts_with(&before));

            let journal = FileJournal {
                offset: overlay.end,
                patches: overlay.patches.clone(),
            };
            for done in 0..=journal.patches.len() {
                std::fs::copy(&path, &copy).unwrap();
                let killed = open(&copy);
                killed
                    .write_all_at(&journal.encode().unwrap(), journal.offset)
                    .unwrap();
                journal.patches[..done]
                    .iter()
                    .for_each(|patch| killed.write_all_at(&patch.bytes, patch.at).unwrap());
                damaged_without_repair +=
                    usize::from(number > 0 && !groups(&copy).is_ok_and(|found| found >= number));
                let count = |file: Result<hdf5::File>| {
                    Ok(file?.group("all").unwrap().groups().unwrap().len())
                };
                assert_eq!(snapshot::read(&killed, &copy, count).unwrap().0, number + 1);
                assert!(repair(&killed, &copy).unwrap());
                assert_eq!(groups(&copy).unwrap(), number + 1);
            }
            finish(&mut overlay, false).unwrap();
        }
        assert!(damaged_without_repair > 0, "the journal was never needed");

        let before = std::fs::read(&path).unwrap();
        add_group(
            &Transaction::in_place(open(&path), &path, claim.clone()).unwrap(),
            60,
        );
        assert!(
            std::fs::read(&path).unwrap() == before,
            "a dropped transaction leaves nothing"
        );
    }

    #[test]
    fn a_reader_that_a_commit_overtakes_looks_again() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a.h5");
        let file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(&path)
            .unwrap();
        Transaction::on_draft(file.try_clone().unwrap(), &path)
            .unwrap()
            .commit(false)
            .unwrap();
        let claim = Arc::new(Claim::take(&path).unwrap());
        let add = |number| {
            let transaction =
                Transaction::in_place(file.try_clone().unwrap(), &path, claim.clone()).unwrap();
            add_group(&transaction, number);
            transaction.commit(false).unwrap();
        };
        add(0);
        let looks = std::cell::Cell::new(0);
        let found = snapshot::read(&file, &path, |opened| {
            let all = opened?.group("all").unwrap();
            looks.set(looks.get() + 1);
            // The library's lock is reentrant, so this acts as another process would.
            if looks.get() < 20 {
                add(looks.get());
            }
            Ok(all.member_names().map(|names| names.len()).ok())
        });
        assert_eq!(found.unwrap().0, Some(20));
    }
}

//! Changing an HDF5 file all at once or not at all.
//!
//! The library overwrites its records in place and in no safe order, so a kill in between could cost the whole file.
//! Here it writes through an overlay. What it adds goes straight behind the file's old end, where no reader looks. What it
//! changes is held back, appended as a journal, and only then carried out.

mod driver;
mod journal;
mod overlay;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dart::{Error, Result};
use hdf5::plist::FileAccess;

use self::driver::lock;
pub(super) use self::journal::Journal;
use self::overlay::Overlay;
use super::failure::unusable_file;
use super::turns;
use crate::io::failure::{cannot, refused};
use crate::io::lease::Lease;
use crate::io::sys;

/// A set of changes to one file. Dropping it without `commit` abandons them.
pub(super) struct Transaction {
    /// Before `file`, so that it is dropped first.
    abandonment: Abandonment,
    file: hdf5::File,
    overlay: driver::Shared,
    /// The file's name in messages.
    name: PathBuf,
}

/// Keeps the library from writing anything more as it closes a transaction that was not committed.
struct Abandonment(Option<driver::Shared>);

impl Drop for Abandonment {
    fn drop(&mut self) {
        self.0.iter().for_each(|overlay| lock(overlay).failure = Some(io::ErrorKind::Interrupted.into()));
    }
}

impl Transaction {
    /// On a file that others may read, and that must survive a kill. New groups get the format of HDF5 1.8, which stays
    /// fast with many members.
    pub fn in_place(file: File, name: &Path, claim: Arc<Lease>) -> Result<Self> {
        let transaction = Self::open(file, name, u64::MAX, FileAccess::build().libver_v18().finish())?;
        let mut overlay = lock(&transaction.overlay);
        overlay.claim = Some(claim);
        check_claim(&overlay, name)?;
        // A killed transaction may have left bytes behind the end.
        (overlay.frontier, overlay.len, overlay.undo) = (overlay.end, overlay.end, Some(overlay.end));
        overlay.file.set_len(overlay.end).map_err(cannot("write", name))?;
        drop(overlay);
        Ok(transaction)
    }

    /// On a file that nobody else uses, and that is thrown away if this fails. It may be empty.
    pub fn on_draft(file: File, name: &Path) -> Result<Self> {
        Self::open(file, name, 0, FileAccess::try_new())
    }

    fn open(file: File, name: &Path, frontier: u64, access: hdf5::Result<FileAccess>) -> Result<Self> {
        let len = file.metadata().map_err(cannot("write", name))?.len();
        let overlay =
            Overlay { file, frontier, end: 0, len, patches: Vec::new(), failure: None, undo: None, claim: None };
        let overlay = Arc::new(Mutex::new(overlay));
        let opened = access.and_then(|access| driver::open(&overlay, name, &access));
        take_failure(&overlay, name)?;
        let file = opened.map_err(unusable_file(name))?;
        Ok(Self { abandonment: Abandonment(Some(overlay.clone())), file, overlay, name: name.to_owned() })
    }

    /// Runs `calls` of the HDF5 library on the file. If the library refuses one, the error reads "cannot `what`".
    pub fn edit<R>(&self, what: &str, calls: impl FnOnce(&hdf5::File) -> hdf5::Result<R>) -> Result<R> {
        let outcome = calls(&self.file);
        take_failure(&self.overlay, &self.name)?;
        outcome.map_err(refusal(what, &self.name))
    }

    /// Reserves disk space from `offset` to the end of what the library has allocated, for other units to write to.
    pub fn reserve(&self, offset: u64) -> Result<()> {
        let overlay = lock(&self.overlay);
        check_claim(&overlay, &self.name)?;
        if offset < overlay.frontier {
            let cause = "it reuses its free space, so a kill could damage it. Use a new file";
            return Err(refusal("add a frame", &self.name)(cause.into()));
        }
        sys::reserve(&overlay.file, offset..overlay.end).map_err(cannot("write", &self.name))
    }

    /// All of the library's objects in the file must have been dropped.
    pub fn commit(self, durable: bool) -> Result<()> {
        check_claim(&lock(&self.overlay), &self.name)?;
        let Self { mut abandonment, file, overlay, name } = self;
        abandonment.0 = None;
        let closed = file.close();
        take_failure(&overlay, &name)?;
        closed.map_err(refusal("finish", &name))?;
        let overlay = Arc::into_inner(overlay).expect("the library has closed the file");
        finish(&mut overlay.into_inner().expect("no hook panics"), durable).map_err(cannot("write", &name))
    }
}

fn finish(overlay: &mut Overlay, durable: bool) -> io::Result<()> {
    let (file, patches) = (&overlay.file, std::mem::take(&mut overlay.patches));
    let sync = || if durable { file.sync_all() } else { Ok(()) };
    file.set_len(overlay.end)?;
    sync()?;
    if !patches.is_empty() {
        let journal = Journal { offset: overlay.end, patches };
        file.write_all_at(&journal.encode()?, journal.offset)?;
        sync()?;
        // The journal is complete, so a failure must no longer truncate the file: `repair` can finish the change.
        overlay.undo = None;
        journal.apply(file, durable)?;
    }
    overlay.undo = None;
    // Network file systems send the writes, and report their failures, when a descriptor is closed.
    sys::close(file.try_clone()?)
}

fn check_claim(overlay: &Overlay, name: &Path) -> Result<()> {
    overlay.is_claimed().map_err(cannot("write", name))?.then_some(()).ok_or_else(|| turns::of_a_series(name))
}

fn take_failure(overlay: &driver::Shared, name: &Path) -> Result<()> {
    // Copy the error: it must stay in the overlay, where it blocks all further writes to the file.
    let copy =
        |cause: &io::Error| cause.raw_os_error().map_or_else(|| cause.kind().into(), io::Error::from_raw_os_error);
    lock(overlay).failure.as_ref().map_or(Ok(()), |cause| Err(cannot("write", name)(copy(cause))))
}

/// For `map_err`: the library will not do `what` in the file `name`.
pub(super) fn refusal<'a>(what: &'a str, name: &'a Path) -> impl Fn(hdf5::Error) -> Error + 'a {
    move |cause| {
        super::failure::of_the_system(&cause, "write", name)
            .unwrap_or_else(|| refused(io::ErrorKind::InvalidInput, format!("cannot {what} in {name:?}: {cause}.")))
    }
}

/// Finishes the transaction that a kill broke off, and tells whether there was one.
pub(super) fn repair(file: &File, name: &Path) -> Result<bool> {
    let applied = Journal::find(file).and_then(|journal| journal.map(|it| it.apply(file, true)).transpose());
    applied.map(|journal| journal.is_some()).map_err(cannot("repair", name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_group(transaction: &Transaction, number: usize) {
        transaction.edit("add", |file| file.create_group(&format!("all/{number}")).map(drop)).unwrap();
    }

    /// Enough groups for the library to change the kind of their index, and to split its nodes.
    #[test]
    fn a_kill_between_any_two_writes_leaves_the_old_file_or_a_repairable_one() {
        let dir = tempfile::tempdir().unwrap();
        let (path, copy) = (dir.path().join("a.h5"), dir.path().join("copy.h5"));
        let open =
            |path: &Path| File::options().read(true).write(true).create(true).truncate(false).open(path).unwrap();
        let groups = |path: &Path| {
            let file = hdf5::File::open(path)?;
            file.group("all").and_then(|all| all.groups()).map(|groups| groups.len())
        };
        let draft = Transaction::on_draft(open(&path), &path).unwrap();
        draft.commit(false).unwrap();
        let claim = Arc::new(turns::claim_for_series(&path).unwrap());
        let mut damaged_without_repair = 0;
        for number in 0..60 {
            let (before, transaction) =
                (std::fs::read(&path).unwrap(), Transaction::in_place(open(&path), &path, claim.clone()).unwrap());
            add_group(&transaction, number);
            let Transaction { mut abandonment, file, overlay, .. } = transaction;
            abandonment.0 = None;
            file.close().unwrap();
            let mut overlay = lock(&overlay);
            assert!(std::fs::read(&path).unwrap().starts_with(&before));

            let journal = Journal { offset: overlay.end, patches: overlay.patches.clone() };
            for done in 0..=journal.patches.len() {
                std::fs::copy(&path, &copy).unwrap();
                let killed = open(&copy);
                killed.write_all_at(&journal.encode().unwrap(), journal.offset).unwrap();
                journal.patches[..done].iter().for_each(|patch| killed.write_all_at(&patch.bytes, patch.at).unwrap());
                damaged_without_repair += usize::from(number > 0 && !groups(&copy).is_ok_and(|found| found >= number));
                assert!(repair(&killed, &copy).unwrap());
                assert_eq!(groups(&copy).unwrap(), number + 1);
            }
            finish(&mut overlay, false).unwrap();
        }
        assert!(damaged_without_repair > 0, "the journal was never needed");

        let before = std::fs::read(&path).unwrap();
        add_group(&Transaction::in_place(open(&path), &path, claim.clone()).unwrap(), 60);
        assert!(std::fs::read(&path).unwrap() == before, "a dropped transaction leaves nothing");

        // Another job takes over from a suspended one, and adds to the file.
        let suspended = Transaction::in_place(open(&path), &path, claim.clone()).unwrap();
        add_group(&suspended, 60);
        std::fs::remove_file(claim.path()).unwrap();
        let rival = Transaction::in_place(open(&path), &path, turns::claim_for_series(&path).unwrap().into()).unwrap();
        (60..62).for_each(|number| add_group(&rival, number));
        rival.commit(false).unwrap();
        assert_eq!(suspended.commit(false).unwrap_err().io_kind(), Some(io::ErrorKind::ResourceBusy));
        assert_eq!(groups(&path).unwrap(), 62);
    }
}

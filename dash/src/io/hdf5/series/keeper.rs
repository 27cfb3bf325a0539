//! The *keeper*: the open file of a series, with its locks and its list of frames, which unit 0 holds between appends.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dart::Result;
use hdf5::dataset::AttrCreationOrder;
use hdf5::{Dataset, Group};

use super::frame::Frame;
use super::layout::{self, Contents, Geometry, STEP, Summary, TIME, frame_path};
use super::xdmf::Xdmf;
use crate::io::draft::{Draft, fresh_token};
use crate::io::failure::{cannot, malformed, refused};
use crate::io::hdf5::attribute::Attributes;
use crate::io::hdf5::dataset::{self, StorageOptions};
use crate::io::hdf5::transaction::{self, Transaction};
use crate::io::hdf5::{source, turns, untyped};
use crate::io::lease::Lease;
use crate::io::original::Original;
use crate::io::raw;

#[derive(Debug)]
pub(super) struct Keeper {
    path: PathBuf,
    /// Keeps out DASH's other writers.
    claim: Arc<Lease>,
    /// Its shared lock keeps out writers that lock the file, such as h5py, but not readers.
    file: Original,
    contents: Contents,
    xdmf: Xdmf,
    /// Stays set if a commit fails, which may leave a journal, or a frame that `contents` lacks.
    is_committing: bool,
}

/// A frame whose datasets are yet to be filled. Dropping it undoes it.
pub(super) struct NewFrame {
    /// In the order of the frame's fields.
    pub datasets: Vec<Dataset>,
    /// The frame's group, which is anonymous until `commit_frame` links it.
    group: Group,
    pub transaction: Transaction,
}

impl Keeper {
    /// Claims and opens the file at `path`, creating it if needed and `may_create`. Also tells
    /// whether it needed repair.
    pub fn take(path: &Path, may_create: bool) -> Result<(Self, bool)> {
        let draft = Draft::named(path, fresh_token())?;
        let claim = turns::claim_for_series(draft.target())?;
        // A writer that checked for a series just before this claim may still be replacing the file, so wait for it.
        drop(turns::await_turn(draft.target())?);
        let original = Original::hold(draft.target())?;
        if may_create && original.as_ref().is_none_or(|file| file.about.len() == 0) {
            let created = draft.create(original.as_ref()).and_then(|_| raw::open_to_edit(draft.path()));
            Transaction::on_draft(created.map_err(cannot("write", path))?, path)?.commit(true)?;
            draft.publish(original, true)?;
        }
        let file =
            Original::hold(draft.target())?.ok_or_else(|| cannot("open", path)(io::ErrorKind::NotFound.into()))?;
        let was_repaired = transaction::repair(&file.file, path)?;
        let contents = Contents::read(&source::open_here(path)?.1, path)?.or(may_create.then(Contents::default));
        let contents = contents.ok_or_else(|| malformed(path, "holds no series. Check the path"))?;
        let (claim, xdmf) = (Arc::new(claim), Xdmf::beside(path));
        Ok((Self { path: path.to_owned(), claim, file, contents, xdmf, is_committing: false }, was_repaired))
    }

    /// Makes the file a series, with these attributes, and with this geometry if it has axes.
    pub fn label(&mut self, attributes: &Attributes, geometry: &Geometry, durable: bool) -> Result<()> {
        let transaction = self.begin()?;
        transaction
            .edit("begin a series", |file| layout::prepare(file, geometry).and_then(|()| attributes.write(file)))?;
        transaction.commit(durable)?;
        if !geometry.origin.is_empty() {
            self.contents.geometry = geometry.clone();
        }
        self.describe()
    }

    /// Writes the XDMF file anew.
    pub fn describe(&mut self) -> Result<()> {
        self.xdmf.rewrite(&self.contents)
    }

    fn begin(&self) -> Result<Transaction> {
        self.confirm_name()?;
        let file = self.file.file.try_clone().map_err(cannot("write", &self.path))?;
        Transaction::in_place(file, &self.path, self.claim.clone())
    }

    /// Fails if the path no longer leads to the open file, since the other units open the file by that path.
    fn confirm_name(&self) -> Result<()> {
        if raw::is_current(&self.file.file, &self.path) {
            return Ok(());
        }
        let (path, cure) = (&self.path, "Append again to go on with what is there now.");
        let message = format!("{path:?} was removed or replaced while a series was writing it. {cure}");
        Err(refused(io::ErrorKind::NotFound, message))
    }

    /// Whether this keeper still matches the file and holds its claim, and so can be reused after a failed append.
    pub fn is_sound(&self) -> bool {
        !self.is_committing && self.confirm_name().is_ok() && self.claim.is_held().unwrap_or(false)
    }

    pub fn begin_frame(&self, frame: &Frame<'_>, storage: &StorageOptions) -> Result<NewFrame> {
        let (transaction, labels) = (self.begin()?, &frame.labels);
        let (datasets, group) = transaction.edit("add a frame", |file| {
            let (group, mut attributes) = (layout::new_group(file, None)?, labels.of_frame.clone());
            attributes.insert(STEP, labels.step);
            attributes.insert(TIME, labels.time);
            attributes.write(&group)?;
            let mut datasets = Vec::new();
            for (name, elements) in &frame.fields {
                let chunking = storage.chunking(elements);
                let new = dataset::create(&group, name, elements, chunking.as_ref(), AttrCreationOrder::Untracked)?;
                labels.of_fields.get(name).map_or(Ok(()), |attributes| attributes.write(&new))?;
                datasets.push(new);
            }
            Ok((datasets, group))
        })?;
        Ok(NewFrame { datasets, group, transaction })
    }

    pub fn commit_frame(&mut self, new: NewFrame, frame: &Frame<'_>, durable: bool) -> Result<()> {
        let (NewFrame { datasets, group, transaction }, step) = (new, frame.labels.step);
        drop(datasets);
        transaction.edit("add a frame", move |file| {
            let path = frame_path(step);
            // Unlink an old frame of this step only now, so that the new one cannot have reused its space.
            if file.link_exists(&path) {
                file.unlink(&path)?;
            }
            untyped::give_name(&group, file, &path)
        })?;
        self.confirm_name()?;
        self.is_committing = true;
        transaction.commit(durable)?;
        self.is_committing = false;

        let fields = frame.fields.iter().map(|(name, elements)| (name.clone(), elements.info())).collect();
        let summary = Summary { time: frame.labels.time, fields };
        let is_last = self.contents.frames.last_key_value().is_none_or(|(&last, _)| last < step);
        let described = match self.contents.frames.insert(step, summary.clone()) {
            _ if is_last => self.xdmf.extend(&self.contents),
            Some(old) if old == summary => Ok(()),
            _ => self.describe(),
        };
        described.map_err(|error| error.at(format_args!("frame {step} is stored, but its XDMF file is not")))
    }
}

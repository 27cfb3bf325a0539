//! The *keeper*: the open file of a series, with its locks and its list of frames, which unit 0
//! holds between appends.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dart::internal::ErrorExt;
use dart::{Context, Result};
use hdf5::dataset::AttrCreationOrder;
use hdf5::{Dataset, Group};

use super::frame::Frame;
use super::geometry::{Geometry, GridAxis};
use super::history::Summary;
use super::layout::{self, Contents, STEP, TIME, axis_path, frame_path};
use super::xdmf::Xdmf;
use super::{scene, takeover};
use crate::io::failure::{cannot, malformed, notice, refused};
use crate::io::hdf5::attribute::Attributes;
use crate::io::hdf5::dataset::{self, StorageOptions};
use crate::io::hdf5::transaction::claim::{self, Claim};
use crate::io::hdf5::transaction::snapshot::{self, Snapshot, Stamp};
use crate::io::hdf5::transaction::{self, Transaction};
use crate::io::hdf5::untyped;
use crate::io::original::Original;
use crate::io::{agree, raw, same_file};

/// What the program has chosen for a series.
#[derive(Debug)]
pub(super) struct SeriesSettings {
    pub path: PathBuf,
    pub durable: bool,
    pub storage: StorageOptions,
    pub geometry: Geometry,
    pub attributes: Attributes,
}

/// What unit 0 has of the file.
#[derive(Debug, Default)]
pub(super) enum Custody {
    #[default]
    None,
    Held(Box<Keeper>),
    /// The claim has lapsed. The series may take it back only while the file is as it left it.
    Lost(Stamp),
}

impl Custody {
    /// Makes sure that unit 0 holds the file, once all units are known to have the same.
    /// Collective.
    #[track_caller]
    pub fn acquire(&mut self, ctx: &Context, settings: &SeriesSettings) -> Result<()> {
        if let Self::Held(keeper) = self
            && keeper.claim.is_lost()
        {
            *self = Self::Lost(keeper.stamp.clone());
        }
        if agree::first(ctx, || Ok(matches!(self, Self::Held(_)).into()))? == 1 {
            return Ok(());
        }
        same_file::prove(ctx, &settings.path)?;
        let take = || {
            let left = if let Self::Lost(stamp) = &*self {
                Some(stamp)
            } else {
                None
            };
            *self = Self::Held(Keeper::take(settings, left)?.into());
            Ok(0)
        };
        agree::first(ctx, take).map(drop)
    }

    /// On unit 0, after [`Self::acquire`].
    pub fn keeper(&mut self) -> &mut Keeper {
        let Self::Held(keeper) = self else {
            unreachable!("unit 0 has acquired the file")
        };
        keeper
    }

    /// After a failure, lets go of a keeper that may no longer match the file.
    pub fn review(&mut self) {
        let Self::Held(keeper) = self else { return };
        if keeper.claim.is_lost() {
            *self = Self::Lost(keeper.stamp.clone());
        } else if keeper.is_committing || keeper.confirm_name().is_err() {
            *self = Self::None;
        }
    }
}

#[derive(Debug)]
pub(super) struct Keeper {
    path: PathBuf,
    /// Keeps out DASH's other writers.
    claim: Arc<Claim>,
    /// Its shared lock keeps out writers that lock the file, such as h5py, but not readers.
    file: Original,
    /// The file as this keeper last left it.
    stamp: Stamp,
    contents: Contents,
    xdmf: Xdmf,
    /// Whether the file has the attributes and the geometry of the settings.
    is_labelled: bool,
    /// Stays set if a commit fails, which may leave a journal, or a frame that `contents` lacks.
    is_committing: bool,
}

/// A frame whose datasets are yet to be filled. Dropping it undoes it.
pub(super) struct NewFrame {
    /// In the order of the frame's fields. `None` for one that an earlier frame has stored.
    pub datasets: Vec<Option<Dataset>>,
    /// The frame's group, which is anonymous until `commit_frame` links it.
    group: Group,
    summary: Summary,
    pub transaction: Transaction,
}

impl Keeper {
    /// Claims and opens the file, creating it if needed. If it was `left` in some state, it must
    /// not have changed.
    fn take(settings: &SeriesSettings, left: Option<&Stamp>) -> Result<Self> {
        let SeriesSettings { path, durable, .. } = settings;
        let claim = takeover::claim(path)?;
        if let Some(left) = left
            && let Some(now) = Original::hold(path)?
            && Snapshot::of(&now.file).map_err(cannot("read", path))?.stamp != *left
        {
            return Err(claim::lost(path));
        }
        let xdmf = Xdmf::beside(path, *durable);
        takeover::shut_out_predecessors(&claim, path, &xdmf)?;
        takeover::create(&claim, path, *durable)?;
        Ok(Self::open(path, claim, xdmf, || Ok(Contents::default()))?.0)
    }

    /// Does what a writer does first, and tells whether the file needed repair.
    pub fn repair(path: &Path) -> Result<bool> {
        let claim = takeover::claim(path)?;
        let xdmf = Xdmf::beside(path, true);
        takeover::shut_out_predecessors(&claim, path, &xdmf)?;
        let no_series = || Err(malformed(path, "holds no series. Check the path"));
        Ok(Self::open(path, claim, xdmf, no_series)?.1)
    }

    /// Also tells whether the file needed repair.
    fn open(
        path: &Path,
        claim: Claim,
        mut xdmf: Xdmf,
        no_series: impl Fn() -> Result<Contents>,
    ) -> Result<(Self, bool)> {
        let file = takeover::open(path)?;
        let intent = claim.announce()?;
        let was_repaired = transaction::repair(&file.file, path)?;
        drop(intent);
        let (contents, stamp) =
            snapshot::read(&file.file, path, |opened| Contents::read(&opened?, path))?;
        let contents = contents.map_or_else(no_series, Ok)?;
        xdmf.rewrite(&claim, &contents)?;
        let keeper = Self {
            path: path.to_owned(),
            claim: Arc::new(claim),
            file,
            stamp,
            contents,
            xdmf,
            is_labelled: false,
            is_committing: false,
        };
        Ok((keeper, was_repaired))
    }

    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    /// The geometry that a new frame gets.
    pub fn geometry<'a>(&'a self, settings: &'a SeriesSettings) -> &'a Geometry {
        if settings.geometry.rank() > 0 {
            &settings.geometry
        } else {
            &self.contents.geometry
        }
    }

    /// Labels a file without frames. One with frames stays as it is until a frame shows that this
    /// run goes on with them.
    pub fn label_if_empty(&mut self, settings: &SeriesSettings) -> Result<()> {
        if self.is_labelled || !self.contents.history.frames().is_empty() {
            return Ok(());
        }
        self.change(self.begin()?, settings, 0, None).map(drop)
    }

    /// Sets the frames from `step` on aside.
    pub fn rewind(&mut self, settings: &SeriesSettings, step: u64) -> Result<()> {
        if self.contents.history.steps_from(step).is_empty() {
            return self.label_if_empty(settings);
        }
        self.change(self.begin()?, settings, step, None)?;
        self.xdmf.rewrite(&self.claim, &self.contents)
    }

    pub fn begin_frame(
        &self,
        settings: &SeriesSettings,
        frame: &Frame<'_>,
        summary: Summary,
    ) -> Result<NewFrame> {
        let labels = &frame.labels;
        self.contents
            .history
            .admit(labels.step, labels.time, &self.path)?;
        let transaction = self.begin()?;
        let (datasets, group) = transaction.edit("add a frame", |file| {
            let group = layout::new_group(file, None)?;
            let mut attributes = labels.of_frame.clone();
            attributes.insert(STEP, labels.step);
            attributes.insert(TIME, labels.time);
            attributes.write(&group)?;

            let mut datasets = Vec::new();
            for (name, elements) in &frame.fields {
                let stored = &summary.fields[name];
                layout::make_parents(&group, name)?;
                if let Some((step, twin)) = self.contents.history.twin_of(stored) {
                    group.link_hard(&format!("{}/{twin}", frame_path(step)), name)?;
                    datasets.push(None);
                    continue;
                }
                let chunking = settings.storage.chunking(elements);
                let new = dataset::create(
                    &group,
                    name,
                    elements,
                    chunking.as_ref(),
                    AttrCreationOrder::Untracked,
                )?;
                let mut attributes = labels.of_fields.get(name).cloned().unwrap_or_default();
                layout::add_notes(&mut attributes, &stored.notes);
                attributes.write(&new)?;
                datasets.push(Some(new));
            }
            Ok((datasets, group))
        })?;
        Ok(NewFrame {
            datasets,
            group,
            summary,
            transaction,
        })
    }

    pub fn commit_frame(
        &mut self,
        settings: &SeriesSettings,
        step: u64,
        new: NewFrame,
    ) -> Result<()> {
        let NewFrame {
            datasets,
            group,
            summary,
            transaction,
        } = new;
        drop(datasets);
        let was_labelled = self.is_labelled;
        let frames_before = self.contents.history.frames().len();
        let set_aside = self.change(transaction, settings, step, Some((group, summary)))?;
        // This may be a new run that was not meant for this file.
        if let Some(place) = &set_aside
            && frames_before > 1
            && self.contents.history.frames().len() == 1
        {
            let path = &self.path;
            notice(format_args!(
                "the series in {path:?} starts again. Its {frames_before} frames are now in \
                 {place:?}."
            ));
        }
        let described = if was_labelled && set_aside.is_none() {
            self.xdmf.extend(&self.claim, &self.contents)
        } else {
            self.xdmf.rewrite(&self.claim, &self.contents)
        };
        described.map_err(|error| {
            error.at(format_args!(
                "frame {step} is stored, but its XDMF file is not"
            ))
        })
    }

    /// Ends the history before `step`, adds the frame `new` there, and labels the file, all in one
    /// commit. Returns the path of the group to which it has moved frames.
    fn change(
        &mut self,
        transaction: Transaction,
        settings: &SeriesSettings,
        step: u64,
        new: Option<(Group, Summary)>,
    ) -> Result<Option<String>> {
        let (group, summary) = new.unzip();
        let superseded = self.contents.history.steps_from(step);
        let rewinds_all = group.is_none()
            && !superseded.is_empty()
            && superseded.len() == self.contents.history.frames().len();
        let geometry = if rewinds_all {
            &settings.geometry
        } else {
            self.geometry(settings)
        }
        .clone();
        let displaced = self.displaced_by(&geometry);
        // Frames of format 1 have no lists of their axes yet.
        let older = self
            .contents
            .history
            .frames()
            .range(..if self.is_labelled { 0 } else { step });
        let geometry_of_older = if displaced.is_empty() {
            &geometry
        } else {
            &self.contents.geometry
        };
        let axes = self.missing_axes(
            older.map(|(_, frame)| frame).chain(&summary),
            geometry_of_older,
        );

        transaction.announce()?;
        let set_aside = transaction.edit("change the series", |file| {
            // Moved in, so that it is closed before the commit.
            let group = group;
            for (step, field, geometry) in &displaced {
                layout::place(file, *step, field, geometry)?;
            }
            let set_aside = if superseded.is_empty() {
                None
            } else {
                Some(layout::set_aside(file, &superseded)?)
            };
            if !self.is_labelled || geometry != self.contents.geometry {
                layout::label(file, &settings.attributes, &geometry)?;
            }
            for axis in axes.values() {
                layout::store_axis(file, axis)?;
            }
            if let Some(group) = &group {
                untyped::give_name(group, file, &frame_path(step))?;
            }
            Ok(set_aside)
        })?;
        self.commit(transaction, settings.durable)?;

        self.is_labelled = true;
        self.contents.geometry = geometry;
        self.contents.axes.extend(axes.into_keys());
        for (step, field, geometry) in displaced {
            self.contents.history.place(step, &field, geometry);
        }
        self.contents.history.truncate(step);
        if let Some(summary) = summary {
            self.contents.history.push(step, summary);
        }
        Ok(set_aside)
    }

    /// The fields that would move if the series got `geometry`, each with its step and its present
    /// geometry. Those of format 1 would, as they have none of their own.
    fn displaced_by(&self, geometry: &Geometry) -> Vec<(u64, String, Geometry)> {
        let present = &self.contents.geometry;
        let mut displaced = Vec::new();
        if present.rank() > 0 && present != geometry {
            for (&step, frame) in self.contents.history.frames() {
                let fields = scene::placed_by_series(frame, present);
                displaced.extend(
                    fields
                        .into_iter()
                        .map(|(field, geometry)| (step, field, geometry)),
                );
            }
        }
        displaced
    }

    /// The axes whose points `frames` need listed and the file does not list, by their paths.
    fn missing_axes<'a>(
        &self,
        frames: impl Iterator<Item = &'a Summary>,
        geometry: &Geometry,
    ) -> BTreeMap<String, GridAxis> {
        let grids = frames.flat_map(|frame| scene::grids(frame, geometry));
        let axes = grids
            .filter(|it| it.grid.needs_lists())
            .flat_map(|it| it.grid.axes());
        axes.map(|axis| (axis_path(&axis), axis))
            .filter(|(path, _)| !self.contents.axes.contains(path))
            .collect()
    }

    fn begin(&self) -> Result<Transaction> {
        self.confirm_name()?;
        let file = self
            .file
            .file
            .try_clone()
            .map_err(cannot("write", &self.path))?;
        Transaction::in_place(file, &self.path, self.claim.clone())
    }

    fn commit(&mut self, transaction: Transaction, durable: bool) -> Result<()> {
        self.confirm_name()?;
        self.is_committing = true;
        transaction.commit(durable)?;
        let stamp = Snapshot::of(&self.file.file)
            .map_err(cannot("read", &self.path))?
            .stamp;
        // A successor's copy may lack this change.
        self.claim.confirm()?;
        self.stamp = stamp;
        self.is_committing = false;
        Ok(())
    }

    /// Fails if the path no longer leads to the open file, since the other units open the file by
    /// that path.
    fn confirm_name(&self) -> Result<()> {
        if raw::is_current(&self.file.file, &self.path) {
            return Ok(());
        }
        self.claim.confirm()?;
        let path = &self.path;
        let cure = "Append again to go on with what is there now.";
        let message =
            format!("{path:?} was removed or replaced while a series was writing it. {cure}");
        Err(refused(io::ErrorKind::NotFound, message))
    }
}

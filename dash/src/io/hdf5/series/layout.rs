//! Where a series keeps what in its file. `docs/series.md` defines the format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use dart::Result;
use hdf5::{File, Group};

use super::cell::CellShape;
use super::geometry::{Geometry, GridAxis};
use super::history::{FrameHistory, Notes, Stored, Summary};
use crate::io::failure::malformed;
use crate::io::hdf5::attribute::Attributes;
use crate::io::hdf5::failure::unreadable;
use crate::io::hdf5::listing::{self, Member};

/// Format 1 is a part of it, so a file in that format needs only the new number.
const FORMAT: u32 = 2;
const FRAMES: &str = "frames";
const AXES: &str = "dash_axes";
const SUPERSEDED: &str = "dash_superseded";

const FORMAT_NUMBER: &str = "dash_series_format";
const ORIGIN: &str = "origin";
const SPACING: &str = "spacing";
pub(super) const STEP: &str = "step";
pub(super) const TIME: &str = "time";

/// The start of the names of a field's [`Notes`].
pub(super) const NOTE_PREFIX: &str = "dash_";
const NOTE_ORIGIN: &str = "dash_origin";
const NOTE_SPACING: &str = "dash_spacing";
const NOTE_CELL_SHAPE: &str = "dash_cell_shape";
const NOTE_DIGEST: &str = "dash_digest";
const NOTE_EXCEEDS_I64: &str = "dash_exceeds_i64";

/// The members of the group of some particles, or of a mesh.
pub(super) const POSITION: &str = "position";
pub(super) const CONNECTIVITY: &str = "connectivity";
pub(super) const NODES: &str = "nodes";
pub(super) const CELLS: &str = "cells";

fn frame_name(step: u64) -> String {
    format!("{step:010}")
}

pub(super) fn frame_path(step: u64) -> String {
    format!("/{FRAMES}/{}", frame_name(step))
}

/// The dataset that lists the points of `axis`.
pub(super) fn axis_path(axis: &GridAxis) -> String {
    format!("/{AXES}/{}_{:?}_{:?}", axis.len, axis.origin, axis.spacing)
}

pub(in crate::io::hdf5) fn is_series(file: &File) -> bool {
    file.link_exists(FRAMES)
        && file
            .group(FRAMES)
            .is_ok_and(|frames| frames.attr(FORMAT_NUMBER).is_ok())
}

/// All that a writer needs to know of a file.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub geometry: Geometry,
    pub history: FrameHistory,
    /// The [`axis_path`]s that exist.
    pub axes: BTreeSet<String>,
}

impl Contents {
    /// `None` if the file has no series yet.
    pub fn read(file: &File, path: &Path) -> Result<Option<Self>> {
        let Some((frames, labels)) = open_frames(file, path)? else {
            return Ok(None);
        };
        let geometry = read_geometry(&labels, ORIGIN, SPACING).unwrap_or_default();
        let mut contents = Self {
            geometry,
            ..Self::default()
        };
        for_each_frame(&frames, path, |step, time, frame| {
            contents.history.push(
                step,
                Summary {
                    time,
                    fields: read_fields(frame)?,
                },
            );
            Ok(())
        })?;
        if file.link_exists(AXES) {
            let names = file.group(AXES).and_then(|axes| axes.member_names());
            for name in names.map_err(unreadable(path, &format!("{AXES:?} in {path:?}")))? {
                contents.axes.insert(format!("/{AXES}/{name}"));
            }
        }
        Ok(Some(contents))
    }
}

/// The step and the time of each frame, by rising step.
pub(super) fn read_times(file: &File, path: &Path) -> Result<Vec<(u64, f64)>> {
    let mut times = Vec::new();
    if let Some((frames, _)) = open_frames(file, path)? {
        for_each_frame(&frames, path, |step, time, _| {
            times.push((step, time));
            Ok(())
        })?;
    }
    Ok(times)
}

/// The group of the frames and its attributes, if there is one.
fn open_frames(file: &File, path: &Path) -> Result<Option<(Group, Attributes)>> {
    if !file.link_exists(FRAMES) {
        return Ok(None);
    }
    if !is_series(file) {
        return Err(malformed(
            path,
            format!("has a member {FRAMES:?} that is no series of DASH. Use another file"),
        ));
    }
    let name = format!("the series in {path:?}");
    let frames = file.group(FRAMES).map_err(unreadable(path, &name))?;
    let labels = Attributes::read(&frames, name.clone()).map_err(unreadable(path, &name))?;
    match labels.value(FORMAT_NUMBER)? {
        1..=FORMAT => Ok(Some((frames, labels))),
        format => Err(malformed(
            path,
            format!("is in series format {format}. Use a later release of DASH"),
        )),
    }
}

/// Shows `visit` the step, the time and the group of each frame, by rising step.
fn for_each_frame(
    frames: &Group,
    path: &Path,
    mut visit: impl FnMut(u64, f64, &Group) -> hdf5::Result<()>,
) -> Result<()> {
    let members = frames
        .member_names()
        .map_err(unreadable(path, &format!("the series in {path:?}")))?;
    // Skip members that are not named like a frame: the user may have added them.
    let step_of = |member: &String| {
        member
            .parse()
            .ok()
            .filter(|&step| frame_name(step) == *member)
    };
    for step in members
        .iter()
        .filter_map(step_of)
        .collect::<BTreeSet<u64>>()
    {
        let name = format!("frame {step} in {path:?}");
        let frame = frames
            .group(&frame_name(step))
            .map_err(unreadable(path, &name))?;
        let labels = Attributes::read(&frame, name.clone()).map_err(unreadable(path, &name))?;
        visit(step, labels.value(TIME)?, &frame).map_err(unreadable(path, &name))?;
    }
    Ok(())
}

fn read_fields(frame: &Group) -> hdf5::Result<BTreeMap<String, Stored>> {
    let mut fields = BTreeMap::new();
    for (name, member) in listing::list(frame)? {
        let Member::Dataset(info) = member else {
            continue;
        };
        let dataset = frame.dataset(&name)?;
        let labels = Attributes::read(&dataset, String::new())?;
        let notes = Notes {
            geometry: read_geometry(&labels, NOTE_ORIGIN, NOTE_SPACING),
            cell_shape: labels.text(NOTE_CELL_SHAPE).ok().and_then(CellShape::named),
            digest: labels.value(NOTE_DIGEST).ok(),
            exceeds_i64: labels.get(NOTE_EXCEEDS_I64).is_some(),
        };
        fields.insert(name, Stored { info, notes });
    }
    Ok(fields)
}

fn read_geometry(labels: &Attributes, origin: &str, spacing: &str) -> Option<Geometry> {
    let geometry = Geometry {
        origin: labels.values(origin).ok()?,
        spacing: labels.values(spacing).ok()?,
    };
    geometry.is_valid().then_some(geometry)
}

/// Adds the attributes that hold `notes`.
pub(super) fn add_notes(labels: &mut Attributes, notes: &Notes) {
    if let Some(geometry) = &notes.geometry {
        labels.insert(NOTE_ORIGIN, &geometry.origin[..]);
        labels.insert(NOTE_SPACING, &geometry.spacing[..]);
    }
    if let Some(shape) = notes.cell_shape {
        labels.insert(NOTE_CELL_SHAPE, shape.name());
    }
    if let Some(digest) = notes.digest {
        labels.insert(NOTE_DIGEST, digest);
    }
    if notes.exceeds_i64 {
        labels.insert(NOTE_EXCEEDS_I64, true);
    }
}

/// Makes the file a series of today's format, with these attributes, and with this geometry, or
/// none if it has no axes.
pub(super) fn label(file: &File, attributes: &Attributes, geometry: &Geometry) -> hdf5::Result<()> {
    let mut labels = Attributes::default();
    labels.insert(FORMAT_NUMBER, FORMAT);
    if geometry.rank() > 0 {
        labels.insert(ORIGIN, &geometry.origin[..]);
        labels.insert(SPACING, &geometry.spacing[..]);
    }
    let frames = ensure_group(file, FRAMES)?;
    if geometry.rank() == 0 && frames.attr(ORIGIN).is_ok() {
        frames.delete_attr(ORIGIN)?;
        frames.delete_attr(SPACING)?;
    }
    labels.write(&frames)?;
    attributes.write(file)
}

/// Gives a stored field a geometry of its own.
pub(super) fn place(file: &File, step: u64, field: &str, geometry: &Geometry) -> hdf5::Result<()> {
    let mut labels = Attributes::default();
    add_notes(
        &mut labels,
        &Notes {
            geometry: Some(geometry.clone()),
            ..Notes::default()
        },
    );
    labels.write(&*file.dataset(&format!("{}/{field}", frame_path(step)))?)
}

pub(super) fn store_axis(file: &File, axis: &GridAxis) -> hdf5::Result<()> {
    ensure_group(file, AXES)?;
    let points = Vec::from_iter((0..axis.len).map(|index| axis.point(index)));
    file.new_dataset_builder()
        .obj_track_times(false)
        .with_data(&points[..])
        .create(&*axis_path(axis))
        .map(drop)
}

/// Moves the frames of `steps` out of the history, into a new group whose path it returns. That
/// also keeps the file's attributes, which the run that has superseded the frames may be about to
/// replace.
pub(super) fn set_aside(file: &File, steps: &[u64]) -> hdf5::Result<String> {
    let all = ensure_group(file, SUPERSEDED)?;
    let mut number = all.len() + 1;
    while all.link_exists(&format!("{number:04}")) {
        number += 1;
    }
    let path = format!("/{SUPERSEDED}/{number:04}");
    let group = new_group(file, &*path)?;
    for (name, value) in Attributes::read(file, String::new())?.iter() {
        let mut copy = Attributes::default();
        copy.insert(name, value.clone());
        if copy.check().is_ok() {
            copy.write(&group)?;
        }
    }
    for &step in steps {
        file.relink(&frame_path(step), &format!("{path}/{}", frame_name(step)))?;
    }
    Ok(path)
}

/// Makes the groups that lead from `frame` to the dataset `field`.
pub(super) fn make_parents(frame: &Group, field: &str) -> hdf5::Result<()> {
    for (end, _) in field.match_indices('/') {
        ensure_group(frame, &field[..end])?;
    }
    Ok(())
}

fn ensure_group(parent: &Group, name: &str) -> hdf5::Result<Group> {
    if parent.link_exists(name) {
        parent.group(name)
    } else {
        new_group(parent, name)
    }
}

/// Makes a group without a time stamp, so that the same run gives the same bytes.
pub(super) fn new_group<'a>(
    parent: &Group,
    name: impl Into<Option<&'a str>>,
) -> hdf5::Result<Group> {
    parent
        .create_group_builder()
        .obj_track_times(false)
        .create(name.into())
}

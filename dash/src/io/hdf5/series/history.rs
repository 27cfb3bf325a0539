//! The frames of a series, and which frame may follow them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use dart::{Error, ErrorKind, Result};

use super::cell::CellShape;
use super::geometry::Geometry;
use crate::io::info::ArrayInfo;

/// What a file says about a dataset beyond its shape and type. Format 1 says nothing.
#[derive(Clone, Debug, Default)]
pub(super) struct Notes {
    /// Of a field on a grid: that of its axes that lie in space.
    pub geometry: Option<Geometry>,
    /// Of a mesh's connectivity.
    pub cell_shape: Option<CellShape>,
    /// Of a mesh's positions or connectivity. Datasets with equal digests are stored once.
    pub digest: Option<u64>,
    /// It holds a `u64` that is too large for an `i64`.
    pub exceeds_i64: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub info: ArrayInfo,
    pub notes: Notes,
}

/// A frame without its elements.
#[derive(Clone, Debug)]
pub(super) struct Summary {
    pub time: f64,
    /// By their paths from the frame's group.
    pub fields: BTreeMap<String, Stored>,
}

#[derive(Debug, Default)]
pub(super) struct FrameHistory {
    frames: BTreeMap<u64, Summary>,
    /// The step and the name of the first field with each digest.
    by_digest: HashMap<u64, (u64, String)>,
}

impl FrameHistory {
    pub fn frames(&self) -> &BTreeMap<u64, Summary> {
        &self.frames
    }

    pub fn steps_from(&self, step: u64) -> Vec<u64> {
        self.frames.range(step..).map(|(&step, _)| step).collect()
    }

    /// The step and the name of a field with the contents of `wanted`.
    pub fn twin_of(&self, wanted: &Stored) -> Option<(u64, &str)> {
        let (step, name) = self.by_digest.get(&wanted.notes.digest?)?;
        (self.frames[step].fields[name].info == wanted.info).then_some((*step, name))
    }

    /// `step` is beyond all others.
    pub fn push(&mut self, step: u64, frame: Summary) {
        for (name, field) in &frame.fields {
            if let Some(digest) = field.notes.digest {
                self.by_digest
                    .entry(digest)
                    .or_insert_with(|| (step, name.clone()));
            }
        }
        self.frames.insert(step, frame);
    }

    pub fn place(&mut self, step: u64, field: &str, geometry: Geometry) {
        if let Some(stored) = self
            .frames
            .get_mut(&step)
            .and_then(|frame| frame.fields.get_mut(field))
        {
            stored.notes.geometry = Some(geometry);
        }
    }

    /// Forgets the frames from `step` on.
    pub fn truncate(&mut self, step: u64) {
        if !self.frames.split_off(&step).is_empty() {
            self.by_digest.retain(|_, (first, _)| *first < step);
        }
    }

    /// Checks that a frame goes on from the last one, or repeats a step as a restarted job does.
    pub fn admit(&self, step: u64, time: f64, path: &Path) -> Result<()> {
        let flaw = match (
            self.frames.range(..step).next_back(),
            self.frames.range(step..).next(),
        ) {
            (_, Some((&next, _))) if next != step => format!(
                "it has a later frame, of step {next}, but none of this step, so the two belong \
                 to different runs. Use another file, or call `Series::rewind` to set the later \
                 frames aside"
            ),
            (Some((previous, frame)), _) if frame.time > time => format!(
                "its time {time:?} is before the time {:?} of step {previous}. Times must not \
                 fall. For a new run use another file, or call `Series::rewind` to set the old \
                 frames aside",
                frame.time
            ),
            _ => return Ok(()),
        };
        Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("cannot add step {step} to the series in {path:?}: {flaw}."),
        ))
    }
}

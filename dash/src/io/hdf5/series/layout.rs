//! Where a series keeps what in its file. `docs/series.md` defines the format.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::path::Path;

use dart::Result;
use hdf5::{File, Group};

use crate::io::failure::malformed;
use crate::io::hdf5::attribute::Attributes;
use crate::io::hdf5::failure::unreadable;
use crate::io::hdf5::listing::{self, Member};
use crate::io::info::ArrayInfo;

const FORMAT: u32 = 1;
pub(super) const FRAMES: &str = "frames";
const FORMAT_NUMBER: &str = "dash_series_format";
const ORIGIN: &str = "origin";
const SPACING: &str = "spacing";
pub(super) const STEP: &str = "step";
pub(super) const TIME: &str = "time";

pub(super) fn frame_path(step: u64) -> String {
    format!("/{FRAMES}/{step:010}")
}

/// Where the elements lie in space, in the order of the arrays' axes. Both lists are empty if that is not known.
#[derive(Clone, Debug, Default)]
pub(super) struct Geometry {
    pub origin: Vec<f64>,
    pub spacing: Vec<f64>,
}

impl Hash for Geometry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.origin.iter().chain(&self.spacing).for_each(|number| number.to_bits().hash(state));
    }
}

impl Geometry {
    pub fn is_valid(&self) -> bool {
        let are_finite = self.origin.iter().chain(&self.spacing).all(|number| number.is_finite());
        are_finite && self.origin.len() == self.spacing.len() && self.spacing.iter().all(|&step| step > 0.0)
    }
}

/// What the XDMF file says about a frame.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Summary {
    pub time: f64,
    pub fields: BTreeMap<String, ArrayInfo>,
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub geometry: Geometry,
    pub frames: BTreeMap<u64, Summary>,
}

impl Contents {
    /// `None` if the file has no series yet.
    pub fn read(file: &File, path: &Path) -> Result<Option<Self>> {
        if !file.link_exists(FRAMES) {
            return Ok(None);
        }
        let name = format!("the series in {path:?}");
        let frames = file.group(FRAMES).ok();
        let labels = frames.as_ref().map(|frames| Attributes::read(frames, name.clone())).transpose();
        let labels = labels.map_err(unreadable(path, &name))?.filter(|labels| labels.get(FORMAT_NUMBER).is_some());
        let Some((frames, labels)) = frames.zip(labels) else {
            return Err(malformed(
                path,
                format!("has a member {FRAMES:?} that is no series of DASH. Use another file"),
            ));
        };
        let format: u32 = labels.value(FORMAT_NUMBER)?;
        if format != FORMAT {
            return Err(malformed(path, format!("is in series format {format}. Use a later release of DASH")));
        }
        let numbers = |name| labels.get(name).map_or(Ok(Vec::new()), |_| labels.values(name));
        let geometry =
            Some(Geometry { origin: numbers(ORIGIN)?, spacing: numbers(SPACING)? }).filter(Geometry::is_valid);
        let mut contents = Self { geometry: geometry.unwrap_or_default(), frames: BTreeMap::new() };
        for member in frames.member_names().map_err(unreadable(path, &name))? {
            // Skip members that are not named like a frame: the user may have added them.
            let Some(step) = member.parse().ok().filter(|&step| frame_path(step).ends_with(&format!("/{member}")))
            else {
                continue;
            };
            let name = format!("frame {step} in {path:?}");
            let read = |frame: Group| Ok((Attributes::read(&frame, name.clone())?, listing::list(&frame)?));
            let (labels, members) = frames.group(&member).and_then(read).map_err(unreadable(path, &name))?;
            let field = |(name, member): (String, Member)| match member {
                Member::Dataset(info) if !name.contains('/') => Some((name, info)),
                _ => None,
            };
            let fields = members.into_iter().filter_map(field).collect();
            contents.frames.insert(step, Summary { time: labels.value(TIME)?, fields });
        }
        Ok(Some(contents))
    }
}

/// Makes the group of the frames if it is missing, and sets its attributes.
pub(super) fn prepare(file: &File, geometry: &Geometry) -> hdf5::Result<()> {
    let (is_new, mut labels) = (!file.link_exists(FRAMES), Attributes::default());
    if is_new {
        labels.insert(FORMAT_NUMBER, FORMAT);
    }
    if !geometry.origin.is_empty() {
        labels.insert(ORIGIN, &geometry.origin[..]);
        labels.insert(SPACING, &geometry.spacing[..]);
    }
    labels.write(&*if is_new { new_group(file, FRAMES)? } else { file.group(FRAMES)? })
}

/// Makes a group without a time stamp, so that the same run gives the same bytes.
pub(super) fn new_group<'a>(file: &File, name: impl Into<Option<&'a str>>) -> hdf5::Result<Group> {
    file.create_group_builder().obj_track_times(false).create(name.into())
}

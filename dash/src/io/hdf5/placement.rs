//! Deciding how to put a dataset or attributes in a file without changing its other objects, or the
//! files it links to.

use hdf5::dataset::AttrCreationOrder;
use hdf5::{Dataset, File, Group, IndexType, IterationOrder, LinkType, Location};

use super::chunks::Chunking;
use super::dataset;
use super::datatype::PlainType;
use super::legacy::Legacy;
use super::untyped;
use crate::io::elements::Elements;
use crate::io::info::ArrayInfo;

#[derive(Default)]
pub(super) enum Plan {
    #[default]
    Add,
    /// The dataset stays, with all that is attached to it, and its elements are overwritten.
    Overwrite,
    Replace(Legacy),
}

fn names(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|name| !["", "."].contains(name))
}

impl Plan {
    pub fn new(
        file: &File,
        dataset: &str,
        info: &ArrayInfo,
        is_contiguous: bool,
    ) -> hdf5::Result<Self> {
        let mut names = names(dataset);
        let name = names
            .next_back()
            .ok_or("that is the root group. Give the dataset a name")?;
        let Some(parent) = existing_group(file, names)? else {
            return Ok(Self::Add);
        };
        let links = parent.links(IndexType::Name, IterationOrder::Native)?;
        let Some((_, link)) = links.iter().find(|(other, _)| other == name) else {
            return Ok(Self::Add);
        };
        let old = parent.dataset(name).map_err(|cause| {
            format!(
                "{name:?} exists but does not open as a dataset, so it is not replaced. Choose \
                 another name ({cause})"
            )
        })?;
        // If the old dataset has a second name, it must stay unchanged under that name.
        let is_sole_name = link.link_type == LinkType::Hard && old.loc_info()?.num_links == 1;
        match is_contiguous && is_sole_name && is_stored_alike(&old, info)? {
            true => Ok(Self::Overwrite),
            false => Legacy::of(file, &old, is_sole_name, &info.shape).map(Self::Replace),
        }
    }

    /// The dataset to fill.
    pub fn carry_out(
        self,
        file: &File,
        name: &str,
        elements: &Elements<'_>,
        chunking: Option<&Chunking>,
    ) -> hdf5::Result<Dataset> {
        match self {
            Self::Overwrite => file.dataset(name),
            Self::Add => {
                dataset::create(file, name, elements, chunking, AttrCreationOrder::Untracked)
            }
            Self::Replace(legacy) => {
                // Unlinking first lets the new dataset take the old one's space.
                file.unlink(name)?;
                let new = dataset::create(file, name, elements, chunking, legacy.attribute_order)?;
                legacy.pass_to(file, &new).map(|()| new)
            }
        }
    }
}

/// The group that `names` lead to from the root, or `None` if it has yet to be made.
fn existing_group<'a>(
    file: &File,
    names: impl Iterator<Item = &'a str>,
) -> hdf5::Result<Option<Group>> {
    let mut group = file.group("/")?;
    let home = file.loc_info()?.fileno;
    for name in names {
        if !group.link_exists(name) {
            return Ok(None);
        }
        group = group
            .group(name)
            .map_err(|cause| format!("{name:?} does not open as a group ({cause})"))?;
        if group.loc_info()?.fileno != home {
            let other = group.filename();
            return Err(format!(
                "{name:?} is an external link to a group in {other:?}. Write to that file"
            )
            .into());
        }
    }
    Ok(Some(group))
}

/// Whether the elements of `old` are stored just as those of a new contiguous dataset would be.
fn is_stored_alike(old: &Dataset, info: &ArrayInfo) -> hdf5::Result<bool> {
    let is_alike =
        old.dtype()? == *PlainType::of(&info.dtype)?.datatype() && old.get_shape()? == info.shape;
    let is_here = old.dcpl()?.external().is_empty() && Some(old.storage_size()) == info.bytes();
    Ok(is_alike && is_here && old.offset().is_some())
}

/// The group or dataset at `path`.
pub(super) fn object(file: &File, path: &str) -> hdf5::Result<Location> {
    let path = if path.is_empty() { "/" } else { path };
    untyped::open_object(file, path)
}

/// Whether `path` leads to a dataset or a group in `file` itself. False if a group can be made
/// there.
pub(super) fn has_object(file: &File, path: &str) -> hdf5::Result<bool> {
    match object(file, path) {
        Ok(found) if found.loc_info()?.fileno == file.loc_info()?.fileno => Ok(true),
        Ok(found) => Err(format!(
            "an external link leads to {:?}. Write to that file",
            found.filename()
        )
        .into()),
        Err(_) => existing_group(file, names(path)).map(|group| group.is_some()),
    }
}

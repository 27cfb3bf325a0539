//! Making room for a dataset in a copy of its file, with everything else in that file and in others left as it was.
//!
//! All decisions are made while the copy is open for reading only: the library opens the files that external links
//! lead to in the same mode, and would write to them.

use std::io;
use std::path::Path;

use dart::{Error, Result};
use hdf5::dataset::{AllocTime, AttrCreationOrder, FillTime};
use hdf5::{Dataset, File, Group, IndexType, IterationOrder, LinkType};

use super::failure::{of_the_system, unusable_file};
use super::legacy::Legacy;
use super::library::{is_native, with_number};
use crate::io::dtype::Dtype;
use crate::io::failure::refused;
use crate::io::info::ArrayInfo;

enum Plan {
    Add,
    /// The dataset stays, with all that is attached to it, and its elements at this offset are overwritten.
    Overwrite(u64),
    Replace(Legacy),
}

/// Gives the file at `path` a contiguous dataset whose space is allocated, and returns the offset of that space.
/// `target` is the file's name in messages.
pub(super) fn allocate(path: &Path, is_empty: bool, target: &Path, dataset: &str, info: &ArrayInfo) -> Result<u64> {
    let failed = |cause: hdf5::Error| -> Error {
        of_the_system(&cause, "write", target).unwrap_or_else(|| {
            refused(io::ErrorKind::InvalidInput, format!("cannot create dataset {dataset:?} in {target:?}: {cause}."))
        })
    };
    let (file, legacy) = if is_empty {
        (File::create(path).map_err(failed)?, None)
    } else {
        let plan = plan(&File::open(path).map_err(unusable_file(target))?, dataset, info).map_err(failed)?;
        let legacy = match plan {
            Plan::Overwrite(offset) => return Ok(offset),
            Plan::Replace(legacy) => Some(legacy),
            Plan::Add => None,
        };
        (File::open_rw(path).map_err(unusable_file(target))?, legacy)
    };
    let offset = create(&file, dataset, info, legacy).map_err(failed)?;
    file.close().map(|()| offset).map_err(failed)
}

fn plan(file: &File, dataset: &str, info: &ArrayInfo) -> hdf5::Result<Plan> {
    let mut names = dataset.split('/').filter(|name| !["", "."].contains(name));
    let name = names.next_back().ok_or("that is the root group. Give the dataset a name")?;
    let Some(parent) = existing_group(file, names)? else { return Ok(Plan::Add) };
    let links = parent.links(IndexType::Name, IterationOrder::Native)?;
    let Some((_, link)) = links.iter().find(|(other, _)| other == name) else { return Ok(Plan::Add) };
    let old = parent.dataset(name).map_err(|cause| {
        format!("{name:?} exists but does not open as a dataset, so it is not replaced. Choose another name ({cause})")
    })?;
    // With another name the old dataset lives on under that one, unchanged.
    let is_sole_name = link.link_type == LinkType::Hard && old.loc_info()?.num_links == 1;
    match offset_if_alike(&old, info)? {
        Some(offset) if is_sole_name => Ok(Plan::Overwrite(offset)),
        _ => Legacy::of(file, &old, is_sole_name, &info.shape).map(Plan::Replace),
    }
}

/// The group that `names` lead to from the root, or `None` if it has yet to be made.
fn existing_group<'a>(file: &File, names: impl Iterator<Item = &'a str>) -> hdf5::Result<Option<Group>> {
    let (mut group, home) = (file.group("/")?, file.loc_info()?.fileno);
    for name in names {
        if !group.link_exists(name) {
            return Ok(None);
        }
        group = group.group(name).map_err(|cause| format!("{name:?} does not open as a group ({cause})"))?;
        if group.loc_info()?.fileno != home {
            let other = group.filename();
            return Err(format!("{name:?} is an external link to a group in {other:?}. Write to that file").into());
        }
    }
    Ok(Some(group))
}

/// Where the elements of `old` lie, if they are stored just as those of the new dataset would be.
fn offset_if_alike(old: &Dataset, info: &ArrayInfo) -> hdf5::Result<Option<u64>> {
    let is_alike = is_native(&old.dtype()?, &info.dtype) && old.get_shape()? == info.shape;
    let is_here = old.dcpl()?.external().is_empty() && Some(old.storage_size()) == info.bytes();
    Ok(old.offset().filter(|_| is_alike && is_here))
}

fn create(file: &File, dataset: &str, info: &ArrayInfo, legacy: Option<Legacy>) -> hdf5::Result<u64> {
    if legacy.is_some() {
        // Unlinking first lets the new dataset take the old one's space.
        file.unlink(dataset)?;
    }
    let order = legacy.as_ref().map_or(AttrCreationOrder::Untracked, |legacy| legacy.attribute_order);
    let builder = file.new_dataset_builder().no_chunk().alloc_time(Some(AllocTime::Early)).attr_creation_order(order);
    let builder = builder.fill_time(FillTime::Never).obj_track_times(false).create_intermediate_group(true);
    let typed = with_number!(&info.dtype, Number => builder.empty::<Number>(), return Err("not numbers".into()));
    let new = typed.shape(&info.shape).create(dataset)?;
    if let Some(legacy) = legacy {
        legacy.pass_to(file, &new)?;
    }
    match new.offset() {
        Some(offset) => Ok(offset),
        None if info.bytes() == Some(0) => Ok(0),
        None => Err("the library allocated no space".into()),
    }
}

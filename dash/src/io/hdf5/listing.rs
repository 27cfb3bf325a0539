//! What a file holds.

use std::collections::BTreeMap;

use hdf5::{Dataset, Group, IndexType, IterationOrder, LinkType, LocationType};

use super::datatype;
use crate::io::info::ArrayInfo;

/// How far a walk through a file's groups may go. The library recurses on deep ones, and each path
/// repeats its start.
const MAX_DEPTH: usize = 256;
const MAX_PREFIX_BYTES: usize = 16 << 10;

/// What a name in an HDF5 file leads to. See [`Hdf5::list`](super::Hdf5::list).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Member {
    /// A group. If it has several names, its members are listed under one of them.
    Group,
    /// A dataset of any type.
    Dataset(ArrayInfo),
    /// A soft or an external link, which is not followed.
    Link,
    /// A named type, or what this build's HDF5 library cannot open.
    Other,
}

pub(super) fn shape_of(dataset: &Dataset) -> hdf5::Result<Vec<usize>> {
    if dataset.space()?.is_null() {
        Ok(vec![0])
    } else {
        dataset.get_shape()
    }
}

pub(super) fn info_of(dataset: &Dataset) -> hdf5::Result<ArrayInfo> {
    Ok(ArrayInfo {
        dtype: datatype::describe(&dataset.dtype()?)?.0,
        shape: shape_of(dataset)?,
    })
}

/// The depth of a group in one that lies at `depth`, if a walk may enter it.
pub(super) fn descend(depth: usize) -> hdf5::Result<usize> {
    match depth < MAX_DEPTH {
        true => Ok(depth + 1),
        false => Err(format!(
            "the file nests groups over {MAX_DEPTH} deep. Use one with fewer levels"
        )
        .into()),
    }
}

/// Everything below `top`, by its path from there.
pub(super) fn list(top: &Group) -> hdf5::Result<BTreeMap<String, Member>> {
    let mut members = BTreeMap::new();
    let token = top.loc_info()?.token;
    let mut waiting = vec![(String::new(), 0, token)];
    let mut met = vec![token];
    while let Some((prefix, depth, token)) = waiting.pop() {
        if prefix.len() > MAX_PREFIX_BYTES {
            return Err(format!(
                "a group's path has over {MAX_PREFIX_BYTES} bytes. List a group further down"
            )
            .into());
        }
        let group = top.open_by_token(token)?.as_group()?;
        for (name, link) in group.links(IndexType::Name, IterationOrder::Increasing)? {
            let path = format!("{prefix}{name}");
            let member =
                match (link.link_type == LinkType::Hard).then(|| group.loc_info_by_name(&name)) {
                    None => Member::Link,
                    Some(Ok(about)) if about.loc_type == LocationType::Group => {
                        // Only a group with several names can be met twice.
                        if !met.contains(&about.token) {
                            met.extend((about.num_links > 1).then_some(about.token));
                            waiting.push((format!("{path}/"), descend(depth)?, about.token));
                        }
                        Member::Group
                    }
                    Some(_) => group
                        .dataset(&name)
                        .and_then(|it| info_of(&it))
                        .map_or(Member::Other, Member::Dataset),
                };
            members.insert(path, member);
        }
    }
    Ok(members)
}

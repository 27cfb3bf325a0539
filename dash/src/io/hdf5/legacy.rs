//! What a replaced dataset passes on to its successor: its attributes, and the references that lead
//! to it.
//!
//! A reference is the address of an object, so it would dangle once the object is gone. Dimension
//! scales, and hence netCDF's dimensions, are attributes full of references.

use std::collections::BTreeMap;

use hdf5::dataset::{AttrCreationOrder, Layout};
use hdf5::plist::AttributeCreate;
use hdf5::{
    Dataset, Dataspace, File, IndexType, IterationOrder, LinkType, Location, LocationType, Result,
};

use super::listing::descend;
use super::untyped::{self, UntypedValues};

/// The attributes that tie a dataset to its dimension scales, and a scale to its datasets.
const SCALE_ATTRIBUTES: [&str; 2] = ["DIMENSION_LIST", "REFERENCE_LIST"];
/// An attribute near 64 KiB fits only the newer kind of object header, which HDF5 uses if it tracks
/// attribute order.
const LARGE_ATTRIBUTE_BYTES: u64 = 60 << 10;

/// What the new dataset inherits. It is held in memory, and keeps no file open.
pub(super) struct Legacy {
    pub attribute_order: AttrCreationOrder,
    attributes: Vec<(String, AttributeCreate, UntypedValues)>,
    comment: Option<String>,
    /// The references to the old dataset as they are stored, each with the region that it selects,
    /// if any.
    references: BTreeMap<Vec<u8>, Option<Dataspace>>,
}

impl Legacy {
    /// What a successor of `shape` inherits from `old`, a dataset that is linked from `file`.
    /// `vanishes` says that `old` is losing its only name. Only then are references to it
    /// redirected.
    pub fn of(file: &File, old: &Dataset, vanishes: bool, shape: &[usize]) -> Result<Self> {
        let references = if vanishes {
            references_to(file, old)?
        } else {
            BTreeMap::new()
        };
        let order = old.dcpl()?.attr_creation_order();
        let mut legacy = Self {
            attribute_order: order,
            attributes: Vec::new(),
            comment: old.comment(),
            references,
        };
        let is_elsewhere = old.loc_info()?.fileno != file.loc_info()?.fileno;
        let index = if order == AttrCreationOrder::Untracked {
            IndexType::Name
        } else {
            IndexType::CreationOrder
        };
        for name in old.attr_names_by(index, IterationOrder::Increasing)? {
            let attribute = old.attr(&name)?;
            // Addresses in another file mean nothing in this one.
            if is_elsewhere && untyped::has_references(&attribute.dtype()?)? {
                continue;
            }
            if attribute.storage_size() > LARGE_ATTRIBUTE_BYTES {
                legacy.attribute_order = AttrCreationOrder::Indexed;
            }
            legacy.attributes.push((
                name,
                attribute.acpl()?,
                UntypedValues::of_attribute(&attribute)?,
            ));
        }
        let old_shape = old.get_shape()?;
        if old_shape != shape && legacy.depends_on_the_shape() {
            return Err(format!(
                "it is tied to dimension scales or region references that are made for its shape \
                 {old_shape:?}, and the array has {shape:?}. Detach them first, or choose another \
                 name"
            )
            .into());
        }
        Ok(legacy)
    }

    fn depends_on_the_shape(&self) -> bool {
        self.attributes
            .iter()
            .any(|(name, ..)| SCALE_ATTRIBUTES.contains(&name.as_str()))
            || self.references.values().any(Option::is_some)
    }

    pub fn pass_to(self, file: &File, new: &Dataset) -> Result<()> {
        for (name, properties, values) in &self.attributes {
            values.add_as_attribute(new, name, properties)?;
        }
        #[expect(deprecated, reason = "old files have comments")]
        self.comment
            .map_or(Ok(()), |comment| new.set_comment(&comment))?;
        let mut successors = BTreeMap::new();
        for (old, region) in self.references {
            successors.insert(old, untyped::reference_to(new, region.as_ref())?);
        }
        successors.retain(|old, new| old != new);
        if successors.is_empty() {
            return Ok(());
        }
        edit_references(file, &mut |reference| {
            Ok(successors.get(reference).cloned())
        })
    }
}

fn references_to(file: &File, dataset: &Dataset) -> Result<BTreeMap<Vec<u8>, Option<Dataspace>>> {
    let whole = untyped::reference_to(dataset, None)?;
    let mut found = BTreeMap::new();
    edit_references(file, &mut |reference| {
        if reference == whole {
            found.insert(whole.clone(), None);
        } else if let Some(region) = untyped::region_in(dataset, reference)? {
            found.insert(reference.to_vec(), Some(region));
        }
        Ok(None)
    })?;
    Ok(found)
}

/// Shows `edit` every reference in the attributes and datasets of `file`, and stores what it
/// returns in its place.
fn edit_references(file: &File, edit: untyped::Edit<'_>) -> Result<()> {
    let root = file.loc_info()?.token;
    // Only an object with several names can be met twice.
    let mut waiting = vec![(root, 0)];
    let mut met = vec![root];
    while let Some((token, depth)) = waiting.pop() {
        let object = file.open_by_token(token)?;
        edit_object(&object, edit)?;
        if object.loc_type()? != LocationType::Group {
            continue;
        }
        let group = object.as_group()?;
        for (name, link) in group.links(IndexType::Name, IterationOrder::Native)? {
            if link.link_type != LinkType::Hard {
                continue;
            }
            let member = group.loc_info_by_name(&name)?;
            let depth = if member.loc_type == LocationType::Group {
                descend(depth)?
            } else {
                depth
            };
            if member.num_links == 1 {
                waiting.push((member.token, depth));
            } else if !met.contains(&member.token) {
                met.push(member.token);
                waiting.push((member.token, depth));
            }
        }
    }
    Ok(())
}

fn edit_object(object: &Location, edit: untyped::Edit<'_>) -> Result<()> {
    for name in object.attr_names()? {
        let attribute = object.attr(&name)?;
        if untyped::has_references(&attribute.dtype()?)? {
            let mut values = UntypedValues::of_attribute(&attribute)?;
            if values.edit_references(edit)? {
                values.store_in_attribute(&attribute)?;
            }
        }
    }
    if object.loc_type()? != LocationType::Dataset {
        return Ok(());
    }
    let dataset = object.as_dataset()?;
    // A virtual dataset stores nothing of its own.
    if !untyped::has_references(&dataset.dtype()?)? || dataset.layout() == Layout::Virtual {
        return Ok(());
    }
    let mut values = UntypedValues::of_dataset(&dataset)?;
    match values.edit_references(edit)? {
        false => Ok(()),
        true if dataset.dcpl()?.external().is_empty() => values.store_in_dataset(&dataset),
        true => Err(
            "references to it are stored in another file, which would change. Choose another name"
                .into(),
        ),
    }
}

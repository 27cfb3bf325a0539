//! What the safe bindings lack: values of any HDF5 type, the references among them, and a few calls
//! on objects.
//!
//! Each call of the C library is made under the bindings' lock, with IDs that borrowed handles keep
//! valid.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CString, c_void};

use hdf5::dataset::Layout;
use hdf5::plist::AttributeCreate;
use hdf5::sync::sync;
use hdf5::{
    Attribute, Container, Dataset, Dataspace, Datatype, Location, Result, from_id, h5check,
};
use hdf5_sys::h5a::{H5Acreate2, H5Awrite};
use hdf5_sys::h5d::H5Dwrite;
use hdf5_sys::h5o::{H5Olink, H5Oopen};
use hdf5_sys::h5p::{
    H5P_DEFAULT, H5Pget_filter2, H5Pget_nfilters, H5Pget_virtual_count, H5Pget_virtual_dsetname,
    H5Pget_virtual_filename,
};
use hdf5_sys::h5r::{H5R_type_t, H5Rcreate, H5Rdereference2, H5Rget_region};
use hdf5_sys::h5s::H5S_ALL;
use hdf5_sys::h5t::{H5T_class_t, H5Tdetect_class, hvl_t};

use super::datatype::{self, PlainType, bytes_of_all};

const OBJECT_REFERENCE_BYTES: usize = 8;
const REGION_REFERENCE_BYTES: usize = 12;

/// Gets the bytes of a reference, and may return as many to put in their place.
pub(super) type Edit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Option<Vec<u8>>>;

/// All elements of an attribute or a dataset. Those of variable length point to memory that the
/// library allocated.
pub(super) struct UntypedValues {
    dtype: Datatype,
    space: Dataspace,
    bytes: usize,
    /// `u64`s for alignment. It is never empty, and is zeroed at first, so that `drop` finds null
    /// pointers if no read ran.
    buffer: Vec<u64>,
}

impl UntypedValues {
    fn with_room_for(source: &Container) -> Result<Self> {
        let dtype = datatype::copy_of(&source.dtype()?)?;
        let space = source.space()?;
        let too_large = || format!("{} does not fit in memory", source.name());
        let bytes = bytes_of_all(&space, &dtype).map_err(|_| too_large())?;
        let mut buffer = Vec::new();
        buffer
            .try_reserve_exact(bytes / 8 + 1)
            .map_err(|_| too_large())?;
        buffer.resize(bytes / 8 + 1, 0);
        Ok(Self {
            dtype,
            space,
            bytes,
            buffer,
        })
    }

    pub fn of_attribute(source: &Attribute) -> Result<Self> {
        let mut values = Self::with_room_for(source)?;
        let room = &mut bytemuck::cast_slice_mut(&mut values.buffer)[..values.bytes];
        datatype::read_attribute(source, &values.dtype, room)?;
        Ok(values)
    }

    pub fn of_dataset(source: &Dataset) -> Result<Self> {
        let mut values = Self::with_room_for(source)?;
        let room = &mut bytemuck::cast_slice_mut(&mut values.buffer)[..values.bytes];
        datatype::read_dataset(source, None, &values.dtype, &values.space, room)?;
        Ok(values)
    }

    pub fn add_as_attribute(
        &self,
        object: &Location,
        name: &str,
        properties: &AttributeCreate,
    ) -> Result<()> {
        let name = CString::new(name).map_err(|cause| cause.to_string())?;
        let dtype = self.dtype.id();
        let space = self.space.id();
        // SAFETY: the name ends with a zero, and the attribute's ID is new, so its handle owns it.
        let attribute = sync(|| unsafe {
            from_id(h5check(H5Acreate2(
                object.id(),
                name.as_ptr(),
                dtype,
                space,
                properties.id(),
                H5P_DEFAULT,
            ))?)
        })?;
        self.store_in_attribute(&attribute)
    }

    pub fn store_in_attribute(&self, target: &Attribute) -> Result<()> {
        let elements: UntypedElements<'_, &[u8]> = UntypedElements {
            dtype: &self.dtype,
            bytes: &bytemuck::cast_slice(&self.buffer)[..self.bytes],
        };
        elements.store_in_attribute(target)
    }

    pub fn store_in_dataset(&self, target: &Dataset) -> Result<()> {
        let buffer = self.buffer.as_ptr().cast();
        let space = self.space.id();
        sync(|| {
            // SAFETY: the buffer holds all elements of `space` in this type.
            h5check(unsafe {
                H5Dwrite(
                    target.id(),
                    self.dtype.id(),
                    space,
                    H5S_ALL,
                    H5P_DEFAULT,
                    buffer,
                )
            })
        })?;
        Ok(())
    }

    /// Returns whether any was changed.
    pub fn edit_references(&mut self, edit: Edit<'_>) -> Result<bool> {
        let bytes = &mut bytemuck::cast_slice_mut(&mut self.buffer)[..self.bytes];
        UntypedElements {
            dtype: &self.dtype,
            bytes,
        }
        .edit_references(edit)
    }
}

impl Drop for UntypedValues {
    #[allow(deprecated, reason = "its successor needs HDF5 1.12")]
    fn drop(&mut self) {
        let buffer = self.buffer.as_mut_ptr().cast();
        // SAFETY: the pointers in the buffer are null or the library's, and nothing uses them after
        // this.
        sync(|| unsafe {
            hdf5_sys::h5d::H5Dvlen_reclaim(self.dtype.id(), self.space.id(), H5P_DEFAULT, buffer)
        });
    }
}

/// The bytes of elements of `dtype`. Either that type holds no pointers, or the library has read
/// the elements in it, so that theirs are valid.
pub(super) struct UntypedElements<'a, B> {
    dtype: &'a Datatype,
    bytes: B,
}

impl<'a> UntypedElements<'a, &'a [u8]> {
    pub fn plain(plain: &'a PlainType, bytes: &'a [u8]) -> Self {
        let dtype = plain.datatype();
        UntypedElements { dtype, bytes }
    }

    pub fn store_in_attribute(self, target: &Attribute) -> Result<()> {
        let UntypedElements { dtype, bytes } = self;
        assert_eq!(bytes.len(), bytes_of_all(&target.space()?, dtype)?);
        // SAFETY: `bytes` holds as many elements of this type as the attribute has, and any
        // pointers in them are valid.
        sync(|| h5check(unsafe { H5Awrite(target.id(), dtype.id(), bytes.as_ptr().cast()) }))
            .map(drop)
    }
}

impl UntypedElements<'_, &mut [u8]> {
    /// Returns whether any was changed.
    fn edit_references(self, edit: Edit<'_>) -> Result<bool> {
        let UntypedElements { dtype, bytes } = self;
        if !has_references(dtype)? {
            return Ok(false);
        }
        let mut changed = false;
        match datatype::class_of(dtype) {
            H5T_class_t::H5T_COMPOUND => {
                for (_, offset, inner) in datatype::members_of(dtype)? {
                    let len = inner.size();
                    for element in bytes.chunks_exact_mut(dtype.size()) {
                        let bytes = &mut element[offset..][..len];
                        changed |= UntypedElements {
                            dtype: &inner,
                            bytes,
                        }
                        .edit_references(edit)?;
                    }
                }
            }
            H5T_class_t::H5T_ARRAY => {
                let dtype = &datatype::inner_type(dtype)?;
                changed = UntypedElements { dtype, bytes }.edit_references(edit)?;
            }
            H5T_class_t::H5T_VLEN => {
                let dtype = &datatype::inner_type(dtype)?;
                for list in bytes.chunks_exact(size_of::<hvl_t>()) {
                    // SAFETY: the library has read this `hvl_t`, so it points to nothing or to `len`
                    // inner elements, which belong to it alone.
                    let bytes: &mut [u8] = unsafe {
                        let hvl_t { len, p } = list.as_ptr().cast::<hvl_t>().read_unaligned();
                        if p.is_null() {
                            continue;
                        }
                        std::slice::from_raw_parts_mut(p.cast(), len * dtype.size())
                    };
                    changed |= UntypedElements { dtype, bytes }.edit_references(edit)?;
                }
            }
            _ if [OBJECT_REFERENCE_BYTES, REGION_REFERENCE_BYTES].contains(&dtype.size()) => {
                for reference in bytes.chunks_exact_mut(dtype.size()) {
                    if let Some(new) = edit(reference)? {
                        reference.copy_from_slice(&new);
                        changed = true;
                    }
                }
            }
            _ => {
                return Err(
                    "the file has references of HDF5 1.12, which may lead to it. Choose another \
                     name"
                        .into(),
                );
            }
        }
        Ok(changed)
    }
}

/// Whether it is a reference or has one inside.
pub(super) fn has_references(dtype: &Datatype) -> Result<bool> {
    // SAFETY: `dtype` is borrowed, which keeps its ID valid.
    sync(|| h5check(unsafe { H5Tdetect_class(dtype.id(), H5T_class_t::H5T_REFERENCE) }))
        .map(|found| found > 0)
}

fn reference_type(of_region: bool) -> H5R_type_t {
    // SAFETY: in every version of the library the enum has 0 for an object reference and 1 for a
    // region reference. Only the variants' names differ.
    unsafe { std::mem::transmute(i32::from(of_region)) }
}

/// A reference to `dataset` or to a `region` of it, as it is stored.
pub(super) fn reference_to(dataset: &Dataset, region: Option<&Dataspace>) -> Result<Vec<u8>> {
    let mut words = [0u64; 2];
    let kind = reference_type(region.is_some());
    let (space, len) = region.map_or((-1, OBJECT_REFERENCE_BYTES), |region| {
        (region.id(), REGION_REFERENCE_BYTES)
    });
    sync(|| {
        // SAFETY: `words` has room for either kind of reference, and the name ends with a zero.
        h5check(unsafe {
            H5Rcreate(
                words.as_mut_ptr().cast(),
                dataset.id(),
                c".".as_ptr(),
                kind,
                space,
            )
        })
    })?;
    Ok(bytemuck::bytes_of(&words)[..len].to_vec())
}

/// The region of `dataset` that `reference` selects, if it is that kind of reference and leads
/// there.
pub(super) fn region_in(dataset: &Dataset, reference: &[u8]) -> Result<Option<Dataspace>> {
    if reference.len() != REGION_REFERENCE_BYTES || reference.iter().all(|&byte| byte == 0) {
        return Ok(None);
    }
    let id = dataset.id();
    let kind = reference_type(true);
    let reference = reference.as_ptr().cast::<c_void>();
    // SAFETY: `reference` has the length of its kind, and the returned IDs are new, so their
    // handles own them.
    sync(|| unsafe {
        // A reference that already dangles cannot point to `dataset`.
        let Ok(target) = h5check(H5Rdereference2(id, H5P_DEFAULT, kind, reference)) else {
            return Ok(None);
        };
        if from_id::<Location>(target)?.loc_info()?.token != dataset.loc_info()?.token {
            return Ok(None);
        }
        from_id(h5check(H5Rget_region(id, kind, reference))?).map(Some)
    })
}

/// The names of the file and the dataset of each source of `dataset`, if it is virtual. The
/// bindings' own list fails on most such datasets.
pub(super) fn sources(dataset: &Dataset) -> Result<BTreeSet<(String, String)>> {
    let properties = dataset.dcpl()?;
    let mut count = 0;
    if properties.layout() == Layout::Virtual {
        // SAFETY: the ID is valid, and `count` is a place for the answer.
        sync(|| h5check(unsafe { H5Pget_virtual_count(properties.id(), &mut count) }))?;
    }
    let mut name = vec![0u8; libc::PATH_MAX as usize];
    let mut name_of = |index, is_file: bool| -> Result<String> {
        let id = properties.id();
        let buffer = name.as_mut_ptr().cast();
        let room = name.len();
        // SAFETY: either call writes at most `room` bytes to `buffer`.
        let len = sync(|| unsafe {
            h5check(match is_file {
                true => H5Pget_virtual_filename(id, index, buffer, room),
                false => H5Pget_virtual_dsetname(id, index, buffer, room),
            })
        })?;
        Ok(String::from_utf8_lossy(&name[..room.min(len as usize)]).into_owned())
    };
    (0..count)
        .map(|index| Ok((name_of(index, true)?, name_of(index, false)?)))
        .collect()
}

/// The number of the first filter of `dataset` that the library cannot run.
pub(super) fn missing_filter(dataset: &Dataset) -> Result<Option<i32>> {
    use std::ptr::null_mut as unwanted;
    let properties = dataset.dcpl()?;
    // SAFETY: `properties` keeps its ID valid. Each output is a null pointer or has length 0, so no
    // buffer is written.
    sync(|| unsafe {
        let number = |place| {
            H5Pget_filter2(
                properties.id(),
                place,
                unwanted(),
                &mut 0,
                unwanted(),
                0,
                unwanted(),
                unwanted(),
            )
        };
        let mut numbers = (0..h5check(H5Pget_nfilters(properties.id()))? as u32).map(number);
        Ok(numbers.find(|&number| hdf5_sys::h5z::H5Zfilter_avail(number) <= 0))
    })
}

/// Whatever `path` leads to from `start`.
pub(super) fn open_object(start: &Location, path: &str) -> Result<Location> {
    let path = CString::new(path).map_err(|cause| cause.to_string())?;
    // SAFETY: the path ends with a zero, and the object's ID is new, so its handle owns it.
    sync(|| unsafe { from_id(h5check(H5Oopen(start.id(), path.as_ptr(), H5P_DEFAULT))?) })
}

/// Links `object`, which has no name yet, at `path` from `start`.
pub(super) fn give_name(object: &Location, start: &Location, path: &str) -> Result<()> {
    let path = CString::new(path).map_err(|cause| cause.to_string())?;
    sync(|| {
        // SAFETY: the IDs are valid, and the path ends with a zero.
        h5check(unsafe {
            H5Olink(
                object.id(),
                start.id(),
                path.as_ptr(),
                H5P_DEFAULT,
                H5P_DEFAULT,
            )
        })
    })
    .map(drop)
}

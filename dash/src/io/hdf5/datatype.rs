//! Element types in the library's terms, as h5py has them, and elements as bytes of such a type.
//!
//! Each call of the C library is made under the bindings' lock, with IDs that borrowed handles keep
//! valid.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};

use hdf5::sync::sync;
use hdf5::types::{FloatSize, IntSize, TypeDescriptor};
use hdf5::{
    Attribute, Dataset, Dataspace, Datatype, Hyperslab, Result, SliceOrIndex, from_id, h5check,
};
use hdf5_sys::h5::H5free_memory;
use hdf5_sys::h5a::H5Aread;
use hdf5_sys::h5d::{H5Dread, H5Dwrite_chunk};
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5s::H5S_ALL;
use hdf5_sys::h5t::{
    H5T_class_t, H5T_str_t, H5Tarray_create2, H5Tcopy, H5Tcreate, H5Tget_array_dims2,
    H5Tget_array_ndims, H5Tget_class, H5Tget_member_name, H5Tget_member_offset, H5Tget_member_type,
    H5Tget_nmembers, H5Tget_strpad, H5Tget_super, H5Tinsert,
};

use super::untyped::UntypedElements;
use crate::io::tiles::Tile;
use crate::io::types::{Dtype, Field, StoredNumber};

/// h5py's names for the parts of a complex number.
const PARTS: [&str; 2] = ["r", "i"];

/// Types that nest records and arrays more deeply than this are not looked into.
const MAX_NESTING: usize = 32;

/// A type in memory that holds no pointers, so that any bytes of its size are an element.
pub(super) struct PlainType(Datatype);

/// The type `stored` in this machine's byte order, and the HDF5 memory type through which to read
/// it. That is `None` if no part of the type can be read as plain bytes.
pub(super) fn describe(stored: &Datatype) -> Result<(Dtype, Option<PlainType>)> {
    describe_at(stored, 0)
}

fn describe_at(stored: &Datatype, depth: usize) -> Result<(Dtype, Option<PlainType>)> {
    let bytes = stored.size();
    if depth > MAX_NESTING {
        return Ok((
            Dtype::Foreign(format!("type nested over {MAX_NESTING} deep"), Some(bytes)),
            None,
        ));
    }
    match class_of(stored) {
        H5T_class_t::H5T_COMPOUND => {
            let (mut fields, mut members) = (Vec::new(), Vec::new());
            for (name, offset, member) in members_of(stored)? {
                let (dtype, plain) = describe_at(&member, depth + 1)?;
                members.extend(plain.map(|plain| (name.clone(), offset, plain)));
                fields.push(Field {
                    name: name.to_string_lossy().into_owned(),
                    offset,
                    dtype,
                });
            }
            let plain = if members.is_empty() {
                None
            } else {
                Some(compound(bytes, members)?)
            };
            Ok((
                as_complex(bytes, &fields).unwrap_or(Dtype::Record { bytes, fields }),
                plain,
            ))
        }
        H5T_class_t::H5T_ARRAY => {
            let extents = extents_of(stored)?;
            let (dtype, plain) = describe_at(&inner_type(stored)?, depth + 1)?;
            let dtype = extents.iter().rev().fold(dtype, |inner, &len| {
                Dtype::Array(inner.into(), len as usize)
            });
            Ok((
                dtype,
                plain.map(|plain| array(&plain, &extents)).transpose()?,
            ))
        }
        // The bindings would overrun a buffer on a wide enumeration, also inside a list.
        H5T_class_t::H5T_ENUM if bytes > 8 => {
            Ok((Dtype::Foreign("wide enumeration".into(), Some(bytes)), None))
        }
        H5T_class_t::H5T_VLEN => Ok((
            Dtype::Foreign("list of variable length".into(), Some(bytes)),
            None,
        )),
        _ => {
            let letter = match stored.to_descriptor() {
                Ok(TypeDescriptor::Boolean) => 'b',
                Ok(TypeDescriptor::Integer(_)) => 'i',
                Ok(TypeDescriptor::Unsigned(_)) => 'u',
                Ok(TypeDescriptor::Float(_)) => 'f',
                Ok(TypeDescriptor::Enum(names)) => ['u', 'i'][usize::from(names.signed)],
                Ok(TypeDescriptor::FixedAscii(_) | TypeDescriptor::FixedUnicode(_)) => {
                    return Ok((Dtype::Text(bytes), Some(PlainType(copy_of(stored)?))));
                }
                Ok(other) => return Ok((Dtype::Foreign(other.to_string(), Some(bytes)), None)),
                Err(_) => {
                    return Ok((
                        Dtype::Foreign(format!("\"unsupported, {bytes} bytes\""), Some(bytes)),
                        None,
                    ));
                }
            };
            let dtype = Dtype::from(
                StoredNumber::with_letter(letter, bytes).ok_or("a number has an odd size")?,
            );
            PlainType::of(&dtype).map(|plain| (dtype, Some(plain)))
        }
    }
}

/// For a type of strings: the bindings' form of it, and whether blanks pad them, as in Fortran.
pub(super) fn as_string(stored: &Datatype) -> Option<(TypeDescriptor, bool)> {
    if class_of(stored) != H5T_class_t::H5T_STRING {
        return None;
    }
    // SAFETY: `stored` is borrowed, which keeps its ID valid, and a string has a padding.
    let padding = sync(|| unsafe { H5Tget_strpad(stored.id()) });
    let is_blank_padded = padding == H5T_str_t::H5T_STR_SPACEPAD;
    Some((stored.to_descriptor().ok()?, is_blank_padded))
}

fn as_complex(bytes: usize, fields: &[Field]) -> Option<Dtype> {
    let part = Dtype::from(StoredNumber::with_letter('f', bytes / 2)?);
    let expected = [0, 1].map(|n| Field {
        name: PARTS[n].into(),
        offset: n * bytes / 2,
        dtype: part.clone(),
    });
    StoredNumber::with_letter('c', bytes)
        .filter(|_| fields == expected)
        .map(Dtype::from)
}

pub(super) fn class_of(dtype: &Datatype) -> H5T_class_t {
    // SAFETY: `dtype` is borrowed, which keeps its ID valid.
    sync(|| unsafe { H5Tget_class(dtype.id()) })
}

/// A copy belongs to no file.
pub(super) fn copy_of(dtype: &Datatype) -> Result<Datatype> {
    // SAFETY: `dtype` keeps its ID valid, and the copy's is new, so `from_id` may own it.
    sync(|| unsafe { from_id(h5check(H5Tcopy(dtype.id()))?) })
}

/// The type of the elements of an array, or of a list of variable length.
pub(super) fn inner_type(outer: &Datatype) -> Result<Datatype> {
    // SAFETY: `outer` keeps its ID valid, and the inner type's is new, so `from_id` may own it.
    sync(|| unsafe { from_id(h5check(H5Tget_super(outer.id()))?) })
}

fn extents_of(array: &Datatype) -> Result<Vec<u64>> {
    // SAFETY: `array` keeps its ID valid, and `extents` has room for all axes.
    sync(|| unsafe {
        let mut extents = vec![0; h5check(H5Tget_array_ndims(array.id()))? as usize];
        h5check(H5Tget_array_dims2(array.id(), extents.as_mut_ptr()))?;
        Ok(extents)
    })
}

/// The name, the offset and the type of each field.
pub(super) fn members_of(record: &Datatype) -> Result<Vec<(CString, usize, Datatype)>> {
    let id = record.id();
    // SAFETY: `record` keeps `id` valid, and each `number` is below the count of members. The
    // library returns a name as a C string that the caller frees, and a member's type as a new ID,
    // which `from_id` may own.
    sync(|| unsafe {
        let member = |number| {
            let dtype = from_id(h5check(H5Tget_member_type(id, number))?)?;
            let lent = std::ptr::NonNull::new(H5Tget_member_name(id, number))
                .ok_or("a field has no name")?
                .as_ptr();
            let name = CStr::from_ptr(lent).to_owned();
            H5free_memory(lent.cast());
            Ok((name, H5Tget_member_offset(id, number), dtype))
        };
        (0..h5check(H5Tget_nmembers(id))? as u32)
            .map(member)
            .collect()
    })
}

fn compound(bytes: usize, members: Vec<(CString, usize, PlainType)>) -> Result<PlainType> {
    // SAFETY: the record's ID is new, so `from_id` may own it. The names are C strings, and the
    // library checks that each member fits.
    sync(|| unsafe {
        let record: Datatype = from_id(h5check(H5Tcreate(H5T_class_t::H5T_COMPOUND, bytes))?)?;
        for (name, offset, member) in members {
            h5check(H5Tinsert(record.id(), name.as_ptr(), offset, member.0.id()))?;
        }
        Ok(PlainType(record))
    })
}

fn array(inner: &PlainType, extents: &[u64]) -> Result<PlainType> {
    // SAFETY: `extents` is passed with its own length, and the returned ID is new, so `from_id` may
    // own it.
    sync(|| unsafe {
        from_id(h5check(H5Tarray_create2(
            inner.0.id(),
            extents.len() as u32,
            extents.as_ptr(),
        ))?)
    })
    .map(PlainType)
}

impl PlainType {
    /// For the type of an array's elements.
    pub fn of(dtype: &Dtype) -> Result<Self> {
        let member = |name: &str, offset, dtype: &Dtype| -> Result<_> {
            Ok((
                CString::new(name).map_err(|cause| cause.to_string())?,
                offset,
                Self::of(dtype)?,
            ))
        };
        let descriptor = match dtype {
            Dtype::Number { number, .. } => match (number.letter(), number.word_bytes()) {
                ('b', _) => Some(TypeDescriptor::Boolean),
                ('i', bytes) => IntSize::from_int(bytes).map(TypeDescriptor::Integer),
                ('u', bytes) => IntSize::from_int(bytes).map(TypeDescriptor::Unsigned),
                ('f', bytes) => FloatSize::from_int(bytes).map(TypeDescriptor::Float),
                (_, bytes) => {
                    let part = StoredNumber::with_letter('f', bytes)
                        .expect("complex numbers are made of floats")
                        .into();
                    return compound(
                        2 * bytes,
                        vec![member(PARTS[0], 0, &part)?, member(PARTS[1], bytes, &part)?],
                    );
                }
            },
            Dtype::Array(..) => {
                let (inner, extents) = dtype.innermost();
                return array(
                    &Self::of(inner)?,
                    &Vec::from_iter(extents.into_iter().map(|len| len as u64)),
                );
            }
            Dtype::Record { bytes, fields } => {
                let members = fields
                    .iter()
                    .map(|field| member(&field.name, field.offset, &field.dtype));
                return compound(*bytes, members.collect::<Result<_>>()?);
            }
            _ => None,
        };
        Datatype::from_descriptor(&descriptor.ok_or("HDF5 has no such type")?).map(Self)
    }

    pub fn datatype(&self) -> &Datatype {
        &self.0
    }

    /// Reads a box in row-major order.
    pub fn read(&self, dataset: &Dataset, tile: &Tile, out: &mut [u8]) -> Result<()> {
        let slab = Hyperslab::from(Vec::from_iter(tile.ranges().map(SliceOrIndex::from)));
        let in_file = if tile.extent.is_empty() {
            dataset.space()?
        } else {
            dataset.space()?.select(slab)?
        };
        let in_memory = Dataspace::try_new(&tile.extent)?;
        read_dataset(dataset, Some(&in_file), &self.0, &in_memory, out)
    }

    pub fn read_attribute(&self, attribute: &Attribute) -> Result<Vec<u8>> {
        // The library already holds the attribute in memory, so a damaged file cannot make this
        // allocation huge.
        let mut bytes = vec![0; bytes_of_all(&attribute.space()?, &self.0)?];
        read_attribute(attribute, &self.0, &mut bytes)?;
        Ok(bytes)
    }

    pub fn write_attribute(&self, attribute: &Attribute, bytes: &[u8]) -> Result<()> {
        UntypedElements::plain(self, bytes).store_in_attribute(attribute)
    }
}

/// The size of all elements of `space` in `dtype`. The bindings' own count is 0 if it overflows.
pub(super) fn bytes_of_all(space: &Dataspace, dtype: &Datatype) -> Result<usize> {
    let shape = space.shape();
    if space.is_null() || shape.contains(&0) {
        return Ok(0);
    }
    let bytes = shape.into_iter().try_fold(dtype.size(), usize::checked_mul);
    bytes.ok_or_else(|| "the elements do not fit in memory".into())
}

/// Fills `out` with all elements of `attribute` in `dtype`.
pub(super) fn read_attribute(
    attribute: &Attribute,
    dtype: &Datatype,
    out: &mut [u8],
) -> Result<()> {
    assert_eq!(out.len(), bytes_of_all(&attribute.space()?, dtype)?);
    if !out.is_empty() {
        let out = out.as_mut_ptr().cast();
        // SAFETY: `out` has room for all the attribute's elements in this type, as asserted.
        sync(|| h5check(unsafe { H5Aread(attribute.id(), dtype.id(), out) }))?;
    }
    Ok(())
}

/// Fills `out`, which has the shape `in_memory`, with the elements `in_file` in `dtype`, or else
/// with all.
pub(super) fn read_dataset(
    dataset: &Dataset,
    in_file: Option<&Dataspace>,
    dtype: &Datatype,
    in_memory: &Dataspace,
    out: &mut [u8],
) -> Result<()> {
    assert_eq!(out.len(), bytes_of_all(in_memory, dtype)?);
    let in_file = in_file.map_or(H5S_ALL, |space| space.id());
    let out = out.as_mut_ptr().cast();
    sync(|| {
        // SAFETY: `out` has room for all elements of `in_memory` in this type, as asserted.
        h5check(unsafe {
            H5Dread(
                dataset.id(),
                dtype.id(),
                in_memory.id(),
                in_file,
                H5P_DEFAULT,
                out,
            )
        })
    })
    .map(drop)
}

/// Stores the chunk that starts at `origin`. `bytes` has been through the dataset's filters.
pub(super) fn write_chunk(dataset: &Dataset, origin: &[u64], bytes: &[u8]) -> Result<()> {
    assert_eq!(origin.len(), dataset.ndim());
    let origin = origin.as_ptr();
    let len = bytes.len();
    let bytes = bytes.as_ptr().cast();
    // SAFETY: `origin` has an entry for each axis, as asserted, and `bytes` points to `len` bytes.
    sync(|| h5check(unsafe { H5Dwrite_chunk(dataset.id(), H5P_DEFAULT, 0, origin, len, bytes) }))
        .map(drop)
}

#[cfg(test)]
#[test]
fn a_size_that_overflows_is_an_error() {
    let dtype = Datatype::from_type::<u64>().unwrap();
    let bytes = |shape: &[usize]| bytes_of_all(&Dataspace::try_new(shape).unwrap(), &dtype).ok();
    assert_eq!(bytes(&[]), Some(8));
    assert_eq!(bytes(&[3, 0]), Some(0));
    assert_eq!(bytes(&[3, 2]), Some(48));
    assert_eq!(bytes(&[1 << 31, 1 << 30]), None);
}

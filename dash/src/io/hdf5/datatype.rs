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
use hdf5_sys::h5a::{H5Aread, H5Awrite};
use hdf5_sys::h5d::{H5Dread, H5Dwrite_chunk};
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5t::{
    H5T_class_t, H5T_str_t, H5Tarray_create2, H5Tcopy, H5Tcreate, H5Tget_array_dims2,
    H5Tget_array_ndims, H5Tget_class, H5Tget_member_name, H5Tget_member_offset, H5Tget_member_type,
    H5Tget_nmembers, H5Tget_strpad, H5Tget_super, H5Tinsert,
};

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
    let id = stored.id();
    let bytes = stored.size();
    if depth > MAX_NESTING {
        return Ok((
            Dtype::Foreign(format!("type nested over {MAX_NESTING} deep"), Some(bytes)),
            None,
        ));
    }
    // SAFETY: `stored` is borrowed, which keeps its ID valid.
    match sync(|| unsafe { H5Tget_class(id) }) {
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
            // SAFETY: `stored` keeps `id` valid, `extents` has room for all axes, and the inner
            // type's ID is new, so `from_id` may own it.
            let (inner, extents) = sync(|| unsafe {
                let mut extents = vec![0; h5check(H5Tget_array_ndims(id))? as usize];
                h5check(H5Tget_array_dims2(id, extents.as_mut_ptr()))?;
                from_id::<Datatype>(h5check(H5Tget_super(id))?).map(|inner| (inner, extents))
            })?;
            let (dtype, plain) = describe_at(&inner, depth + 1)?;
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
                    // SAFETY: `stored` keeps `id` valid, and the copy's ID is new, so `from_id` may
                    // own it.
                    let copy = sync(|| unsafe { from_id(h5check(H5Tcopy(id))?) })?;
                    return Ok((Dtype::Text(bytes), Some(PlainType(copy))));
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
    // SAFETY: `stored` is borrowed, which keeps its ID valid.
    let is_blank_padded = sync(|| unsafe {
        (H5Tget_class(stored.id()) == H5T_class_t::H5T_STRING)
            .then(|| H5Tget_strpad(stored.id()) == H5T_str_t::H5T_STR_SPACEPAD)
    })?;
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

fn members_of(record: &Datatype) -> Result<Vec<(CString, usize, Datatype)>> {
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
        assert_eq!(out.len(), tile.len() * self.0.size());
        let slab = Hyperslab::from(Vec::from_iter(tile.ranges().map(SliceOrIndex::from)));
        let in_file = if tile.extent.is_empty() {
            dataset.space()?
        } else {
            dataset.space()?.select(slab)?
        };
        let in_memory = Dataspace::try_new(&tile.extent)?;
        let out = out.as_mut_ptr().cast();
        sync(|| {
            // SAFETY: `out` has room for all elements of `in_memory` in this type.
            h5check(unsafe {
                H5Dread(
                    dataset.id(),
                    self.0.id(),
                    in_memory.id(),
                    in_file.id(),
                    H5P_DEFAULT,
                    out,
                )
            })
        })
        .map(drop)
    }

    pub fn read_attribute(&self, attribute: &Attribute) -> Result<Vec<u8>> {
        // The library already holds the attribute in memory, so a damaged file cannot make this
        // allocation huge.
        let mut bytes = vec![0; attribute.space()?.size() * self.0.size()];
        if !bytes.is_empty() {
            sync(|| {
                // SAFETY: the buffer has room for all the attribute's elements in this type.
                h5check(unsafe { H5Aread(attribute.id(), self.0.id(), bytes.as_mut_ptr().cast()) })
            })?;
        }
        Ok(bytes)
    }

    pub fn write_attribute(&self, attribute: &Attribute, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), attribute.space()?.size() * self.0.size());
        // SAFETY: `bytes` holds as many elements of this type as the attribute has.
        sync(|| h5check(unsafe { H5Awrite(attribute.id(), self.0.id(), bytes.as_ptr().cast()) }))
            .map(drop)
    }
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

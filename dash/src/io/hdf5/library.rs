//! Reading through the HDF5 library. Its calls are local: the serial library makes no MPI call, and since it is not
//! thread-safe, the bindings hold one process-wide lock around each call. No unit waits for another under that lock.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use dart::{Error, ErrorKind, Result};
use hdf5::types::TypeDescriptor;
use hdf5::{Dataset, Datatype, File, H5Type, Hyperslab, SliceOrIndex};

use super::failure::{of_the_system, unusable_file};
use super::untyped;
use crate::io::dtype::Dtype;
use crate::io::info::ArrayInfo;
use crate::io::lookup::{self, directory_of};

/// Evaluates `$body` with `$number` as the Rust type of `$dtype`, or else `$otherwise`.
macro_rules! with_number {
    ($dtype:expr, $number:ident => $body:expr, $otherwise:expr) => {
        with_number!(@ $dtype, $number, $body, $otherwise; Int i8 Int i16 Int i32 Int i64
            Uint u8 Uint u16 Uint u32 Uint u64 Float f32 Float f64)
    };
    (@ $dtype:expr, $number:ident, $body:expr, $otherwise:expr; $($kind:ident $t:ident)*) => {
        match $dtype {
            $(Dtype::$kind(bytes) if *bytes == size_of::<$t>() => {
                type $number = $t;
                $body
            })*
            _ => $otherwise,
        }
    };
}
pub(super) use with_number;

/// Whether elements of the type `stored` lie in the file as those of `dtype` do in memory.
pub(super) fn is_native(stored: &Datatype, dtype: &Dtype) -> bool {
    with_number!(dtype, Number => stored.is::<Number>(), false)
}

/// How a dataset's elements can be reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Storage {
    /// They lie at this offset of the file as they would in memory.
    Raw(u64),
    /// Only through the library, which decodes boxes of this shape at once.
    Encoded(Vec<usize>),
}

/// A dataset that is open for reading.
pub(super) struct Source {
    dataset: Dataset,
    path: PathBuf,
    /// The files that a virtual dataset is made of.
    pub source_names: BTreeSet<PathBuf>,
    pub info: ArrayInfo,
    pub storage: Storage,
}

impl Source {
    /// `name` is the dataset and file as messages give them.
    pub fn open(path: &Path, dataset: &str, name: &str) -> Result<Self> {
        let file = File::open(path).map_err(unusable_file(path))?;
        let dataset = file.dataset(dataset).map_err(|cause| {
            let members = file.member_names().unwrap_or_default();
            let members = &members[..members.len().min(12)];
            let message = format!("there is no {name}: {cause}. The file's root holds {members:?}.");
            of_the_system(&cause, "read", path).unwrap_or_else(|| Error::new(ErrorKind::Format, message))
        })?;
        Self::describe(path, &file, dataset).map_err(unreadable(path, name))
    }

    fn describe(path: &Path, file: &File, dataset: Dataset) -> hdf5::Result<Self> {
        let stored = dataset.dtype()?;
        let dtype = match stored.to_descriptor() {
            Ok(TypeDescriptor::Integer(_)) => Dtype::Int(stored.size()),
            Ok(TypeDescriptor::Unsigned(_)) => Dtype::Uint(stored.size()),
            Ok(TypeDescriptor::Float(_)) => Dtype::Float(stored.size()),
            Ok(other) => Dtype::Foreign(other.to_string()),
            Err(_) => Dtype::Foreign(format!("\"unsupported, {} bytes\"", stored.size())),
        };
        let shape = if dataset.space()?.is_null() { vec![0] } else { dataset.get_shape()? };
        let native = is_native(&stored, &dtype);
        // An external link leads to another file, and an unwritten dataset has no bytes yet.
        let here = dataset.filename() == file.filename() && dataset.storage_size() > 0;
        let storage = match dataset.offset() {
            Some(offset) if native && here => Storage::Raw(offset),
            _ => Storage::Encoded(dataset.chunk().unwrap_or_else(|| vec![1; shape.len()])),
        };
        let source_names = untyped::source_names(&dataset)?;
        Ok(Self { dataset, path: path.to_owned(), source_names, info: ArrayInfo { dtype, shape }, storage })
    }

    /// This unit's attempt to open each of the source files. The library reads fill values in place of one that it
    /// cannot open, and says nothing.
    pub fn source_files(&self) -> Vec<(&Path, io::Result<()>)> {
        let holder = PathBuf::from(self.dataset.filename());
        let open = |path: &Path| {
            lookup::refresh(path);
            std::fs::File::open(path).map(drop)
        };
        let find = |name: &Path| open(&directory_of(&holder).join(name)).or_else(|cause| open(name).map_err(|_| cause));
        self.source_names.iter().map(|name| (name.as_path(), find(name))).collect()
    }

    /// Reads a box in row-major order. `out` is aligned for the dataset's element type.
    pub fn read(&self, start: &[usize], extent: &[usize], out: &mut [u8], name: &str) -> Result<()> {
        fn read<Number: H5Type + Pod>(dataset: &Dataset, slab: Hyperslab, out: &mut [u8]) -> hdf5::Result<()> {
            let elements = dataset.read_slice::<Number, _, ndarray::IxDyn>(slab)?;
            out.copy_from_slice(bytemuck::cast_slice(&elements.into_raw_vec_and_offset().0));
            Ok(())
        }
        let axes = start.iter().zip(extent).take(self.info.shape.len());
        let slab = axes.map(|(&start, &len)| SliceOrIndex::from(start..start + len)).collect::<Vec<_>>().into();
        with_number!(&self.info.dtype, Number => read::<Number>(&self.dataset, slab, out), Err("not numbers".into()))
            .map_err(unreadable(&self.path, name))
    }
}

fn unreadable<'a>(path: &'a Path, name: &'a str) -> impl Fn(hdf5::Error) -> Error + 'a {
    move |cause| {
        of_the_system(&cause, "read", path)
            .unwrap_or_else(|| Error::new(ErrorKind::Format, format!("cannot read {name}: {cause}.")))
    }
}

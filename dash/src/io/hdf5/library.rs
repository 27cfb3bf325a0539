//! Every call of the HDF5 library. All are local: the serial library makes no MPI call, and since it is not
//! thread-safe, the bindings hold one process-wide lock around each call. No unit waits for another under that lock.

use std::path::Path;

use bytemuck::Pod;
use dart::{Error, ErrorKind, Result};
use hdf5::dataset::{AllocTime, FillTime};
use hdf5::types::TypeDescriptor;
use hdf5::{Dataset, File, H5Type, Hyperslab, SliceOrIndex};

use crate::io::dtype::Dtype;
use crate::io::info::ArrayInfo;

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
            Error::new(ErrorKind::Format, format!("there is no {name}: {cause}. The file's root holds {members:?}."))
        })?;
        Self::describe(&file, dataset).map_err(unreadable(name))
    }

    fn describe(file: &File, dataset: Dataset) -> hdf5::Result<Self> {
        let stored = dataset.dtype()?;
        let dtype = match stored.to_descriptor() {
            Ok(TypeDescriptor::Integer(_)) => Dtype::Int(stored.size()),
            Ok(TypeDescriptor::Unsigned(_)) => Dtype::Uint(stored.size()),
            Ok(TypeDescriptor::Float(_)) => Dtype::Float(stored.size()),
            Ok(other) => Dtype::Foreign(other.to_string()),
            Err(_) => Dtype::Foreign(format!("\"unsupported, {} bytes\"", stored.size())),
        };
        let shape = if dataset.space()?.is_null() { vec![0] } else { dataset.get_shape()? };
        let native = with_number!(&dtype, Number => stored.is::<Number>(), false);
        // An external link leads to another file, and an unwritten dataset has no bytes yet.
        let here = dataset.filename() == file.filename() && dataset.storage_size() > 0;
        let storage = match dataset.offset() {
            Some(offset) if native && here => Storage::Raw(offset),
            _ => Storage::Encoded(dataset.chunk().unwrap_or_else(|| vec![1; shape.len()])),
        };
        Ok(Self { dataset, info: ArrayInfo { dtype, shape }, storage })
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
            .map_err(unreadable(name))
    }
}

/// Adds a contiguous dataset with its space allocated but unwritten to the file at `path`, in place of any dataset
/// of that name, and returns the offset of that space. `target` is the file's name in messages.
pub(super) fn allocate(path: &Path, target: &Path, dataset: &str, info: &ArrayInfo) -> Result<u64> {
    let file = if path.exists() { File::open_rw(path).map_err(unusable_file(target)) } else { create(path, target) }?;
    let allocate = || -> hdf5::Result<u64> {
        // Unlinking first lets the new dataset take the old one's space. A group is never replaced.
        if file.dataset(dataset).is_ok() {
            file.unlink(dataset)?;
        }
        let builder = file.new_dataset_builder().no_chunk().alloc_time(Some(AllocTime::Early));
        let builder = builder.fill_time(FillTime::Never).obj_track_times(false).create_intermediate_group(true);
        let typed = with_number!(&info.dtype, Number => builder.empty::<Number>(), return Err("not numbers".into()));
        match typed.shape(&info.shape).create(dataset)?.offset() {
            Some(offset) => Ok(offset),
            None if info.bytes() == Some(0) => Ok(0),
            None => Err("the library allocated no space".into()),
        }
    };
    let offset = allocate();
    offset.and_then(|offset| file.close().map(|()| offset)).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot create dataset {dataset:?} in {target:?}: {cause}."))
    })
}

fn create(path: &Path, target: &Path) -> Result<File> {
    File::create_excl(path).map_err(|cause| Error::new(ErrorKind::Io, format!("cannot write {target:?}: {cause}.")))
}

fn unusable_file(path: &Path) -> impl Fn(hdf5::Error) -> Error + '_ {
    move |cause| {
        let flaw = "is not an HDF5 file, is damaged, or is open in another program";
        Error::new(ErrorKind::Format, format!("{path:?} {flaw}: {cause}."))
    }
}

fn unreadable(name: &str) -> impl Fn(hdf5::Error) -> Error + '_ {
    move |cause| Error::new(ErrorKind::Format, format!("cannot read {name}: {cause}."))
}

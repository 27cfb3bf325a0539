//! Datasets in HDF5 files, on the serial library.

mod edit;
mod failure;
mod legacy;
mod library;
mod placement;
mod untyped;

use std::any::type_name;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result};
use dash_algorithms::{Element, GlobalRange};

use self::library::{Source, Storage};
use super::draft::Draft;
use super::dtype::Dtype;
use super::failure::{cannot, in_use, malformed};
use super::info::ArrayInfo;
use super::original::Original;
use super::progress::{Pacing, pacing_options};
use super::raw::{self, RawReader, RawWriter};
use super::tiles::Tiling;
use super::{agree, transfer};
use crate::{Coordinates, NArray, Padded};

/// A dataset of integers or floats in an HDF5 file. Making and configuring one is local and touches no file.
///
/// It reads contiguous, chunked and compressed datasets in either byte order, and writes contiguous ones.
///
/// ```
/// use dash::io::Hdf5;
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("run.h5");
/// dash::run_in_process(3, |ctx| {
///     let mut heat = dash::Matrix::<f32>::new(ctx.team(), "heat", [4, 5])?;
///     dash::fill(ctx, &mut heat, 1.5)?;
///     Hdf5::new(&path, "fields/heat").write(ctx, &heat)?;
///
///     let again: dash::Matrix<f32> = Hdf5::new(&path, "fields/heat").read(ctx, "again")?;
///     assert_eq!(dash::sum(ctx, &again)?, 30.0);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "no file is touched until `read`, `write` or `info`"]
pub struct Hdf5<'a> {
    path: PathBuf,
    dataset: String,
    durable: bool,
    pacing: Pacing<'a>,
}

impl<'a> Hdf5<'a> {
    /// The `dataset`, such as `group/name`, in the file at `path`. All units must spell both alike. Local.
    pub fn new(path: impl AsRef<Path>, dataset: impl Into<String>) -> Self {
        Self { path: path.as_ref().to_owned(), dataset: dataset.into(), durable: false, pacing: Pacing::default() }
    }

    /// Whether `write` waits until the file is on the disk, so that it survives a power cut. Off by default.
    /// All units must choose the same. Local.
    pub fn durable(mut self, durable: bool) -> Self {
        self.durable = durable;
        self
    }

    pacing_options!('a);

    /// The dataset's shape and element type. Collective.
    #[track_caller]
    pub fn info(&self, ctx: &Context) -> Result<ArrayInfo> {
        let name = self.name();
        agree::begin(ctx, &Call::new("Hdf5::info", &[agree::arg("file", &name)]), Ok(()), || Ok(self.open(ctx)?.1.info))
    }

    /// Reads the dataset into a new array with the default distribution. Collective.
    #[track_caller]
    pub fn read<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
    ) -> Result<NArray<T, N, I>> {
        let (name, id) = (self.name(), id.into());
        let [element, rank, named] = agree::new_array::<T, N>(&id);
        let args = [agree::arg("file", &name), element, rank, named, self.pacing.arg()];
        agree::begin(ctx, &Call::new("Hdf5::read", &args), Ok(()), || {
            let (file, source) = self.open(ctx)?;
            let mut array = NArray::new(ctx.team(), &id, I::from_array(source.info.shape_for::<T, N>(&name)?))?;
            self.fill(ctx, file, &source, &mut array).map(|()| array)
        })
    }

    /// Reads the dataset into an array of its shape and element type, with any distribution. Collective.
    ///
    /// If the dataset is missing or does not fit, the array is untouched.
    #[track_caller]
    pub fn read_into<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &mut NArray<T, N, I>,
    ) -> Result<()> {
        let (name, about) = (self.name(), array.parts().0);
        let (usable, label) = (about.check(ctx), about.to_string());
        let args = [agree::arg("file", &name), Arg::shown("array", about.fingerprint, &label), self.pacing.arg()];
        agree::begin(ctx, &Call::new("Hdf5::read_into", &args), usable, || {
            let (file, source) = self.open(ctx)?;
            source.info.expect::<T, N>(&name, array.shape())?;
            self.fill(ctx, file, &source, array)
        })
    }

    /// Writes `array` as the dataset, making the file and groups if needed and keeping all else in it. Collective.
    ///
    /// It edits a copy that then replaces the file atomically, so on failure the old one stays whole. A dataset
    /// of that name passes on its attributes and the references to it. The call is refused if the file is open for
    /// writing or is write-protected, or if an external link leads the dataset's group into another file.
    #[track_caller]
    pub fn write<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &NArray<T, N, I>,
    ) -> Result<()> {
        let (name, about) = (self.name(), array.parts().0);
        let args = [
            agree::arg("file", &name),
            about.arg("array"),
            agree::flag("option `durable`", self.durable),
            self.pacing.arg(),
        ];
        let info = ArrayInfo::of::<T>(&array.shape());
        let numbers = match info.dtype {
            Dtype::Opaque(_) => Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("cannot write {name}: {} is not an integer or a float. Use a .npy file.", type_name::<T>()),
            )),
            _ => Ok(()),
        };
        agree::begin(ctx, &Call::new("Hdf5::write", &args), about.check(ctx).and(numbers), || {
            // If another writer gets in first, start again from its file, so that neither dataset is lost.
            loop {
                let (draft, mut copied) = (Draft::new(ctx, &self.path)?, None);
                let offset = agree::first(ctx, || {
                    copied = Original::hold(draft.target())?;
                    edit::prepare(&draft, copied.as_ref(), &self.dataset, &info)
                })?;
                let mut writer = agree::all(ctx, RawWriter::open(draft.path(), &self.path, offset, None))?;
                transfer::write(ctx, array, &mut writer, &mut self.pacing.meter(transfer::bytes_of(array)))?;
                agree::all(ctx, writer.finish(self.durable))?;
                if agree::first(ctx, || edit::commit(&draft, copied, self.durable).map(u64::from))? == 1 {
                    return Ok(());
                }
            }
        })
    }

    /// As [`Self::read_into`], for the blocks of a padded array. Collective.
    #[track_caller]
    pub fn read_into_padded<T: Element, const N: usize>(&self, ctx: &Context, array: &mut Padded<T, N>) -> Result<()> {
        self.read_into(ctx, &mut array.array)
    }

    /// As [`Self::write`], for the blocks of a padded array. Collective.
    #[track_caller]
    pub fn write_padded<T: Element, const N: usize>(&self, ctx: &Context, array: &Padded<T, N>) -> Result<()> {
        self.write(ctx, &array.array)
    }

    #[track_caller]
    fn fill<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        file: File,
        source: &Source,
        array: &mut NArray<T, N, I>,
    ) -> Result<()> {
        let (name, mut meter) = (self.name(), self.pacing.meter(transfer::bytes_of(array)));
        match source.storage {
            Storage::Raw(offset) => {
                transfer::read(ctx, array, &RawReader { file, path: &self.path, offset, swapped: false }, &mut meter)
            }
            // Tiles of whole chunks, so that each chunk is decoded once, by one unit.
            Storage::Encoded(ref chunk) => {
                check_source_files(ctx, source)?;
                let chunk = chunk.as_slice().try_into().unwrap_or([1; N]);
                let tiling = Tiling::of_grains(array.shape(), chunk, meter.buffer_len::<T>());
                transfer::read_tiles(ctx, array, tiling, &mut meter, &mut |tile, out| {
                    source.read(&tile.start, &tile.extent, bytemuck::cast_slice_mut(out), &name)
                })
            }
        }
    }

    #[track_caller]
    fn open(&self, ctx: &Context) -> Result<(File, Source)> {
        let (file, source) = agree::open(ctx, &self.path, || self.open_here())?;
        agree::same_file(ctx, &self.path, &(&source.info, &source.storage, &source.source_names))?;
        Ok((file, source))
    }

    fn open_here(&self) -> Result<(File, Source)> {
        for _ in 0..agree::MAX_REOPENINGS {
            let (file, len) = raw::open(&self.path)?;
            let source = Source::open(&self.path, &self.dataset, &self.name())?;
            // The library opens the file anew. An offset in a newer version would mean nothing in `file`.
            if !raw::is_current(&file, &self.path) {
                continue;
            }
            if let Storage::Raw(offset) = source.storage
                && source.info.bytes().and_then(|bytes| bytes.checked_add(offset)).is_none_or(|end| end > len)
            {
                let (dataset, shape) = (&self.dataset, source.info.shape());
                let flaw = format!("is truncated: {dataset:?} claims shape {shape:?}, but the file has {len} bytes");
                return Err(malformed(&self.path, flaw));
            }
            return Ok((file, source));
        }
        Err(in_use(&self.path))
    }

    fn name(&self) -> String {
        format!("dataset {:?} in {:?}", self.dataset, self.path)
    }
}

/// Fails if a unit would read fill values in place of a virtual dataset's source file that exists. Collective.
#[track_caller]
fn check_source_files(ctx: &Context, source: &Source) -> Result<()> {
    if source.source_names.is_empty() {
        return Ok(());
    }
    let files = source.source_files();
    let is_missing =
        |opened: &io::Result<()>| opened.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
    let seen = files.iter().map(|(_, opened)| u8::from(!is_missing(opened))).collect();
    let exists = Call::new("source files", &[])
        .reduce_vec(ctx, Ok(seen), |a, b| a.iter().zip(b).map(|(a, b)| a | b).collect())?;
    let mut existing = files.into_iter().zip(exists).filter(|&(_, exists)| exists == 1);
    agree::all(ctx, existing.try_for_each(|((path, opened), _)| opened.map_err(cannot("open the source file", path))))
}

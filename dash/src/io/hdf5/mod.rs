//! Datasets in HDF5 files, on the serial library.

mod edit;
mod library;

use std::any::type_name;
use std::fs::File;
use std::path::{Path, PathBuf};

use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result};
use dash_algorithms::{Element, GlobalRange};

use self::library::{Source, Storage};
use super::draft::{Draft, fresh_token};
use super::dtype::Dtype;
use super::failure::malformed;
use super::info::ArrayInfo;
use super::progress::{Pacing, pacing_options};
use super::raw::{self, RawReader, RawWriter};
use super::tiles::Tiling;
use super::{agree, transfer};
use crate::{Coordinates, NArray};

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

    /// Whether `write` waits until the file is on the disk, so that it survives a power cut. Off by default. Local.
    pub fn durable(mut self, durable: bool) -> Self {
        self.durable = durable;
        self
    }

    pacing_options!('a);

    /// The dataset's shape and element type. Collective.
    #[track_caller]
    pub fn info(&self, ctx: &Context) -> Result<ArrayInfo> {
        let name = self.name();
        agree::begin(ctx, &Call::new("Hdf5::info", &[agree::arg("file", &name)]), Ok(()), || Ok(self.open(ctx)?.0.info))
    }

    /// Reads the dataset into a new array with the default distribution. Collective.
    #[track_caller]
    pub fn read<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
    ) -> Result<NArray<T, N, I>> {
        let shape = self.info(ctx)?.shape_for::<T, N>(&self.name())?;
        let mut array = NArray::new(ctx.team(), id, I::from_array(shape))?;
        self.read_into(ctx, &mut array)?;
        Ok(array)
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
            let (source, file) = self.open(ctx)?;
            source.info.expect::<T, N>(&name, array.shape())?;
            let mut meter = self.pacing.meter(transfer::bytes_of(array));
            match source.storage {
                Storage::Raw(offset) => transfer::read(
                    ctx,
                    array,
                    &RawReader { file, path: &self.path, offset, swapped: false },
                    &mut meter,
                ),
                // Tiles of whole chunks, so that each chunk is decoded once, by one unit.
                Storage::Encoded(ref chunk) => {
                    let chunk = chunk.as_slice().try_into().unwrap_or([1; N]);
                    let tiling = Tiling::of_grains(array.shape(), chunk, meter.buffer_len::<T>());
                    transfer::read_tiles(ctx, array, tiling, &mut meter, &mut |tile, out| {
                        source.read(&tile.start, &tile.extent, bytemuck::cast_slice_mut(out), &name)
                    })
                }
            }
        })
    }

    /// Writes `array` as the dataset, making the file and groups if needed and keeping all else in it. Collective.
    ///
    /// It edits a copy that then replaces the file atomically, so on failure the old one stays whole.
    #[track_caller]
    pub fn write<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &NArray<T, N, I>,
    ) -> Result<()> {
        let (name, about) = (self.name(), array.parts().0);
        let args = [agree::arg("file", &name), about.arg("array"), self.pacing.arg()];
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
                let draft = agree::all(ctx, Draft::new(&self.path, ctx.broadcast(0, fresh_token())?))?;
                let copied = edit::version(draft.target());
                let offset = agree::first(ctx, || edit::prepare(&draft, &self.dataset, &info))?;
                let mut writer = agree::all(ctx, RawWriter::open(draft.path(), &self.path, offset, None))?;
                transfer::write(ctx, array, &mut writer, &mut self.pacing.meter(transfer::bytes_of(array)))?;
                agree::all(ctx, writer.finish(self.durable))?;
                if agree::first(ctx, || edit::commit(&draft, copied, self.durable).map(u64::from))? == 1 {
                    return Ok(());
                }
            }
        })
    }

    fn open(&self, ctx: &Context) -> Result<(Source, File)> {
        let open = || {
            let (file, len) = raw::open(&self.path)?;
            let source = Source::open(&self.path, &self.dataset, &self.name())?;
            if let Storage::Raw(offset) = source.storage
                && source.info.bytes().and_then(|bytes| bytes.checked_add(offset)).is_none_or(|end| end > len)
            {
                let (dataset, shape) = (&self.dataset, source.info.shape());
                let flaw = format!("is truncated: {dataset:?} claims shape {shape:?}, but the file has {len} bytes");
                return Err(malformed(&self.path, flaw));
            }
            Ok((source, file))
        };
        let (source, file) = agree::all(ctx, open())?;
        agree::same_file(ctx, &self.path, &(&source.info, &source.storage))?;
        Ok((source, file))
    }

    fn name(&self) -> String {
        format!("dataset {:?} in {:?}", self.dataset, self.path)
    }
}

//! Reading through the HDF5 library. Its calls are local: the serial library makes no MPI call, and
//! since it is not thread-safe, the bindings hold one process-wide lock around each call. No unit
//! waits for another under that lock.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use dart::{Context, Result};
use hdf5::Dataset;

use super::conventions::Conventions;
use super::datatype::{self, PlainType};
use super::failure::{absent, unreadable, with_missing_filter};
use super::series::is_series;
use super::{elsewhere, listing, opening};
use crate::io::agree;
use crate::io::failure::{cannot, malformed};
use crate::io::info::ArrayInfo;
use crate::io::reading::Source;
use crate::io::same_file::{self, Copies};
use crate::io::transfer::FileAccess;

/// How a dataset's elements can be reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Storage {
    /// They lie at this offset of the file as they would in memory.
    Raw(u64),
    /// Only through the library, which decodes boxes of this shape at once.
    Encoded(Vec<usize>),
}

/// A dataset that is open for reading.
pub(super) struct OpenedDataset {
    dataset: Dataset,
    /// `None` if no array can take the elements.
    plain: Option<PlainType>,
    pub info: ArrayInfo,
    storage: Storage,
    /// Tells it from a dataset of the same name in a frame that has superseded its own.
    address_in_series: Option<String>,
}

impl OpenedDataset {
    /// `name` is the dataset and file as messages give them. Collective.
    #[track_caller]
    pub fn new(
        ctx: &Context,
        path: &Path,
        dataset: &str,
        name: &str,
    ) -> Result<same_file::Opened<Self>> {
        let look = |file: &File, in_library: &hdf5::File| {
            let found = in_library
                .dataset(dataset)
                .map_err(absent(in_library, path, dataset, name))?;
            let opened = Self::describe(in_library, found).map_err(unreadable(path, name))?;
            let len = file.metadata().map_err(cannot("read", path))?.len();
            if let Storage::Raw(offset) = opened.storage
                && opened
                    .info
                    .bytes()
                    .and_then(|bytes| bytes.checked_add(offset))
                    .is_none_or(|end| end > len)
            {
                let shape = opened.info.shape();
                let flaw = format!(
                    "is truncated: {dataset:?} claims shape {shape:?}, but the file has {len} \
                     bytes"
                );
                return Err(malformed(path, flaw));
            }
            Ok(opened)
        };
        opening::open(ctx, path, look, |it| {
            dart::fingerprint(&(&it.info, &it.storage, &it.address_in_series))
        })
    }

    fn describe(file: &hdf5::File, dataset: Dataset) -> hdf5::Result<Self> {
        let stored = dataset.dtype()?;
        let shape = listing::shape_of(&dataset)?;
        let (dtype, plain) = datatype::describe(&stored)?;
        let is_native = plain
            .as_ref()
            .is_some_and(|plain| *plain.datatype() == stored);
        // An external link leads to another file, and an unwritten dataset has no bytes yet.
        let is_here = dataset.filename() == file.filename() && dataset.storage_size() > 0;
        let storage = match dataset.offset() {
            Some(offset) if is_native && is_here => Storage::Raw(offset),
            _ => Storage::Encoded(dataset.chunk().unwrap_or_else(|| vec![1; shape.len()])),
        };
        // The bindings show an address only as text.
        let address_in_series = if is_series(file) {
            Some(format!("{:?}", dataset.loc_info()?.token))
        } else {
            None
        };
        Ok(Self {
            dataset,
            plain,
            info: ArrayInfo { dtype, shape },
            storage,
            address_in_series,
        })
    }

    /// Collective.
    pub fn into_source<'a>(
        self,
        ctx: &Context,
        (file, copies): (File, Option<Copies>),
        path: &'a Path,
        name: String,
        is_raw: bool,
    ) -> Result<Source<'a>> {
        let interpret = || {
            let conventions = Conventions::of(&self.dataset)?;
            conventions.check_is_variable("`info` gives its length")?;
            if is_raw {
                Ok((self.info.dtype.clone(), None))
            } else {
                conventions.interpret(&self.info.dtype)
            }
        };
        let (dtype, packing) = agree::all(ctx, interpret().map_err(unreadable(path, &name)))?;
        let others = agree::all(ctx, elsewhere::other_files(&self.dataset, path, &name))?;
        same_file::compare(ctx, path, &(&dtype, format!("{packing:?}"), others.len()))?;
        let copies = match others.is_empty() {
            true => copies,
            false => {
                let all = file.metadata().map(|about| [others, vec![about]].concat());
                Copies::find(ctx, all.map_err(cannot("read", path)))?
            }
        };
        let Self {
            dataset,
            plain,
            info: ArrayInfo { shape, .. },
            storage,
            ..
        } = self;
        let access = match storage {
            Storage::Raw(offset) => {
                let read = move |at, out: &mut [u8]| {
                    file.read_exact_at(out, offset + at)
                        .map_err(cannot("read", path))
                };
                FileAccess::Flat {
                    read: Box::new(read),
                    is_column_major: false,
                    is_stream: false,
                }
            }
            Storage::Encoded(chunk) => FileAccess::Chunks(
                chunk,
                Box::new(move |tile, out| {
                    let read = plain
                        .as_ref()
                        .ok_or("no field of it is a number".into())
                        .and_then(|it| it.read(&dataset, tile, out));
                    read.map_err(|cause| {
                        unreadable(path, &name)(with_missing_filter(cause, &dataset))
                    })
                }),
            ),
        };
        Ok(Source {
            dtype,
            shape,
            access,
            copies,
            packing,
        })
    }
}

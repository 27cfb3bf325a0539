//! A new dataset: how it is stored, making it, and filling it.

use std::fmt::{self, Display};
use std::path::Path;

use dart::{Context, Error, ErrorKind, Result};
use dash_algorithms::internal::DescriptorExt;
use hdf5::dataset::{AllocTime, AttrCreationOrder, FillTime};
use hdf5::{Dataset, Group};

use super::chunks::{self, Chunking};
use super::datatype::{self, PlainType};
use super::transaction::Transaction;
use crate::io::elements::Elements;
use crate::io::progress::Meter;
use crate::io::raw::RawWriter;
use crate::io::{agree, transfer};

/// The size limit of a default chunk, which then fits the HDF5 library's default chunk cache.
const CHUNK_BYTES: usize = 1 << 20;
/// The format's limit is 4 GiB, also for a chunk that compression has made larger.
const MAX_CHUNK_BYTES: usize = 1 << 30;

/// What the program has asked for.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct StorageOptions {
    pub chunk: Option<Vec<usize>>,
    pub level: Option<u8>,
}

impl Display for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "chunks {:?}, compression {:?}", self.chunk, self.level)
    }
}

impl StorageOptions {
    /// Checks that `elements` can be written with these options. `name` is their dataset, as
    /// messages give it.
    pub fn check(&self, ctx: &Context, elements: &Elements<'_>, name: &str) -> Result<()> {
        elements.check(ctx)?;
        let stored = &elements.stored;
        let rank = elements.about.layout().shape().len();
        let bytes = |chunking: Chunking| {
            chunking
                .shape
                .into_iter()
                .fold(stored.bytes, usize::saturating_mul)
        };
        let flaw = match self {
            Self {
                level: Some(level @ (0 | 10..)),
                ..
            } => format!("{level} is no level of compression. Use 1 to 9"),
            Self {
                chunk: Some(chunk), ..
            } if ![rank, elements.shape().len()].contains(&chunk.len()) || chunk.contains(&0) => {
                format!(
                    "its chunks cannot have the shape {chunk:?}. Give {rank} extents of at least 1"
                )
            }
            _ if self.chunking(elements).map_or(0, bytes) > MAX_CHUNK_BYTES => {
                format!("a chunk would have over {MAX_CHUNK_BYTES} bytes. Use smaller ones")
            }
            _ => return Ok(()),
        };
        Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("cannot write {name}: {flaw}."),
        ))
    }

    /// `None` if the dataset is contiguous.
    pub fn chunking(&self, elements: &Elements<'_>) -> Option<Chunking> {
        let mut shape = elements.shape();
        match (&self.chunk, self.level) {
            _ if shape.contains(&0) => return None,
            (None, None) => return None,
            (Some(chunk), _) => shape
                .iter_mut()
                .zip(chunk)
                .for_each(|(extent, &most)| *extent = most.min(*extent)),
            // Near a cube, so that a plane along any axis touches few chunks.
            (None, Some(_)) => {
                while shape.iter().product::<usize>() > (CHUNK_BYTES / elements.stored.bytes).max(1)
                {
                    let longest = shape.iter_mut().rev().max()?;
                    *longest = longest.div_ceil(2);
                }
            }
        }
        Some(Chunking {
            shape,
            level: self.level,
        })
    }
}

/// Makes the dataset for `elements`, and any groups on the way. A contiguous one has its space
/// allocated.
pub(super) fn create(
    parent: &Group,
    name: &str,
    elements: &Elements<'_>,
    chunking: Option<&Chunking>,
    attribute_order: AttrCreationOrder,
) -> hdf5::Result<Dataset> {
    let builder = parent
        .new_dataset_builder()
        .attr_creation_order(attribute_order)
        .fill_time(FillTime::Never);
    let builder = match chunking {
        None => builder.no_chunk().alloc_time(Some(AllocTime::Early)),
        Some(Chunking { shape, level: None }) => builder.chunk(shape.clone()),
        Some(Chunking {
            shape,
            level: Some(level),
        }) => builder.chunk(shape.clone()).shuffle().deflate(*level),
    };
    let builder = builder
        .obj_track_times(false)
        .create_intermediate_group(true);
    let plain = PlainType::of(&elements.stored.dtype)?;
    builder
        .empty_as(plain.datatype())
        .shape(elements.shape())
        .create(name)
}

/// A file that all units write, each through its own handle.
pub(super) struct Destination<'a> {
    pub path: &'a Path,
    /// Its final name, for messages.
    pub name: &'a Path,
    pub durable: bool,
}

impl Destination<'_> {
    /// Writes `elements` to the dataset in `made`, which is `Some` only on unit 0. Collective.
    #[track_caller]
    pub fn fill(
        &self,
        ctx: &Context,
        made: Option<(&Transaction, &Dataset)>,
        (elements, chunking): (&Elements<'_>, Option<&Chunking>),
        meter: &mut Meter,
    ) -> Result<()> {
        let made = || made.expect("unit 0 has made it");
        if let Some(chunking) = chunking {
            let store = |origin: &[u64], bytes: &[u8]| {
                made().0.edit("store a chunk", |_| {
                    datatype::write_chunk(made().1, origin, bytes)
                })
            };
            return chunks::write(ctx, elements, chunking, store, meter);
        }
        let offset = agree::first(ctx, || {
            if elements.stored_bytes() == 0 {
                return Ok(0);
            }
            let offset = made().0.edit("place a dataset", |_| {
                made().1.offset().ok_or("it got no space".into())
            })?;
            made().0.reserve(offset).map(|()| offset)
        })?;
        let mut writer = agree::all(ctx, RawWriter::open(self.path, self.name, None))?;
        transfer::write(ctx, elements, (&mut writer, offset), meter)?;
        agree::all(ctx, writer.finish(self.durable)).map(drop)
    }
}

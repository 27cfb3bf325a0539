//! The collective steps of reading and writing one `.npy` file, shared with checkpoints.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use dart::{Call, Context, Result};
use dash_algorithms::Element;

use super::header::Header;
use crate::io::checksum::{self, Seal};
use crate::io::failure::cannot;
use crate::io::info::ArrayInfo;
use crate::io::progress::Meter;
use crate::io::raw::{self, RawReader, RawWriter};
use crate::io::tiles::Tiling;
use crate::io::{agree, sys, transfer};
use crate::{Coordinates, NArray};

/// A file that every unit has opened and found whole.
pub(in crate::io) struct Opened<'a> {
    reader: RawReader<'a>,
    header: Header,
}

impl<'a> Opened<'a> {
    #[track_caller]
    pub fn new(ctx: &Context, path: &'a Path, flattened: bool) -> Result<Self> {
        let (file, mut header) = agree::open(ctx, path, || {
            let (file, len) = raw::open(path)?;
            Header::decode(&file, len, path).map(|header| (file, header))
        })?;
        if flattened {
            header.info.shape = vec![header.info.shape.iter().fold(1, |len, &extent| extent.saturating_mul(len))];
        }
        agree::same_file(ctx, path, &header)?;
        Ok(Self { reader: RawReader { file, path, offset: header.offset, swapped: header.swapped }, header })
    }

    pub fn info(&self) -> &ArrayInfo {
        &self.header.info
    }

    /// Fills an array that fits the file.
    #[track_caller]
    pub fn read<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        array: &mut NArray<T, N, I>,
        meter: &mut Meter,
    ) -> Result<()> {
        let shape = array.shape();
        // With at most one long axis, both orders are the same.
        if !self.header.fortran_order || shape.iter().filter(|&&extent| extent > 1).count() <= 1 {
            return transfer::read(ctx, array, &self.reader, meter);
        }
        let (tiling, mut scratch) = (Tiling::for_transposing(shape, meter.buffer_len::<T>()), Vec::new());
        transfer::read_tiles(ctx, array, tiling, meter, &mut |tile, out| {
            self.reader.read_transposed(shape, tile, &mut scratch, out)
        })
    }
}

/// What must be known about a new file once it is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::io) enum Assurance {
    /// The operating system has accepted every byte.
    Written,
    /// Every byte is on the disk.
    Durable,
    /// And its checksum is known.
    Sealed,
}

/// Writes `array` to the file at `path`, which unit 0 creates with `make`, and which messages call `name`.
///
/// The seal's CRC means something only if asked for.
#[track_caller]
pub(in crate::io) fn create<T: Element, const N: usize, I: Coordinates<N>>(
    ctx: &Context,
    (path, name): (&Path, &Path),
    make: impl FnOnce() -> Result<File>,
    array: &NArray<T, N, I>,
    assurance: Assurance,
    meter: &mut Meter,
) -> Result<Seal> {
    let header = Header::encode(&ArrayInfo::of::<T>(&array.shape()))?;
    let (offset, durable) = (header.len() as u64, assurance != Assurance::Written);
    let len = offset + transfer::bytes_of(array);
    agree::first(ctx, || {
        let file = make()?;
        let started = sys::reserve(&file, len).and_then(|()| file.write_all_at(&header, 0));
        started.and_then(|()| sys::close(file)).map(|()| 0).map_err(cannot("write", name))
    })?;
    let sealed_len = (assurance == Assurance::Sealed).then_some(len);
    let mut writer = agree::all(ctx, RawWriter::open(path, name, offset, sealed_len))?;
    transfer::write(ctx, array, &mut writer, meter)?;
    let crc = Call::new("file close", &[]).reduce(ctx, writer.finish(durable), |a, b| a ^ b)?;
    Ok(Seal { len, crc: crc ^ checksum::contribution(&header, 0, len) })
}

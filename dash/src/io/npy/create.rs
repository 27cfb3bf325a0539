//! The collective steps of writing one `.npy` file, shared with checkpoints.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use dart::internal::files;
use dart::{Call, Context, Result};

use super::header::NpyHeader;
use crate::io::checksum::{self, FileSeal};
use crate::io::elements::Elements;
use crate::io::failure::cannot;
use crate::io::progress::Meter;
use crate::io::raw::RawWriter;
use crate::io::{agree, same_file, transfer};

/// What must be known about a new file once it is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::io) enum Assurance {
    /// The operating system has accepted every byte.
    Written,
    /// Every byte is on the disk.
    Durable,
    /// As `Durable`, and the file's checksum is computed.
    Sealed,
}

/// Writes `elements` to the file at `path`, which unit 0 creates with `make`, and which messages
/// call `name`.
///
/// The returned CRC is valid only with `Assurance::Sealed`.
#[track_caller]
pub(in crate::io) fn create(
    ctx: &Context,
    (path, name): (&Path, &Path),
    make: impl FnOnce() -> Result<File>,
    elements: &Elements<'_>,
    assurance: Assurance,
    meter: &mut Meter,
) -> Result<FileSeal> {
    let header = NpyHeader::encode(&elements.info());
    let offset = header.len() as u64;
    let durable = assurance != Assurance::Written;
    let len = offset + elements.stored_bytes();
    agree::first(ctx, || {
        let file = make()?;
        let started = files::reserve(&file, 0..len).and_then(|()| file.write_all_at(&header, 0));
        started
            .and_then(|()| files::close(file))
            .map(|()| 0)
            .map_err(cannot("write", name))
    })?;
    same_file::check_witness(ctx, path, name)?;
    let sealed_len = (assurance == Assurance::Sealed).then_some(len);
    let mut writer = agree::all(ctx, RawWriter::open(path, name, sealed_len))?;
    transfer::write(ctx, elements, (&mut writer, offset), meter)?;
    let crc = Call::new("file close", &[]).reduce(ctx, writer.finish(durable), |a, b| a ^ b)?;
    Ok(FileSeal {
        len,
        crc: crc ^ checksum::contribution(&header, 0, len),
    })
}

//! The members of `.npz` files, which are zip archives of `.npy` files.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use dart::{Error, Result};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, FileReader, RangeReader, ZipArchive};

use crate::io::checksum::FileSeal;
use crate::io::failure::{cannot, malformed};
use crate::io::signature::{self, ZIP};

/// No deflate stream unpacks to more than this many times its length.
const MAX_RATIO: u64 = 1032;
/// How many members an error lists.
const LISTED: usize = 12;

/// Where one `.npy` file lies in the archive.
#[derive(Clone, Debug, Hash)]
pub(super) struct ArchiveMember {
    pub packed: Range<u64>,
    pub is_deflated: bool,
    /// Of the unpacked bytes.
    pub seal: FileSeal,
}

/// The members' names without `.npy`, and the one that is `wanted` if it is there.
fn scan(
    file: &File,
    path: &Path,
    wanted: Option<&str>,
) -> Result<(Vec<String>, Option<ArchiveMember>)> {
    let start = signature::start_of(file).map_err(cannot("read", path))?;
    if !start.starts_with(ZIP) {
        let words = signature::identify(&start).unwrap_or("no zip archive");
        return Err(malformed(
            path,
            format!("is not a .npz file: it is {words}"),
        ));
    }
    let damaged = |cause: rawzip::Error| {
        malformed(
            path,
            format!("is a truncated or damaged .npz file: {cause}"),
        )
    };
    let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let archive =
        ZipArchive::from_file(file.try_clone().map_err(cannot("read", path))?, &mut buffer)
            .map_err(damaged)?;
    let mut entries = archive.entries(&mut buffer);
    let mut names = Vec::new();
    let mut found = None;
    while let Some(entry) = entries.next_entry().map_err(damaged)? {
        let full_name = String::from_utf8_lossy(entry.file_path().as_bytes());
        let Some(name) = full_name.strip_suffix(".npy") else {
            continue;
        };
        names.push(name.to_owned());
        if wanted != Some(name) && wanted != Some(&full_name) {
            continue;
        }
        let is_deflated = entry.compression_method() == CompressionMethod::DEFLATE;
        if entry.flags().is_encrypted()
            || !is_deflated && entry.compression_method() != CompressionMethod::STORE
        {
            let how = if entry.flags().is_encrypted() {
                "a password".into()
            } else {
                entry.compression_method().to_string()
            };
            return Err(malformed(
                path,
                format!("has packed {name:?} with {how}. Unzip it, and read the .npy file"),
            ));
        }
        let (start, end) = archive
            .get_entry(entry.wayfinder())
            .map_err(damaged)?
            .compressed_data_range();
        let seal = FileSeal {
            len: entry.uncompressed_size_hint(),
            crc: entry.crc32(),
        };
        let most =
            end.saturating_sub(start)
                .saturating_mul(if is_deflated { MAX_RATIO } else { 1 });
        if seal.len > most || end > archive.end_offset() {
            return Err(malformed(
                path,
                format!(
                    "is damaged: it cannot hold the {} bytes that {name:?} claims",
                    seal.len
                ),
            ));
        }
        found = Some(ArchiveMember {
            packed: start..end,
            is_deflated,
            seal,
        });
    }
    Ok((names, found))
}

pub(super) fn names(file: &File, path: &Path) -> Result<Vec<String>> {
    Ok(scan(file, path, None)?.0)
}

impl ArchiveMember {
    pub fn find(file: &File, path: &Path, name: &str) -> Result<Self> {
        let (names, found) = scan(file, path, Some(name))?;
        let listed = &names[..names.len().min(LISTED)];
        found.ok_or_else(|| {
            malformed(
                path,
                format!("has no member {name:?}. Choose among {listed:?}"),
            )
        })
    }

    /// The unpacked bytes from the start.
    pub fn open(&self, file: &File) -> io::Result<Unpacker> {
        let packed = RangeReader::new(FileReader::from(file.try_clone()?), self.packed.clone());
        let bytes: Box<dyn Read> = if self.is_deflated {
            Box::new(DeflateDecoder::new(packed))
        } else {
            Box::new(packed)
        };
        Ok(Unpacker {
            bytes: CrcReader::new(bytes),
            position: 0,
            seal: self.seal,
        })
    }
}

pub(super) struct Unpacker {
    bytes: CrcReader<Box<dyn Read>>,
    pub position: u64,
    seal: FileSeal,
}

impl Unpacker {
    /// Fills `out` from `at`, which is not before the position.
    pub fn read_ahead(&mut self, at: u64, out: &mut [u8]) -> io::Result<()> {
        let gap = at - self.position;
        io::copy(&mut self.by_ref().take(gap), &mut io::sink())?;
        self.read_exact(out)
    }
}

/// The read that reaches the end fails if the checksum is wrong.
impl Read for Unpacker {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.bytes.read(out)?;
        self.position += len as u64;
        match self.position == self.seal.len && self.bytes.crc().sum() != self.seal.crc {
            true => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "its checksum is wrong",
            )),
            false => Ok(len),
        }
    }
}

/// For `map_err` on what an [`Unpacker`] returns.
pub(super) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
    move |cause| match cause.raw_os_error() {
        Some(_) => cannot("read", path)(cause),
        None => malformed(
            path,
            format!("has a damaged member: {cause}. Copy or make the file again"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    const ARCHIVE: &[u8] = include_bytes!("small.npz");

    fn unpack(archive: &[u8]) -> Result<Vec<u8>> {
        let mut file = tempfile::tempfile()?;
        let path = Path::new("a.npz");
        file.write_all(archive)?;
        let member = ArchiveMember::find(&file, path, "a")?;
        assert!(member.seal.len <= MAX_RATIO * archive.len() as u64);
        let mut bytes = vec![0; member.seal.len as usize];
        member
            .open(&file)?
            .read_ahead(0, &mut bytes)
            .map_err(unreadable(path))
            .map(|()| bytes)
    }

    proptest! {
            #![proptest_config(ProptestConfig::with_cases(1000))]
            #[test]
            fn a_damaged_archive_gives_its_bytes_or_an_error(at in 0..ARCHIVE.len(), byte: u8, cut in 0..4 * ARCHIVE.len()) {
    let whole = unpack(ARCHIVE).unwrap();
    let mut damaged = ARCHIVE.to_vec();
                damaged[at] = byte;
                damaged.truncate(cut);
                prop_assert!(unpack(&damaged).ok().is_none_or(|bytes| bytes == whole || bytes.is_empty()));
            }
        }
}

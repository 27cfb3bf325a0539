//! Uncompressed elements at an offset of a file: the data of a `.npy` file or of a contiguous HDF5 dataset.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use bytemuck::Pod;
use dart::Result;

use super::dtype::swap_bytes;
use super::failure::{cannot, malformed};
use super::tiles::{Tile, reversed};
use super::{checksum, lookup, sys};

/// Opens a regular file and gives its length. Opening a named pipe would block.
pub(super) fn open(path: &Path) -> Result<(File, u64)> {
    lookup::refresh(path);
    if !fs::metadata(path).map_err(cannot("open", path))?.is_file() {
        return Err(malformed(path, "is not a regular file"));
    }
    File::open(path).and_then(|file| file.metadata().map(|about| (file, about.len()))).map_err(cannot("open", path))
}

/// Whether `path` still leads to `file`.
pub(super) fn is_current(file: &File, path: &Path) -> bool {
    let inode = |file: &File| file.metadata().ok().map(|about| about.ino());
    open(path).is_ok_and(|(current, _)| inode(&current) == inode(file))
}

pub(super) struct RawReader<'a> {
    pub file: File,
    pub path: &'a Path,
    pub offset: u64,
    /// The byte order is not this machine's.
    pub swapped: bool,
}

impl RawReader<'_> {
    /// Fills `out`, starting at the file's element `position`.
    pub fn read<T: Pod>(&self, position: usize, out: &mut [T]) -> Result<()> {
        let at = self.offset + (position * size_of::<T>()) as u64;
        self.file.read_exact_at(bytemuck::cast_slice_mut(out), at).map_err(cannot("read", self.path))?;
        if self.swapped {
            swap_bytes(out);
        }
        Ok(())
    }

    /// Reads a tile of a row-major file.
    pub fn read_tile<T: Pod, const N: usize>(&self, shape: [usize; N], tile: Tile<N>, mut out: &mut [T]) -> Result<()> {
        tile.runs(shape).try_for_each(|(position, len)| {
            self.read(position, out.split_off_mut(..len).expect("the runs add up to the tile"))
        })
    }

    /// Reads a tile of a column-major file into row-major order.
    pub fn read_transposed<T: Pod, const N: usize>(
        &self,
        shape: [usize; N],
        tile: Tile<N>,
        scratch: &mut Vec<T>,
        out: &mut [T],
    ) -> Result<()> {
        scratch.resize(out.len(), T::zeroed());
        self.read_tile(reversed(shape), tile.reversed(), scratch)?;
        let columns = ndarray::ArrayView::from_shape(&reversed(tile.extent)[..], scratch);
        let rows = ndarray::ArrayViewMut::from_shape(&tile.extent[..], out);
        rows.expect("`out` is the tile").assign(&columns.expect("`scratch` is the tile").t());
        Ok(())
    }
}

/// One unit's handle on a file that all units fill.
pub(super) struct RawWriter<'a> {
    file: File,
    /// The file's final name, for messages.
    name: &'a Path,
    /// Where the elements start.
    pub offset: u64,
    /// If the file is to be sealed: its length, and what this unit's writes add to its CRC-32.
    seal: Option<(u64, u32)>,
}

impl<'a> RawWriter<'a> {
    /// Opens a file that its maker has closed: only then does NFS show other hosts what is in it.
    pub fn open(path: &Path, name: &'a Path, offset: u64, sealed_len: Option<u64>) -> Result<Self> {
        lookup::refresh(path);
        let file = File::options().write(true).open(path).map_err(cannot("write", name))?;
        Ok(Self { file, name, offset, seal: sealed_len.map(|len| (len, 0)) })
    }

    /// Writes `elements`, starting at the file's element `position`.
    pub fn write<T: Pod>(&mut self, position: usize, elements: &[T]) -> Result<()> {
        self.write_at(self.offset + (position * size_of::<T>()) as u64, bytemuck::cast_slice(elements))
    }

    /// Writes `bytes`, starting at the file's byte `at`.
    pub fn write_at(&mut self, at: u64, bytes: &[u8]) -> Result<()> {
        if let Some((len, crc)) = &mut self.seal {
            *crc ^= checksum::contribution(bytes, at, *len);
        }
        self.file.write_all_at(bytes, at).map_err(cannot("write", self.name))
    }

    /// Closes the file, after flushing it to the disk if `durable`, and returns this unit's part of the CRC-32.
    pub fn finish(self, durable: bool) -> Result<u32> {
        let flushed: io::Result<()> = if durable { self.file.sync_all() } else { Ok(()) };
        flushed.and_then(|()| sys::close(self.file)).map_err(cannot("write", self.name))?;
        Ok(self.seal.map_or(0, |(_, crc)| crc))
    }
}

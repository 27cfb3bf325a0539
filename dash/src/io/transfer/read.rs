//! From a box of a file to a range.

use std::ops::Range;

use dart::{Context, Result, fingerprint};

use super::exchange::PortionExchange;
use super::share::{Portion, Share};
use crate::io::failure::{bad_format, no_room};
use crate::io::progress::Meter;
use crate::io::same_file::Copies;
use crate::io::strided::{Strided, dense_strides};
use crate::io::tiles::{Tile, Tiling, reversed};
use crate::io::types::Conversion;

/// Reading through a gap of up to this size costs less than another system call.
const NARROW_GAP_BYTES: usize = 4 << 10;
/// The most that one read through such gaps covers (data sieving).
const SIEVE_BYTES: usize = 256 << 10;

/// Fills a buffer with the bytes at an offset from the first element.
pub(in crate::io) type ReadAt<'a> = Box<dyn FnMut(u64, &mut [u8]) -> Result<()> + 'a>;
/// Fills a buffer with a box, in row-major order.
#[cfg(feature = "hdf5")]
pub(in crate::io) type ReadTile<'a> = Box<dyn FnMut(&Tile, &mut [u8]) -> Result<()> + 'a>;

/// How a file's elements are reached.
pub(in crate::io) enum FileAccess<'a> {
    /// They are contiguous. A *stream*, such as a compressed `.npz` member, is cheap to read only
    /// from start to end, so unit 0 alone reads it.
    Flat {
        read: ReadAt<'a>,
        is_column_major: bool,
        is_stream: bool,
    },
    /// They are decoded in chunks of this shape.
    #[cfg(feature = "hdf5")]
    Chunks(Vec<usize>, ReadTile<'a>),
}

impl FileAccess<'_> {
    pub fn is_column_major(&self) -> bool {
        matches!(
            self,
            Self::Flat {
                is_column_major: true,
                ..
            }
        )
    }
}

/// A read that is known to fit its range.
pub(in crate::io) struct FileTransfer<'a> {
    /// The file, as messages give it.
    pub name: &'a str,
    pub shape: Vec<usize>,
    pub region: Tile,
    /// The range has other axes than the region, and takes its elements in row-major order.
    pub is_reshaped: bool,
    pub conversion: Conversion,
    pub access: FileAccess<'a>,
}

#[derive(Default)]
struct PortionBuffers {
    stored: Vec<u8>,
    /// Elements with their gaps, or in column-major order.
    scratch: Vec<u8>,
    converted: Vec<u8>,
}

impl FileTransfer<'_> {
    /// Fails if a value does not fit. It stores nothing. Collective.
    #[track_caller]
    pub fn check_values(&mut self, ctx: &Context, meter: &mut Meter) -> Result<()> {
        let tiling = self.tiling(self.buffer_len(meter));
        let mut buffers = PortionBuffers::default();
        let tiles = tiling.share(ctx.team().unit(), ctx.team().size());
        meter.drive(
            ctx,
            &mut tiles.map(|tile| self.read_tile(&tile, &mut buffers).map(<[u8]>::len)),
        )
    }

    /// As [`Self::check_values`] on each of the `copies`, and fails if their elements differ.
    /// Collective.
    #[track_caller]
    pub fn compare_copies(
        &mut self,
        ctx: &Context,
        copies: &Copies,
        meter: &mut Meter,
    ) -> Result<()> {
        let (place, sharers) = copies.sharers();
        let tiling = self.tiling(self.buffer_len(meter));
        let mut buffers = PortionBuffers::default();
        let mut digest = 0;
        let step = |tile: Tile| {
            let bytes = self.read_tile(&tile, &mut buffers)?;
            digest ^= fingerprint(&(&tile.start, crc32fast::hash(bytes)));
            Ok(bytes.len())
        };
        meter.drive(ctx, &mut tiling.share(place, sharers).map(step))?;
        copies.compare(ctx, self.name, digest)
    }

    /// Collective.
    #[track_caller]
    pub fn fill(
        &mut self,
        ctx: &Context,
        share: Share<'_>,
        storage: &mut [u8],
        meter: &mut Meter,
    ) -> Result<()> {
        let survey = share.survey(ctx, self.buffer_len(meter))?;
        if survey.has_long_stretches
            && matches!(
                self.access,
                FileAccess::Flat {
                    is_column_major: false,
                    is_stream: false,
                    ..
                }
            )
        {
            return self.fill_own(ctx, &share, storage, meter);
        }
        let team = ctx.team();
        let shape = share.layout.shape().to_vec();
        let tiling = self.tiling(survey.portion_len);
        let mut exchange = PortionExchange::new(share);
        let mut buffers = PortionBuffers::default();
        meter.in_rounds(
            ctx,
            |unit| tiling.share(unit, team.size()),
            |tiles, is_sound| {
                let portion = |tile: &Tile| self.portion(tile, &shape);
                let portions = Vec::from_iter(tiles.iter().map(|tile| tile.as_ref().map(portion)));
                let mine = tiles[team.unit()].as_ref().filter(|_| is_sound);
                let bytes = mine.map_or(Ok(&[][..]), |tile| self.read_tile(tile, &mut buffers));
                exchange.scatter(ctx, &portions, bytes.clone().unwrap_or_default(), storage)?;
                Ok(bytes.map(<[u8]>::len))
            },
        )
    }

    /// Where a `tile` of the file goes in a range of `shape`.
    fn portion(&self, tile: &Tile, shape: &[usize]) -> Portion {
        if !self.is_reshaped {
            return Portion::Tile(tile.within(&self.region, shape));
        }
        let extent = &self.region.extent;
        let in_region = Strided::of_tile(&tile.within(&self.region, extent), extent);
        Portion::Stretches(in_region.runs(0..tile.len()).collect())
    }

    /// Each unit reads its own elements.
    #[track_caller]
    fn fill_own(
        &mut self,
        ctx: &Context,
        share: &Share<'_>,
        storage: &mut [u8],
        meter: &mut Meter,
    ) -> Result<()> {
        let all = share.all();
        let in_file = Strided::of_tile(&self.region, &self.shape);
        let mut buffers = PortionBuffers::default();
        let (
            stretches,
            &Conversion {
                from_bytes,
                to_bytes,
                ..
            },
        ) = (share.stretches(self.buffer_len(meter)), &self.conversion);
        let step = |(position, ranks): (usize, Range<usize>)| {
            let runs = in_file.runs(position..position + ranks.len());
            let len = ranks.len();
            match all
                .span(ranks.clone(), to_bytes)
                .filter(|_| self.conversion.is_identity())
            {
                Some(span) => self.read_runs(runs, &mut buffers.scratch, &mut storage[span])?,
                None => {
                    buffers.stored.resize(len * from_bytes, 0);
                    self.read_runs(runs, &mut buffers.scratch, &mut buffers.stored)?;
                    all.unpack(
                        ranks,
                        to_bytes,
                        self.convert(&mut buffers, &self.region, position)?,
                        storage,
                    );
                }
            }
            Ok(len * to_bytes)
        };
        meter.drive(ctx, &mut stretches.map(step))
    }

    fn buffer_len(&self, meter: &Meter) -> usize {
        meter.buffer_len(self.conversion.from_bytes.max(self.conversion.to_bytes))
    }

    fn tiling(&self, budget: usize) -> Division {
        let region = &self.region;
        match self.access {
            FileAccess::Flat {
                is_stream: true,
                is_column_major: true,
                ..
            } => Division::ReversedStream(Tiling::of_rows(&region.reversed(), budget)),
            FileAccess::Flat {
                is_stream: true, ..
            } => Division::Stream(Tiling::of_rows(region, budget)),
            FileAccess::Flat {
                is_column_major: true,
                ..
            } => Division::Shared(Tiling::for_transposing(region, budget)),
            FileAccess::Flat { .. } => Division::Shared(Tiling::of_rows(region, budget)),
            // Each chunk is decoded once, by one unit.
            #[cfg(feature = "hdf5")]
            FileAccess::Chunks(ref chunk, _) => {
                Division::Shared(Tiling::of_grains(region, chunk, budget))
            }
        }
    }

    /// The converted elements of a box of the file, in row-major order.
    fn read_tile<'b>(&mut self, tile: &Tile, buffers: &'b mut PortionBuffers) -> Result<&'b [u8]> {
        let (
            bytes,
            PortionBuffers {
                stored, scratch, ..
            },
        ) = (self.conversion.from_bytes, &mut *buffers);
        // A tile holds whole chunks, whose size the file has chosen.
        stored
            .try_reserve_exact((tile.len() * bytes).saturating_sub(stored.len()))
            .map_err(|_| no_room(self.name))?;
        stored.resize(tile.len() * bytes, 0);
        match &mut self.access {
            FileAccess::Flat {
                is_column_major: false,
                ..
            } => {
                self.read_runs(
                    Strided::of_tile(tile, &self.shape).runs(0..tile.len()),
                    scratch,
                    stored,
                )?;
            }
            FileAccess::Flat { .. } => {
                let in_file = Strided::of_tile(&tile.reversed(), &reversed(&self.shape));
                self.read_runs(in_file.runs(0..tile.len()), scratch, stored)?;
                let strides = reversed(&dense_strides(&reversed(&tile.extent)));
                scratch.clear();
                Strided::of_tile_with(&Tile::whole(&tile.extent), &strides, 0).pack(
                    0..tile.len(),
                    bytes,
                    stored,
                    scratch,
                );
                std::mem::swap(stored, scratch);
            }
            #[cfg(feature = "hdf5")]
            FileAccess::Chunks(_, read) => read(tile, stored)?,
        }
        self.convert(buffers, tile, 0)
    }

    /// Converts the stored elements, which are those of `tile` from `position` on.
    fn convert<'b>(
        &self,
        buffers: &'b mut PortionBuffers,
        tile: &Tile,
        position: usize,
    ) -> Result<&'b [u8]> {
        self.conversion
            .apply(&buffers.stored, &mut buffers.converted)
            .map_err(|misfit| {
                let name = self.name;
                let index = tile.index(position + misfit.element);
                let words = misfit.words;
                let cure = match self.conversion.unpacks() {
                    true => {
                        "Read it as `f64` with `converted()`, or call `raw()` for the \
                         numbers that are stored."
                    }
                    false => "Use an array of a wider type.",
                };
                bad_format(format!("{name}, at index {index:?}: {words}. {cure}"))
            })
    }

    /// Fills `out` with rising `runs` of a flat file's elements.
    fn read_runs(
        &mut self,
        runs: impl Iterator<Item = Range<usize>> + Clone,
        sieve: &mut Vec<u8>,
        mut out: &mut [u8],
    ) -> Result<()> {
        let bytes = self.conversion.from_bytes;
        let read = match &mut self.access {
            FileAccess::Flat { read, .. } => read,
            #[cfg(feature = "hdf5")]
            FileAccess::Chunks(..) => unreachable!("chunks are read by tiles"),
        };
        let mut runs = runs.map(|run| run.start * bytes..run.end * bytes);
        let mut take = |len: usize| out.split_off_mut(..len).expect("the runs add up to `out`");
        while let Some(first) = runs.next() {
            let (mut end, mut near) = (first.end, 0);
            for run in runs.clone() {
                if run.start - end > NARROW_GAP_BYTES || run.end - first.start > SIEVE_BYTES {
                    break;
                }
                (end, near) = (run.end, near + 1);
            }
            if near == 0 {
                read(first.start as u64, take(first.len()))?;
                continue;
            }
            sieve.resize(end - first.start, 0);
            read(first.start as u64, sieve)?;
            for run in std::iter::once(first.clone()).chain(runs.by_ref().take(near)) {
                take(run.len())
                    .copy_from_slice(&sieve[run.start - first.start..run.end - first.start]);
            }
        }
        Ok(())
    }
}

/// Who reads which tiles.
enum Division {
    Shared(Tiling),
    Stream(Tiling),
    /// The tiling is that of the transposed array.
    ReversedStream(Tiling),
}

impl Division {
    fn share(&self, unit: usize, units: usize) -> Box<dyn Iterator<Item = Tile> + '_> {
        match self {
            Self::Shared(tiling) => Box::new(tiling.share(unit, units)),
            _ if unit > 0 => Box::new(std::iter::empty()),
            Self::Stream(tiling) => Box::new(tiling.share(0, 1)),
            Self::ReversedStream(tiling) => {
                Box::new(tiling.share(0, 1).map(|tile| tile.reversed()))
            }
        }
    }
}

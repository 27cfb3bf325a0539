//! Writing a chunked dataset. All units cut and compress chunks. Only the HDF5 library can place
//! them in the file, so unit 0 stores them.

use std::io::Write;

use dart::internal::Workers;
use dart::{Context, Result};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rayon::prelude::*;

use crate::io::elements::Elements;
use crate::io::progress::Meter;
use crate::io::strided::Strided;
use crate::io::tiles::{Tile, Tiling};
use crate::io::transfer::{self, Portion, PortionExchange};

/// So many units send their chunks at once, which bounds the memory of unit 0.
const SENDERS_AT_ONCE: usize = 8;

/// The chunks' shape, and the level of gzip if they are compressed.
#[derive(Clone, Debug)]
pub(super) struct Chunking {
    pub shape: Vec<usize>,
    pub level: Option<u8>,
}

/// `store` runs on unit 0, with the origin and the bytes of each chunk. Collective.
#[track_caller]
pub(super) fn write(
    ctx: &Context,
    elements: &Elements<'_>,
    chunking: &Chunking,
    store: impl Fn(&[u64], &[u8]) -> Result<()>,
    meter: &mut Meter,
) -> Result<()> {
    let team = ctx.team();
    let share = elements.share();
    let conversion = elements.conversion()?;
    let budget = share
        .survey(
            ctx,
            meter.buffer_len(conversion.from_bytes.max(conversion.to_bytes)),
        )?
        .portion_len;
    let tiling = Tiling::of_grains(&Tile::whole(share.layout.shape()), &chunking.shape, budget);
    let mut exchange = PortionExchange::new(share);
    let mut converted = Vec::new();
    let tiles_of = |unit| tiling.share(unit, team.size());
    meter.in_rounds(ctx, tiles_of, |tiles, is_sound| {
        let portions = Vec::from_iter(tiles.iter().map(|tile| tile.clone().map(Portion::Tile)));
        let bytes = exchange.gather(ctx, &portions, elements.storage)?;
        let (mut outcome, mut records) = (Ok(0), Vec::new());
        if let Some(tile) = tiles[team.unit()].as_ref().filter(|_| is_sound) {
            let bytes = conversion.apply(bytes, &mut converted);
            outcome = bytes
                .map_err(|it| transfer::misfit(&elements.about, tile.index(it.element), &it.words))
                .map(|bytes| {
                    records = chunking.encode_all(ctx, tile, bytes);
                    bytes.len()
                });
        }
        for wave in 0..team.size().div_ceil(SENDERS_AT_ONCE) {
            let parts = records
                .iter()
                .filter(|_| team.unit() / SENDERS_AT_ONCE == wave)
                .map(|record| (0, record));
            for (_, record) in ctx.all_to_all_sparse(&Vec::from_iter(parts))? {
                let (origin, bytes) = record.split_at(8 * chunking.shape.len());
                if is_sound {
                    outcome = outcome.and_then(|len| {
                        store(&bytemuck::pod_collect_to_vec(origin), bytes).map(|()| len)
                    });
                }
            }
        }
        Ok(outcome)
    })
}

impl Chunking {
    /// A record for each chunk of `tile`: its origin, then its bytes.
    fn encode_all(&self, ctx: &Context, tile: &Tile, elements: &[u8]) -> Vec<Vec<u8>> {
        let chunks = Vec::from_iter(Tiling::of_grains(tile, &self.shape, 1).share(0, 1));
        let encode = |chunk: &Tile| self.encode(chunk, tile, elements);
        let workers = Workers::of(ctx, elements.len());
        let is_parallel = workers.is_parallel();
        workers.run(|| {
            if is_parallel {
                chunks.par_iter().map(encode).collect()
            } else {
                chunks.iter().map(encode).collect()
            }
        })
    }

    fn encode(&self, chunk: &Tile, tile: &Tile, elements: &[u8]) -> Vec<u8> {
        let size = elements.len() / tile.len();
        let len = self.shape.iter().product::<usize>();
        let mut bytes = Vec::new();
        Strided::of_tile(&chunk.within(tile, &tile.extent), &tile.extent).pack(
            0..chunk.len(),
            size,
            elements,
            &mut bytes,
        );
        // HDF5 stores every chunk at full size, so pad one at the array's edge with zeros.
        if chunk.len() < len {
            let inside = std::mem::replace(&mut bytes, vec![0; len * size]);
            Strided::of_tile(&Tile::whole(&chunk.extent), &self.shape).unpack(
                0..chunk.len(),
                size,
                &inside,
                &mut bytes,
            );
        }
        let mut record = Vec::from_iter(
            chunk
                .start
                .iter()
                .flat_map(|&index| (index as u64).to_ne_bytes()),
        );
        let Some(level) = self.level else {
            record.extend(bytes);
            return record;
        };
        // HDF5's `shuffle` filter: byte 0 of every element, then byte 1, and so on. Neighbouring
        // elements mostly share their high bytes, so this compresses better.
        let mut shuffled = Vec::with_capacity(bytes.len());
        (0..size).for_each(|byte| {
            shuffled.extend(bytes.chunks_exact(size).map(|element| element[byte]))
        });
        let mut encoder = ZlibEncoder::new(record, Compression::new(level.into()));
        encoder
            .write_all(&shuffled)
            .and_then(|()| encoder.finish())
            .expect("a `Vec` takes any bytes")
    }
}

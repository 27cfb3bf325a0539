//! The collective steps that store a frame. Unit 0 makes its datasets, all units fill them, and
//! unit 0 links it in.

use std::path::Path;

use dart::internal::CallExt;
use dart::{Call, Context, Result};

use super::frame::Frame;
use super::keeper::{Custody, NewFrame, SeriesSettings};
use super::survey::Survey;
use super::takeover;
use crate::io::elements::Elements;
use crate::io::hdf5::transaction::claim;
use crate::io::hdf5::{chunks, datatype};
use crate::io::progress::{Meter, Pacing};
use crate::io::raw::RawWriter;
use crate::io::{agree, same_file, transfer};

/// In place of a field's offset: an earlier frame has stored it.
const STORED_BEFORE: u64 = u64::MAX;

/// Only unit 0 uses its `custody`.
#[track_caller]
pub(super) fn append(
    ctx: &Context,
    settings: &SeriesSettings,
    pacing: &Pacing<'_>,
    (frame, survey): (&Frame<'_>, &Survey),
    custody: &mut Custody,
) -> Result<()> {
    let leads = ctx.team().unit() == 0;
    let mut new = None;
    let mut begin = || {
        let keeper = custody.keeper();
        let mut summary = frame.summary(keeper.geometry(settings));
        survey.add_notes(frame, &mut summary);
        let mut numbers = reserve(new.insert(keeper.begin_frame(settings, frame, summary)?))?;
        numbers.push(keeper.claim().token());
        Ok(numbers)
    };
    let mine = if leads { begin() } else { Ok(Vec::new()) };
    let mut offsets =
        Call::new("places of a frame", &[]).reduce_vec(ctx, mine, |first, _| first)?;
    let token = offsets.pop().expect("unit 0 has added it");
    let file = open(ctx, &settings.path, token);
    agree::first(ctx, || {
        // If the claim is still held, no unit has opened a successor's copy. If not, that is why
        // one has failed.
        custody.keeper().claim().confirm()?;
        new.as_ref().expect("unit 0 began it").transaction.pause();
        Ok(0)
    })?;
    let mut file = file?;

    let fields = frame
        .fields
        .iter()
        .map(|(_, elements)| elements)
        .zip(offsets)
        .enumerate();
    let fields = Vec::from_iter(fields.filter(|&(_, (_, offset))| offset != STORED_BEFORE));
    let mut meter = pacing.meter(
        fields
            .iter()
            .map(|(_, (elements, _))| elements.stored_bytes())
            .sum(),
    );
    for (number, (elements, offset)) in fields {
        with_own_storage(ctx, elements, |elements| {
            match settings.storage.chunking(elements) {
                Some(chunking) => {
                    write_chunks(ctx, elements, &chunking, (new.as_ref(), number), &mut meter)
                }
                None => transfer::write(ctx, elements, (&mut file, offset), &mut meter),
            }
        })?;
    }
    // The commit begins by flushing what unit 0 has written.
    agree::all(ctx, file.finish(settings.durable && !leads))?;

    let commit = || {
        custody
            .keeper()
            .commit_frame(settings, frame.labels.step, new.expect("unit 0 began it"))
    };
    agree::first(ctx, || commit().map(|()| 0)).map(drop)
}

/// Reserves the space of the contiguous datasets, and gives each field's offset. That is 0 if it
/// has no such space.
fn reserve(new: &NewFrame) -> Result<Vec<u64>> {
    let offsets = new.transaction.edit("place a dataset", |_| {
        let offset_of = |dataset: &hdf5::Dataset| match dataset.offset() {
            _ if dataset.is_chunked() || dataset.size() == 0 => Ok(0),
            offset => offset.ok_or("it got no space".into()),
        };
        new.datasets
            .iter()
            .map(|it| it.as_ref().map_or(Ok(STORED_BEFORE), offset_of))
            .collect::<hdf5::Result<Vec<_>>>()
    })?;
    if let Some(&first) = offsets
        .iter()
        .filter(|&&offset| offset != 0 && offset != STORED_BEFORE)
        .min()
    {
        new.transaction.reserve(first)?;
    }
    Ok(offsets)
}

/// Opens the file on every unit. The intent that unit 0 has made under `token` is the witness that
/// it is the same file. Collective.
#[track_caller]
fn open<'a>(ctx: &Context, path: &'a Path, token: u64) -> Result<RawWriter<'a>> {
    let target = takeover::target_of(path).unwrap_or_else(|_| path.to_owned());
    same_file::check_witness(ctx, &claim::intent_path(&target, token), path)?;
    agree::all(ctx, RawWriter::open(path, path, None))
}

/// Runs `write` on `elements`, or on a copy if they are one field of some records. Collective.
#[track_caller]
fn with_own_storage(
    ctx: &Context,
    elements: &Elements<'_>,
    write: impl FnOnce(&Elements<'_>) -> Result<()>,
) -> Result<()> {
    if !elements.is_member() {
        return write(elements);
    }
    let copy = agree::all(ctx, elements.freeze(Vec::new()))?;
    write(&copy.elements())
}

/// Fills the dataset `number` of the frame, which only unit 0 has. Collective.
#[track_caller]
fn write_chunks(
    ctx: &Context,
    elements: &Elements<'_>,
    chunking: &chunks::Chunking,
    (new, number): (Option<&NewFrame>, usize),
    meter: &mut Meter,
) -> Result<()> {
    let store = |origin: &[u64], bytes: &[u8]| {
        let new = new.expect("unit 0 began the frame");
        let dataset = new.datasets[number]
            .as_ref()
            .expect("it is not stored before");
        new.transaction.edit("store a chunk", |_| {
            datatype::write_chunk(dataset, origin, bytes)
        })
    };
    chunks::write(ctx, elements, chunking, store, meter)
}

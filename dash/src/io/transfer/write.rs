//! From a range to a row-major file.

use std::ops::Range;

use dart::{Context, Error, ErrorKind, Result};
use dash_algorithms::Descriptor;
use dash_algorithms::internal::DescriptorExt;

use super::exchange::PortionExchange;
use super::share::Portion;
use crate::io::elements::Elements;
use crate::io::pages;
use crate::io::progress::Meter;
use crate::io::raw::RawWriter;
use crate::io::tiles::Tile;

/// Writes the elements from the file's byte `origin` on. Collective.
#[track_caller]
pub(in crate::io) fn write(
    ctx: &Context,
    elements: &Elements<'_>,
    (file, origin): (&mut RawWriter, u64),
    meter: &mut Meter,
) -> Result<()> {
    let team = ctx.team();
    let share = elements.share();
    let conversion = elements.conversion()?;
    let element = conversion.from_bytes;
    let stored = conversion.to_bytes;
    let whole = Tile::whole(share.layout.shape());
    let buffer_len = meter.buffer_len(element.max(stored));
    let survey = share.survey(ctx, buffer_len)?;
    let mut converted = Vec::new();
    // A window counts bytes from the origin. It may begin and end inside an element.
    let mut put = |window: Range<usize>, bytes: &[u8]| {
        let bytes = conversion.apply(bytes, &mut converted).map_err(|it| {
            misfit(
                &elements.about,
                whole.index(window.start / stored + it.element),
                &it.words,
            )
        })?;
        let bytes = &bytes[window.start % stored..][..window.len()];
        file.write_at(origin + window.start as u64, bytes)
            .map(|()| bytes.len())
    };
    if team.node_units().len() == team.size() && survey.has_long_stretches {
        let (all, mut packed) = (share.all(), Vec::new());
        let step = |(position, ranks): (usize, Range<usize>)| {
            let window = position * stored..(position + ranks.len()) * stored;
            if let Some(span) = all.span(ranks.clone(), element) {
                return put(window, &elements.storage[span]);
            }
            packed.clear();
            all.pack(ranks, element, elements.storage, &mut packed);
            put(window, &packed)
        };
        return meter.drive(ctx, &mut share.stretches(buffer_len).map(step));
    }
    let data = origin..origin + elements.stored_bytes();
    let limit = (survey.portion_len * stored) as u64;
    let windows_of = |unit| {
        let from_origin =
            |window: Range<u64>| (window.start - origin) as usize..(window.end - origin) as usize;
        pages::windows(data.clone(), unit, team.size(), limit).map(from_origin)
    };
    let mut exchange = PortionExchange::new(share);
    meter.in_rounds(ctx, windows_of, |windows, is_sound| {
        let portion = |window: &Range<usize>| {
            let positions = window.start / stored..window.end.div_ceil(stored);
            Portion::Stretches(vec![positions])
        };
        let portions = Vec::from_iter(windows.iter().map(|window| window.as_ref().map(portion)));
        let bytes = exchange.gather(ctx, &portions, elements.storage)?;
        Ok(windows[team.unit()]
            .clone()
            .filter(|_| is_sound)
            .map_or(Ok(0), |window| put(window, bytes)))
    })
}

/// The error for a value that the stored type cannot hold. `place` counts from the range's start.
pub(in crate::io) fn misfit(range: &Descriptor<'_>, place: Vec<usize>, words: &str) -> Error {
    let axes = place
        .iter()
        .zip(range.layout().origin())
        .zip(range.layout().steps());
    let index = Vec::from_iter(axes.map(|((place, origin), step)| origin + place * step));
    Error::new(
        ErrorKind::InvalidArgument,
        format!("{range}, at index {index:?}: {words}. Store it as a wider type."),
    )
}

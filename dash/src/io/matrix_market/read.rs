//! Sharing a file's lines among the units, and collecting their entries.
//!
//! The bytes after the header of a plain file are cut into equal shares, and a unit takes the lines
//! that start in its own. A gzip file can only be read from its start, so unit 0 unpacks it and
//! deals blocks of lines out, round by round.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use dart::{Call, Context, Error, Result, fingerprint};

use super::entry::{EntryParser, FileEntry};
use super::header::{Format, MatrixHeader, NumberField, Symmetry};
use super::lines::{Lines, unreadable};
use super::{MatrixMarket, MatrixValue, Triplets};
use crate::io::failure::{malformed, no_room};
use crate::io::progress::Pacing;
use crate::io::{agree, checksum, raw, same_file};
use crate::sparse::has_room;

const BLOCK_BYTES: usize = 256 << 10;
const BLOCKS_PER_ROUND: usize = 64;
/// `1 1` and a line feed.
const SHORTEST_LINE: u64 = 4;
/// No deflate stream unpacks to more than this many times its length.
const MAX_RATIO: u64 = 1032;

/// The caller will need `later_bytes` more for each entry, so a file that is too large for that is
/// refused unread. Collective.
#[track_caller]
pub(super) fn triplets<T: MatrixValue>(
    ctx: &Context,
    file: &MatrixMarket,
    later_bytes: usize,
) -> Result<Triplets<T>> {
    let path = &file.path;
    let opened = same_file::open(ctx, path, || {
        let (file, len) = raw::open(path)?;
        MatrixHeader::read(&file, len, path).map(|contents| (file, contents))
    })?;
    let (header, rest) = opened.contents;
    same_file::compare(ctx, path, &header)?;
    if header.field == NumberField::Complex && T::FIELD != "complex" && !file.is_pattern {
        let cure =
            "Read them as `Complex<f64>`, or only their places with the option `without_values`";
        return Err(malformed(path, format!("has complex values. {cure}")));
    }
    let mut reader = Reader {
        path,
        parser: EntryParser {
            header: &header,
            ignores_values: file.is_pattern,
        },
        local: Vec::new(),
        lines: header.lines,
        entries: 0,
        column: (0, 0),
    };
    agree::all(ctx, reader.reserve(ctx.team().size(), later_bytes))?;
    if let Some(copies) = opened.copies {
        let pacing = Pacing::default();
        let all = 0..header.file_bytes;
        let crc = checksum::of_share(
            ctx,
            (&opened.file, path),
            all,
            copies.sharers(),
            &mut pacing.meter(0),
        )?;
        copies.compare(ctx, &file.name(), crc.into())?;
    }

    if header.is_gzip {
        reader.deal_blocks(ctx, rest)
    } else {
        reader.read_share(ctx, &opened.file)
    }?;
    if reader.entries < header.entries {
        let (found, MatrixHeader { lines, entries, .. }) = (reader.entries, header);
        return Err(malformed(
            path,
            format!(
                "has {found} entries, but line {lines} declares {entries}. It may be truncated"
            ),
        ));
    }
    if header.symmetry != Symmetry::General {
        reader.check_one_triangle(ctx)?;
        agree::all(ctx, reader.mirror())?;
    }
    Ok(Triplets {
        shape: header.shape,
        local: reader.local,
    })
}

struct Reader<'a, T> {
    path: &'a Path,
    parser: EntryParser<'a>,
    local: Vec<(usize, usize, T)>,
    /// What all units have read in earlier rounds. Entries count as the file does: without mirror
    /// images.
    lines: u64,
    entries: u64,
    /// In the format `array`: the column of the last entry, and the number of that column's first.
    column: (usize, usize),
}

impl<T: MatrixValue> Reader<'_, T> {
    /// Makes room for an average share of the entries.
    fn reserve(&mut self, units: usize, later_bytes: usize) -> Result<()> {
        let header = self.parser.header;
        // The zeros of an array take no room.
        if header.format == Format::Array {
            return Ok(());
        }
        let text_bytes =
            header
                .file_bytes
                .saturating_mul(if header.is_gzip { MAX_RATIO } else { 1 });
        let share = header.entries.min(text_bytes / SHORTEST_LINE) as usize / units;
        match self.local.try_reserve_exact(share).is_ok() && has_room(share, later_bytes) {
            true => Ok(()),
            false => Err(self.no_room()),
        }
    }

    fn read_share(&mut self, ctx: &Context, file: &File) -> Result<()> {
        let header = self.parser.header;
        let share = header
            .file_bytes
            .saturating_sub(header.bytes)
            .div_ceil(ctx.team().size() as u64);
        let start = header.bytes + share * ctx.team().unit() as u64;
        let lines = agree::all(
            ctx,
            Lines::from_byte(file, start).map_err(unreadable(self.path)),
        )?;
        self.read_round(ctx, lines, start + share)
    }

    fn deal_blocks(&mut self, ctx: &Context, mut text: Lines<'_>) -> Result<()> {
        let units = ctx.team().size();
        let mut next_unit = 0;
        loop {
            // The blocks of a round go to rising units, so that the order of the units is that of
            // the lines.
            let mut blocks = Vec::new();
            let count = agree::first(ctx, || {
                for unit in (next_unit..units).take(BLOCKS_PER_ROUND) {
                    let block = text
                        .take_block(BLOCK_BYTES)
                        .map_err(unreadable(self.path))?;
                    if block.is_empty() {
                        break;
                    }
                    blocks.push((unit, block));
                }
                Ok(blocks.len() as u64)
            })?;
            if count == 0 {
                return Ok(());
            }
            next_unit = (next_unit + count as usize) % units;
            let (_, block) = ctx
                .all_to_all_sparse::<u8>(&blocks)?
                .pop()
                .unwrap_or_default();
            self.read_round(ctx, Lines::new(&block[..]), u64::MAX)?;
        }
    }

    /// Each unit reads those of its `lines` that start before byte `end`. They follow those of the
    /// unit before it.
    fn read_round(&mut self, ctx: &Context, mut lines: Lines<'_>, end: u64) -> Result<()> {
        let first_new = self.local.len();
        let mut entries = 0;
        let mut outcome = Ok(());
        let mut flaw = None;
        while lines.position < end && flaw.is_none() && outcome.is_ok() {
            match lines.advance() {
                Ok(true) => {}
                Ok(false) => break,
                Err(cause) => {
                    outcome = Err(unreadable(self.path)(cause));
                    break;
                }
            }
            match lines
                .content()
                .and_then(|text| text.map(|text| self.parser.parse(&text)).transpose())
            {
                Ok(None) => {}
                Ok(Some(entry)) => {
                    outcome = entry.map_or(Ok(()), |entry| self.push(entry, entries));
                    entries += 1;
                }
                Err(words) => flaw = Some(words),
            }
        }

        // Only the first bad line is reported. The units before it have counted all their lines, so
        // its number is right.
        let add = |a: [u64; 2], b: [u64; 2]| [a[0] + b[0], a[1] + b[1]];
        let counts = [lines.count, entries as u64];
        let [lines_before, entries_before] = ctx.exclusive_scan(counts, add)?.unwrap_or_default();
        if let Some(flaw) = flaw {
            outcome = Err(lines.refuse(self.path, self.lines + lines_before, flaw));
        }
        let [all_lines, all_entries] =
            Call::new("file lines", &[]).reduce(ctx, outcome.map(|()| counts), add)?;
        let first_number = self.entries + entries_before;
        self.lines += all_lines;
        self.entries += all_entries;

        let header = self.parser.header;
        if self.entries > header.entries {
            let MatrixHeader { entries, lines, .. } = header;
            let flaw = format!(
                "has more entries than the {entries} that line {lines} declares. Correct that line"
            );
            return Err(malformed(self.path, flaw));
        }
        if header.format == Format::Array {
            self.place(first_new, first_number as usize);
        }
        Ok(())
    }

    /// An entry without a place keeps its `number` among this unit's of the round, in place of its
    /// row.
    fn push(&mut self, FileEntry { place, value }: FileEntry<T>, number: usize) -> Result<()> {
        if self.local.len() == self.local.capacity() {
            // Shares differ little from the average, for which there is room, so doubling would
            // waste much.
            self.local
                .try_reserve_exact(self.local.len() / 4 + 1024)
                .map_err(|_| self.no_room())?;
        }
        let (row, column) = place.unwrap_or((number, 0));
        self.local.push((row, column, value));
        Ok(())
    }

    /// Gives the entries from `first_new` on their places. This unit's first line of the round had
    /// `first_number`.
    fn place(&mut self, first_new: usize, first_number: usize) {
        let MatrixHeader {
            symmetry,
            shape: [rows, _],
            ..
        } = *self.parser.header;
        let (mut column, mut column_start) = self.column;
        for entry in &mut self.local[first_new..] {
            let number = first_number + entry.0;
            while number - column_start >= rows - symmetry.first_row(column) {
                column_start += rows - symmetry.first_row(column);
                column += 1;
            }
            entry.0 = symmetry.first_row(column) + number - column_start;
            entry.1 = column;
        }
        self.column = (column, column_start);
    }

    /// An entry may stand in either triangle. But a file that lists its mirror image too may mean
    /// their sum or not.
    fn check_one_triangle(&self, ctx: &Context) -> Result<()> {
        let places = self
            .local
            .iter()
            .map(|&(row, column, _)| [row, column])
            .filter(|[row, column]| row != column);
        let sides = places.clone().fold(0, |sides, [row, column]| {
            sides | if row > column { 1 } else { 2 }
        });
        if ctx.all_reduce(sides, |a: u8, b| a | b)? != 3 {
            return Ok(());
        }
        // The places that leave, with room to grow, and about as many that arrive, twice.
        let is_possible = has_room(self.local.len(), 4 * size_of::<[usize; 2]>());
        agree::all(
            ctx,
            if is_possible {
                Ok(())
            } else {
                Err(self.no_room())
            },
        )?;
        let in_lower = |&[row, column]: &[usize; 2]| [row.max(column), row.min(column)];
        let mut parts = BTreeMap::<usize, Vec<[usize; 2]>>::new();
        for place in places {
            parts
                .entry(fingerprint(&in_lower(&place)) as usize % ctx.team().size())
                .or_default()
                .push(place);
        }
        let arrived = ctx.all_to_all_sparse::<[usize; 2]>(&Vec::from_iter(parts))?;
        let mut arrived = Vec::from_iter(arrived.into_iter().flat_map(|(_, places)| places));
        arrived.sort_unstable_by_key(|place| (in_lower(place), *place));
        let pair = arrived
            .windows(2)
            .find(|pair| pair[0] != pair[1] && in_lower(&pair[0]) == in_lower(&pair[1]));
        let outcome = pair.map_or(Ok(()), |pair| {
            let [row, column] = pair[0].map(|index| index + 1);
            let flaw = format!(
                "declares a symmetry, but lists both ({row}, {column}) and ({column}, {row})"
            );
            Err(malformed(
                self.path,
                format!("{flaw}. Keep one triangle, or make the banner say `general`"),
            ))
        });
        agree::all(ctx, outcome)
    }

    /// Adds the mirror image of each entry off the diagonal, right after it.
    fn mirror(&mut self) -> Result<()> {
        let listed = self.local.len();
        let images = self
            .local
            .iter()
            .filter(|(row, column, _)| row != column)
            .count();
        self.local
            .try_reserve_exact(images)
            .map_err(|_| self.no_room())?;
        self.local.resize(listed + images, (0, 0, T::zero()));
        let mut end = self.local.len();
        for index in (0..listed).rev() {
            let (row, column, value) = self.local[index];
            if row != column {
                end -= 1;
                self.local[end] = (column, row, self.parser.mirrored(value));
            }
            end -= 1;
            self.local[end] = (row, column, value);
        }
        Ok(())
    }

    fn no_room(&self) -> Error {
        no_room(format_args!(
            "the {} entries of {:?}",
            self.parser.header.entries, self.path
        ))
    }
}

//! Reading entries. The bytes after the header are cut into equal shares, and a unit takes the lines that start in its
//! own.

use std::any::type_name;
use std::path::Path;
use std::str::FromStr;

use dart::{Context, Result};
use ndarray::LinalgScalar;

use super::Triplets;
use super::header::{Field, Header, Symmetry};
use super::lines::Lines;
use crate::io::failure::{cannot, malformed};
use crate::io::progress::Pacing;
use crate::io::{agree, checksum, raw, same_file};

/// What is wrong with a line.
type Flaw = String;

#[track_caller]
pub(super) fn triplets<T: LinalgScalar + FromStr>(
    ctx: &Context,
    path: &Path,
    ignores_values: bool,
) -> Result<Triplets<T>> {
    let same_file::Opened { file, contents: header, copies } = same_file::open(ctx, path, || {
        let (file, len) = raw::open(path)?;
        Header::read(&file, len, path).map(|header| (file, header))
    })?;
    same_file::compare(ctx, path, &header)?;
    if let Some(copies) = copies {
        let pacing = Pacing::default();
        let crc = checksum::of_share(ctx, (&file, path), 0..header.file_bytes, copies.sharers(), &mut pacing.meter(0))?;
        copies.compare(ctx, &format!("{path:?}"), crc.into())?;
    }
    if header.field == Field::Complex && !ignores_values {
        return Err(malformed(
            path,
            "has complex values. Only their places can be read, with the option `without_values`",
        ));
    }
    let share = header.file_bytes.saturating_sub(header.bytes).div_ceil(ctx.team().size() as u64);
    let start = header.bytes + share * ctx.team().unit() as u64;
    let mut lines = agree::all(ctx, Lines::new(&file, start).map_err(cannot("read", path)))?;

    let mut parser = Parser { header: &header, ignores_values, triplets: Vec::new(), entries: 0 };
    let outcome = parser.parse_until(&mut lines, start + share).map_err(cannot("read", path));
    // Only the first bad line is reported. The units before it have counted all their lines, so its number is right.
    let earlier = header.lines + ctx.exclusive_scan(lines.count, |a, b| a + b)?.unwrap_or(0);
    agree::all(ctx, outcome.and_then(|parsed| parsed.map_err(|flaw| lines.refuse(path, earlier, flaw))))?;
    let (found, declared) = (ctx.all_reduce(parser.entries, |a, b| a + b)?, header.entries);
    if found != declared {
        let cure = if found < declared { "It may be truncated" } else { "Correct that line" };
        return Err(malformed(
            path,
            format_args!("has {found} entries, but line {} declares {declared}. {cure}", header.lines),
        ));
    }
    Ok(Triplets { shape: header.shape, local: parser.triplets })
}

struct Parser<'a, T> {
    header: &'a Header,
    ignores_values: bool,
    triplets: Vec<(usize, usize, T)>,
    /// As the file counts them: without mirror images.
    entries: u64,
}

impl<T: LinalgScalar + FromStr> Parser<'_, T> {
    /// Stops at a bad line, or at the first that starts at byte `end` or later.
    fn parse_until(&mut self, lines: &mut Lines<'_>, end: u64) -> std::io::Result<std::result::Result<(), Flaw>> {
        while lines.position < end && lines.advance()? {
            if let Err(flaw) = lines.content().and_then(|text| text.map_or(Ok(()), |text| self.parse(&text))) {
                return Ok(Err(flaw));
            }
        }
        Ok(Ok(()))
    }

    fn parse(&mut self, line: &str) -> std::result::Result<(), Flaw> {
        let Header { field, symmetry, shape, .. } = *self.header;
        let mut words = line.split_ascii_whitespace();
        let (row, column, value) = match (field, [(); 5].map(|()| words.next())) {
            (Field::Pattern, [Some(row), Some(column), None, ..]) => (row, column, "1"),
            (Field::Number, [Some(row), Some(column), Some(value), None, _]) => (row, column, value),
            (Field::Complex, [Some(row), Some(column), Some(value), Some(_), None]) => (row, column, value),
            (Field::Pattern, _) => return Err("expected a row and a column, as the banner says `pattern`".into()),
            (Field::Number, _) => return Err("expected a row, a column and a value".into()),
            (Field::Complex, _) => return Err("expected a row, a column and the two parts of a value".into()),
        };
        let (row, column) = (parse_index(row, "row", shape[0])?, parse_index(column, "column", shape[1])?);
        let number =
            if self.ignores_values { parse_value::<f64>(value).map(|_| T::one())? } else { parse_value(value)? };
        self.triplets.push((row, column, number));
        self.entries += 1;
        match symmetry {
            Symmetry::Skew if !self.ignores_values && !number.is_zero() => {
                if row == column {
                    return Err("the diagonal of a skew-symmetric matrix must be zero".into());
                }
                // Negated as text, so that a result which does not fit the type is refused as any other is.
                let negated =
                    value.strip_prefix('-').map_or_else(|| format!("-{}", value.trim_start_matches('+')), Into::into);
                self.triplets.push((column, row, parse_value(&negated)?));
            }
            Symmetry::Symmetric | Symmetry::Skew if row != column => self.triplets.push((column, row, number)),
            _ => (),
        }
        Ok(())
    }
}

fn parse_index(word: &str, axis: &str, len: usize) -> std::result::Result<usize, Flaw> {
    let index = word.parse::<usize>().ok().filter(|index| (1..=len).contains(index));
    index.map(|index| index - 1).ok_or_else(|| format!("the {axis} must be a whole number from 1 to {len}"))
}

fn parse_value<T: LinalgScalar + FromStr>(word: &str) -> std::result::Result<T, Flaw> {
    // Fortran writes the exponent of a double with a D.
    let value = word.parse::<T>().or_else(|_| word.replace(['D', 'd'], "e").parse()).ok();
    // A float that is too large parses as infinity.
    let has_overflowed = |value: &T| !(*value * T::zero()).is_zero() && word.contains(|c: char| c.is_ascii_digit());
    value
        .filter(|value| !has_overflowed(value))
        .ok_or_else(|| format!("the value is no number that fits `{}`", type_name::<T>()))
}

//! From one line to its entry, and from an entry to its mirror image.

use std::any::type_name;

use num_complex::Complex;
use num_traits::Zero;

use super::header::{Format, MatrixHeader, NumberField, Symmetry};
use super::value::{MatrixValue, Text};

/// What is wrong with a line.
pub(super) type Flaw = String;

pub(super) struct FileEntry<T> {
    /// The row and the column, counted from 0. In the format `array` they follow from the line's
    /// number instead.
    pub place: Option<(usize, usize)>,
    pub value: T,
}

pub(super) struct EntryParser<'a> {
    pub header: &'a MatrixHeader,
    pub ignores_values: bool,
}

impl EntryParser<'_> {
    /// `None` for a zero of the format `array`, which a sparse matrix leaves out.
    pub fn parse<T: MatrixValue>(&self, line: &str) -> Result<Option<FileEntry<T>>, Flaw> {
        let MatrixHeader {
            format,
            field,
            symmetry,
            shape,
            ..
        } = *self.header;
        let mut words = line.split_ascii_whitespace();
        let indices = match format {
            Format::Coordinate => Some(
                words
                    .next()
                    .zip(words.next())
                    .ok_or_else(|| self.expectation())?,
            ),
            Format::Array => None,
        };
        let (real, imaginary) = match (field, [(); 3].map(|()| words.next())) {
            (NumberField::Pattern, [None, ..]) => ("1", None),
            (NumberField::Number, [Some(value), None, _]) => (value, None),
            (NumberField::Complex, [Some(real), Some(imaginary), None]) => (real, Some(imaginary)),
            _ => return Err(self.expectation()),
        };
        let place = match indices {
            Some((row, column)) => Some((
                parse_index(row, "row", shape[0])?,
                parse_index(column, "column", shape[1])?,
            )),
            None => None,
        };
        let (value, is_zero) = match self.ignores_values {
            true => (
                T::one(),
                parse_value::<Complex<f64>>(real, imaginary)?.is_zero(),
            ),
            false => parse_value::<T>(real, imaginary).map(|value| (value, value.is_zero()))?,
        };
        if symmetry == Symmetry::Skew && !self.ignores_values && !is_zero {
            if place.is_some_and(|(row, column)| row == column) {
                return Err("the diagonal of a skew-symmetric matrix must be zero".into());
            }
            value.negated().ok_or_else(|| {
                format!(
                    "the negative of the value does not fit `{}`",
                    type_name::<T>()
                )
            })?;
        }
        Ok((place.is_some() || !is_zero).then_some(FileEntry { place, value }))
    }

    /// What the symmetry puts across the diagonal from a `value` that was parsed.
    pub fn mirrored<T: MatrixValue>(&self, value: T) -> T {
        match self.header.symmetry {
            _ if self.ignores_values || value.is_zero() => value,
            Symmetry::General | Symmetry::Symmetric => value,
            Symmetry::Hermitian => value.conjugate(),
            Symmetry::Skew => value.negated().expect("`parse` has checked it"),
        }
    }

    fn expectation(&self) -> Flaw {
        let words = match (self.header.format, self.header.field) {
            (Format::Coordinate, NumberField::Pattern) => {
                "a row and a column, as the banner says `pattern`"
            }
            (Format::Coordinate, NumberField::Number) => "a row, a column and a value",
            (Format::Coordinate, NumberField::Complex) => {
                "a row, a column and the two parts of a value"
            }
            (Format::Array, NumberField::Complex) => {
                "the two parts of a value, as the banner says `array`"
            }
            (Format::Array, _) => "one value, as the banner says `array`",
        };
        format!("expected {words}")
    }
}

fn parse_index(word: &str, axis: &str, len: usize) -> Result<usize, Flaw> {
    let index = word
        .parse::<usize>()
        .ok()
        .filter(|index| (1..=len).contains(index));
    index
        .map(|index| index - 1)
        .ok_or_else(|| format!("the {axis} must be a whole number from 1 to {len}"))
}

fn parse_value<T: Text>(real: &str, imaginary: Option<&str>) -> Result<T, Flaw> {
    T::parse(real, imaginary)
        .ok_or_else(|| format!("the value is no number that fits `{}`", type_name::<T>()))
}

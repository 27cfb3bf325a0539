//! What comes before a Matrix Market file's entries: the banner, comments and the sizes.

use std::fs::File;
use std::path::Path;

use dart::Result;

use super::lines::{Lines, unreadable};
use crate::io::failure::malformed;
use crate::io::signature::{self, GZIP, ZIP};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Format {
    /// Each entry has its row and column.
    Coordinate,
    /// Every value is listed, column by column. With a symmetry, only those of the lower triangle
    /// are.
    Array,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum NumberField {
    Pattern,
    Number,
    Complex,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

#[derive(Debug, Hash)]
pub(super) struct MatrixHeader {
    pub is_gzip: bool,
    pub format: Format,
    pub field: NumberField,
    pub symmetry: Symmetry,
    pub shape: [usize; 2],
    pub entries: u64,
    /// The header's lines and bytes, unpacked.
    pub lines: u64,
    pub bytes: u64,
    pub file_bytes: u64,
}

impl MatrixHeader {
    /// Also gives the lines that follow.
    pub fn read(file: &File, file_bytes: u64, path: &Path) -> Result<(Self, Lines<'static>)> {
        let is_gzip = signature::start_of(file)
            .map_err(unreadable(path))?
            .starts_with(GZIP);
        let lines = if is_gzip {
            Lines::unpacked(file)
        } else {
            Lines::from_byte(file, 0)
        };
        let mut lines = lines.map_err(unreadable(path))?;
        while lines.advance().map_err(unreadable(path))? && lines.bytes().trim_ascii().is_empty() {}
        if let Some(flaw) = other_kind_of_file(lines.bytes()) {
            return Err(malformed(path, flaw));
        }
        if let Some(words) = signature::identify(lines.bytes()) {
            return Err(malformed(
                path,
                format!("is not a Matrix Market file: it is {words}"),
            ));
        }
        let (format, field, symmetry) =
            parse_banner(lines.bytes()).map_err(|flaw| lines.refuse(path, 0, flaw))?;
        while lines.advance().map_err(unreadable(path))? {
            let Some(text) = lines
                .content()
                .map_err(|flaw| lines.refuse(path, 0, flaw))?
            else {
                continue;
            };
            let (shape, entries) =
                parse_sizes(&text, format, symmetry).map_err(|flaw| lines.refuse(path, 0, flaw))?;
            let header = Self {
                is_gzip,
                format,
                field,
                symmetry,
                shape,
                entries,
                lines: lines.count,
                bytes: lines.position,
                file_bytes,
            };
            return Ok((header, lines));
        }
        Err(malformed(
            path,
            "is truncated: it ends before the line with the sizes",
        ))
    }
}

impl Symmetry {
    /// The first row of `column` that the format `array` lists.
    pub fn first_row(self, column: usize) -> usize {
        match self {
            Self::General => 0,
            Self::Symmetric | Self::Hermitian => column,
            Self::Skew => column + 1,
        }
    }
}

/// The shape, and the number of lines with an entry.
fn parse_sizes(
    line: &str,
    format: Format,
    symmetry: Symmetry,
) -> std::result::Result<([usize; 2], u64), &'static str> {
    let sizes: Option<Vec<usize>> = line
        .split_ascii_whitespace()
        .map(|word| word.parse().ok())
        .collect();
    let (rows, columns, entries) = match (format, sizes.as_deref()) {
        (Format::Coordinate, Some(&[rows, columns, entries])) => (rows, columns, entries),
        (Format::Coordinate, _) => return Err("expected the numbers of rows, columns and entries"),
        (Format::Array, Some(&[rows, columns])) => {
            let all = rows
                .checked_mul(columns)
                .ok_or("no file can list that many values")?;
            let below_diagonal = all.saturating_sub(rows) / 2;
            match symmetry {
                Symmetry::General => (rows, columns, all),
                Symmetry::Symmetric | Symmetry::Hermitian => (rows, columns, all - below_diagonal),
                Symmetry::Skew => (rows, columns, below_diagonal),
            }
        }
        (Format::Array, _) => {
            return Err("expected the numbers of rows and columns, as the banner says `array`");
        }
    };
    if symmetry != Symmetry::General && rows != columns {
        return Err("the banner declares a symmetry, but the matrix is not square");
    }
    Ok(([rows, columns], entries as u64))
}

fn other_kind_of_file(first_line: &[u8]) -> Option<&'static str> {
    const TAR_MARK: std::ops::Range<usize> = 257..262;
    match first_line {
        [] => Some("is empty"),
        _ if first_line.starts_with(ZIP) || first_line.get(TAR_MARK) == Some(b"ustar") => {
            Some("is a zip or tar archive. Unpack it, and read the .mtx file")
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'%', 0, ..] | [0, b'%', ..] => {
            Some("is UTF-16. Save it as UTF-8")
        }
        [b'%', ..] if first_line.trim_ascii().contains(&b'\r') => {
            Some("ends its lines with CR alone. Save it with LF or CRLF")
        }
        _ => None,
    }
}

fn parse_banner(line: &[u8]) -> std::result::Result<(Format, NumberField, Symmetry), String> {
    let text = String::from_utf8_lossy(line).to_lowercase();
    let words = Vec::from_iter(
        text.trim_start_matches(['\u{feff}', '%', ' '])
            .split_ascii_whitespace(),
    );
    let ["matrixmarket", "matrix", format, field, symmetry] = words[..] else {
        return Err(
            "expected a banner such as `%%MatrixMarket matrix coordinate real general`".into(),
        );
    };
    let format = match format {
        "coordinate" => Format::Coordinate,
        "array" => Format::Array,
        _ => {
            return Err(format!(
                "the format must be `coordinate` or `array`, not `{format}`"
            ));
        }
    };
    let field = match field {
        "pattern" if format == Format::Array => {
            return Err("an `array` cannot be a `pattern`".into());
        }
        "pattern" => NumberField::Pattern,
        "real" | "double" | "integer" | "unsigned-integer" => NumberField::Number,
        "complex" => NumberField::Complex,
        _ => {
            return Err(format!(
                "the field must be `real`, `integer`, `complex` or `pattern`, not `{field}`"
            ));
        }
    };
    let symmetry = match symmetry {
        "general" => Symmetry::General,
        "symmetric" => Symmetry::Symmetric,
        "hermitian" => Symmetry::Hermitian,
        "skew-symmetric" => Symmetry::Skew,
        _ => {
            return Err(format!(
                "`{symmetry}` is none of `general`, `symmetric`, `skew-symmetric` and `hermitian`"
            ));
        }
    };
    Ok((format, field, symmetry))
}

//! What comes before a Matrix Market file's entries: the banner, comments and the sizes.

use std::fs::File;
use std::path::Path;

use dart::Result;

use super::lines::Lines;
use crate::io::failure::{cannot, malformed};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Field {
    Pattern,
    Number,
    Complex,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
}

#[derive(Debug, Hash)]
pub(super) struct Header {
    pub field: Field,
    pub symmetry: Symmetry,
    pub shape: [usize; 2],
    pub entries: u64,
    /// The header's lines and bytes.
    pub lines: u64,
    pub bytes: u64,
    pub file_bytes: u64,
}

impl Header {
    pub fn read(file: &File, file_bytes: u64, path: &Path) -> Result<Self> {
        let mut lines = Lines::new(file, 0).map_err(cannot("read", path))?;
        while lines.advance().map_err(cannot("read", path))? && lines.bytes().trim_ascii().is_empty() {}
        if let Some(flaw) = other_kind_of_file(lines.bytes()) {
            return Err(malformed(path, flaw));
        }
        let (field, symmetry) = parse_banner(lines.bytes()).map_err(|flaw| lines.refuse(path, 0, flaw))?;
        while lines.advance().map_err(cannot("read", path))? {
            let Some(text) = lines.content().map_err(|flaw| lines.refuse(path, 0, flaw))? else { continue };
            let sizes: Option<Vec<usize>> = text.split_ascii_whitespace().map(|word| word.parse().ok()).collect();
            let Some(&[rows, columns, entries]) = sizes.as_deref() else {
                return Err(lines.refuse(path, 0, "expected the numbers of rows, columns and entries"));
            };
            if symmetry != Symmetry::General && rows != columns {
                return Err(lines.refuse(path, 0, "the banner declares a symmetry, but the matrix is not square"));
            }
            let (shape, entries) = ([rows, columns], entries as u64);
            return Ok(Self { field, symmetry, shape, entries, lines: lines.count, bytes: lines.position, file_bytes });
        }
        Err(malformed(path, "is truncated: it ends before the line with the sizes"))
    }
}

fn other_kind_of_file(first_line: &[u8]) -> Option<&'static str> {
    match first_line {
        [] => Some("is empty"),
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] | [b'B', b'Z', b'h', ..] => Some("is compressed. Unpack it first"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'%', 0, ..] | [0, b'%', ..] => Some("is UTF-16. Save it as UTF-8"),
        [b'%', ..] if first_line.trim_ascii().contains(&b'\r') => {
            Some("ends its lines with CR alone. Save it with LF or CRLF")
        }
        _ => None,
    }
}

fn parse_banner(line: &[u8]) -> std::result::Result<(Field, Symmetry), String> {
    let text = String::from_utf8_lossy(line).to_lowercase();
    let words = Vec::from_iter(text.trim_start_matches(['\u{feff}', '%', ' ']).split_ascii_whitespace());
    let ["matrixmarket", "matrix", format, field, symmetry] = words[..] else {
        return Err("expected a banner such as `%%MatrixMarket matrix coordinate real general`".into());
    };
    if format != "coordinate" {
        return Err(format!("only the sparse format `coordinate` is read, not `{format}`. Save a sparse matrix"));
    }
    let field = match field {
        "pattern" => Field::Pattern,
        "real" | "double" | "integer" | "unsigned-integer" => Field::Number,
        "complex" => Field::Complex,
        _ => return Err(format!("the field must be `real`, `integer`, `complex` or `pattern`, not `{field}`")),
    };
    let symmetry = match symmetry {
        "general" => Symmetry::General,
        "symmetric" | "hermitian" => Symmetry::Symmetric,
        "skew-symmetric" => Symmetry::Skew,
        _ => return Err(format!("`{symmetry}` is none of `general`, `symmetric`, `skew-symmetric` and `hermitian`")),
    };
    Ok((field, symmetry))
}

//! NumPy's description of an element type: a string such as `<f8`, or a list of fields.

use super::literal::Literal::{self, Number as Extent, Sequence, Text};
use crate::io::types::{Dtype, Field, StoredNumber};

const NATIVE: char = if cfg!(target_endian = "little") {
    '<'
} else {
    '>'
};
const SWAPPED: char = if cfg!(target_endian = "little") {
    '>'
} else {
    '<'
};
/// NumPy's own limit.
const MAX_AXES: usize = 64;

/// `None` if it describes no type.
pub(super) fn decode(descr: &Literal) -> Option<Dtype> {
    let items = match descr {
        Text(code) => return Some(decode_code(code)),
        Sequence(items) => items,
        _ => return None,
    };
    let (mut fields, mut bytes) = (Vec::new(), 0usize);
    for item in items {
        let Sequence(item) = item else { return None };
        let (name, dtype) = match &item[..] {
            [name, descr] => (name, decode(descr)?),
            [name, descr, shape] => {
                let axes = decode_shape(shape)?.into_iter().rev();
                (
                    name,
                    axes.fold(decode(descr)?, |inner, len| Dtype::Array(inner.into(), len)),
                )
            }
            _ => return None,
        };
        // A field may have a title before its name.
        let Text(name) = (if let Sequence(titled) = name {
            titled.last()?
        } else {
            name
        }) else {
            return None;
        };
        let Some(len) = dtype.bytes() else {
            return Some(Dtype::Foreign(format!("record with {dtype}"), None));
        };
        if !name.is_empty() {
            fields.push(Field {
                name: name.clone(),
                offset: bytes,
                dtype,
            });
        }
        bytes = bytes.checked_add(len)?;
    }
    Some(Dtype::Record { bytes, fields })
}

pub(super) fn decode_shape(shape: &Literal) -> Option<Vec<usize>> {
    let Sequence(axes) = shape else { return None };
    let extent = |axis: &Literal| {
        if let Extent(len) = *axis {
            Some(len)
        } else {
            None
        }
    };
    (axes.len() <= MAX_AXES).then(|| axes.iter().map(extent).collect())?
}

fn decode_code(code: &str) -> Dtype {
    let mut rest = code
        .strip_prefix(['<', '>', '|', '='])
        .unwrap_or(code)
        .chars();
    let letter = rest.next().unwrap_or_default();
    // Dates and durations have their unit in brackets.
    let size = rest
        .as_str()
        .split('[')
        .next()
        .and_then(|digits| digits.parse::<usize>().ok());
    if let Some(number) = size.and_then(|size| StoredNumber::with_letter(letter, size)) {
        return Dtype::Number {
            number,
            is_swapped: code.starts_with(SWAPPED) && number.bytes() > 1,
        };
    }
    let (kind, bytes) = match (letter, size) {
        ('V', Some(bytes)) => return Dtype::Opaque(bytes),
        ('S', Some(bytes)) => return Dtype::Text(bytes),
        ('U', _) => ("string", size.and_then(|len| len.checked_mul(4))),
        ('f' | 'c', _) => ("long double", size),
        ('M' | 'm', _) => ("date or duration", size),
        ('O', _) => ("pickled Python object", None),
        _ => ("unknown", None),
    };
    Dtype::Foreign(
        format!("{kind} ({:?})", String::from_iter(code.chars().take(20))),
        bytes,
    )
}

/// Only for an array's element type: a record's fields must be sorted by offset, and their names
/// need no escaping.
pub(super) fn encode(dtype: &Dtype) -> String {
    match dtype {
        Dtype::Number { number, .. } => {
            format!(
                "'{}{}{}'",
                if number.bytes() == 1 { '|' } else { NATIVE },
                number.letter(),
                number.bytes()
            )
        }
        Dtype::Record { bytes, fields } => {
            let padding = |len: usize| (len > 0).then(|| format!("('', '|V{len}')"));
            let (mut items, mut end) = (Vec::new(), 0);
            for Field {
                name,
                offset,
                dtype,
            } in fields
            {
                items.extend(padding(offset - end));
                end = offset + dtype.bytes().unwrap_or(0);
                let (inner, shape) = dtype.innermost();
                let shape = if shape.is_empty() {
                    String::new()
                } else {
                    format!(", {}", encode_shape(&shape))
                };
                items.push(format!("('{name}', {}{shape})", encode(inner)));
            }
            items.extend(padding(bytes - end));
            format!("[{}]", items.join(", "))
        }
        other => unreachable!("no array has scalars of type {other}"),
    }
}

pub(super) fn encode_shape(shape: &[usize]) -> String {
    let extents = Vec::from_iter(shape.iter().map(usize::to_string)).join(", ");
    format!("({extents}{})", if shape.len() == 1 { "," } else { "" })
}

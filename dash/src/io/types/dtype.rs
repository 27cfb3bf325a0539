//! Element types as files describe them.

use std::fmt;

use super::StoredNumber;

/// The type of an element, or of a part of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::io) enum Dtype {
    Number {
        number: StoredNumber,
        /// The byte order is not this machine's.
        is_swapped: bool,
    },
    /// A field with this many values of one type.
    Array(Box<Dtype>, usize),
    /// Bytes that no field covers are padding.
    Record { bytes: usize, fields: Vec<Field> },
    /// A string of this many bytes.
    Text(usize),
    /// This many bytes that only the program can interpret.
    Opaque(usize),
    /// A type that no array has, in words, with its size if that is known.
    Foreign(String, Option<usize>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::io) struct Field {
    pub name: String,
    pub offset: usize,
    pub dtype: Dtype,
}

impl Dtype {
    /// The size of one element, if it is known.
    pub fn bytes(&self) -> Option<usize> {
        match *self {
            Self::Number { number, .. } => Some(number.bytes()),
            Self::Array(ref inner, len) => inner.bytes()?.checked_mul(len),
            Self::Record { bytes, .. } | Self::Text(bytes) | Self::Opaque(bytes) => Some(bytes),
            Self::Foreign(_, bytes) => bytes,
        }
    }

    /// What arrays within arrays are made of, and their lengths from the outside in.
    pub fn innermost(&self) -> (&Self, Vec<usize>) {
        let (mut inner, mut shape) = (self, Vec::new());
        while let Self::Array(next, len) = inner {
            inner = next;
            shape.push(*len);
        }
        (inner, shape)
    }

    /// The same type in this machine's byte order.
    pub fn native(&self) -> Self {
        match self {
            &Self::Number { number, .. } => number.into(),
            Self::Array(inner, len) => Self::Array(inner.native().into(), *len),
            Self::Record { bytes, fields } => {
                let native = |field: &Field| Field {
                    dtype: field.dtype.native(),
                    ..field.clone()
                };
                Self::Record {
                    bytes: *bytes,
                    fields: fields.iter().map(native).collect(),
                }
            }
            other => other.clone(),
        }
    }
}

impl From<StoredNumber> for Dtype {
    fn from(number: StoredNumber) -> Self {
        Self::Number {
            number,
            is_swapped: false,
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number { number, .. } => number.fmt(f),
            Self::Array(inner, len) => write!(f, "[{inner}; {len}]"),
            Self::Record { fields, .. } => {
                let fields = Vec::from_iter(
                    fields
                        .iter()
                        .map(|field| format!("{}: {}", field.name, field.dtype)),
                );
                write!(f, "{{ {} }}", fields.join(", "))
            }
            Self::Text(bytes) => write!(f, "string of {bytes} bytes"),
            Self::Opaque(bytes) => write!(f, "{bytes} opaque bytes"),
            Self::Foreign(name, _) => f.write_str(name),
        }
    }
}

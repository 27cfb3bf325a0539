//! Element types as files name them.

use std::any::TypeId;
use std::fmt;

use bytemuck::Pod;

/// The type of a file's elements, apart from their byte order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Dtype {
    /// A signed integer of this many bytes.
    Int(usize),
    /// An unsigned integer of this many bytes.
    Uint(usize),
    /// An IEEE 754 number of this many bytes.
    Float(usize),
    /// This many bytes that only the program can interpret.
    Opaque(usize),
    /// A type that no array has, in the file's own words.
    Foreign(String),
}

impl Dtype {
    pub fn of<T: Pod>() -> Self {
        macro_rules! among {
            ($($t:ty),*) => { [$(TypeId::of::<$t>()),*].contains(&TypeId::of::<T>()) };
        }
        let bytes = size_of::<T>();
        if among!(i8, i16, i32, i64, isize) {
            Self::Int(bytes)
        } else if among!(u8, u16, u32, u64, usize) {
            Self::Uint(bytes)
        } else if among!(f32, f64) {
            Self::Float(bytes)
        } else {
            Self::Opaque(bytes)
        }
    }

    /// Parses a NumPy type string such as `<f8`. The flag says whether its byte order is not this machine's.
    pub fn from_numpy(descr: &str) -> (Self, bool) {
        let bare = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let dtype = match bare.split_at_checked(1).map(|(kind, bytes)| (kind, bytes.parse())) {
            Some(("i", Ok(bytes))) => Self::Int(bytes),
            Some(("u", Ok(bytes))) => Self::Uint(bytes),
            Some(("f", Ok(bytes))) => Self::Float(bytes),
            Some(("V", Ok(bytes))) => return (Self::Opaque(bytes), false),
            _ => return (Self::Foreign(format!("{descr:?}")), false),
        };
        (dtype, descr.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' }))
    }

    /// The NumPy type string, in this machine's byte order.
    pub fn to_numpy(&self) -> String {
        let (kind, bytes) = match *self {
            Self::Int(bytes) => ('i', bytes),
            Self::Uint(bytes) => ('u', bytes),
            Self::Float(bytes) => ('f', bytes),
            Self::Opaque(bytes) => return format!("|V{bytes}"),
            Self::Foreign(ref name) => return name.clone(),
        };
        let native = if cfg!(target_endian = "little") { '<' } else { '>' };
        format!("{}{kind}{bytes}", if bytes == 1 { '|' } else { native })
    }

    /// The size of one element, if it is known.
    pub fn bytes(&self) -> Option<usize> {
        match *self {
            Self::Int(bytes) | Self::Uint(bytes) | Self::Float(bytes) | Self::Opaque(bytes) => Some(bytes),
            Self::Foreign(_) => None,
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(bytes) => write!(f, "i{}", bytes.saturating_mul(8)),
            Self::Uint(bytes) => write!(f, "u{}", bytes.saturating_mul(8)),
            Self::Float(bytes) => write!(f, "f{}", bytes.saturating_mul(8)),
            Self::Opaque(bytes) => write!(f, "{bytes} opaque bytes"),
            Self::Foreign(name) => f.write_str(name),
        }
    }
}

/// Reverses the bytes of every element.
pub(super) fn swap_bytes<T: Pod>(elements: &mut [T]) {
    for element in elements {
        bytemuck::bytes_of_mut(element).reverse();
    }
}

//! Plain values and types as arguments in a collective's header.

use std::any::type_name;
use std::fmt::{self, Debug, Display};

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use dart::{Arg, fingerprint};

/// The most numbers, or bytes, of one value that a message spells out.
const SHOWN: usize = 16;

/// A value that all units must pass alike, bit for bit.
///
/// Elements need not be `Debug`, so numbers and arrays of them are recognised by name, and the rest
/// is shown as bytes.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    type_name: &'static str,
    bytes: &'a [u8],
}

impl<'a> Value<'a> {
    /// Local.
    pub fn of<T: Pod>(value: &'a T) -> Self {
        Self {
            type_name: type_name::<T>(),
            bytes: bytes_of(value),
        }
    }

    /// A hash of the bits. Local.
    pub fn fingerprint(&self) -> u64 {
        fingerprint(&self.bytes)
    }

    /// The value as an argument. Local.
    pub fn arg(&self, name: &'static str) -> Arg<'_> {
        Arg::shown(name, self.fingerprint(), self)
    }

    fn write_as<N: Pod + Debug>(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<N> = self
            .bytes
            .chunks(size_of::<N>())
            .take(SHOWN)
            .map(pod_read_unaligned)
            .collect();
        match &numbers[..] {
            [number] => write!(f, "{number:?}"),
            _ if self.bytes.len() <= SHOWN * size_of::<N>() => write!(f, "{numbers:?}"),
            _ => write!(
                f,
                "{numbers:?} and more, with hash {:x}",
                self.fingerprint()
            ),
        }
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let innermost = self.type_name.trim_start_matches('[').split(';').next();
        macro_rules! numbers {
            ($($number:ty)*) => {$(
                if innermost == Some(stringify!($number)) {
                    return self.write_as::<$number>(f);
                }
            )*};
        }
        numbers!(f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
        write!(f, "a {} with the bytes ", self.type_name)?;
        self.write_as::<u8>(f)
    }
}

/// The type of the keys that a closure returns. The closure itself cannot be compared.
pub(crate) struct KeyType(&'static str);

impl KeyType {
    pub(crate) fn of<K>() -> Self {
        Self(type_name::<K>())
    }

    pub(crate) fn arg(&self) -> Arg<'_> {
        Arg::shown("key type", fingerprint(&self.0), &self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::num::Wrapping;

    use super::*;

    #[test]
    fn values_read_as_they_were_written() {
        assert_eq!(Value::of(&-3i16).to_string(), "-3");
        assert_eq!(
            Value::of(&[[0.5f32, -0.0]; 2]).to_string(),
            "[0.5, -0.0, 0.5, -0.0]"
        );
        assert!(
            Value::of(&Wrapping([1u8, 2]))
                .to_string()
                .ends_with("with the bytes [1, 2]")
        );
        let mut long = [0u64; 100];
        let before = Value::of(&long).to_string();
        long[99] = 1;
        assert_ne!(Value::of(&long).to_string(), before);
    }
}

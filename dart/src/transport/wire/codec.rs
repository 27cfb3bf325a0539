//! Writing and reading fields. Reading never panics and never allocates more than its input's size.

use smallvec::SmallVec;

use crate::base::error::{Error, ErrorKind};
use crate::base::id::{AllocId, DataKey, Space, StreamKey};
use crate::base::unit_list::{Progression, UnitList};
use crate::memory::table::SegmentId;

pub(crate) type Buffer = SmallVec<[u8; 96]>;

pub(crate) trait WireField: Sized {
    fn write(&self, out: &mut Buffer);
    /// Takes the field from the front of `input`; `None` if that is damaged.
    fn read(input: &mut &[u8]) -> Option<Self>;

    fn encoded(&self) -> Buffer {
        let mut out = Buffer::new();
        self.write(&mut out);
        out
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl WireField for $type {
            #[inline]
            fn write(&self, out: &mut Buffer) {
                out.extend_from_slice(&self.to_ne_bytes());
            }
            #[inline]
            fn read(input: &mut &[u8]) -> Option<Self> {
                let (bytes, rest) = input.split_first_chunk()?;
                *input = rest;
                Some(Self::from_ne_bytes(*bytes))
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, usize);

/// Implements `WireField` for a struct, field by field.
macro_rules! record {
    ($type:ident { $($field:ident),* }) => {
        impl $crate::transport::wire::codec::WireField for $type {
            fn write(&self, out: &mut $crate::transport::wire::codec::Buffer) {
                $($crate::transport::wire::codec::WireField::write(&self.$field, out);)*
            }
            fn read(input: &mut &[u8]) -> Option<Self> {
                Some($type { $($field: $crate::transport::wire::codec::WireField::read(input)?),* })
            }
        }
    };
}

/// Implements `WireField` for an enum: a tag byte, then the variant's fields.
macro_rules! choice {
    ($type:ident { $($tag:literal => $variant:ident { $($field:ident $(: $position:tt)?),* }),* $(,)? }) => {
        impl $crate::transport::wire::codec::WireField for $type {
            fn write(&self, out: &mut $crate::transport::wire::codec::Buffer) {
                match self {$(
                    $type::$variant { $($($position:)? $field),* } => {
                        out.push($tag);
                        $($crate::transport::wire::codec::WireField::write($field, out);)*
                    }
                )*}
            }
            fn read(input: &mut &[u8]) -> Option<Self> {
                match <u8 as $crate::transport::wire::codec::WireField>::read(input)? {
                    $($tag => {
                        $(let $field = $crate::transport::wire::codec::WireField::read(input)?;)*
                        Some($type::$variant { $($($position:)? $field),* })
                    })*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use {choice, record};

record!(StreamKey {
    team,
    scope,
    space,
    id
});
record!(DataKey { token, seq, tag });
record!(Progression { first, step, end });
record!(SegmentId { index, generation });
choice!(Space { 0 => Context {}, 1 => Allocation {}, 2 => Letter {} });

impl WireField for bool {
    fn write(&self, out: &mut Buffer) {
        out.push(u8::from(*self));
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        u8::read(input)
            .filter(|byte| *byte < 2)
            .map(|byte| byte == 1)
    }
}

impl<T: WireField> WireField for Option<T> {
    fn write(&self, out: &mut Buffer) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        if bool::read(input)? {
            T::read(input).map(Some)
        } else {
            Some(None)
        }
    }
}

impl<T: WireField> WireField for Vec<T> {
    fn write(&self, out: &mut Buffer) {
        self.len().write(out);
        self.iter().for_each(|value| value.write(out));
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        (0..usize::read(input)?).map(|_| T::read(input)).collect()
    }
}

impl<const N: usize> WireField for [u64; N] {
    fn write(&self, out: &mut Buffer) {
        out.extend_from_slice(bytemuck::bytes_of(self));
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        input
            .split_off(..size_of::<Self>())
            .map(bytemuck::pod_read_unaligned)
    }
}

impl WireField for UnitList {
    fn write(&self, out: &mut Buffer) {
        self.progressions().to_vec().write(out);
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        UnitList::from_progressions(Vec::read(input)?)
    }
}

pub(super) fn write_text(text: &str, out: &mut Buffer) {
    text.len().write(out);
    out.extend_from_slice(text.as_bytes());
}

fn read_text<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    let len = usize::read(input)?;
    std::str::from_utf8(input.split_off(..len)?).ok()
}

impl WireField for String {
    fn write(&self, out: &mut Buffer) {
        write_text(self, out);
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        read_text(input).map(str::to_owned)
    }
}

impl WireField for AllocId {
    fn write(&self, out: &mut Buffer) {
        write_text(self.printed(), out);
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        read_text(input).map(AllocId::from_printed)
    }
}

#[cold]
pub(crate) fn damaged() -> Error {
    Error::new(
        ErrorKind::Transport,
        "a damaged message arrived. Check that all ranks run the same executable.",
    )
}

/// Reads a value that a peer wrote.
pub(crate) fn decode<T: WireField>(mut input: &[u8]) -> Result<T, Error> {
    T::read(&mut input).ok_or_else(damaged)
}

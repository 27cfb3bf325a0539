//! Atomic operations on one word. Units that map the word, and its owner when it serves a request,
//! all use these CPU atomics, so their updates are atomic with respect to each other.

use std::cmp::Ordering::{self, Greater, Less};
use std::sync::atomic::Ordering::SeqCst;

use bytemuck::{Pod, pod_read_unaligned};

use super::atomic_span::{AtomicSlice, AtomicSpan};
use crate::base::error::{Error, error};

/// How an update combines the stored value with the given one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The sum. Integers wrap around, as those of `std::sync::atomic` do. A call that returns the
    /// old value leaves it to its caller to notice. A batch returns none, so it fails with
    /// [`Overflow`](crate::ErrorKind::Overflow).
    Add,
    /// The smaller. A NaN of either sign wins, as in NumPy's `minimum`, and -0 is less than 0.
    Min,
    /// The larger. A NaN of either sign wins, as in NumPy's `maximum`, and 0 is greater than -0.
    Max,
    /// Bitwise and, for integers.
    And,
    /// Bitwise or, for integers.
    Or,
    /// Bitwise exclusive or, for integers.
    Xor,
    /// The given value.
    Replace,
}

impl Op {
    pub(crate) const ALL: [Op; 7] = [
        Op::Add,
        Op::Min,
        Op::Max,
        Op::And,
        Op::Or,
        Op::Xor,
        Op::Replace,
    ];
}

/// Applies an [`Op`] outside global memory.
pub trait OpExt {
    /// What an update makes of a plain value, or `None` if a sum of integers
    /// does not fit.
    fn checked_apply<T: Atomic>(self, old: T, value: T) -> Option<T>;
}

impl OpExt for Op {
    #[inline(always)]
    fn checked_apply<T: Atomic>(self, old: T, value: T) -> Option<T> {
        Some(match self {
            Op::Add => old.word_sum(value)?,
            Op::Min => {
                if value.displaces(old, Less) {
                    value
                } else {
                    old
                }
            }
            Op::Max => {
                if value.displaces(old, Greater) {
                    value
                } else {
                    old
                }
            }
            Op::And => T::from_word(old.to_word() & value.to_word()),
            Op::Or => T::from_word(old.to_word() | value.to_word()),
            Op::Xor => T::from_word(old.to_word() ^ value.to_word()),
            Op::Replace => value,
        })
    }
}

pub(crate) mod sealed {
    /// How the bits of a word are read.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Class {
        Unsigned,
        Signed,
        Float,
    }

    pub trait Word: Copy {
        const CLASS: Class;
        fn to_word(self) -> u64;
        fn from_word(word: u64) -> Self;
        fn word_sum(self, other: Self) -> Option<Self>;
        /// Whether this value replaces `old` as the extreme on one `side`.
        fn displaces(self, old: Self, side: std::cmp::Ordering) -> bool;
    }
}
pub(crate) use sealed::Class;
use sealed::Word;

/// An element type with atomic updates: the 32- and 64-bit integers and floats.
pub trait Atomic: Pod + Send + Sync + sealed::Word {}

/// An [`Atomic`] type that also has the bitwise updates.
pub trait Integer: Atomic {}

macro_rules! atomic {
    ($type:ty: $class:ident as $bits:ty { $($methods:item)* }) => {
        impl Word for $type {
            const CLASS: Class = Class::$class;

            #[inline]
            fn to_word(self) -> u64 {
                bytemuck::cast::<$type, $bits>(self) as u64
            }

            #[inline]
            fn from_word(word: u64) -> Self {
                bytemuck::cast(word as $bits)
            }

            $(#[inline] $methods)*
        }

        impl Atomic for $type {}
    };
}

macro_rules! integers {
    ($($type:ty: $class:ident as $bits:ty),*) => {$(
        atomic!($type: $class as $bits {
            fn word_sum(self, other: Self) -> Option<Self> {
                self.checked_add(other)
            }

            fn displaces(self, old: Self, side: Ordering) -> bool {
                self.cmp(&old) == side
            }
        });

        impl Integer for $type {}
    )*};
}

macro_rules! floats {
    ($($type:ty as $bits:ty),*) => {$(
        atomic!($type: Float as $bits {
            fn word_sum(self, other: Self) -> Option<Self> {
                Some(self + other)
            }

            fn displaces(self, old: Self, side: Ordering) -> bool {
                !old.is_nan() && (self.is_nan() || self.total_cmp(&old) == side)
            }
        });
    )*};
}

integers!(u32: Unsigned as u32, u64: Unsigned as u64, usize: Unsigned as usize);
integers!(i32: Signed as u32, i64: Signed as u64, isize: Signed as usize);
floats!(f32 as u32, f64 as u64);

/// What to do to one word. Each returns the word's old bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Load,
    Update(Class, Op, u64),
    CompareExchange { current: u64, new: u64 },
}

/// `word` is one word of 4 or 8 bytes.
#[inline(always)]
pub(crate) fn apply(word: AtomicSpan<'_>, action: Action) -> u64 {
    macro_rules! on {
        ($cell:expr, $unsigned:ty, $signed:ty, $float:ty) => {{
            let cell = $cell;
            let either = |outcome: Result<$unsigned, $unsigned>| outcome.unwrap_or_else(|old| old);
            match action {
                Action::Load => cell.load(SeqCst),
                Action::CompareExchange { current, new } => {
                    either(cell.compare_exchange(current as _, new as _, SeqCst, SeqCst))
                }
                Action::Update(class, op, value) => {
                    let value = value as $unsigned;
                    let float = <$float>::from_bits;
                    let displaces = |old: $unsigned, side| match class {
                        Class::Unsigned => value.displaces(old, side),
                        Class::Signed => (value as $signed).displaces(old as $signed, side),
                        Class::Float => float(value).displaces(float(old), side),
                    };
                    match op {
                        Op::Add if class == Class::Float => {
                            either(cell.fetch_update(SeqCst, SeqCst, |old| {
                                Some((float(old) + float(value)).to_bits())
                            }))
                        }
                        Op::Add => cell.fetch_add(value, SeqCst),
                        Op::Min => either(cell.fetch_update(SeqCst, SeqCst, |old| {
                            displaces(old, Less).then_some(value)
                        })),
                        Op::Max => either(cell.fetch_update(SeqCst, SeqCst, |old| {
                            displaces(old, Greater).then_some(value)
                        })),
                        Op::And => cell.fetch_and(value, SeqCst),
                        Op::Or => cell.fetch_or(value, SeqCst),
                        Op::Xor => cell.fetch_xor(value, SeqCst),
                        Op::Replace => cell.swap(value, SeqCst),
                    }
                }
            }
        }};
    }
    match word.cells() {
        AtomicSlice::U64([cell]) => on!(cell, u64, i64, f64),
        AtomicSlice::U32([cell]) => on!(cell, u32, i32, f32).into(),
        _ => unreachable!("an atomic element is one word of 4 or 8 bytes"),
    }
}

/// An update of a batch, which drops the old value. Returns whether a sum of integers has wrapped
/// around.
#[inline(always)]
#[must_use]
pub(crate) fn update(word: AtomicSpan<'_>, class: Class, op: Op, value: u64) -> bool {
    if op != Op::Add || class == Class::Float {
        apply(word, Action::Update(class, op, value));
        return false;
    }
    let old = apply(word, Action::Update(class, Op::Add, value));
    // At the top of 64 bits, a shorter word overflows as a long one does.
    let [old, value] = [old, value].map(|bits| bits << (64 - 8 * word.len()));
    match class {
        Class::Signed => old.cast_signed().checked_add(value.cast_signed()).is_none(),
        _ => old.checked_add(value).is_none(),
    }
}

/// Updates each word of `words`, whose width is 4 or 8, with its counterpart in `values`. Returns
/// whether any sum has wrapped around.
#[inline(always)]
#[must_use]
pub(crate) fn accumulate(words: AtomicSpan<'_>, class: Class, op: Op, values: &[u8]) -> bool {
    let width = words.width();
    let mut has_wrapped = false;
    for (place, value) in values.chunks_exact(width).enumerate() {
        let word = words
            .part(place * width, width)
            .expect("as many words as values");
        let value = if width == 8 {
            pod_read_unaligned(value)
        } else {
            pod_read_unaligned::<u32>(value).into()
        };
        has_wrapped |= update(word, class, op, value);
    }
    has_wrapped
}

/// The error of a batch in which a sum has wrapped around.
#[cold]
pub(crate) fn overflow() -> Error {
    error!(
        Overflow,
        "a sum does not fit the elements' type and has wrapped around, and other updates of the \
         batch may be missing. Use wider elements, or wrap around on purpose with `fetch_add`."
    )
}

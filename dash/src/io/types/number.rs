//! The kinds of number that files hold, and which values fit each.

use std::fmt;

use bytemuck::{bytes_of, pod_read_unaligned as get};
use half::f16;
use num_complex::Complex;

use super::{Bool, Dtype};

macro_rules! numbers {
    ($($kind:ident $type:ty, $code:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(in crate::io) enum StoredNumber { $($kind),* }

        impl StoredNumber {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub const fn bytes(self) -> usize {
                match self { $(Self::$kind => size_of::<$type>()),* }
            }

            /// NumPy's letter for the kind.
            pub fn letter(self) -> char {
                match self { $(Self::$kind => $code),* }
            }
        }

        impl fmt::Display for StoredNumber {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$kind => stringify!($type)),* })
            }
        }
    };
}

numbers! {
    Bool Bool, 'b';
    I8 i8, 'i'; I16 i16, 'i'; I32 i32, 'i'; I64 i64, 'i';
    U8 u8, 'u'; U16 u16, 'u'; U32 u32, 'u'; U64 u64, 'u';
    F16 f16, 'f'; F32 f32, 'f'; F64 f64, 'f';
    C32 Complex<f32>, 'c'; C64 Complex<f64>, 'c';
}

/// Any number's value, without loss.
#[derive(Clone, Copy, Debug)]
pub(in crate::io) enum NumberValue {
    Integer(i128),
    /// The real and the imaginary part.
    Float(f64, f64),
}

impl StoredNumber {
    pub fn with_letter(letter: char, bytes: usize) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|number| (number.letter(), number.bytes()) == (letter, bytes))
    }

    /// The bytes that the byte order applies to: all, or those of each part of a complex number.
    pub fn word_bytes(self) -> usize {
        if self.letter() == 'c' {
            self.bytes() / 2
        } else {
            self.bytes()
        }
    }

    /// For a complex number, the array of its two parts.
    pub fn as_pair(self) -> Option<Dtype> {
        let part = Self::with_letter('f', self.word_bytes()).filter(|_| self.letter() == 'c')?;
        Some(Dtype::Array(Box::new(part.into()), 2))
    }

    /// Whether every value of `other` fits.
    pub fn holds_all(self, other: Self) -> bool {
        let ours = self.word_bytes();
        let theirs = other.word_bytes();
        match (self.letter(), other.letter()) {
            (_, 'b') => true,
            ('i', 'i') | ('u', 'u') | ('f' | 'c', 'f') | ('c', 'c') => ours >= theirs,
            ('i' | 'f' | 'c', 'u') | ('f' | 'c', 'i') => ours > theirs,
            _ => false,
        }
    }

    #[cfg(feature = "hdf5")]
    pub fn in_words(self, bytes: &[u8]) -> String {
        self.load(bytes).to_string()
    }

    #[inline(always)]
    pub fn load(self, bytes: &[u8]) -> NumberValue {
        use NumberValue::{Float, Integer};
        match self {
            Self::Bool => Integer((bytes[0] != 0).into()),
            Self::I8 => Integer(get::<i8>(bytes).into()),
            Self::I16 => Integer(get::<i16>(bytes).into()),
            Self::I32 => Integer(get::<i32>(bytes).into()),
            Self::I64 => Integer(get::<i64>(bytes).into()),
            Self::U8 => Integer(bytes[0].into()),
            Self::U16 => Integer(get::<u16>(bytes).into()),
            Self::U32 => Integer(get::<u32>(bytes).into()),
            Self::U64 => Integer(get::<u64>(bytes).into()),
            Self::F16 => Float(get::<f16>(bytes).into(), 0.0),
            Self::F32 => Float(get::<f32>(bytes).into(), 0.0),
            Self::F64 => Float(get(bytes), 0.0),
            Self::C32 => Float(
                get::<f32>(&bytes[..4]).into(),
                get::<f32>(&bytes[4..]).into(),
            ),
            Self::C64 => Float(get(&bytes[..8]), get(&bytes[8..])),
        }
    }

    /// `None` if `value` does not fit. A float may be rounded, but not to infinity. All else must
    /// stay exact.
    #[inline(always)]
    pub fn store(self, value: NumberValue, out: &mut [u8]) -> Option<()> {
        macro_rules! put {
            ($value:expr) => {
                out.copy_from_slice(bytes_of(&$value))
            };
        }
        let (real, imaginary) = match value {
            NumberValue::Integer(integer) => (integer as f64, 0.0),
            NumberValue::Float(real, imaginary) => (real, imaginary),
        };
        let integer = || match value {
            NumberValue::Integer(integer) => Some(integer),
            NumberValue::Float(..) => (real.fract() == 0.0).then_some(real as i128),
        };
        let fits = |rounded: f64| match value {
            NumberValue::Integer(integer) => (rounded as i128 == integer).then_some(()),
            NumberValue::Float(..) => (rounded.is_finite() || !real.is_finite()).then_some(()),
        };
        match self {
            Self::C32 if (imaginary as f32).is_infinite() && imaginary.is_finite() => return None,
            Self::C32 => {
                fits((real as f32).into()).map(|()| put!([real as f32, imaginary as f32]))?
            }
            Self::C64 => fits(real).map(|()| put!([real, imaginary]))?,
            _ if imaginary != 0.0 => return None,
            Self::Bool => put!(u8::try_from(integer()?).ok().filter(|&byte| byte <= 1)?),
            Self::I8 => put!(i8::try_from(integer()?).ok()?),
            Self::I16 => put!(i16::try_from(integer()?).ok()?),
            Self::I32 => put!(i32::try_from(integer()?).ok()?),
            Self::I64 => put!(i64::try_from(integer()?).ok()?),
            Self::U8 => put!(u8::try_from(integer()?).ok()?),
            Self::U16 => put!(u16::try_from(integer()?).ok()?),
            Self::U32 => put!(u32::try_from(integer()?).ok()?),
            Self::U64 => put!(u64::try_from(integer()?).ok()?),
            Self::F16 => fits(f16::from_f64(real).into()).map(|()| put!(f16::from_f64(real)))?,
            Self::F32 => fits((real as f32).into()).map(|()| put!(real as f32))?,
            Self::F64 => fits(real).map(|()| put!(real))?,
        }
        Some(())
    }
}

impl NumberValue {
    /// The real part, rounded if need be.
    #[inline(always)]
    pub fn real(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(real, _) => real,
        }
    }
}

impl fmt::Display for NumberValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Float(real, 0.0) => write!(f, "{real:?}"),
            Self::Float(real, imaginary) => write!(f, "{real:?}{imaginary:+?}i"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::NumberValue::{Float, Integer};
    use super::StoredNumber::*;
    use super::*;

    fn stored(number: StoredNumber, value: NumberValue) -> Option<String> {
        let out = &mut [0; 16][..number.bytes()];
        number
            .store(value, out)
            .map(|()| number.load(out).to_string())
    }

    #[test]
    fn values_fit_up_to_the_edge_and_no_further() {
        let edges = [
            (Bool, Integer(1), Integer(2)),
            (I8, Integer(-128), Integer(-129)),
            (U8, Integer(0), Integer(-1)),
            (I32, Float(-3.0, 0.0), Float(0.5, 0.0)),
            (I64, Float(-(2f64.powi(63)), 0.0), Float(2f64.powi(63), 0.0)),
            (U16, Float(65535.0, 0.0), Float(f64::NAN, 0.0)),
            (U64, Integer(u64::MAX.into()), Float(f64::INFINITY, 0.0)),
            (F16, Float(65519.0, 0.0), Float(65520.0, 0.0)),
            (F16, Integer(2048), Integer(1 << 40)),
            (F32, Integer(1 << 24), Integer((1 << 24) + 1)),
            (F32, Float(f64::NEG_INFINITY, 0.0), Float(1e39, 0.0)),
            (F64, Integer(1 << 63), Integer(u64::MAX.into())),
            (F64, Float(f64::NAN, -0.0), Float(1.0, 1e-300)),
            (C32, Float(0.1, f64::INFINITY), Float(0.0, 1e39)),
        ];
        for (number, inside, outside) in edges {
            assert!(stored(number, inside).is_some(), "{inside} as {number}");
            assert_eq!(stored(number, outside), None, "{outside} as {number}");
        }
    }

    proptest! {
            #![proptest_config(ProptestConfig::with_cases(5000))]
            #[test]
            fn a_type_that_holds_all_takes_any_value_and_gives_it_back(
                from in select(StoredNumber::ALL), to in select(StoredNumber::ALL), bytes: [u8; 16],
            ) {
    let value = from.load(&bytes[..from.bytes()]);
    let out = &mut [0; 16][..to.bytes()];
                if to.holds_all(from) {
                    prop_assert!(to.store(value, out).is_some());
                    prop_assert_eq!(stored(from, to.load(out)), Some(value.to_string()));
                }
            }
        }
}

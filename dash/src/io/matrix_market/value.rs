//! The values of a matrix, to and from text.

use std::fmt::Write;
use std::str::FromStr;

use dash_algorithms::Element;
use ndarray::LinalgScalar;
use num_complex::Complex;

/// No integer type has more digits.
const MAX_DIGITS: usize = 40;

/// What a [`MatrixMarket`](super::MatrixMarket) file can hold: a primitive integer, `f32`, `f64`,
/// or a [`Complex`] of either float. The trait is sealed.
pub trait MatrixValue: Element + LinalgScalar + PartialEq + Text {}

pub trait Text: Sized {
    /// The banner's word for the type.
    const FIELD: &'static str;

    /// `None` unless the words are numbers that fit. Only a complex type is given an imaginary
    /// part.
    fn parse(real: &str, imaginary: Option<&str>) -> Option<Self>;

    /// Appends the fewest digits that read back exactly.
    fn print(self, text: &mut String);

    fn negated(self) -> Option<Self>;

    fn conjugate(self) -> Self {
        self
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl MatrixValue for $type {}

        impl Text for $type {
            const FIELD: &'static str = "integer";

            fn parse(real: &str, _: Option<&str>) -> Option<Self> {
                real.parse().ok().or_else(|| as_whole_number(real)?.parse().ok())
            }

            fn print(self, text: &mut String) {
                let _ = write!(text, "{self}");
            }

            fn negated(self) -> Option<Self> {
                self.checked_neg()
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($type:ty)*) => {$(
        impl MatrixValue for $type {}

        impl Text for $type {
            const FIELD: &'static str = "real";

            fn parse(real: &str, _: Option<&str>) -> Option<Self> {
                // Digits that are too large for the type parse as infinity.
                parse_float::<Self>(real).filter(|value| !value.is_infinite() || !real.contains(char::is_numeric))
            }

            fn print(self, text: &mut String) {
                // `Debug` gives an exponent where `Display` gives hundreds of digits.
                let _ = write!(text, "{self:?}");
            }

            fn negated(self) -> Option<Self> {
                Some(-self)
            }
        }

        impl MatrixValue for Complex<$type> {}

        impl Text for Complex<$type> {
            const FIELD: &'static str = "complex";

            fn parse(real: &str, imaginary: Option<&str>) -> Option<Self> {
                let part = |word| <$type>::parse(word, None);
                Some(Self::new(part(real)?, imaginary.map_or(Some(0.0), part)?))
            }

            fn print(self, text: &mut String) {
                self.re.print(text);
                text.push(' ');
                self.im.print(text);
            }

            fn negated(self) -> Option<Self> {
                Some(-self)
            }

            fn conjugate(self) -> Self {
                self.conj()
            }
        }
    )*};
}
floats!(f32 f64);

fn parse_float<T: FromStr>(word: &str) -> Option<T> {
    word.parse().ok().or_else(|| {
        let (mantissa, exponent) = split_exponent(word)?;
        format!("{mantissa}e{exponent}").parse().ok()
    })
}

/// Fortran marks a double's exponent with a D, and leaves the letter out if the exponent has three
/// digits.
fn split_exponent(word: &str) -> Option<(&str, &str)> {
    word.split_once(['e', 'E', 'd', 'D']).or_else(|| {
        let (mantissa, exponent) = word.split_at(word.rfind(['+', '-'])?);
        (mantissa.contains('.') && exponent.len() == "+100".len()).then_some((mantissa, exponent))
    })
}

/// The plain digits of a whole number that is written as a float, such as `1.5e+16`. Nothing is
/// rounded.
fn as_whole_number(word: &str) -> Option<String> {
    let (mantissa, exponent) = split_exponent(word).unwrap_or((word, "0"));
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let mantissa = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    let leading = digits.trim_end_matches('0');
    if leading.is_empty() {
        return Some("0".into());
    }
    let zeros = exponent + whole.len() as i64 - leading.len() as i64;
    let zeros = usize::try_from(zeros)
        .ok()
        .filter(|&zeros| zeros <= MAX_DIGITS)?;
    Some(format!("{sign}{leading}{}", "0".repeat(zeros)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn fortran_s_exponents_are_read() {
        for (word, value) in [
            ("0.25-104", 0.25e-104),
            ("-0.5+100", -0.5e100),
            ("1.0D+02", 100.0),
            ("2.d0", 2.0),
        ] {
            assert_eq!(f64::parse(word, None), Some(value), "{word}");
        }
        for word in [
            "1-104", "1.5-2", "1e", "0.1+400", "1,5", "0x10", "-.-100", "",
        ] {
            assert_eq!(f64::parse(word, None), None, "{word}");
        }
        assert_eq!(f32::parse("-Infinity", None), Some(f32::NEG_INFINITY));
    }

    #[test]
    fn an_integer_is_exact_or_refused() {
        let exact = [
            ("1e+16", 10i64.pow(16)),
            ("9007199254740993.0", (1 << 53) + 1),
            ("-1500e-2", -15),
            ("-0.0", 0),
        ];
        for (word, value) in exact {
            assert_eq!(i64::parse(word, None), Some(value), "{word}");
        }
        for word in [
            "0.5",
            "1.00000000000000000001",
            "1e19",
            "1e2000000000",
            "15e-1",
            "nan",
            "inf",
            ".",
            "--1",
            "1e",
        ] {
            assert_eq!(i64::parse(word, None), None, "{word}");
        }
    }

    proptest! {
        #[test]
        fn any_integer_reads_back_from_scientific_notation(value: i128) {
            prop_assert_eq!(i128::parse(&format!("{value:e}"), None), Some(value));
        }
    }
}

//! Stored numbers that stand for other values, as in netCDF.

use std::ops::RangeInclusive;

use super::conversion::Misfit;
use super::number::{NumberValue, StoredNumber};

/// How to get from a stored number to the value that it means.
#[derive(Clone, Debug)]
#[cfg_attr(
    not(feature = "hdf5"),
    allow(dead_code, reason = "only HDF5 files are packed")
)]
pub(in crate::io) struct Packing {
    /// An integer or a real float.
    pub stored: StoredNumber,
    /// A value is `number * scale + offset`.
    pub scale: f64,
    pub offset: f64,
    /// The bytes of the numbers that mark a missing value, each padded with zeros. They are sorted.
    pub marks: Vec<[u8; 8]>,
    /// Numbers outside it are missing too.
    pub valid: RangeInclusive<f64>,
}

impl Packing {
    pub fn is_scaled(&self) -> bool {
        self.scale != 1.0 || self.offset != 0.0
    }

    /// Whether `wanted` holds whatever a stored number can mean.
    pub fn always_fits(&self, wanted: StoredNumber) -> bool {
        let has_nan = "fc".contains(wanted.letter());
        has_nan
            && wanted.holds_all(if self.is_scaled() {
                StoredNumber::F64
            } else {
                self.stored
            })
    }

    /// Fills `to` with the values of the numbers in `from`, and NaN for each that is missing.
    pub(super) fn unpack(
        &self,
        from: &[u8],
        wanted: StoredNumber,
        to: &mut [u8],
    ) -> Result<(), Misfit> {
        use StoredNumber::{F32, F64, I16};
        // With constants the compiler removes the choice of kinds from the loop.
        match (self.stored, wanted) {
            (I16, F32) => self.run((I16, F32), from, to),
            (I16, F64) => self.run((I16, F64), from, to),
            (F32, F32) => self.run((F32, F32), from, to),
            (F64, F64) => self.run((F64, F64), from, to),
            kinds => self.run(kinds, from, to),
        }
    }

    #[inline(always)]
    fn run(
        &self,
        (stored, wanted): (StoredNumber, StoredNumber),
        from: &[u8],
        to: &mut [u8],
    ) -> Result<(), Misfit> {
        let elements = from
            .chunks_exact(stored.bytes())
            .zip(to.chunks_exact_mut(wanted.bytes()));
        for (element, (bytes, out)) in elements.enumerate() {
            let number = stored.load(bytes);
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            let is_missing =
                !self.valid.contains(&number.real()) || self.marks.binary_search(&padded).is_ok();
            let value = match is_missing {
                true => NumberValue::Float(f64::NAN, 0.0),
                false if self.is_scaled() => {
                    NumberValue::Float(number.real() * self.scale + self.offset, 0.0)
                }
                false => number,
            };
            if wanted.store(value, out).is_none() {
                let words = match is_missing {
                    true => format!("{number} marks a missing value, and {wanted} has no NaN"),
                    false => format!("{value} does not fit {wanted}"),
                };
                return Err(Misfit { element, words });
            }
        }
        Ok(())
    }
}

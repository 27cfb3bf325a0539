//! The attributes by which netCDF and the CF conventions say that a dataset's numbers are not the
//! meant ones.

use hdf5::{Dataset, Result};

use super::attribute::{Attribute, Attributes};
use super::listing;
use crate::io::types::{Dtype, NumberValue, Packing, StoredNumber};

const SCALE: &str = "scale_factor";
const OFFSET: &str = "add_offset";
const UNSIGNED: &str = "_Unsigned";
const FILL: &str = "_FillValue";
const MISSING: &str = "missing_value";
const RANGE: &str = "valid_range";
const MIN: &str = "valid_min";
const MAX: &str = "valid_max";
/// Those that give the stored numbers their meaning.
const MEANING: [&str; 8] = [SCALE, OFFSET, UNSIGNED, FILL, MISSING, RANGE, MIN, MAX];

/// A dataset that netCDF has made has one of these, unless its file has `_NCProperties`.
const OF_NETCDF: [&str; 2] = ["_Netcdf4Dimid", "_Netcdf4Coordinates"];
const NAME: &str = "NAME";
const NAME_OF_A_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";

/// What one dataset's attributes say.
pub(super) struct Conventions {
    attributes: Attributes,
    is_netcdf: bool,
}

/// How the attributes that a new dataset inherits must change.
#[derive(Default)]
pub(super) struct Update {
    stale: Vec<&'static str>,
    fresh: Attributes,
}

impl Conventions {
    pub fn of(dataset: &Dataset) -> Result<Self> {
        let attributes =
            Attributes::read_named(dataset, &[&MEANING[..], &OF_NETCDF, &[NAME]].concat())?;
        let is_netcdf = OF_NETCDF.iter().any(|name| attributes.get(name).is_some())
            || dataset.file()?.attr("_NCProperties").is_ok();
        Ok(Self {
            attributes,
            is_netcdf,
        })
    }

    /// netCDF keeps a dimension that has no variable as a dataset, of which only the length means
    /// anything.
    pub fn check_is_variable(&self, cure: &str) -> Result<()> {
        match self
            .attributes
            .text(NAME)
            .is_ok_and(|name| name.starts_with(NAME_OF_A_DIMENSION))
        {
            true => Err(format!(
                "it is a netCDF dimension without a variable, and has no data. {cure}"
            )
            .into()),
            false => Ok(()),
        }
    }

    /// The type that numbers of `dtype` are meant to have, and their packing if they have any.
    pub fn interpret(&self, dtype: &Dtype) -> Result<(Dtype, Option<Packing>)> {
        let Some(written) = real_number(dtype) else {
            return Ok((dtype.clone(), None));
        };
        let unsigned =
            StoredNumber::with_letter('u', written.bytes()).filter(|_| self.is_unsigned(written));
        let stored = unsigned.unwrap_or(written);
        let everything = f64::NEG_INFINITY..=f64::INFINITY;
        let mut packing = Packing {
            stored,
            scale: self.factor(SCALE)?.unwrap_or(1.0),
            offset: self.factor(OFFSET)?.unwrap_or(0.0),
            marks: Vec::new(),
            valid: everything.clone(),
        };

        let mut marks = [self.numbers(FILL), self.numbers(MISSING)].concat();
        if self.is_netcdf && !self.has(FILL) && (written.letter() == 'f' || packing.is_scaled()) {
            marks.extend(default_fill(written));
        }
        // A NaN already means what it should.
        marks.retain(|mark| !mark.real().is_nan());
        packing.marks.extend(
            marks
                .iter()
                .filter_map(|&mark| bytes_of(written, mark).or(bytes_of(stored, mark))),
        );
        packing.marks.sort_unstable();

        // Elsewhere these names may be mere labels.
        if self.is_netcdf || packing.is_scaled() {
            let limit = |name: &str, place: usize| {
                // Many packed files give their limits as unpacked values, which shows in the type.
                self.attributes
                    .get(name)
                    .filter(|limits| limits.info().dtype == *dtype || !packing.is_scaled())?;
                let limit = *self.numbers(name).get(place)?;
                let as_stored = bytes_of(written, limit)
                    .map_or(limit, |bytes| stored.load(&bytes[..stored.bytes()]));
                Some(as_stored.real()).filter(|limit| !limit.is_nan())
            };
            let least = limit(RANGE, 0)
                .or(limit(MIN, 0))
                .unwrap_or(f64::NEG_INFINITY);
            let greatest = limit(RANGE, 1).or(limit(MAX, 0)).unwrap_or(f64::INFINITY);
            packing.valid = least..=greatest;
        }
        let has_effect =
            packing.is_scaled() || !packing.marks.is_empty() || packing.valid != everything;
        Ok((stored.into(), has_effect.then_some(packing)))
    }

    fn has(&self, name: &str) -> bool {
        self.attributes.get(name).is_some()
    }

    fn numbers(&self, name: &str) -> Vec<NumberValue> {
        self.attributes
            .get(name)
            .and_then(Attribute::numbers)
            .unwrap_or_default()
    }

    fn factor(&self, name: &str) -> Result<Option<f64>> {
        match self.numbers(name)[..] {
            [factor] if factor.real().is_finite() => Ok(Some(factor.real())),
            _ if !self.has(name) => Ok(None),
            _ => Err(
                format!("its `{name}` is not one finite number. Call `raw()` to ignore that")
                    .into(),
            ),
        }
    }

    fn is_unsigned(&self, written: StoredNumber) -> bool {
        written.letter() == 'i'
            && self
                .attributes
                .text(UNSIGNED)
                .is_ok_and(|text| text.eq_ignore_ascii_case("true"))
    }

    /// Whether numbers that are not missing mean other values.
    fn is_packed(&self, written: StoredNumber) -> bool {
        let is_neutral = |name, neutral| {
            self.factor(name)
                .is_ok_and(|factor| factor.is_none_or(|it| it == neutral))
        };
        !is_neutral(SCALE, 1.0) || !is_neutral(OFFSET, 0.0) || self.is_unsigned(written)
    }
}

impl Update {
    /// For numbers of type `new` that replace those of `old`, in a call that sets the attributes
    /// `given`. They are meant as they are, unless the program says that they `are_packed` as the
    /// old ones were.
    pub fn new(old: &Dataset, new: &Dtype, given: &Attributes, are_packed: bool) -> Result<Self> {
        let conventions = Conventions::of(old)?;
        conventions.check_is_variable("Choose another name")?;
        let mut update = Self::default();
        let Some(written) = real_number(&listing::info_of(old)?.dtype) else {
            return Ok(update);
        };
        let changes_type = *new != written.into();
        if conventions.is_packed(written) && !are_packed {
            let is_given = |name: &&str| given.get(name).is_some();
            update.stale = match changes_type {
                true => MEANING.into(),
                false if [SCALE, OFFSET, UNSIGNED].iter().any(is_given) => {
                    vec![SCALE, OFFSET, UNSIGNED, RANGE, MIN, MAX]
                }
                false => {
                    let cure = "Call `raw()` if the array is packed likewise, or set \
                                `scale_factor` anew";
                    return Err(format!(
                        "it is packed, and the array has the type of its stored numbers. {cure}"
                    )
                    .into());
                }
            };
        } else if changes_type {
            // netCDF needs a fill value to have the type of its variable.
            update.stale = vec![FILL];
            if let (Some(number), [fill]) = (real_number(new), &conventions.numbers(FILL)[..])
                && let Some(fill) = Attribute::of_value(number, *fill)
            {
                update.fresh.insert(FILL, fill);
            }
        }
        update.stale.retain(|name| conventions.has(name));
        Ok(update)
    }

    pub fn apply(&self, dataset: &Dataset) -> Result<()> {
        for name in &self.stale {
            dataset.delete_attr(name)?;
        }
        self.fresh.write(dataset)
    }
}

fn real_number(dtype: &Dtype) -> Option<StoredNumber> {
    match *dtype {
        Dtype::Number { number, .. } if "iuf".contains(number.letter()) => Some(number),
        _ => None,
    }
}

fn bytes_of(number: StoredNumber, value: NumberValue) -> Option<[u8; 8]> {
    let mut bytes = [0; 8];
    number
        .store(value, &mut bytes[..number.bytes()])
        .map(|()| bytes)
}

/// What netCDF stores where nothing was written, if a variable has no `_FillValue`. For bytes it
/// marks nothing.
fn default_fill(number: StoredNumber) -> Option<NumberValue> {
    match number {
        StoredNumber::I16 => Some(NumberValue::Integer(-32_767)),
        StoredNumber::U16 => Some(NumberValue::Integer(65_535)),
        StoredNumber::I32 => Some(NumberValue::Integer(-2_147_483_647)),
        StoredNumber::U32 => Some(NumberValue::Integer(4_294_967_295)),
        StoredNumber::F32 | StoredNumber::F64 => {
            Some(NumberValue::Float(9.969_209_968_386_869e36, 0.0))
        }
        _ => None,
    }
}

//! Turning scalars of one type into those of another: byte order, the order of fields, and on
//! request their kinds.

use super::number::StoredNumber::{self, F32, F64};
use super::{Dtype, ElementType, Packing};

/// A file may claim any size for its records, and a conversion holds at least one in memory.
const MAX_ELEMENT_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub(in crate::io) struct Conversion {
    /// The sizes of an element before and after.
    pub from_bytes: usize,
    pub to_bytes: usize,
    /// `None` if the bytes stay as they are.
    steps: Option<Vec<ConversionStep>>,
    /// If set, it takes the place of the steps, and yields this kind of number.
    packing: Option<(Packing, StoredNumber)>,
}

/// Converts `count` numbers in a row, within each element.
#[derive(Clone, Debug)]
struct ConversionStep {
    /// Empty, or such as `.position`.
    field: String,
    from: (usize, StoredNumber),
    to: (usize, StoredNumber),
    is_swapped: bool,
    count: usize,
}

/// A value that the new type cannot hold.
#[derive(Debug)]
pub(in crate::io) struct Misfit {
    /// Counted from the start of the slice.
    pub element: usize,
    /// Such as `300 does not fit u8`.
    pub words: String,
}

impl Conversion {
    pub fn identity(bytes: usize) -> Self {
        Self {
            from_bytes: bytes,
            to_bytes: bytes,
            steps: None,
            packing: None,
        }
    }

    /// Numbers change their kind, and fields are left out, only if `is_requested`. The error tells
    /// the user what to do.
    pub fn new(from: &Dtype, to: &ElementType, is_requested: bool) -> Result<Self, String> {
        if *from == to.dtype || has_the_same_bytes(from, to) {
            return Ok(Self::identity(to.bytes));
        }
        let mut steps = Vec::new();
        let is_plain =
            plan(from, &to.dtype, [0, 0], "", &mut steps).map_err(|flaw| cure(from, to, flaw))?;
        if !is_plain && !is_requested {
            return Err("Call `converted()`, or use an array of the file's type.".into());
        }
        match from.bytes() {
            Some(from_bytes @ 1..=MAX_ELEMENT_BYTES) => Ok(Self {
                from_bytes,
                to_bytes: to.bytes,
                steps: Some(steps),
                packing: None,
            }),
            _ => Err(format!(
                "Only elements of 1 to {MAX_ELEMENT_BYTES} bytes are converted."
            )),
        }
    }

    /// This conversion to `to`, of the values that the numbers mean.
    pub fn unpacking(mut self, packing: Option<Packing>, to: &ElementType) -> Self {
        if let Dtype::Number { number, .. } = to.dtype {
            self.packing = packing.map(|packing| (packing, number));
        }
        self
    }

    pub fn unpacks(&self) -> bool {
        self.packing.is_some()
    }

    pub fn is_identity(&self) -> bool {
        self.steps.is_none() && !self.unpacks()
    }

    pub fn can_fail(&self) -> bool {
        match &self.packing {
            Some((packing, wanted)) => !packing.always_fits(*wanted),
            None => self
                .steps
                .iter()
                .flatten()
                .any(|step| !step.to.1.holds_all(step.from.1)),
        }
    }

    /// `from` as elements of the new type: itself, or the contents of `buffer`.
    pub fn apply<'a>(&self, from: &'a [u8], buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Misfit> {
        if self.is_identity() {
            return Ok(from);
        }
        // No step writes the padding, so that stays zero.
        buffer.resize(from.len() / self.from_bytes * self.to_bytes, 0);
        if let Some((packing, wanted)) = &self.packing {
            packing.unpack(from, *wanted, buffer)?;
            return Ok(buffer);
        }
        for step in self.steps.iter().flatten() {
            // With constants the compiler removes the choice of kinds from the loop.
            match (step.from.1, step.to.1, step.is_swapped) {
                (F32, F64, false) => self.run(step, (F32, F64, false), from, buffer),
                (F64, F32, false) => self.run(step, (F64, F32, false), from, buffer),
                (F32, F32, true) => self.run(step, (F32, F32, true), from, buffer),
                (F64, F64, true) => self.run(step, (F64, F64, true), from, buffer),
                kinds => self.run(step, kinds, from, buffer),
            }?;
        }
        Ok(buffer)
    }

    #[inline(always)]
    fn run(
        &self,
        step: &ConversionStep,
        kinds: (StoredNumber, StoredNumber, bool),
        from: &[u8],
        to: &mut [u8],
    ) -> Result<(), Misfit> {
        let (old, new, is_swapped) = kinds;
        let elements = from
            .chunks_exact(self.from_bytes)
            .zip(to.chunks_exact_mut(self.to_bytes));
        for (element, (from, to)) in elements.enumerate() {
            for n in 0..step.count {
                let bytes = &mut [0; 16][..old.bytes()];
                bytes.copy_from_slice(&from[step.from.0 + n * old.bytes()..][..old.bytes()]);
                if is_swapped {
                    bytes
                        .chunks_exact_mut(old.word_bytes())
                        .for_each(<[u8]>::reverse);
                }
                let out = &mut to[step.to.0 + n * new.bytes()..][..new.bytes()];
                if old == new {
                    out.copy_from_slice(bytes);
                } else if new.store(old.load(bytes), out).is_none() {
                    return Err(step.misfit(element, bytes));
                }
            }
        }
        Ok(())
    }
}

impl ConversionStep {
    #[cold]
    fn misfit(&self, element: usize, bytes: &[u8]) -> Misfit {
        let place = self
            .field
            .strip_prefix('.')
            .map_or(String::new(), |field| format!(" in field `{field}`"));
        Misfit {
            element,
            words: format!(
                "{}{place} does not fit {}",
                self.from.1.load(bytes),
                self.to.1
            ),
        }
    }
}

/// Releases before 0.2 wrote each type that they could not name as opaque bytes, which read as any
/// such type of their size. In 0.1.0 that was all but the integers, `f32` and `f64`. A complex
/// number also reads as a pair of floats.
fn has_the_same_bytes(from: &Dtype, to: &ElementType) -> bool {
    match (from, &to.dtype) {
        (Dtype::Opaque(_), Dtype::Number { number, .. })
            if "iuf".contains(number.letter()) && !to.was_opaque =>
        {
            (from, *number) == (&Dtype::Opaque(2), StoredNumber::F16)
        }
        (&Dtype::Opaque(bytes), _) => bytes == to.bytes,
        (
            Dtype::Number {
                number,
                is_swapped: false,
            },
            pair,
        ) => number.as_pair().as_ref() == Some(pair),
        _ => false,
    }
}

/// Adds the steps that convert `from` to `to`, which lie at `offsets` in the old and in the new
/// element. Returns true if the steps only move and swap bytes, and drop no field. The error says
/// which field is the obstacle, if one is.
fn plan(
    from: &Dtype,
    to: &Dtype,
    offsets: [usize; 2],
    field: &str,
    steps: &mut Vec<ConversionStep>,
) -> Result<bool, String> {
    let mut add = |from, is_swapped, to, count| {
        steps.push(ConversionStep {
            field: field.into(),
            from: (offsets[0], from),
            to: (offsets[1], to),
            is_swapped,
            count,
        });
        Ok(from == to)
    };
    match (from, to) {
        (&Dtype::Number { number, is_swapped }, &Dtype::Number { number: to, .. }) => {
            add(number, is_swapped, to, 1)
        }
        (&Dtype::Text(len), Dtype::Array(inner, room))
            if len == *room && **inner == StoredNumber::U8.into() =>
        {
            add(StoredNumber::U8, false, StoredNumber::U8, len)
        }
        (Dtype::Array(from, len), Dtype::Array(to, room)) if len == room => {
            match (&**from, &**to) {
                (&Dtype::Number { number, is_swapped }, &Dtype::Number { number: to, .. }) => {
                    add(number, is_swapped, to, *len)
                }
                _ => (0..*len).try_fold(true, |is_plain, n| {
                    let [old, new] = [from, to].map(|inner| n * inner.bytes().unwrap_or(0));
                    Ok(is_plain
                        & plan(from, to, [offsets[0] + old, offsets[1] + new], field, steps)?)
                }),
            }
        }
        (Dtype::Record { fields: held, .. }, Dtype::Record { fields: wanted, .. }) => {
            let is_complete =
                held.iter().filter(|it| !it.name.starts_with('_')).count() == wanted.len();
            wanted.iter().try_fold(is_complete, |is_plain, new| {
                let name = format!("{field}.{}", new.name);
                let old = held.iter().find(|old| old.name == new.name);
                let old = old.ok_or_else(|| format!("There is no field `{}`. ", &name[1..]))?;
                let offsets = [offsets[0] + old.offset, offsets[1] + new.offset];
                Ok(is_plain & plan(&old.dtype, &new.dtype, offsets, &name, steps)?)
            })
        }
        _ if field.is_empty() => Err(String::new()),
        _ => Err(format!(
            "Field `{}` of type {from} cannot become {to}. ",
            &field[1..]
        )),
    }
}

fn cure(from: &Dtype, to: &ElementType, flaw: String) -> String {
    flaw + &match (from, &to.dtype) {
        (Dtype::Number { number, .. }, _) => format!("Use an array of {number}."),
        (Dtype::Record { .. }, Dtype::Record { .. }) => {
            "Give the struct those fields, or some of them.".into()
        }
        (Dtype::Record { .. }, _) => {
            "Use a struct with those fields, and name them with `dash::record!`.".into()
        }
        (Dtype::Opaque(_), _) => "Use the type that was written.".into(),
        (Dtype::Array(..), _) => format!("Use an array of {from}."),
        _ => "No array has that type. Turn it into numbers first, such as with NumPy's `astype` \
              or `view`."
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Field;
    use super::*;

    fn record(bytes: usize, fields: &[(&str, usize, Dtype)]) -> Dtype {
        let field = |(name, offset, dtype): &(&str, usize, Dtype)| Field {
            name: (*name).into(),
            offset: *offset,
            dtype: dtype.clone(),
        };
        Dtype::Record {
            bytes,
            fields: fields.iter().map(field).collect(),
        }
    }

    #[test]
    fn fields_are_matched_by_name() {
        let swapped = Dtype::Array(
            Dtype::Number {
                number: StoredNumber::U16,
                is_swapped: true,
            }
            .into(),
            2,
        );
        let from = record(
            6,
            &[
                ("b", 0, swapped.clone()),
                ("extra", 4, StoredNumber::U8.into()),
                ("a", 5, StoredNumber::I8.into()),
            ],
        );
        let dtype = record(
            6,
            &[
                ("a", 0, StoredNumber::U8.into()),
                ("b", 2, swapped.native()),
            ],
        );
        let to = ElementType {
            name: "Ours",
            bytes: 6,
            dtype,
            axes: Vec::new(),
            was_opaque: false,
        };
        assert!(
            Conversion::new(&from, &to, false)
                .unwrap_err()
                .contains("converted()")
        );

        let conversion = Conversion::new(&from, &to, true).unwrap();
        let mut buffer = Vec::new();
        assert_eq!(
            conversion.apply(&[1, 2, 3, 4, 5, 6], &mut buffer).unwrap(),
            [6, 0, 2, 1, 4, 3]
        );
        let misfit = conversion
            .apply(&[[0; 6], [255; 6]].concat(), &mut buffer)
            .unwrap_err();
        assert_eq!(
            (misfit.element, &*misfit.words),
            (1, "-1 in field `a` does not fit u8")
        );

        let lacking = record(1, &[("a", 0, StoredNumber::U8.into())]);
        assert!(
            Conversion::new(&lacking, &to, true)
                .unwrap_err()
                .contains("no field `b`")
        );
    }
}

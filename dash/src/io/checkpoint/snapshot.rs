//! What one checkpoint is to hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use dart::{Context, Error, ErrorKind, Result};
use dash_algorithms::GlobalRange;

use super::manifest::{self, is_valid_name};
use crate::io::elements::Elements;
use crate::io::types::Storable;
use crate::{Coordinates, NArray};

/// The named arrays and values of one checkpoint, for
/// [`Checkpoints::save`](super::Checkpoints::save).
///
/// It borrows the arrays and copies nothing. A name has up to 100 ASCII letters, digits, `_`, `-`
/// and `.`, and does not start with a dot. All units must list the same arrays in the same order,
/// and the same values.
///
/// ```
/// # dash::run_in_process(1, |ctx| {
/// let grid = dash::Matrix::<f64>::new(ctx.team(), "grid", [8, 8])?;
/// let snapshot = dash::io::Snapshot::new()
///     .array("grid", &grid)
///     .value("step", 12)
///     .value("time", 0.25);
/// # Ok(()) })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Snapshot<'a> {
    pub(in crate::io) arrays: Vec<(String, Elements<'a>)>,
    pub(in crate::io) values: Vec<(String, String)>,
}

impl<'a> Snapshot<'a> {
    /// An empty snapshot. Local.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an array. Local.
    pub fn array<T: Storable, const N: usize, I: Coordinates<N>>(
        self,
        name: impl Into<String>,
        array: &'a NArray<T, N, I>,
    ) -> Self {
        self.range(name, array)
    }

    /// Adds a view, a padded array or a list. It is saved as an array of its shape. Local.
    pub fn range(
        mut self,
        name: impl Into<String>,
        range: &'a impl GlobalRange<Item: Storable>,
    ) -> Self {
        self.arrays.push((name.into(), Elements::of(range)));
        self
    }

    /// Adds a small value, as its text. Every number but a NaN reads back bit for bit. Local.
    pub fn value(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.values.push((name.into(), value.to_string()));
        self
    }

    pub(super) fn values(&self) -> BTreeMap<String, String> {
        self.values.iter().cloned().collect()
    }

    /// Equal on units that mean the same snapshot.
    pub(super) fn fingerprint(&self) -> u64 {
        let arrays: Vec<_> = self
            .arrays
            .iter()
            .map(|(name, array)| (name, array.fingerprint()))
            .collect();
        dart::fingerprint(&(arrays, self.values()))
    }

    pub(super) fn check(&self, ctx: &Context) -> Result<()> {
        let refuse = |message: String| Err(Error::new(ErrorKind::InvalidArgument, message));
        let mut seen = BTreeSet::new();
        for name in self
            .arrays
            .iter()
            .map(|(name, _)| name)
            .chain(self.values.iter().map(|(name, _)| name))
        {
            if !is_valid_name(name) {
                return refuse(format!(
                    "{name:?} cannot name a part of a checkpoint. Use 1 to 100 ASCII letters, \
                     digits, '_', '-' and '.', with no dot in front."
                ));
            }
            if !seen.insert(name) {
                return refuse(format!(
                    "the snapshot has two parts named {name:?}. Rename one."
                ));
            }
        }
        // An upper bound: escaping at most triples a value, and no line needs 200 bytes besides.
        let bytes = 200 * (seen.len() + 1)
            + self
                .values
                .iter()
                .map(|(_, text)| 3 * text.len())
                .sum::<usize>();
        if bytes > manifest::MAX_BYTES {
            return refuse(
                "the snapshot has too many parts or too long values. Keep bulk data in arrays."
                    .into(),
            );
        }
        self.arrays
            .iter()
            .try_for_each(|(_, array)| array.check(ctx))
    }
}

impl Display for Snapshot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrays = self
            .arrays
            .iter()
            .map(|(name, array)| format!("{name} = {array}"));
        let values = self
            .values
            .iter()
            .map(|(name, text)| format!("{name} = {text:.40}"));
        write!(
            f,
            "{{{}}}",
            arrays.chain(values).collect::<Vec<_>>().join(", ")
        )
    }
}

impl fmt::Debug for Snapshot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot {self}")
    }
}

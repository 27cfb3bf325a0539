//! What one frame is to hold.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use dart::{Context, Error, ErrorKind, Result};
use dash_algorithms::GlobalRange;

use super::layout::{STEP, TIME};
use crate::io::elements::Elements;
use crate::io::hdf5::attribute::{Attribute, Attributes};
use crate::io::hdf5::dataset::StorageOptions;
use crate::io::types::{ElementType, Storable};

/// The fields and attributes of one step, for [`Series::append`](super::Series::append). Its methods are local.
///
/// It borrows the fields and copies nothing. All units must make the same frame. A field's name may hold any text but
/// `/`, `:` and control characters, with no blank at either end.
#[derive(Clone)]
#[must_use]
pub struct Frame<'a> {
    pub(in crate::io) labels: Labels,
    pub(in crate::io) fields: Vec<(String, Elements<'a>)>,
}

#[derive(Clone)]
pub(in crate::io) struct Labels {
    pub(super) step: u64,
    pub(super) time: f64,
    pub(super) of_frame: Attributes,
    pub(super) of_fields: BTreeMap<String, Attributes>,
}

impl<'a> Frame<'a> {
    /// A frame with no fields yet. The `step` names it, and viewers show the `time`.
    pub fn new(step: u64, time: f64) -> Self {
        let labels = Labels { step, time, of_frame: Attributes::default(), of_fields: BTreeMap::new() };
        Self { labels, fields: Vec::new() }
    }

    /// Adds an array, a view, a padded array or a list.
    pub fn field(mut self, name: impl Into<String>, range: &'a impl GlobalRange<Item: Storable>) -> Self {
        self.fields.push((name.into(), Elements::of(range)));
        self
    }

    /// As [`Self::field`], stored as `S` by the rules of [`Hdf5::converted`](crate::io::Hdf5::converted).
    pub fn field_as<S: Storable>(
        mut self,
        name: impl Into<String>,
        range: &'a impl GlobalRange<Item: Storable>,
    ) -> Self {
        self.fields.push((name.into(), Elements::of(range).stored_as(Some(&ElementType::of::<S>()))));
        self
    }

    /// Adds an attribute to the frame. `step` and `time` are taken.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        self.labels.of_frame.insert(name, value);
        self
    }

    /// Adds an attribute to one of the frame's fields.
    pub fn field_attribute(
        mut self,
        field: impl Into<String>,
        name: impl Into<String>,
        value: impl Into<Attribute>,
    ) -> Self {
        self.labels.of_fields.entry(field.into()).or_default().insert(name, value);
        self
    }

    /// Equal on units that mean the same frame.
    pub(super) fn fingerprint(&self) -> u64 {
        let Labels { step, time, of_frame, of_fields } = &self.labels;
        let fields = Vec::from_iter(self.fields.iter().map(|(name, elements)| (name, elements.fingerprint())));
        dart::fingerprint(&(step, time.to_bits(), of_frame, of_fields, fields))
    }

    pub(super) fn check(&self, ctx: &Context, storage: &StorageOptions) -> Result<()> {
        let Labels { step, time, of_frame, of_fields } = &self.labels;
        let refuse =
            |flaw: String| Err(Error::new(ErrorKind::InvalidArgument, format!("the frame of step {step} {flaw}.")));
        if !time.is_finite() {
            return refuse(format!("has the time {time}. Give it a finite one"));
        }
        if let Some(name) = [STEP, TIME].into_iter().find(|name| of_frame.get(name).is_some()) {
            return refuse(format!("has an attribute {name:?}, which `Frame::new` sets. Rename it"));
        }
        let count = |name: &String| self.fields.iter().filter(|(other, _)| other == name).count();
        if let Some(name) = of_fields.keys().find(|name| count(name) == 0) {
            return refuse(format!("has attributes for {name:?}, which is none of its fields. Add that field"));
        }
        for (name, elements) in &self.fields {
            if ["", "."].contains(&name.as_str()) || name.contains('/') || !super::xdmf::can_refer_to(name) {
                let cure = "Use a name without '/', ':', control characters and blanks at its ends";
                return refuse(format!("cannot have a field {name:?}. {cure}"));
            }
            if count(name) > 1 {
                return refuse(format!("has two fields named {name:?}. Rename one"));
            }
            storage.check(ctx, elements, &format!("field {name:?}"))?;
        }
        of_fields.values().chain([of_frame]).try_for_each(Attributes::check)
    }
}

impl Display for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Labels { step, time, of_frame, of_fields } = &self.labels;
        write!(f, "step {step} at time {time:?}")?;
        for (name, elements) in &self.fields {
            write!(f, ", {name} = {elements}")?;
            of_fields.get(name).map_or(Ok(()), |attributes| write!(f, " {attributes}"))?;
        }
        if of_frame.is_empty() { Ok(()) } else { write!(f, ", {of_frame}") }
    }
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({self})")
    }
}

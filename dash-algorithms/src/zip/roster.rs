//! Checking a zip's operands, and choosing whose owners do the work.

use std::fmt::{self, Debug, Display};

use dart::{Arg, Context, Error, ErrorKind, Result};
use smallvec::SmallVec;

use crate::layout::Layout;
use crate::local_box::PerAxis;
use crate::range::Descriptor;

/// What the closure does with a range. The work is done where the first of the earliest kind lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OperandRole {
    /// It writes the elements.
    Output,
    /// It reads them, so they can travel.
    Input,
    /// It needs only their indices, which any unit can work out.
    Indices,
}

/// The ranges among some operands, in order, and what else all units must pass alike.
#[derive(Debug, Default)]
pub struct Roster<'a> {
    ranges: SmallVec<[(Descriptor<'a>, OperandRole); 8]>,
    values: SmallVec<[(&'static str, u64, Shown<'a>); 4]>,
    field_counts: Vec<usize>,
    more_saved_bytes: usize,
}

#[derive(Debug)]
struct Shown<'a>(&'a (dyn Debug + Sync));

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a zip's work is done. It borrows nothing from the operands.
pub(super) struct Worksite {
    /// This unit's places along each axis that is walked.
    pub shape: PerAxis<usize>,
    /// The number of positions on all units.
    pub positions: usize,
    /// What the members of `Vec`s add to a witness.
    pub more_saved_bytes: usize,
    /// The layout whose owners do the work, if some operand has another.
    pub home: Option<Box<dyn Layout + Send>>,
}

impl<'a> Roster<'a> {
    /// Adds a range, to be checked and compared across the units. Local.
    pub fn add(&mut self, range: Descriptor<'a>, role: OperandRole) {
        self.ranges.push((range, role));
    }

    /// Adds a value that all units must pass alike. It is compared by `hash`. Local.
    pub fn compare(&mut self, name: &'static str, hash: u64, value: &'a (dyn Debug + Sync)) {
        self.values.push((name, hash, Shown(value)));
    }

    /// Notes a `Vec` of `len` operands, each of which adds `saved_bytes` to a witness.
    pub(super) fn add_fields(&mut self, len: usize, saved_bytes: usize) {
        self.field_counts.push(len);
        self.more_saved_bytes += len * saved_bytes;
    }

    /// `names` are those of the first ranges.
    pub(super) fn args(&self, names: &[&'static str]) -> SmallVec<[Arg<'_>; 8]> {
        let mut args = SmallVec::new();
        for &count in &self.field_counts {
            args.push(Arg::number("number of fields", count as u64));
        }
        for (number, (range, _)) in self.ranges.iter().enumerate() {
            args.push(range.arg(names.get(number).copied().unwrap_or("operand")));
        }
        for (name, hash, value) in &self.values {
            args.push(Arg::shown(name, *hash, value));
        }
        args
    }

    /// The outcome is the same on all units that pass the same operands.
    pub(super) fn check(&self, ctx: &Context) -> Result<Worksite> {
        let Some((home, _)) = self.ranges.iter().min_by_key(|(_, role)| *role) else {
            return Ok(Worksite {
                shape: PerAxis::from_elem(0, 1),
                positions: 0,
                more_saved_bytes: self.more_saved_bytes,
                home: None,
            });
        };
        let mut is_mixed = false;
        for (range, role) in &self.ranges {
            // Equal owners imply equal shapes, and are the usual case.
            if range.layout.owners() == home.layout.owners() {
                range.check(ctx)?;
                continue;
            }
            range.check_with(ctx, home)?;
            if range.layout.has_owners_of(home.layout) {
                continue;
            }
            if *role == OperandRole::Output {
                let message = format!(
                    "{home} and {range} are spread differently, and both are written. Allocate \
                     them with one pattern, or write them in two calls."
                );
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            is_mixed = true;
        }
        Ok(Worksite {
            shape: home.layout.walked_strides().shape,
            positions: home.layout.len(),
            more_saved_bytes: self.more_saved_bytes,
            home: is_mixed.then(|| home.layout.boxed()),
        })
    }
}

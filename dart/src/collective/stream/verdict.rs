//! What units tell each other after a header exchange has failed, and the error that all derive
//! from it.

use std::cmp::{Reverse, max_by_key};
use std::fmt::Display;

use super::pace::CallMark;
use crate::base::error::{Error, ErrorExt, error};
use crate::engine::matching::history::History;
use crate::engine::matching::mismatch::{Side, mismatch};
use crate::transport::wire::codec::record;
use crate::transport::wire::post::Setback;

/// One unit's calls since its previous header exchange. The last is the one that has failed.
struct Testimony {
    unit: usize,
    history: History,
}
record!(Testimony { unit, history });

impl Testimony {
    fn side(&self) -> Side<'_> {
        Side {
            unit: self.unit,
            history: &self.history,
        }
    }
}

/// What a group of units knows about a failed header exchange.
pub(super) struct Verdict {
    /// The error of the lowest unit that brought one.
    failure: Option<Error>,
    failed_unit: usize,
    /// Of the call itself, whatever came before it. 0 if the units make different calls.
    signature: u64,
    /// The lowest unit.
    first: Testimony,
    /// The unit whose calls depart from the first's earliest.
    other: Option<Testimony>,
    /// The longest, from the lowest unit that has it, and whether all units have had the same.
    setback: Option<Setback>,
    setback_unit: usize,
    setbacks_agree: bool,
    /// The earliest of the calls that the units are in.
    pub earliest: CallMark,
}
record!(Verdict {
    failure,
    failed_unit,
    signature,
    first,
    other,
    setback,
    setback_unit,
    setbacks_agree,
    earliest
});

impl Verdict {
    pub fn of_unit(
        unit: usize,
        (signature, mark): (u64, CallMark),
        history: History,
        failure: Option<Error>,
        setback: Option<Setback>,
    ) -> Self {
        Verdict {
            failed_unit: if failure.is_some() { unit } else { usize::MAX },
            failure,
            signature,
            first: Testimony { unit, history },
            other: None,
            earliest: mark,
            setback,
            setback_unit: unit,
            setbacks_agree: true,
        }
    }

    /// The groups may interleave.
    pub fn merge(self, other: Verdict) -> Verdict {
        let (a, b) = if self.first.unit < other.first.unit {
            (self, other)
        } else {
            (other, self)
        };

        // No unit of `b` departs from `a.first` earlier than both `b.first` and `b.other` do.
        let candidates = [a.other, Some(b.first), b.other].into_iter().flatten();
        let departures = candidates.filter_map(|candidate| {
            let divergence = a.first.history.divergence(&candidate.history)?;
            Some((divergence.position(), candidate))
        });
        let other = departures.min_by_key(|(position, candidate)| (*position, candidate.unit));

        let setbacks_agree = a.setbacks_agree
            && b.setbacks_agree
            && Setback::between(a.setback.as_ref(), b.setback.as_ref()).is_none();
        let (setback, setback_unit) = max_by_key(
            (a.setback, a.setback_unit),
            (b.setback, b.setback_unit),
            |(setback, unit)| {
                (
                    setback.as_ref().map(|setback| setback.count),
                    Reverse(*unit),
                )
            },
        );
        Verdict {
            failure: if a.failed_unit < b.failed_unit {
                a.failure
            } else {
                b.failure
            },
            failed_unit: a.failed_unit.min(b.failed_unit),
            signature: if a.signature == b.signature {
                a.signature
            } else {
                0
            },
            first: a.first,
            other: other.map(|(_, candidate)| candidate),
            setback,
            setback_unit,
            setbacks_agree,
            earliest: a.earliest.min(b.earliest),
        }
    }

    pub fn is_same_call(&self) -> bool {
        self.signature != 0
    }

    /// The same words on every unit. `place` is the stream.
    pub fn error(self, place: &dyn Display) -> Error {
        if let Some(failure) = self.failure {
            return failure;
        }
        if let Some(setback) = self.setback.filter(|_| !self.setbacks_agree) {
            let op = self.first.history.last_text().map_or("", |call| &call.op);
            return setback.cause.at(format_args!("{op} on {place}"));
        }
        let differing = self
            .other
            .and_then(|other| mismatch(place, [self.first.side(), other.side()]));
        differing.unwrap_or_else(|| error!(Mismatch, "{place}: units make different calls."))
    }
}

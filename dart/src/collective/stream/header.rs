//! What units compare at the start of a collective, and what they tell each other if it differs.

use std::cmp::{Reverse, max_by_key};
use std::fmt::{self, Display};
use std::hash::{BuildHasher, Hash};

use crate::base::error::{Error, ErrorExt, error};
use crate::base::id::AllocId;
use crate::base::wait::Origin;
use crate::transport::wire::codec::record;
use crate::transport::wire::post::Setback;

/// A hash that is the same on all units of a job, but may differ between releases. Local.
#[inline]
pub fn fingerprint(value: &impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// An argument that all units must pass alike. Only its hash travels, unless they do not.
#[derive(Clone, Copy)]
pub struct Arg<'a> {
    name: &'static str,
    hash: u64,
    value: Value<'a>,
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Hash,
    Name(&'static str),
    Shown(&'a (dyn Display + Sync)),
}

impl<'a> Arg<'a> {
    /// A number. Local.
    #[inline]
    pub fn number(name: &'static str, value: u64) -> Self {
        Arg {
            name,
            hash: value,
            value: Value::Hash,
        }
    }

    /// A type, compared by its name and size. Local.
    #[inline]
    pub fn of_type<T>() -> Self {
        let name = std::any::type_name::<T>();
        Arg {
            name: "element type",
            hash: fingerprint(&(name, size_of::<T>())),
            value: Value::Name(name),
        }
    }

    /// Anything else: compared by `hash`, such as a [`fingerprint`], and printed as `shown`. Local.
    #[inline]
    pub fn shown(name: &'static str, hash: u64, shown: &'a (dyn Display + Sync)) -> Self {
        Arg {
            name,
            hash,
            value: Value::Shown(shown),
        }
    }

    fn describe(&self) -> Described {
        Described {
            name: self.name.to_owned(),
            hash: self.hash,
            text: self.value().to_string(),
        }
    }

    fn value(&self) -> &dyn Display {
        match &self.value {
            Value::Hash => &self.hash,
            Value::Name(name) => name,
            Value::Shown(shown) => shown,
        }
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.value())
    }
}

/// Set in the signatures of a phase's entry and of exits alone: memory safety rests on them, so no
/// [`Arg`] may imitate one.
pub(crate) const OF_PHASE: u64 = 1 << 63;

/// Never 0, and far below [`OF_PHASE`].
#[inline]
pub(crate) fn signature(op: &str, args: &[Arg<'_>]) -> u64 {
    (args
        .iter()
        .fold(fingerprint(&op), |sum, arg| fingerprint(&(sum, arg.hash)))
        >> 2)
        .max(1)
}

/// The signature of a call on a context that may have a tag.
#[inline]
pub(crate) fn with_work_tag(signature: u64, tag: Option<&AllocId>) -> u64 {
    tag.map_or(signature, |tag| {
        signature & OF_PHASE | (fingerprint(&(signature, tag)) >> 2).max(1)
    })
}

#[derive(Clone)]
pub(crate) struct Described {
    name: String,
    hash: u64,
    text: String,
}
record!(Described { name, hash, text });

pub(crate) fn describe(args: &[Arg<'_>]) -> Vec<Described> {
    args.iter().map(Arg::describe).collect()
}

/// A call's arguments, as borrowed by a blocking call or kept by an asynchronous one.
#[derive(Clone, Copy)]
pub(crate) enum Args<'a> {
    Borrowed(&'a [Arg<'a>]),
    Kept(&'a [Described]),
}

/// One unit's call, in words.
pub(super) struct Account {
    unit: usize,
    signature: u64,
    op: String,
    at: String,
    args: Vec<Described>,
    work_tag: Option<AllocId>,
}
record!(Account {
    unit,
    signature,
    op,
    at,
    args,
    work_tag
});

impl Account {
    fn with_tag(&self) -> String {
        let tag = self
            .work_tag
            .as_ref()
            .map_or("no tag".to_owned(), |tag| format!("the tag {tag}"));
        format!(
            "unit {} called {} with {tag} (at {})",
            self.unit, self.op, self.at
        )
    }
}

/// What a group of units knows about a failed header exchange.
pub(super) struct Verdict {
    /// The error of the lowest unit that brought one.
    failure: Option<Error>,
    failed_unit: usize,
    first: Account,
    /// The lowest unit whose call differs from the first's.
    other: Option<Account>,
    /// The longest, from the lowest unit that has it, and whether all units have had the same.
    setback: Option<Setback>,
    setback_unit: usize,
    setbacks_agree: bool,
}
record!(Verdict {
    failure,
    failed_unit,
    first,
    other,
    setback,
    setback_unit,
    setbacks_agree
});

impl Verdict {
    pub fn new(
        unit: usize,
        origin: Origin,
        signature: u64,
        args: Args<'_>,
        work_tag: Option<&AllocId>,
        failure: Option<Error>,
    ) -> Self {
        let args = match args {
            Args::Borrowed(args) => describe(args),
            Args::Kept(args) => args.to_vec(),
        };
        let (op, at) = (origin.op.to_owned(), origin.at.to_string());
        let first = Account {
            unit,
            signature,
            op,
            at,
            args,
            work_tag: work_tag.cloned(),
        };
        let failed_unit = if failure.is_some() { unit } else { usize::MAX };
        Verdict {
            failure,
            failed_unit,
            first,
            other: None,
            setback: None,
            setback_unit: unit,
            setbacks_agree: true,
        }
    }

    /// For the verdict of one unit.
    pub fn after(self, setback: Option<Setback>) -> Self {
        Verdict { setback, ..self }
    }

    /// The groups may interleave.
    pub fn merge(self, other: Verdict) -> Verdict {
        let (a, b) = if self.first.unit < other.first.unit {
            (self, other)
        } else {
            (other, self)
        };
        let candidate = if b.first.signature != a.first.signature {
            Some(b.first)
        } else {
            b.other
        };
        let other = a
            .other
            .into_iter()
            .chain(candidate)
            .min_by_key(|account| account.unit);
        let failure = if a.failed_unit < b.failed_unit {
            a.failure
        } else {
            b.failure
        };
        let setbacks_agree = Setback::between(a.setback.as_ref(), b.setback.as_ref()).is_none();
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
            failure,
            failed_unit: a.failed_unit.min(b.failed_unit),
            first: a.first,
            other,
            setback,
            setback_unit,
            setbacks_agree: a.setbacks_agree && b.setbacks_agree && setbacks_agree,
        }
    }

    pub fn is_same_call(&self) -> bool {
        self.other.is_none()
    }

    /// The same words on every unit.
    pub fn error(self, place: &dyn Display) -> Error {
        if let Some(failure) = self.failure {
            return failure;
        }
        if let Some(setback) = self.setback.filter(|_| !self.setbacks_agree) {
            return setback
                .cause
                .at(format_args!("{} on {place}", self.first.op));
        }
        let (a, b) = (&self.first, self.other.as_ref().unwrap_or(&self.first));
        if a.work_tag != b.work_tag {
            return error!(
                Mismatch,
                "{place}: units disagree on the tag: {}, {}. A context must do the same work on \
                 every unit: use `par_map`, or name the context after the work.",
                a.with_tag(),
                b.with_tag()
            );
        }
        let differing = a
            .args
            .iter()
            .zip(&b.args)
            .find(|(x, y)| x.hash != y.hash && x.name == y.name);
        match differing.filter(|_| a.op == b.op) {
            Some((x, y)) => error!(
                Mismatch,
                "{} on {place}: units disagree on the {}: unit {} passed {} (at {}), unit {} \
                 passed {} (at {}). Every unit must pass the same arguments under one ID.",
                a.op,
                x.name,
                a.unit,
                x.text,
                a.at,
                b.unit,
                y.text,
                b.at
            ),
            None => error!(
                Mismatch,
                "{place}: units make different calls: unit {} called {} (at {}), unit {} called \
                 {} (at {}). Every unit must make the same calls, in the same order, under one ID.",
                a.unit,
                a.op,
                a.at,
                b.unit,
                b.op,
                b.at
            ),
        }
    }
}

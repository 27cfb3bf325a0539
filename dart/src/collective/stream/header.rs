//! What units compare at the start of a collective: its name and arguments, as one signature.

use std::fmt::{self, Display};
use std::hash::{BuildHasher, Hash};

use crate::base::id::AllocId;
use crate::base::wait::Origin;
use crate::engine::matching::call_text::{ArgText, CallText};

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
    value: ArgValue<'a>,
}

#[derive(Clone, Copy)]
enum ArgValue<'a> {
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
            value: ArgValue::Hash,
        }
    }

    /// A type, compared by its name and size. Local.
    #[inline]
    pub fn of_type<T>() -> Self {
        let name = std::any::type_name::<T>();
        Arg {
            name: "element type",
            hash: fingerprint(&(name, size_of::<T>())),
            value: ArgValue::Name(name),
        }
    }

    /// Anything else: compared by `hash`, such as a [`fingerprint`], and printed as `shown`. Local.
    #[inline]
    pub fn shown(name: &'static str, hash: u64, shown: &'a (dyn Display + Sync)) -> Self {
        Arg {
            name,
            hash,
            value: ArgValue::Shown(shown),
        }
    }

    fn describe(&self) -> ArgText {
        ArgText {
            name: self.name.to_owned(),
            hash: self.hash,
            value: self.value().to_string(),
        }
    }

    fn value(&self) -> &dyn Display {
        match &self.value {
            ArgValue::Hash => &self.hash,
            ArgValue::Name(name) => name,
            ArgValue::Shown(shown) => shown,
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

/// A signature that also stands for `more`. It is a phase's only if `signature` is.
#[inline]
pub(crate) fn extend(signature: u64, more: impl Hash) -> u64 {
    let hash = fingerprint(&(signature, more)) >> 2;
    signature & OF_PHASE | hash.max(1)
}

pub(crate) fn describe(args: &[Arg<'_>]) -> Vec<ArgText> {
    args.iter().map(Arg::describe).collect()
}

/// A call's arguments, as borrowed by a blocking call or kept by an asynchronous one.
#[derive(Clone, Copy)]
pub(crate) enum Args<'a> {
    Borrowed(&'a [Arg<'a>]),
    Kept(&'a [ArgText]),
}

#[derive(Clone, Copy)]
pub(crate) struct Header<'a> {
    pub signature: u64,
    pub args: Args<'a>,
    /// From [`Context::tagged`](crate::Context::tagged). The signature includes it.
    pub work_tag: Option<&'a AllocId>,
    /// `None` for a collective's first exchange; a further one travels as data with this tag.
    pub tag: Option<u8>,
}

impl Header<'_> {
    #[cold]
    pub fn in_words(&self, origin: Origin) -> CallText {
        CallText {
            op: origin.op.to_owned(),
            at: origin.at.to_string(),
            args: match self.args {
                Args::Borrowed(args) => describe(args),
                Args::Kept(args) => args.to_vec(),
            },
            work_tag: self.work_tag.cloned(),
        }
    }
}

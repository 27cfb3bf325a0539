//! The one error type.

use std::hash::{BuildHasher, RandomState};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

/// The result of a DASH call. `Result::Ok(x)` also tells the compiler a closure's error type.
pub type Result<T> = std::result::Result<T, Error>;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What went wrong, for programs that react to it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind { $($(#[$doc])* $name,)* }

        impl ErrorKind {
            pub(crate) const ALL: &[ErrorKind] = &[$(ErrorKind::$name),*];
        }
    };
}

kinds! {
    /// The ID is still in use on some unit.
    DuplicateId,
    /// Units called different operations, or passed different arguments, under one ID.
    Mismatch,
    /// An argument makes no sense, such as a block size of 0.
    InvalidArgument,
    /// An index, a range or a unit number is too large.
    OutOfBounds,
    /// A request exceeds the node's or the cgroup's memory.
    OutOfMemory,
    /// All 65,536 segment IDs are live, or the system refuses another thread.
    Exhausted,
    /// A context was used with another team's data.
    WrongTeam,
    /// The call came from a thread that may not make it.
    WrongThread,
    /// A global pointer's memory has been freed.
    StalePointer,
    /// A team cannot be destroyed while it has contexts or allocations.
    StillAlive,
    /// A unit panicked or returned an error.
    PeerFailed,
    /// A unit left `run`, or dropped a context, before making the call.
    PeerLeft,
    /// A unit's process is gone. The survivors can `shrink` the team.
    PeerDied,
    /// The job is deadlocked, or a wait outlasted `DASH_TIMEOUT`.
    Timeout,
    /// The context of an asynchronous call was dropped, a service has stopped, or `discard_sends`
    /// has ended a receive.
    Cancelled,
    /// `run` has ended on this unit.
    ShutDown,
    /// MPI or the runtime itself failed.
    Transport,
    /// A setting has a bad value.
    Setting,
    /// The operating system refused a file operation.
    Io,
    /// A file is damaged or holds something else.
    Format,
    /// The program's own error.
    Other,
    /// A sum or a product of integers does not fit their type.
    Overflow,
    /// A solver's iterations have run out.
    NoConvergence,
    /// A solver cannot go on, as its operator is singular or not positive definite.
    Breakdown,
    /// A NaN or an infinity has turned up in a solver.
    NotFinite,
}

/// What happened, where, and what to do about it. `Debug` prints the message, so it reads well when
/// `main` returns it.
///
/// ```
/// let error = dart::run_in_process(2, |ctx| ctx.broadcast(7, 1u8)).unwrap_err();
/// assert_eq!(error.kind(), dart::ErrorKind::OutOfBounds);
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    unit: Option<usize>,
    message: String,
    lineage: Lineage,
    source: Option<ErrorSource>,
    /// The unit that prints the job's failure, if this error only repeats it. Set as `run` returns.
    told_by: Option<usize>,
}

#[derive(Clone)]
pub(crate) enum ErrorSource {
    // `AssertUnwindSafe` holds because the error is never mutated, so a panic cannot leave it
    // inconsistent.
    Io(Arc<AssertUnwindSafe<io::Error>>),
    /// Another unit's failure.
    Cause(Error),
}

/// Which failure an error stems from. It survives every rewording, and the trip to another unit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lineage {
    /// Identifies the original error, and is inherited by all that derive from it.
    pub root: u64,
    /// The unit that announced this failure was only passing on an error that another unit had
    /// caused.
    pub is_echo: bool,
    /// A logical clock: greater than that of each failure that the unit had heard of when it
    /// failed.
    pub depth: u32,
}

impl Error {
    /// An error of the given kind. Local.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let lineage = Lineage {
            root: RandomState::new().hash_one(()),
            is_echo: false,
            depth: 0,
        };
        Self::from_parts(kind, None, message.into(), lineage, None)
    }

    /// Wraps the program's own error, as [`ErrorKind::Other`]. Local.
    pub fn other(error: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, error.to_string())
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The unit of the world team that caused the error, if one did.
    pub fn unit(&self) -> Option<usize> {
        self.0.unit
    }

    /// The kind of the operating system's error behind this one, on whichever unit that struck.
    /// Local. [`source`](std::error::Error::source) leads to the error itself.
    ///
    /// ```
    /// let error = dart::Error::from(std::fs::File::open("no such file").unwrap_err());
    /// assert_eq!(error.io_kind(), Some(std::io::ErrorKind::NotFound));
    /// ```
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self.0.source.as_ref()? {
            ErrorSource::Io(error) => Some(error.kind()),
            ErrorSource::Cause(cause) => cause.io_kind(),
        }
    }

    /// An error about `unit`, such as its panic. Several places may build the same one, so its
    /// lineage root is a hash of the unit and the message, not a random number.
    #[cold]
    pub(crate) fn with_unit(
        kind: ErrorKind,
        unit: Option<usize>,
        message: impl Into<String>,
    ) -> Self {
        let message = message.into();
        let root = foldhash::quality::FixedState::default().hash_one((unit, &message));
        Self::from_parts(
            kind,
            unit,
            message,
            Lineage {
                root,
                is_echo: false,
                depth: 0,
            },
            None,
        )
    }

    pub(crate) fn from_parts(
        kind: ErrorKind,
        unit: Option<usize>,
        message: String,
        lineage: Lineage,
        source: Option<ErrorSource>,
    ) -> Self {
        Error(Arc::new(Details {
            kind,
            unit,
            message,
            lineage,
            source,
            told_by: None,
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn lineage(&self) -> Lineage {
        self.0.lineage
    }

    pub(crate) fn direct_source(&self) -> Option<&ErrorSource> {
        self.0.source.as_ref()
    }

    pub(crate) fn with_lineage(self, lineage: Lineage) -> Self {
        self.with(|details| details.lineage = lineage)
    }

    /// The same error, as one that `unit` caused.
    pub(crate) fn on_unit(self, unit: usize) -> Self {
        self.with(|details| details.unit = Some(unit))
    }

    /// An error that has this one as its source and root.
    pub(crate) fn caused(&self, kind: ErrorKind, unit: Option<usize>, message: String) -> Self {
        Self::from_parts(
            kind,
            unit,
            message,
            self.lineage(),
            Some(ErrorSource::Cause(self.clone())),
        )
    }

    /// Whether some unit is known to have brought it about, unlike one that the program has made.
    pub(crate) fn stems_from_a_unit(&self) -> bool {
        self.unit().is_some() || matches!(self.direct_source(), Some(ErrorSource::Cause(_)))
    }

    /// The error with which the chain of causes began.
    fn innermost(&self) -> &Error {
        if let Some(ErrorSource::Cause(cause)) = self.direct_source() {
            cause.innermost()
        } else {
            self
        }
    }

    /// Whether this unit's failure says nothing beyond the `first` one, that of `unit`. All units
    /// often find one mistake.
    #[cfg_attr(not(has_mpi), expect(dead_code))]
    pub(crate) fn repeats(&self, first: &Error, unit: usize) -> bool {
        let ours = self.innermost();
        let theirs = first.innermost().message();
        // An error of the program's own type has no lineage, so a report of one is matched by its
        // text.
        self.lineage().root == first.lineage().root
            || ours.message() == theirs
            || ours.unit() == Some(unit) && ours.message().ends_with(theirs)
    }

    /// The same error, with a `Debug` form that only points to `unit`. So a job whose `main`
    /// returns it prints the cause once.
    #[cfg_attr(not(has_mpi), expect(dead_code))]
    pub(crate) fn told_by(self, unit: usize) -> Self {
        self.with(|details| details.told_by = Some(unit))
    }
}

/// Builds an [`Error`] from another.
pub trait ErrorExt {
    /// An error with `failure`, one of the program's, after its `message`. If that is an error of
    /// ours, it becomes the source.
    fn reporting<E: fmt::Debug>(kind: ErrorKind, message: &str, failure: &E) -> Self;

    /// An [`ErrorKind::Io`] with `cause` as its source.
    fn from_io(cause: io::Error, message: impl Into<String>) -> Self;

    /// The same error, with the place where it struck in front.
    fn at(&self, place: impl fmt::Display) -> Self;
}

impl ErrorExt for Error {
    #[cold]
    fn reporting<E: fmt::Debug>(kind: ErrorKind, message: &str, failure: &E) -> Self {
        let text = format!("{message}: {failure:?}");
        match super::downcast::error_in(failure) {
            Some(inner) => inner.caused(kind, None, text),
            None => Self::new(kind, text),
        }
    }

    #[cold]
    fn from_io(cause: io::Error, message: impl Into<String>) -> Self {
        let source = ErrorSource::Io(Arc::new(AssertUnwindSafe(cause)));
        Self::new(ErrorKind::Io, message).with(|details| details.source = Some(source))
    }

    #[cold]
    fn at(&self, place: impl fmt::Display) -> Self {
        self.clone()
            .with(|details| details.message = format!("{place}: {}", details.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.told_by {
            Some(unit) => write!(
                f,
                "stopped because unit {unit} failed; that unit prints the cause"
            ),
            None => fmt::Display::fmt(self, f),
        }
    }
}

/// The source is the operating system's error, or the failure of the unit that a call depended on.
/// The message is complete without it.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(match self.0.source.as_ref()? {
            ErrorSource::Io(error) => &error.0,
            ErrorSource::Cause(cause) => cause,
        })
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let message = error.to_string();
        Self::from_io(error, message)
    }
}

/// `error!(Kind, "format", ..)`.
macro_rules! error {
    ($kind:ident, $($text:tt)*) => {
        $crate::base::error::Error::new($crate::base::error::ErrorKind::$kind, format!($($text)*))
    };
}
pub(crate) use error;

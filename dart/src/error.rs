//! The one error type.

use std::fmt;
use std::sync::{Arc, OnceLock};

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
    /// All 65,536 segment IDs are live.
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
    /// A wait outlasted `DASH_TIMEOUT`.
    Timeout,
    /// The context of an asynchronous call was dropped.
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
}

/// What happened, where, and what to do about it. `Debug` prints the message, so it reads well when `main` returns it.
///
/// ```
/// let error = dart::run_in_process(2, |ctx| ctx.broadcast(7, 1u8)).unwrap_err();
/// assert_eq!(error.kind(), dart::ErrorKind::OutOfBounds);
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    unit: Option<usize>,
    message: String,
}

/// The job's first failure, on the units that did not cause it.
static TOLD_ELSEWHERE: OnceLock<Error> = OnceLock::new();

impl Error {
    /// An error of the given kind. Local.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::with_unit(kind, None, message)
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

    #[cold]
    pub(crate) fn with_unit(kind: ErrorKind, unit: Option<usize>, message: impl Into<String>) -> Self {
        Error(Arc::new(Details { kind, unit, message: message.into() }))
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// The same error, with the place where it struck in front.
    #[cold]
    pub(crate) fn at(&self, place: impl fmt::Display) -> Self {
        Self::with_unit(self.kind(), self.unit(), format!("{place}: {self}"))
    }

    /// Shortens the `Debug` form of errors that repeat this one, so that a job prints its first cause once.
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    pub(crate) fn mark_as_told_elsewhere(&self) {
        let _ = TOLD_ELSEWHERE.set(self.clone());
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match TOLD_ELSEWHERE.get().filter(|cause| self.message().contains(cause.message())).and_then(Error::unit) {
            Some(unit) => write!(f, "stopped because unit {unit} failed; that unit prints the cause"),
            None => f.write_str(self.message()),
        }
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}

/// `error!(Kind, "format", ..)`.
macro_rules! error {
    ($kind:ident, $($text:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($text)*))
    };
}
pub(crate) use error;

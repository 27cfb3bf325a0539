//! The entry through which every collective goes.

use std::fmt;
use std::panic::Location;

use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::profile::Stopwatch;
use crate::sync::Relaxed;

/// Makes all that runs until it is dropped one call of the program's:
///
/// - errors, mismatches and the profile give that call's name and line, whatever steps it takes;
/// - the profile includes its local work;
/// - a panic fails the context on all units, which would otherwise wait for the remaining steps.
#[must_use]
pub struct Entered<'a> {
    ctx: &'a Context,
    /// The call that was under way before, if this is one of its steps.
    outer: Option<Origin>,
    /// A `Drop` of the program's may make a call while the thread unwinds.
    was_panicking: bool,
    timed: Stopwatch<'a>,
}

impl<'a> Entered<'a> {
    #[inline(always)]
    pub(crate) fn new(ctx: &'a Context, origin: Origin) -> Self {
        let outer = ctx.outer.get();
        if outer.is_none() {
            ctx.outer.set(Some(origin));
            ctx.stream.pace.note_call();
        }
        ctx.has_told_of_panic.set(false);
        Entered {
            ctx,
            outer,
            was_panicking: std::thread::panicking(),
            timed: ctx.team().engine().stopwatch(origin),
        }
    }

    /// Runs the program's code inside this call. The calls that it makes count as its own.
    #[inline]
    pub fn lend<R>(&self, code: impl FnOnce() -> R) -> R {
        let inner = self.ctx.outer.take();
        let value = self.timed.lend(code);
        self.ctx.outer.set(inner);
        value
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.ctx.outer.set(self.outer);
        if !self.was_panicking && std::thread::panicking() && !self.ctx.has_told_of_panic.get() {
            let stream = &self.ctx.stream;
            stream.fail_by_panic(stream.calls.load(Relaxed));
        }
    }
}

impl fmt::Debug for Entered<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entered").field(self.ctx).finish()
    }
}

/// Begins a collective.
pub trait EnterExt {
    /// The first line of every collective, which must be `#[track_caller]`. Local.
    fn enter(&self, op: &'static str) -> Entered<'_>;

    /// As `enter`, for work that the program started `at` a line that is not on this thread's
    /// stack. Local.
    fn enter_at(&self, op: &'static str, at: &'static Location<'static>) -> Entered<'_>;
}

impl EnterExt for Context {
    #[inline(always)]
    #[track_caller]
    fn enter(&self, op: &'static str) -> Entered<'_> {
        Entered::new(self, Origin::here(op))
    }

    fn enter_at(&self, op: &'static str, at: &'static Location<'static>) -> Entered<'_> {
        Entered::new(self, Origin { op, at })
    }
}

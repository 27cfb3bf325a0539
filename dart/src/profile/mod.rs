//! Where a unit's time goes, by call site.
//!
//! Each call of the program's starts a [`Stopwatch`]. Calls that the library makes inside it are
//! part of it, and start none. Every thread adds its readings to a log of its own, and at the end
//! of `run` one unit collects them all.

pub(crate) mod delays;
mod log;
pub(crate) mod report;
pub(crate) mod table;
mod ticks;
pub(crate) mod timeline;

use std::fmt;
use std::sync::Arc;

use self::log::Logs;
use self::ticks::Ticks;
use crate::base::counters::bytes_of_this_thread;
use crate::base::wait::{CURRENT_CALL, Origin};
use crate::sync::scheduler::Scheduler;

thread_local! {
    /// The nanoseconds for which this thread has been blocked under a profile.
    static WAITING: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

pub(crate) struct Profile {
    ticks: Ticks,
    logs: Logs,
}

impl Profile {
    pub fn new(has_timeline: bool, scheduler: Option<Arc<dyn Scheduler>>) -> Self {
        Profile {
            ticks: Ticks::start(scheduler),
            logs: Logs::new(has_timeline),
        }
    }

    /// Nanoseconds since the unit started.
    #[inline]
    pub fn now(&self) -> u64 {
        self.ticks.nanos()
    }

    /// Whether times are those of a modelled network.
    pub fn is_modelled(&self) -> bool {
        self.ticks.is_virtual()
    }

    /// Adds to the time for which this thread has been blocked.
    pub fn note_blocked(&self, nanos: u64) {
        WAITING.set(WAITING.get() + nanos);
    }

    /// A wait for `unit` of the world has ended. It belongs to this thread's call, or else to
    /// `origin`.
    pub fn note_wait_for(&self, unit: usize, nanos: u64, origin: Origin) {
        self.logs.with_own(|log| {
            *log.site(CURRENT_CALL.get().unwrap_or(origin))
                .1
                .waited_for
                .entry(unit)
                .or_default() += nanos
        });
    }
}

/// Times one call or region, until it is dropped. Without a profile it does nothing.
#[must_use]
pub struct Stopwatch<'a>(Option<RunningCall<'a>>);

struct RunningCall<'a> {
    profile: &'a Profile,
    origin: Origin,
    is_call: bool,
    /// The ticks and this thread's counts at the start.
    start: u64,
    bytes: u64,
    waiting: u64,
}

impl<'a> Stopwatch<'a> {
    /// For a call. It does nothing inside another.
    #[inline(always)]
    pub(crate) fn of_call(profile: Option<&'a Profile>, origin: Origin) -> Self {
        Stopwatch(
            profile
                .filter(|_| CURRENT_CALL.get().is_none())
                .map(|profile| RunningCall::new(profile, origin, true)),
        )
    }

    /// For a stretch of the program, whose calls are also listed by themselves.
    #[inline]
    pub(crate) fn of_region(profile: Option<&'a Profile>, origin: Origin) -> Self {
        Stopwatch(profile.map(|profile| RunningCall::new(profile, origin, false)))
    }

    /// Runs the program's code inside this call. The calls that it makes are listed by themselves.
    #[inline]
    pub fn lend<R>(&self, code: impl FnOnce() -> R) -> R {
        struct Restore(Option<Origin>);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.iter().for_each(|&call| CURRENT_CALL.set(Some(call)));
            }
        }
        let _restore = Restore(self.0.as_ref().and_then(|_| CURRENT_CALL.take()));
        code()
    }
}

impl<'a> RunningCall<'a> {
    #[inline(never)]
    fn new(profile: &'a Profile, origin: Origin, is_call: bool) -> Self {
        if is_call {
            CURRENT_CALL.set(Some(origin));
        }
        RunningCall {
            profile,
            origin,
            is_call,
            bytes: bytes_of_this_thread(),
            waiting: WAITING.get(),
            start: profile.ticks.now(),
        }
    }

    #[inline(never)]
    fn stop(&self) {
        let ticks = self.profile.ticks.now().saturating_sub(self.start);
        if self.is_call {
            CURRENT_CALL.set(None);
        }
        let bytes = bytes_of_this_thread() - self.bytes;
        let waiting = WAITING.get() - self.waiting;
        self.profile
            .logs
            .with_own(|log| log.add(self.origin, self.start, [1, bytes, ticks, waiting]));
    }
}

impl Drop for Stopwatch<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(running) = &self.0 {
            running.stop();
        }
    }
}

impl fmt::Debug for Stopwatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stopwatch")
            .field(&self.0.as_ref().map(|running| running.origin))
            .finish()
    }
}

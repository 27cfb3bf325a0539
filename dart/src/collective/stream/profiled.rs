//! Marking stretches of a program for the profile.

use super::team::Team;
use crate::base::wait::Origin;
use crate::profile::Stopwatch;

impl Team {
    /// Runs `work`, which the profile of `DASH_PROFILE` then lists under `name`, with the bytes and
    /// the waiting of the calls that this thread makes inside it. Local; any thread. Regions may
    /// nest, and cost next to nothing without a profile.
    ///
    /// ```
    /// dart::run_in_process(2, |ctx| ctx.team().region("set-up", || ctx.barrier())).unwrap();
    /// ```
    #[inline]
    #[track_caller]
    pub fn region<R>(&self, name: &'static str, work: impl FnOnce() -> R) -> R {
        let _timed = Stopwatch::of_region(self.engine().profile(), Origin::here(name));
        work()
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn stopwatch(&self, op: &'static str) -> Stopwatch<'_> {
        self.engine().stopwatch(Origin::here(op))
    }
}

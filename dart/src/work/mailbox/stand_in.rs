//! A thread that handles arrivals while the body does not.
//!
//! A body that sends handles arrivals on the way. One that waits for something else, such as a pool
//! whose threads are all blocked in another unit's sends, would leave them, and their senders would
//! wait for credit for ever.
//!
//! A thread for every phase would cost more than a short phase does, and would fight a busy body
//! for its core. So the stand-in starts only when the body has filled no batch for a whole tick of
//! the engine, and leaves when the body is busy again.

use std::sync::atomic::{AtomicBool, AtomicU64};

use super::alarm::with_alarm;
use super::state::{Handle, MailboxState};
use crate::base::wait::{Reliance, Wait};
use crate::base::within::Within;
use crate::engine::Manner;
use crate::engine::watch::Watch;
use crate::sync::{Acquire, Relaxed, Release};
use crate::thread;
use crate::work::new_thread;

/// How many batches the body must fill before the first stand-in leaves. Each later one stays four
/// times as long, so a body that sends and waits by turns loses only a few ticks.
const FIRST_STAY: u64 = 64;

struct StandIn<'a> {
    state: &'a MailboxState<'a>,
    handle: Handle<'a>,
    /// The body's count of full batches at the last tick.
    seen: AtomicU64,
    next_stay: AtomicU64,
    is_on_duty: AtomicBool,
    body_has_returned: AtomicBool,
}

impl MailboxState<'_> {
    /// Runs `body`, and sees to it that arrivals are handled whatever it does.
    pub(super) fn with_stand_in<R>(&self, handle: Handle<'_>, body: impl FnOnce() -> R) -> R {
        let engine = self.stream.engine();
        if !engine.can_start_threads() {
            return body();
        }
        let stand_in = &StandIn {
            state: self,
            handle,
            seen: u64::MAX.into(),
            next_stay: FIRST_STAY.into(),
            is_on_duty: false.into(),
            body_has_returned: false.into(),
        };
        let within = Within::current();
        thread::scope(|scope| {
            let serve = move || {
                let _entered = within.enter();
                stand_in.serve();
            };
            // If the system refuses the thread, the next tick tries again.
            let ring = || {
                if stand_in.is_needed()
                    && scope.try_spawn(new_thread("dash-mailbox"), serve).is_err()
                {
                    stand_in.is_on_duty.store(false, Release);
                }
            };
            let _dismissal = Dismissal(stand_in);
            with_alarm(engine, &stand_in.idle_wait(), &ring, body)
        })
    }
}

impl StandIn<'_> {
    fn idle_wait(&self) -> Wait<'_> {
        Wait {
            reliance: Reliance::Idle,
            ..self.state.stream.wait(self.state.turn)
        }
    }

    /// For each tick. If it returns true, the caller must start [`serve`](Self::serve).
    fn is_needed(&self) -> bool {
        let filled = self.state.full_batches.load(Relaxed);
        self.seen.swap(filled, Relaxed) == filled && !self.is_on_duty.swap(true, Acquire)
    }

    fn serve(&self) {
        let Self { state, handle, .. } = *self;
        let stay = self.next_stay.load(Relaxed);
        self.next_stay.store(stay.saturating_mul(4), Relaxed);
        let start = state.full_batches.load(Relaxed);
        let is_relieved = || {
            self.body_has_returned.load(Acquire) || state.full_batches.load(Relaxed) - start >= stay
        };
        let work = || {
            state.handle_arrivals(handle, usize::MAX);
            // Someone may wait for the handlers' answers. The body's own batches are its to send,
            // as it waits for credit.
            while !is_relieved() && state.post_returned(1) {
                state.handle_arrivals(handle, usize::MAX);
            }
            is_relieved().then_some(Ok(()))
        };
        let engine = state.stream.engine();
        let mut watch = Watch::new(engine, self.idle_wait(), state.key(), None);
        let obstacle = |now| state.stream.data_obstacle(state.turn, now);
        // After an error the phase cannot go on, as the body will find out, so no other stand-in
        // follows.
        if engine
            .wait_for(Manner::Patient, |waker| watch.poll(waker, work, obstacle))
            .is_ok()
        {
            self.is_on_duty.store(false, Release);
        }
    }
}

/// Ends the stand-in's wait when dropped, so that the scope can join it.
struct Dismissal<'a>(&'a StandIn<'a>);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.body_has_returned.store(true, Release);
        if self.0.is_on_duty.load(Relaxed) {
            self.0.state.wake();
        }
    }
}

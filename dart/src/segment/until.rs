//! Waiting for a word to change.

use std::task::Poll;
use std::time::Duration;

use super::map::Piece;
use super::share::ShareAccess;
use crate::base::error::{ErrorExt, Result};
use crate::base::wait::{Origin, Reliance, Standing, Wait};
use crate::base::within::Within;
use crate::engine::Manner;
use crate::engine::failure::state::WaitStatus;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::memory::word::{Action, Atomic};
use crate::sync::clock::Moment;
use crate::sys::census;

impl<T: Atomic> ShareAccess<'_, T> {
    /// Waits until the element satisfies `test`, and returns that value. It fails if a unit of the
    /// team does.
    #[track_caller]
    pub fn wait_until(
        &self,
        unit: usize,
        offset: usize,
        mut test: impl FnMut(T) -> bool,
    ) -> Result<T> {
        let segment_map = &self.0.segment_map;
        let engine = segment_map.team.engine();
        let wait = segment_map.wait(Origin::here("wait_until"), Reliance::Team);
        let _timed = engine.stopwatch(wait.origin);
        let owner = if self.0.tracker.phase == 0 {
            segment_map.key.scope
        } else {
            self.0.tracker.phase
        };
        let wait = Wait {
            standing: Standing::Inside(Within::current().failure_scope),
            owner,
            ..wait
        };
        let is_far = segment_map
            .resolve(
                Piece {
                    unit,
                    offset,
                    len: 1,
                },
                size_of::<T>(),
            )?
            .is_none();
        engine.check_thread()?;
        let mut watch = Watch::new(engine, wait, WakeKey::NONE, None);
        let mut pace = AskingRate::new(engine.clock().now());
        let mut seen = None;
        engine.wait_for(Manner::Polling, |waker| {
            // Under a scheduler, reload only after some write. A wait that cannot end then shows as
            // a deadlock.
            let writes = engine
                .scheduler()
                .map(|scheduler| scheduler.writes().watch(waker));
            if let Some((_, value)) = seen.filter(|(then, _)| writes == Some(*then)) {
                if test(value) {
                    return Poll::Ready(Ok(value));
                }
            } else if !is_far || writes.is_some() || pace.is_due(engine.clock().now()) {
                engine.step(wait.origin, Some(&segment_map.key.id))?;
                let load = || self.act_after_step(unit, offset, Action::Load);
                let value = if is_far {
                    engine.as_routine_request(load)
                } else {
                    load()
                }?;
                if test(value) {
                    return Poll::Ready(Ok(value));
                }
                pace.pause(engine.clock().now());
                seen = writes.zip(Some(value));
            }
            watch
                .poll(waker, || None, |_| WaitStatus::Clear)
                .map_err(|error| error.at(wait))
        })
    }
}

/// When to ask a far owner again. Asking without pause would keep both units awake.
struct AskingRate {
    start: Moment,
    next: Moment,
    roll_call: u64,
}

impl AskingRate {
    const LONGEST_PAUSE: Duration = Duration::from_millis(20);

    fn new(now: Moment) -> Self {
        AskingRate {
            start: now,
            next: now,
            roll_call: census::roll_call(),
        }
    }

    /// A roll call ends the pause, as the search for deadlocks takes the next poll for a fresh
    /// look.
    fn is_due(&mut self, now: Moment) -> bool {
        let roll_call = census::roll_call();
        std::mem::replace(&mut self.roll_call, roll_call) != roll_call || now >= self.next
    }

    fn pause(&mut self, now: Moment) {
        self.next = now + ((now - self.start) / 8).min(Self::LONGEST_PAUSE);
    }
}

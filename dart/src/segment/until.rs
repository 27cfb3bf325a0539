//! Waiting for a word to change.

use std::task::Poll;
use std::time::Duration;

use super::reach::Piece;
use super::share::ShareAccess;
use super::writers::Writers;
use crate::base::error::{Result, error};
use crate::base::within::Within;
use crate::engine::Manner;
use crate::engine::watch::Watch;
use crate::failure::news::Outlook;
use crate::memory::word::{Action, Atomic};
use crate::waiting::wait::{Origin, Reliance, Standing, Wait};
use crate::waiting::wakers::Key;

impl<T: Atomic> ShareAccess<'_, T> {
    /// Waits until the element satisfies `test`, and returns that value. It fails if a unit of the team does, or
    /// if nobody is left to write.
    #[doc(hidden)]
    #[track_caller]
    pub fn wait_until(&self, unit: usize, offset: usize, mut test: impl FnMut(T) -> bool) -> Result<T> {
        let reach = &self.0.reach;
        let (engine, wait) = (reach.team.engine(), reach.wait(Origin::here("wait_until"), Reliance::Team));
        let _timed = engine.stopwatch(wait.origin);
        let owner = if self.0.tracker.phase == 0 { reach.key.scope } else { self.0.tracker.phase };
        let wait = Wait { standing: Standing::Inside(Within::current().enclosure), owner, ..wait };
        let is_far = reach.resolve(Piece { unit, offset, len: 1 }, size_of::<T>())?.is_none();
        engine.check_thread()?;
        let (mut watch, start) = (Watch::new(engine, wait, Key::NONE, None), engine.clock.now());
        let (mut next_look, mut seen, mut writers) = (start, None, None);
        engine.wait_for(Manner::Polling, |waker| {
            // Under a scheduler, reload only after some write. A wait that cannot end then shows as a deadlock.
            let writes = engine.scheduler.as_ref().map(|scheduler| scheduler.writes().watch(waker));
            if let Some((_, value)) = seen.filter(|(then, _)| writes == Some(*then)) {
                if test(value) {
                    return Poll::Ready(Ok(value));
                }
            } else if !is_far || writes.is_some() || engine.clock.now() >= next_look {
                engine.step(wait.origin, Some(&reach.key.id))?;
                let is_long = writes.is_none() && engine.clock.now() - start >= Writers::FROM;
                let is_last_look = is_long && writers.get_or_insert_with(|| self.writers()).are_gone();
                let value = self.act_after_step(unit, offset, Action::Load)?;
                if test(value) {
                    return Poll::Ready(Ok(value));
                }
                if is_last_look {
                    engine.admit(Some(wait.team)).map_err(|error| error.at(wait))?;
                    let error = error!(
                        PeerLeft,
                        "the condition does not hold (at {}), and nobody is left to change the word: all other units \
                         have left `run` or the phase. Make the write before they leave.",
                        wait.origin.at
                    );
                    return Poll::Ready(Err(error.at(wait)));
                }
                // Asking a far owner without pause would keep both units awake.
                let now = engine.clock.now();
                next_look = now + ((now - start) / 8).min(Duration::from_millis(20));
                seen = writes.zip(Some(value));
            }
            watch.poll(waker, || None, |_| Outlook::Clear).map_err(|error| error.at(wait))
        })
    }

    fn writers(&self) -> Writers<'_> {
        let (reach, phase) = (&self.0.reach, self.0.tracker.phase);
        let engine = reach.team.engine();
        match reach.target.team {
            Some(_) => Writers::new(engine, reach.team.members().world_units(), phase),
            // A pointer to a local allocation can be opened through any team.
            None => Writers::new(engine, 0..engine.site.nodes.len(), phase),
        }
    }
}

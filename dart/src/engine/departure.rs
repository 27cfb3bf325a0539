//! Announcing that this unit has failed or has left `run`.

use super::Engine;
use crate::base::error::{Error, ErrorKind};
use crate::base::failure::Failure;
use crate::base::members::Members;
use crate::engine::failure::state::FailureState;

use crate::transport::wire::message::Message;

impl Engine {
    /// The cause with which this unit's own panic or error is announced.
    pub fn own_failure(&self, failure: Failure) -> Error {
        self.failures.known().own_cause(self.site.me, failure)
    }

    /// The cause to announce for a failure in `team`. After a death it is that death, which the
    /// others can recover from.
    pub fn failure_in(&self, team: &Members, failure: Failure) -> Error {
        let failure = self.failures.known().trace(failure);
        let death = self
            .admit(Some(team))
            .err()
            .filter(|error| error.kind() == ErrorKind::PeerDied);
        // Another unit's report of the death can arrive before the transport's own.
        let is_of_member = |error: &Error| {
            error
                .unit()
                .is_some_and(|unit| team.unit_of(unit).is_some())
        };
        let hearsay = || {
            failure
                .inner
                .clone()
                .filter(|error| error.kind() == ErrorKind::PeerDied && is_of_member(error))
        };
        death
            .or_else(hearsay)
            .unwrap_or_else(|| self.own_failure(failure))
    }

    /// The runtime cannot go on: calls on this unit return `error`, and the others learn of it.
    pub fn break_down(&self, error: &Error) {
        let error = error.clone().on_unit(self.site.me);
        self.failures
            .report(|known| known.note_breakdown(&error, self.clock.now()));
        self.depart(error.clone(), Some(error));
    }

    /// From now on calls return `refusal`. Tells the units that may be waiting for this one. Only
    /// the first call counts.
    pub fn depart(&self, refusal: Error, cause: Option<Error>) {
        // Send under the failures' lock, so that `Left` goes out before any message from a call
        // that `refusal` fails.
        self.failures.report(|known: &mut FailureState| {
            let is_news = cause.is_some() && known.first_failure().is_none();
            if !known.close(refusal, cause.clone()) {
                return;
            }
            // The first failure goes to all units, as does any departure in a job that survives
            // deaths. Otherwise the news spreads along the edges of the calls concerned, at O(log
            // P) messages a unit.
            let audience: Vec<_> = match is_news || self.site.survives_failures {
                true => (0..self.site.nodes.len())
                    .filter(|&unit| unit != self.site.me)
                    .collect(),
                false => self.acquaintances.lock().iter().copied().collect(),
            };
            audience.into_iter().for_each(|unit| {
                self.outbox.send(
                    unit,
                    &Message::Left {
                        cause: cause.clone(),
                    },
                    &[],
                )
            });
        });
        self.wake_all();
    }
}

//! Announcing that this unit has failed or has left `run`.

use super::Engine;
use crate::base::error::{Error, ErrorKind};
use crate::base::failure::Failure;
use crate::base::flood::is_flooded;
use crate::base::members::Members;
use crate::base::unit_list::UnitList;
use crate::engine::failure::state::FailureState;
use crate::engine::news::topic_of;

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
            // In a job that survives deaths no edge can be relied on, so all units hear of any
            // departure. Otherwise only the first failure must reach all, and the rest spreads along
            // the edges of the calls concerned.
            let me = self.site.me;
            let world = UnitList::all(self.site.nodes.unit_count());
            let left = Message::Left { cause };
            if self.site.survives_failures || is_news && !is_flooded(world.len()) {
                for unit in world.iter().filter(|&unit| unit != me) {
                    self.send(unit, &left, &[]);
                }
                return;
            }
            for &unit in self.acquaintances.lock().iter() {
                self.send(unit, &left, &[]);
            }
            if is_news {
                self.announce(&world, topic_of(&"the first failure"), &left);
            }
        });
        self.review_agreements();
        self.wake_all();
    }
}

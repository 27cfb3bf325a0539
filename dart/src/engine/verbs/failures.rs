//! What this unit knows of failures, its own and others'.

use crate::base::error::Error;
use crate::base::members::Members;
use crate::engine::Engine;
use crate::engine::failure::state::{Fate, WaitStatus, blame};
use crate::sync::clock::Moment;

/// How a stream's failure is to be announced.
pub(crate) struct Announcement {
    pub cause: Error,
    /// Whether the team's other units know already, or soon will, that the stream is over.
    pub is_common_knowledge: bool,
}

impl Engine {
    /// How the world unit has gone, if it has.
    pub fn fate_of(&self, unit: usize) -> Option<Fate> {
        self.failures.any_news()?.fate(unit).cloned()
    }

    /// In rising order.
    pub fn dead_units(&self) -> Vec<usize> {
        self.failures
            .any_news()
            .map(|known| known.dead_units())
            .unwrap_or_default()
    }

    pub fn has_died(&self, unit: usize) -> bool {
        matches!(self.fate_of(unit), Some(Fate::Died))
    }

    /// Whether a failure or a death may have made the team's units break off at different points.
    pub fn is_disturbed(&self, team: &Members) -> bool {
        self.failures
            .any_news()
            .is_some_and(|known| known.disturbs(team))
    }

    /// What calls return since this unit has left or broken down.
    pub fn refusal(&self) -> Option<Error> {
        self.failures.any_news()?.refusal().cloned()
    }

    /// Why this unit's runtime has broken down, if it has.
    pub fn breakdown(&self) -> Option<Error> {
        let known = self.failures.any_news()?;
        known.breakdown.as_ref().map(|(error, _)| error.clone())
    }

    /// The causes with which other units have left `run`, in the order of the news.
    pub fn failures_of_others(&self) -> Vec<Error> {
        self.failures.known().failures().cloned().collect()
    }

    /// The first panic on this unit that has ended a context.
    pub fn first_panic(&self) -> Option<Error> {
        self.failures.known().first_panic.clone()
    }

    pub fn note_panic(&self, cause: &Error) {
        self.failures
            .known()
            .first_panic
            .get_or_insert_with(|| cause.clone());
    }

    /// Notes an error that goes to the program, which may hand it back inside one of its own.
    #[cold]
    pub fn remember(&self, error: Error) -> Error {
        self.failures.known().remember(&error);
        error
    }

    /// A `shrink` has left the dead behind.
    pub fn note_recovery(&self, survivors: &Members) {
        self.failures.known().note_recovery(survivors);
        // On any team, units may have broken off their work when they heard of the death.
        self.names.lock().excuse(|_| true);
    }

    /// Why `unit` will not make a call, having ended its stream at `since` without saying why.
    pub fn explain_end(
        &self,
        unit: usize,
        since: Moment,
        team: &Members,
        now: Moment,
    ) -> WaitStatus {
        self.failures.known().explain(unit, since, team, now)
    }

    /// The fewest collectives that any unit has reported to have begun on a failed stream.
    pub fn fewest_begun_in_failed(&self, token: u64) -> Option<u64> {
        self.failures.any_news()?.fewest_begun(token)
    }

    /// For the stream with `token`, which fails here with `error`.
    pub fn announcement_of(&self, error: &Error, token: u64, team: &Members) -> Announcement {
        let known = self.failures.known();
        // Once this unit has failed, send the error that peers would derive from its `Left`
        // message, so that they report the same whichever arrives first.
        let cause = match known.departure_behind(error) {
            Some(own) => blame(own, team),
            None => error.clone(),
        };
        Announcement {
            cause,
            is_common_knowledge: known.is_common_knowledge(token, team),
        }
    }
}

//! The threads of a unit that are waiting. One is enough to take in messages, so the others may sleep until woken.
//!
//! Invariant: while any thread is parked, another is on watch. The last to leave its watch wakes one to take over.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use super::parker::Parker;
use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct Crew(Mutex<Roster>);

#[derive(Default)]
struct Roster {
    /// Threads that spin, or that sleep on the doorbell.
    on_watch: usize,
    spinning: usize,
    parked: VecDeque<Arc<Parker>>,
}

/// A thread's place in the crew.
pub(crate) struct Member<'a> {
    crew: &'a Crew,
    is_spinning: bool,
}

impl Crew {
    pub fn join(&self) -> Member<'_> {
        self.0.lock().on_watch += 1;
        Member { crew: self, is_spinning: false }
    }

    /// Never waits: a thread that holds the lock is a member.
    pub fn is_on_watch(&self) -> bool {
        self.0.try_lock().is_none_or(|roster| roster.on_watch > 0)
    }
}

impl Member<'_> {
    /// Returns false if `most` other threads spin already.
    pub fn spin(&mut self, most: usize) -> bool {
        if !self.is_spinning {
            let mut roster = self.crew.0.lock();
            self.is_spinning = roster.spinning < most;
            roster.spinning += usize::from(self.is_spinning);
        }
        self.is_spinning
    }

    pub fn stop_spinning(&mut self) {
        if std::mem::take(&mut self.is_spinning) {
            self.crew.0.lock().spinning -= 1;
        }
    }

    /// Parks this thread, unless it is the only one on watch. If none of the others spins, it calls `rouse` first.
    pub fn try_park(&self, parker: &Arc<Parker>, at_most: Duration, rouse: impl FnOnce()) -> bool {
        let mut roster = self.crew.0.lock();
        if roster.on_watch == 1 {
            return false;
        }
        roster.on_watch -= 1;
        roster.parked.push_back(parker.clone());
        let all_sleep = roster.spinning == 0;
        drop(roster);
        if all_sleep {
            rouse();
        }
        parker.park(at_most);
        let mut roster = self.crew.0.lock();
        // If it is not listed, the thread that it relieves has counted it already.
        if let Some(place) = roster.parked.iter().position(|other| Arc::ptr_eq(other, parker)) {
            roster.parked.remove(place);
            roster.on_watch += 1;
        }
        true
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        let mut roster = self.crew.0.lock();
        roster.spinning -= usize::from(self.is_spinning);
        // The newest is likely to wait longest.
        let relief = if roster.on_watch == 1 { roster.parked.pop_back() } else { None };
        roster.on_watch -= usize::from(relief.is_none());
        drop(roster);
        relief.into_iter().for_each(Wake::wake);
    }
}

//! The threads of a unit that are waiting. One is enough to take in messages, so the others may
//! sleep until woken.
//!
//! A thread is *on watch* while it polls the transport or sleeps on the doorbell. A *parked* one
//! waits only for its waker. Invariant: while any thread is parked, another is on watch. The last
//! to leave the watch wakes a parked one to take over.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use super::parker::Parker;
use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct Crew(Mutex<CrewState>);

#[derive(Default)]
struct CrewState {
    /// Threads that spin, or that sleep on the doorbell.
    on_watch: usize,
    spinning: usize,
    parked: VecDeque<Arc<Parker>>,
}

/// A thread's place in the crew.
pub(crate) struct CrewMember<'a> {
    crew: &'a Crew,
    is_spinning: bool,
}

impl Crew {
    pub fn join(&self) -> CrewMember<'_> {
        self.0.lock().on_watch += 1;
        CrewMember {
            crew: self,
            is_spinning: false,
        }
    }

    /// Whether any thread is on watch. It never blocks: if the lock is taken, some thread is in a
    /// wait.
    pub fn is_on_watch(&self) -> bool {
        self.0.try_lock().is_none_or(|roster| roster.on_watch > 0)
    }
}

impl CrewMember<'_> {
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

    /// Parks this thread, or returns false if it is the only one on watch. If no other thread
    /// spins, it first calls `rouse`, with which the caller can wake those that sleep on the
    /// doorbell.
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
        // If this thread is no longer listed, a leaving thread has handed it the watch, and
        // `on_watch` counts it.
        if let Some(place) = roster
            .parked
            .iter()
            .position(|other| Arc::ptr_eq(other, parker))
        {
            roster.parked.remove(place);
            roster.on_watch += 1;
        }
        true
    }
}

impl Drop for CrewMember<'_> {
    fn drop(&mut self) {
        let mut roster = self.crew.0.lock();
        roster.spinning -= usize::from(self.is_spinning);
        // The last thread on watch hands over to the one parked last, which is likely to wait
        // longest.
        let relief = if roster.on_watch == 1 {
            roster.parked.pop_back()
        } else {
            None
        };
        roster.on_watch -= usize::from(relief.is_none());
        drop(roster);
        relief.into_iter().for_each(Wake::wake);
    }
}

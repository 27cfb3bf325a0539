//! Waking waits, and being woken by something other than a message.

use std::task::Waker;

use crate::base::wait::Wait;
use crate::engine::Engine;
use crate::engine::waiting::wakers::{Lasting, WakeKey, WakerTicket};

/// Keeps a waker registered for the engine's ticks, until it is dropped.
pub(crate) struct Ticking<'a> {
    engine: &'a Engine,
    ticket: WakerTicket,
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.engine.wakers.leave(self.ticket);
    }
}

impl Engine {
    #[inline]
    pub fn wake(&self, key: WakeKey) {
        self.wakers.wake(|| key);
    }

    /// Wakes all waits on a stream, and rings for a thread to run those that are tasks.
    pub fn wake_stream(&self, key_hash: u64) {
        self.wake_from_outside(|| self.wakers.wake_group(key_hash));
    }

    /// As [`Self::wake_stream`], for every wait.
    pub fn wake_all(&self) {
        self.wake_from_outside(|| self.wakers.wake_all());
    }

    /// A count that rises whenever any wait may have something new to look at.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.wakers.changes()
    }

    /// Wakes `waker` once the transport may take more messages.
    pub fn wake_when_there_is_room(&self, waker: &Waker) {
        self.wakers.wake_when_there_is_room(waker);
    }

    /// Wakes `waker` at each tick, and now and then in between. `wait` describes it.
    pub fn wake_at_each_tick(&self, wait: &Wait<'_>, waker: Waker) -> Ticking<'_> {
        let lasting = Lasting::new(wait, None, self.clock.now());
        let ticket = self.wakers.enter(WakeKey::NONE, waker, lasting);
        self.wakers.wake_at_each_tick(ticket);
        Ticking {
            engine: self,
            ticket,
        }
    }
}

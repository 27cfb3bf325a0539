//! Making one-sided requests, and taking their answers.

use crate::base::counters::add_bytes_of_this_thread;
use crate::engine::Engine;
use crate::engine::matching::requests::CoalescedPut;
use crate::engine::waiting::promise::Promise;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::request::{Extent, Request};

impl Engine {
    /// Sends the request, or queues it until the owner has given credit.
    pub fn submit_request(
        &self,
        owner: usize,
        request: Request,
        body: (&[Extent], &[u8]),
        coalesced: Option<CoalescedPut>,
    ) {
        self.requests
            .lock()
            .submit(&self.outbox, owner, request, body, coalesced);
    }

    /// Adds a small put to a queued one of the same `tracker`, if there is one. Returns the outcome
    /// of both.
    pub fn coalesce_put(
        &self,
        owner: usize,
        tracker: usize,
        extents: &[Extent],
        data: &[u8],
    ) -> Option<Promise<()>> {
        self.requests.lock().join(owner, tracker, extents, data)
    }

    /// Starts a one-sided MPI get, and returns the ID of its answer. `None` if the transport cannot
    /// start one just now.
    pub fn start_get(&self, owner: usize, address: u64, len: usize) -> Option<u64> {
        let id = self.fresh_token();
        // Held from before the start, so that the answer cannot come before it is expected.
        let mut requests = self.requests.lock();
        if !self.transport().start_get(owner, address, len, id) {
            return None;
        }
        requests.expect(id);
        self.tally(id).rma_gets.add(1);
        add_bytes_of_this_thread(len as u64);
        Some(id)
    }

    pub fn take_answer(&self, id: u64) -> Option<Packet> {
        self.requests.lock().take(id)
    }

    pub fn give_up_request(&self, id: u64) {
        self.requests.lock().give_up(id);
    }
}

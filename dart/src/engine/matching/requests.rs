//! This unit's one-sided requests and their answers.
//!
//! Each owner has a credit: only so many requests, and so many bytes there and back, may await its
//! answers. Later requests queue here, in order, and each answer lets some go. So a unit's demands
//! on another's memory are bounded.

use std::collections::VecDeque;

use bytemuck::cast_slice;
use foldhash::HashMap;

use crate::engine::waiting::promise::Promise;
use crate::transport::outbox::Outbox;
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::request::{Extent, Request, Verb};

const MOST_REQUESTS: usize = if cfg!(dash_loom) { 1 } else { 32 };
const MOST_BYTES: usize = 4 << 20;
/// Queued puts of up to `SMALL_PUT_BYTES` merge into one request, a *coalesced put*, until it holds
/// `CONVOY_BYTES`.
pub(crate) const SMALL_PUT_BYTES: usize = 256;
const COALESCED_BYTES: usize = 16 << 10;

/// Lets small asynchronous puts join a queued one, and share its outcome.
#[derive(Clone)]
pub(crate) struct CoalescedPut {
    /// The address of the put's `Tracker`. Only puts of one tracker merge, so that its flush waits
    /// for all of them.
    pub tracker: usize,
    pub outcome: Promise<()>,
}

struct Queued {
    request: Request,
    extents: Vec<Extent>,
    data: Vec<u8>,
    coalesced: Option<CoalescedPut>,
}

#[derive(Default)]
struct RequestAccount {
    /// The IDs and bytes of the requests that have gone.
    unanswered: VecDeque<(u64, usize)>,
    bytes: usize,
    queue: VecDeque<Queued>,
}

impl RequestAccount {
    fn has_credit(&self) -> bool {
        self.unanswered.len() < MOST_REQUESTS && self.bytes < MOST_BYTES
    }

    fn charge(&mut self, request: Request, extents: &[Extent], data: &[u8]) {
        let bytes = size_of_val(extents)
            + data.len()
            + request.answer_bytes(extents.iter().copied(), data.len());
        self.unanswered.push_back((request.id, bytes));
        self.bytes += bytes;
    }
}

fn send(outbox: &Outbox, to: usize, request: Request, extents: &[Extent], data: &[u8]) {
    outbox.tallies.shard(request.id).far_requests.add(1);
    let request = Request {
        pieces: extents.len() as u32,
        ..request
    };
    outbox.send(
        to,
        &Message::Request { request },
        &[cast_slice(extents), data],
    );
}

#[derive(Default)]
pub(crate) struct Requests {
    accounts: HashMap<usize, RequestAccount>,
    /// An entry for each request whose answer is still wanted.
    answers: HashMap<u64, Option<Packet>>,
}

impl Requests {
    /// Keeps the answer with this ID when it arrives. An RMA get calls it directly, as it sends no
    /// request.
    pub fn expect(&mut self, id: u64) {
        self.answers.insert(id, None);
    }

    /// Sends the request now, or when the owner has answered enough earlier ones.
    pub fn submit(
        &mut self,
        outbox: &Outbox,
        to: usize,
        request: Request,
        (extents, data): (&[Extent], &[u8]),
        coalesced: Option<CoalescedPut>,
    ) {
        self.expect(request.id);
        // Lock requests bypass the credit. A waiter's answer comes only with its turn, so waiters
        // could use up the credit that the lock's holder needs in order to finish.
        if matches!(request.verb, Verb::Lock(_)) {
            return send(outbox, to, request, extents, data);
        }
        let account = self.accounts.entry(to).or_default();
        if account.queue.is_empty() && account.has_credit() {
            account.charge(request, extents, data);
            send(outbox, to, request, extents, data);
        } else {
            account.queue.push_back(Queued {
                request,
                extents: extents.to_vec(),
                data: data.to_vec(),
                coalesced,
            });
        }
    }

    /// Adds a small put to the coalesced put at the end of the owner's queue, if there is one with
    /// room. Returns its outcome.
    pub fn join(
        &mut self,
        to: usize,
        tracker: usize,
        extents: &[Extent],
        data: &[u8],
    ) -> Option<Promise<()>> {
        let last = self.accounts.get_mut(&to)?.queue.back_mut()?;
        let is_wanted = self.answers.contains_key(&last.request.id);
        let coalesced = last
            .coalesced
            .as_ref()
            .filter(|coalesced| coalesced.tracker == tracker && is_wanted)?;
        (last.data.len() < COALESCED_BYTES).then(|| {
            last.extents.extend_from_slice(extents);
            last.data.extend_from_slice(data);
            coalesced.outcome.clone()
        })
    }

    pub fn arrive(&mut self, outbox: &Outbox, from: usize, id: u64, answer: Packet) {
        self.answers
            .entry(id)
            .and_modify(|slot| *slot = Some(answer));
        let Some(account) = self.accounts.get_mut(&from) else {
            return;
        };
        let Some(place) = account
            .unanswered
            .iter()
            .position(|(other, _)| *other == id)
        else {
            return;
        };
        account.bytes -= account
            .unanswered
            .remove(place)
            .map_or(0, |(_, bytes)| bytes);
        while account.has_credit()
            && let Some(Queued {
                request,
                extents,
                data,
                ..
            }) = account.queue.pop_front()
        {
            if self.answers.contains_key(&request.id) {
                account.charge(request, &extents, &data);
                send(outbox, from, request, &extents, &data);
            }
        }
    }

    pub fn take(&mut self, id: u64) -> Option<Packet> {
        let answer = self.answers.get_mut(&id)?.take()?;
        self.give_up(id);
        Some(answer)
    }

    /// The answer is no longer wanted. If the request has not gone yet, it never will.
    pub fn give_up(&mut self, id: u64) {
        self.answers.remove(&id);
    }

    pub fn forget_dead(&mut self, owner: usize) {
        self.accounts.remove(&owner);
    }
}

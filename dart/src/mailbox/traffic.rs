//! A unit's finished batches: those that wait for credit, and those that wait for the handler.
//!
//! A handler cannot wait for room, as two units might then wait for each other. So memory is bounded by holding
//! *arrivals* back. Each batch has a *stage*: 0 for the body's, one more after a relay, and the next even number for
//! what a handler sends. An arrival waits while later stages have a backlog, which withholds its sender's credit. The
//! last stage waits for nothing, so all drain. Handlers of the last two stages send into those same stages, so only the
//! program bounds them.

use std::collections::{BTreeMap, VecDeque};

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};

use super::routes::{Lane, Limits};
use crate::base::error::{Error, Result};
use crate::stream::state::{Stream, Turn};
use crate::stream::tag;
use crate::wire::codec::{Field, damaged, decode};
use crate::wire::message::Message;
use crate::wire::packet::Packet;

pub(super) const STAGES: usize = 8;

/// The stage of what a handler sends for a batch of `stage`.
pub(super) fn next_generation(stage: usize) -> usize {
    ((stage | 1) + 1).min(STAGES - 2)
}

/// A number of batches for each stage.
type Counts = [u8; STAGES];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    /// How many waves the sender had joined.
    waves: u32,
    /// The batch's stage, or `FAILURE` if it holds an encoded error in place of records.
    stage: u16,
    relays: u16,
    credit: Counts,
}

const FAILURE: u16 = u16::MAX;

pub(super) struct Arrival {
    from: usize,
    waves: u32,
    pub stage: usize,
    pub relays: bool,
    pub records: Packet,
}

/// What passes between this unit and one peer, which may be itself.
#[derive(Default)]
struct Account {
    /// Sent, and not known to be handled.
    uncredited: Counts,
    /// Handled, and not yet credited.
    owed: Counts,
    /// The batches that wait for credit, by stage: whether the peer is to relay each, and its records.
    backlog: [VecDeque<(bool, Vec<u8>)>; STAGES],
    /// Batches of stage 0 that have left the backlog.
    departed: u64,
}

/// A batch of stage 0 in a backlog.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub peer: usize,
    number: u64,
}

#[derive(Default)]
struct Tally {
    waves: u32,
    sent: u64,
    handled: u64,
    /// Handled batches whose senders were a wave ahead. They count from the next wave on.
    handled_early: u64,
}

impl Tally {
    fn note_handled(&mut self, waves_of_sender: u32) {
        *(if waves_of_sender == self.waves.wrapping_add(1) { &mut self.handled_early } else { &mut self.handled }) += 1;
    }
}

pub(super) struct Traffic {
    turn: Turn,
    limits: Limits,
    accounts: BTreeMap<usize, Account>,
    backlog_bytes: [usize; STAGES],
    inbox: [VecDeque<Arrival>; STAGES],
    /// Some thread has taken an arrival, and not finished it.
    is_handling: bool,
    tally: Tally,
    /// Once set, nothing more is sent or handled. Of several causes the lowest unit's stays, so that all report the
    /// same.
    pub cause: Option<Error>,
}

impl Traffic {
    pub fn new(turn: Turn, limits: Limits) -> Self {
        let (accounts, backlog_bytes, inbox, is_handling, tally, cause) = Default::default();
        Traffic { turn, limits, accounts, backlog_bytes, inbox, is_handling, tally, cause }
    }

    /// Empties `records` into one batch. If that must wait for credit, returns its place in the backlog.
    pub fn post(&mut self, stream: &Stream, lane: Lane, stage: usize, records: &mut Vec<u8>) -> Option<Ticket> {
        let account = self.accounts.entry(lane.peer).or_default();
        if self.cause.is_some() {
            records.clear();
        } else if account.uncredited[stage] < self.limits.window {
            self.send(stream, lane, stage, records);
        } else {
            self.backlog_bytes[stage] += records.capacity();
            account.backlog[stage].push_back((lane.relays, std::mem::take(records)));
            return Some(Ticket { peer: lane.peer, number: account.departed + account.backlog[0].len() as u64 });
        }
        None
    }

    fn send(&mut self, stream: &Stream, Lane { peer, relays }: Lane, stage: usize, records: &mut Vec<u8>) {
        let (account, waves) = (self.accounts.entry(peer).or_default(), self.tally.waves);
        account.uncredited[stage] += 1;
        self.tally.sent += 1;
        if peer == stream.engine().site.me {
            let records = std::mem::take(records).into();
            return self.inbox[stage].push_back(Arrival { from: peer, waves, stage, relays, records });
        }
        let head =
            Head { waves, stage: stage as u16, relays: relays.into(), credit: std::mem::take(&mut account.owed) };
        stream.send_data(self.turn, tag::BATCH, peer, &[bytes_of(&head), records]);
        records.clear();
    }

    fn take_credit(&mut self, stream: &Stream, peer: usize, credit: Counts) {
        for stage in (0..STAGES).filter(|&stage| credit[stage] > 0) {
            self.accounts.entry(peer).or_default().uncredited[stage] -= credit[stage];
            for _ in 0..credit[stage] {
                let account = self.accounts.entry(peer).or_default();
                let Some((relays, mut records)) = account.backlog[stage].pop_front() else { break };
                account.departed += u64::from(stage == 0);
                self.backlog_bytes[stage] -= records.capacity();
                self.send(stream, Lane { peer, relays }, stage, &mut records);
            }
        }
    }

    pub fn has_left(&self, ticket: Ticket) -> bool {
        self.cause.is_some() || self.accounts[&ticket.peer].departed >= ticket.number
    }

    /// A peer whose credit some batch waits for.
    pub fn creditor(&self) -> Option<usize> {
        let has_backlog = |account: &Account| account.backlog.iter().any(|batches| !batches.is_empty());
        self.accounts.iter().find(|(_, account)| has_backlog(account)).map(|(&peer, _)| peer)
    }

    /// Takes in what the engine has delivered.
    pub fn collect(&mut self, stream: &Stream) -> Result<()> {
        let mut parcels = stream.engine().parcels.lock();
        let [credits, batches] =
            [tag::CREDIT, tag::BATCH].map(|tag| std::mem::take(parcels.open(stream.data_key(self.turn, tag))));
        drop(parcels);
        for (from, credit) in credits {
            self.take_credit(stream, from, Counts::try_from(&credit[..]).map_err(|_| damaged())?);
        }
        for (from, mut records) in batches {
            let (head, rest) = records.split_at_checked(size_of::<Head>()).ok_or_else(damaged)?;
            let Head { waves, stage, relays, credit } = pod_read_unaligned(head);
            records.keep_last(rest.len());
            self.take_credit(stream, from, credit);
            if stage == FAILURE {
                self.stop(decode(&records)?);
            }
            match self.inbox.get_mut(usize::from(stage)).filter(|_| self.cause.is_none()) {
                Some(inbox) => {
                    inbox.push_back(Arrival { from, waves, stage: stage.into(), relays: relays != 0, records })
                }
                None => self.tally.note_handled(waves),
            }
        }
        Ok(())
    }

    /// An arrival that may be handled now. No other is given out until it has been [finished](Self::finish).
    pub fn next_arrival(&mut self) -> Option<Arrival> {
        let mut later_bytes = 0;
        for stage in (0..STAGES).rev().take_while(|_| !self.is_handling) {
            if let Some(arrival) = self.inbox[stage].pop_front() {
                self.is_handling = true;
                return Some(arrival);
            }
            later_bytes += self.backlog_bytes[stage];
            if later_bytes >= self.limits.backlog_bytes {
                break;
            }
        }
        None
    }

    pub fn finish(&mut self, stream: &Stream, Arrival { from, waves, stage, .. }: Arrival) {
        self.is_handling = false;
        self.tally.note_handled(waves);
        let owed = &mut self.accounts.entry(from).or_default().owed;
        owed[stage] += 1;
        if from == stream.engine().site.me {
            let credit = std::mem::take(owed);
            self.take_credit(stream, from, credit);
        } else if owed[stage] >= self.limits.window / 2 {
            let credit = Message::Credit { digest: stream.digest, key: stream.data_key(self.turn, tag::CREDIT) };
            stream.engine().outbox.send(from, &credit, &[&std::mem::take(owed)]);
        }
    }

    /// Records a failure, and drops the batches that wait for credit or for the handler.
    pub fn stop(&mut self, cause: Error) {
        self.cause = self.cause.take().into_iter().chain([cause]).min_by_key(Error::unit);
        self.accounts.values_mut().flat_map(|account| &mut account.backlog).for_each(VecDeque::clear);
        self.backlog_bytes = [0; STAGES];
        self.inbox.iter_mut().flat_map(std::mem::take).for_each(|arrival| self.tally.note_handled(arrival.waves));
    }

    /// Stops all units. The news counts as a batch, so the phase cannot end before each has heard it.
    pub fn announce(&mut self, stream: &Stream, cause: Error) {
        let (head, text) = (Head { waves: self.tally.waves, stage: FAILURE, ..Head::zeroed() }, cause.encoded());
        for unit in stream.team.members().others() {
            stream.send_data(self.turn, tag::BATCH, unit, &[bytes_of(&head), &text]);
            self.tally.sent += 1;
        }
        self.stop(cause);
    }

    /// Returns the batches sent, less those handled whose senders had not joined this wave.
    pub fn join_wave(&mut self) -> u64 {
        let Tally { waves, sent, handled, handled_early } = self.tally;
        self.tally = Tally { waves: waves.wrapping_add(1), sent, handled: handled + handled_early, handled_early: 0 };
        sent.wrapping_sub(handled)
    }
}

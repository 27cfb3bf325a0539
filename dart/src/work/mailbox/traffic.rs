//! A unit's finished batches: those that wait for credit, and those that wait for the handler.
//!
//! A handler cannot wait for room, as two units might then wait for each other. So memory is
//! bounded by holding *arrivals* back. Each batch has a *stage*, and each stage has its own credit.
//! The body's batches have stage 0, and a relay adds one. A stage is *congested* if its backlog and
//! those of all later stages are together over a limit.
//!
//! - An arrival waits while a later stage is congested, which withholds its sender's credit. The
//!   job's latest stage waits for nothing, so all drain.
//! - A handler sends into the first even stage from 2 on that is not congested. So no stage's
//!   backlog grows far beyond the limit, and a new stage opens only when messages cause more than
//!   they replace.
//! - The latest stage is handled first. A widening cascade thus goes depth first, with at most one
//!   stage for each level.

use std::collections::{BTreeMap, VecDeque};

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned, try_pod_read_unaligned};

use super::routes::{Lane, Limits};
use crate::base::error::{Error, Result};
use crate::base::flood::{is_flooded, listeners};
use crate::collective::stream::state::{Stream, Turn};
use crate::collective::stream::tag;
use crate::transport::wire::codec::{WireField, damaged, decode};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BatchHead {
    /// How many waves the sender had joined.
    waves: u32,
    /// The batch's stage, or `FAILURE` if it holds an encoded error in place of records.
    stage: u32,
    relays: u32,
    /// How many of the receiver's batches of that stage the sender has handled since it last said
    /// so.
    credit: u32,
}

const FAILURE: u32 = u32::MAX;

pub(super) struct ArrivedBatch {
    from: usize,
    waves: u32,
    pub stage: usize,
    pub relays: bool,
    pub records: Packet,
}

/// What passes, in one stage, between this unit and one peer, which may be itself.
#[derive(Default)]
struct PeerCredit {
    /// Batches that are sent, and not known to be handled.
    uncredited: u32,
    /// Batches that are handled, and not yet credited.
    owed: u32,
    /// The batches that wait for credit.
    backlog: VecDeque<(Lane, Vec<u8>)>,
    /// How many have left the backlog.
    departed: u64,
}

#[derive(Default)]
struct BatchStage {
    /// By the peers' numbers in the world team.
    accounts: BTreeMap<usize, PeerCredit>,
    backlog_bytes: usize,
    inbox: VecDeque<ArrivedBatch>,
}

/// A batch's place in a backlog.
#[derive(Clone, Copy)]
pub(super) struct BatchTicket {
    pub peer: usize,
    stage: usize,
    number: u64,
}

#[derive(Default)]
struct BatchTally {
    waves: u32,
    sent: u64,
    handled: u64,
    /// Handled batches whose senders were a wave ahead. They count from the next wave on.
    handled_early: u64,
}

impl BatchTally {
    fn note_handled(&mut self, waves_of_sender: u32) {
        if waves_of_sender == self.waves.wrapping_add(1) {
            self.handled_early += 1;
        } else {
            self.handled += 1;
        }
    }
}

pub(super) struct BatchTraffic {
    turn: Turn,
    limits: Limits,
    stages: Vec<BatchStage>,
    /// Some thread has taken an arrival, and not finished it.
    is_handling: bool,
    tally: BatchTally,
    /// Once set, nothing more is sent or handled. Of several causes the lowest unit's stays, so
    /// that all report the same.
    pub cause: Option<Error>,
}

impl BatchTraffic {
    pub fn new(turn: Turn, limits: Limits) -> Self {
        BatchTraffic {
            turn,
            limits,
            stages: Vec::new(),
            is_handling: false,
            tally: BatchTally::default(),
            cause: None,
        }
    }

    fn stage(&mut self, stage: usize) -> &mut BatchStage {
        if stage >= self.stages.len() {
            self.stages.resize_with(stage + 1, BatchStage::default);
        }
        &mut self.stages[stage]
    }

    fn account(&mut self, stage: usize, peer: usize) -> &mut PeerCredit {
        self.stage(stage).accounts.entry(peer).or_default()
    }

    /// Empties `records` into one batch. If that must wait for credit, returns its place in the
    /// backlog.
    pub fn post(
        &mut self,
        stream: &Stream,
        lane: Lane,
        stage: usize,
        records: &mut Vec<u8>,
    ) -> Option<BatchTicket> {
        if self.cause.is_some() {
            records.clear();
            return None;
        }
        if self.account(stage, lane.peer).uncredited < self.limits.window(stage) {
            self.send(stream, lane, stage, records);
            return None;
        }
        let BatchStage {
            accounts,
            backlog_bytes,
            ..
        } = self.stage(stage);
        let account = accounts.entry(lane.peer).or_default();
        match account.backlog.back_mut() {
            // A flushed batch may hold one message, and would keep a whole buffer waiting for it.
            Some((_, last)) if last.capacity() - last.len() >= records.len() => {
                last.append(records)
            }
            _ => {
                *backlog_bytes += records.capacity();
                account.backlog.push_back((lane, std::mem::take(records)));
            }
        }
        Some(BatchTicket {
            peer: lane.peer,
            stage,
            number: account.departed + account.backlog.len() as u64,
        })
    }

    fn send(
        &mut self,
        stream: &Stream,
        Lane { peer, relays }: Lane,
        stage: usize,
        records: &mut Vec<u8>,
    ) {
        let waves = self.tally.waves;
        self.tally.sent += 1;
        let account = self.account(stage, peer);
        account.uncredited += 1;
        if peer == stream.engine().site().me {
            let records = std::mem::take(records).into();
            return self.stage(stage).inbox.push_back(ArrivedBatch {
                from: peer,
                waves,
                stage,
                relays,
                records,
            });
        }
        let head = BatchHead {
            waves,
            stage: stage as u32,
            relays: relays.into(),
            credit: std::mem::take(&mut account.owed),
        };
        stream.send_data(self.turn, tag::BATCH, peer, &[bytes_of(&head), records]);
        records.clear();
    }

    fn take_credit(&mut self, stream: &Stream, stage: usize, peer: usize, credit: u32) {
        self.account(stage, peer).uncredited -= credit;
        for _ in 0..credit {
            let account = self.account(stage, peer);
            let Some((lane, mut records)) = account.backlog.pop_front() else {
                break;
            };
            account.departed += 1;
            self.stage(stage).backlog_bytes -= records.capacity();
            self.send(stream, lane, stage, &mut records);
        }
    }

    pub fn has_left(
        &self,
        BatchTicket {
            peer,
            stage,
            number,
        }: BatchTicket,
    ) -> bool {
        self.cause.is_some() || self.stages[stage].accounts[&peer].departed >= number
    }

    /// A peer whose credit some batch waits for.
    pub fn creditor(&self) -> Option<usize> {
        let accounts = self.stages.iter().flat_map(|stage| &stage.accounts);
        accounts
            .filter(|(_, account)| !account.backlog.is_empty())
            .map(|(&peer, _)| peer)
            .min()
    }

    /// Takes in what the engine has delivered.
    pub fn collect(&mut self, stream: &Stream) -> Result<()> {
        let drain = |tag| stream.engine().drain_data(stream.data_key(self.turn, tag));
        let [credits, batches] = [tag::CREDIT, tag::BATCH].map(drain);
        for (from, credit) in credits {
            let [stage, credit]: [u32; 2] =
                try_pod_read_unaligned(&credit).map_err(|_| damaged())?;
            self.take_credit(stream, stage as usize, from, credit);
        }
        for (from, mut records) in batches {
            let (head, rest) = records
                .split_at_checked(size_of::<BatchHead>())
                .ok_or_else(damaged)?;
            let BatchHead {
                waves,
                stage,
                relays,
                credit,
            } = pod_read_unaligned(head);
            records.keep_last(rest.len());
            if stage == FAILURE {
                let cause: Error = decode(&records)?;
                if self.cause.is_none() && is_flooded(stream.team.size()) {
                    self.announce(stream, cause);
                } else {
                    self.stop(cause);
                }
            }
            if self.cause.is_some() {
                self.tally.note_handled(waves);
                continue;
            }
            let stage = stage as usize;
            self.take_credit(stream, stage, from, credit);
            self.stage(stage).inbox.push_back(ArrivedBatch {
                from,
                waves,
                stage,
                relays: relays != 0,
                records,
            });
        }
        Ok(())
    }

    /// The latest stage that is congested, or 0.
    fn congestion(&self) -> usize {
        let mut bytes = 0;
        let is_congested = |stage: &BatchStage| {
            bytes += stage.backlog_bytes;
            bytes >= self.limits.backlog_bytes
        };
        self.stages.iter().rposition(is_congested).unwrap_or(0)
    }

    /// An arrival that may be handled now, and the stage for what its handler sends. No other is
    /// given out until it has been [finished](Self::finish).
    pub fn next_arrival(&mut self) -> Option<(ArrivedBatch, usize)> {
        if self.is_handling {
            return None;
        }
        let congestion = self.congestion();
        let arrival = self.stages[congestion..]
            .iter_mut()
            .rev()
            .find_map(|stage| stage.inbox.pop_front())?;
        self.is_handling = true;
        Some((arrival, (congestion + 1).next_multiple_of(2)))
    }

    pub fn finish(
        &mut self,
        stream: &Stream,
        ArrivedBatch {
            from, waves, stage, ..
        }: ArrivedBatch,
    ) {
        self.is_handling = false;
        self.tally.note_handled(waves);
        if from == stream.engine().site().me {
            return self.take_credit(stream, stage, from, 1);
        }
        let half_window = self.limits.window(stage) / 2;
        let account = self.account(stage, from);
        account.owed += 1;
        if account.owed >= half_window {
            let credit = [stage as u32, std::mem::take(&mut account.owed)];
            let message = Message::Credit {
                key_hash: stream.key_hash,
                key: stream.data_key(self.turn, tag::CREDIT),
            };
            stream.engine().send(from, &message, &[bytes_of(&credit)]);
        }
    }

    /// Records a failure, and drops the batches that wait for credit or for the handler.
    pub fn stop(&mut self, cause: Error) {
        self.cause = self
            .cause
            .take()
            .into_iter()
            .chain([cause])
            .min_by_key(Error::unit);
        for stage in &mut self.stages {
            stage.backlog_bytes = 0;
            for account in stage.accounts.values_mut() {
                account.backlog.clear();
            }
            for arrival in stage.inbox.drain(..) {
                self.tally.note_handled(arrival.waves);
            }
        }
    }

    /// Stops all units. The news counts as a batch, so the phase cannot end before each has heard
    /// it.
    pub fn announce(&mut self, stream: &Stream, cause: Error) {
        let head = BatchHead {
            waves: self.tally.waves,
            stage: FAILURE,
            ..BatchHead::zeroed()
        };
        let text = cause.encoded();
        let members = stream.team.members();
        for unit in listeners(members.me, members.size()) {
            let unit = members.world_unit(unit);
            stream.send_data(self.turn, tag::BATCH, unit, &[bytes_of(&head), &text]);
            self.tally.sent += 1;
        }
        self.stop(cause);
    }

    /// Returns the batches sent, less those handled whose senders had not joined this wave.
    pub fn join_wave(&mut self) -> u64 {
        let BatchTally {
            waves,
            sent,
            handled,
            handled_early,
        } = self.tally;
        self.tally = BatchTally {
            waves: waves.wrapping_add(1),
            sent,
            handled: handled + handled_early,
            handled_early: 0,
        };
        sent.wrapping_sub(handled)
    }
}

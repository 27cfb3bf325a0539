//! What the threads of one unit share in a mailbox phase.
//!
//! Whichever thread finishes a batch, or waits, handles what has arrived. One does so at a time,
//! and after each batch it wakes those that wait, so that another takes over if it leaves.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;

use smallvec::SmallVec;

use super::records;
use super::routes::Routes;
use super::send_buffers::{Buffers, SendBuffers};
use super::traffic::{ArrivedBatch, BatchTicket, BatchTraffic};
use crate::base::error::{Error, ErrorExt, Result};
use crate::base::failure::Failure;
use crate::collective::stream::state::{Stream, Turn};
use crate::collective::stream::tag;
use crate::engine::failure::state::blame;
use crate::engine::waiting::wakers::WakeKey;
use crate::sync::Mutex;
use crate::thread::pool::InAlgorithm;
use crate::transport::wire::codec::{WireField, damaged};

/// The most batches that a sending thread handles in a row, so that a flood of arrivals cannot
/// starve the body.
const BETWEEN_SENDS: usize = 32;

/// Runs the program's handler on a batch's records.
pub(super) type Handle<'a> = &'a (dyn Fn(&[u8], SendBuffers<'_>) -> Result<()> + Sync);

/// How the program's own code has failed on this unit: `Ok` holds its error, and `Err` its panic.
pub(super) type Outcome = std::thread::Result<Error>;

#[derive(Default)]
struct Shelves {
    /// The buffers of send buffers that have been dropped, by stage.
    returned: Vec<Vec<Buffers>>,
    /// How many send buffers are alive.
    lent: usize,
}

pub(super) struct MailboxState<'a> {
    pub stream: &'a Stream,
    pub turn: Turn,
    pub routes: Routes,
    record_size: Option<usize>,
    pub traffic: Mutex<BatchTraffic>,
    shelves: Mutex<Shelves>,
    pub failure: Mutex<Option<Outcome>>,
    /// How many batches the body has filled.
    pub full_batches: AtomicU64,
}

impl<'a> MailboxState<'a> {
    pub fn open(stream: &'a Stream, turn: Turn, record_size: Option<usize>) -> Self {
        let routes = Routes::new(
            stream.team.members(),
            stream.engine().site().far_block_bytes(),
        );
        stream
            .engine()
            .expect_data(stream.data_key(turn, tag::CREDIT));
        let traffic = Mutex::new(BatchTraffic::new(turn, routes.limits));
        MailboxState {
            stream,
            turn,
            routes,
            record_size,
            traffic,
            shelves: Mutex::default(),
            failure: Mutex::default(),
            full_batches: AtomicU64::new(0),
        }
    }

    pub fn place(&self, error: Error) -> Error {
        error.at(self.stream.wait(self.turn))
    }

    #[cold]
    pub fn refuse_unit(&self, unit: usize) -> Result<()> {
        self.stream
            .team
            .check_unit("a message's destination", unit)
            .map_err(|error| self.place(error))
    }

    pub fn lend_buffers(&self, stage: usize) -> Buffers {
        let mut shelves = self.shelves.lock();
        shelves.lent += 1;
        if stage >= shelves.returned.len() {
            shelves.returned.resize_with(stage + 1, Vec::new);
        }
        shelves.returned[stage]
            .pop()
            .unwrap_or_else(|| vec![Vec::new(); self.routes.lanes.len()])
    }

    pub fn return_buffers(&self, stage: usize, buffers: Buffers) {
        let mut shelves = self.shelves.lock();
        shelves.lent -= 1;
        shelves.returned[stage].push(buffers);
    }

    pub fn has_lent_buffers(&self) -> bool {
        self.shelves.lock().lent > 0
    }

    /// Finishes the batches that dropped send buffers have left, from `first_stage` on. Returns
    /// whether there were any.
    pub fn post_returned(&self, first_stage: usize) -> bool {
        let mut shelves = self.shelves.lock();
        let mut has_posted = false;
        for (stage, returned) in shelves.returned.iter_mut().enumerate().skip(first_stage) {
            for buffers in returned {
                has_posted |= buffers.iter().any(|buffer| !buffer.is_empty());
                self.post(stage, 0, buffers);
            }
        }
        has_posted
    }

    fn post(
        &self,
        stage: usize,
        first_lane: usize,
        buffers: &mut [Vec<u8>],
    ) -> SmallVec<[BatchTicket; 2]> {
        let mut traffic = self.traffic.lock();
        let batches = self.routes.lanes[first_lane..]
            .iter()
            .zip(buffers)
            .filter(|(_, records)| !records.is_empty());
        batches
            .filter_map(|(&lane, records)| traffic.post(self.stream, lane, stage, records))
            .collect()
    }

    /// Posts `buffers` as the batches of the lanes from `first_lane` on. With `handle`, it also
    /// handles arrivals and waits until the batches have been sent.
    pub fn dispatch(
        &self,
        stage: usize,
        first_lane: usize,
        buffers: &mut [Vec<u8>],
        handle: Option<Handle<'_>>,
    ) -> Result<()> {
        let engine = self.stream.engine();
        engine.check_thread().map_err(|error| self.place(error))?;
        let admitted = engine.step(self.turn.origin, Some(&self.stream.key.id));
        admitted
            .and_then(|()| engine.admit(Some(self.stream.team.members())))
            .map_err(|error| self.break_off(error))?;
        let tickets = self.post(stage, first_lane, buffers);
        if let Some(handle) = handle {
            engine.progress();
            self.handle_arrivals(handle, BETWEEN_SENDS);
            for ticket in tickets {
                self.wait(ticket.peer, || {
                    self.handle_arrivals(handle, BETWEEN_SENDS);
                    self.traffic.lock().has_left(ticket)
                })?;
            }
        }
        self.check()
    }

    /// Fails if the phase has failed here, or on a unit that this one has heard from.
    pub fn check(&self) -> Result<()> {
        let cause = self.traffic.lock().cause.clone();
        let stopped = cause.map(|cause| self.place(blame(&cause, self.stream.team.members())));
        self.stream
            .check_not_ended()
            .map_err(|error| self.place(error))
            .and(stopped.map_or(Ok(()), Err))
    }

    /// Waits until `is_done`. `peer` is the world unit on which that depends.
    pub fn wait(&self, peer: usize, mut is_done: impl FnMut() -> bool) -> Result<()> {
        let mut watch = self.stream.watch(self.turn, peer);
        let outcome = self.stream.engine().block_on(poll_fn(|cx| {
            watch.poll(
                cx.waker(),
                || is_done().then_some(Ok(())),
                |now| self.stream.data_obstacle(self.turn, now),
            )
        }));
        outcome.map_err(|error| self.break_off(error))
    }

    pub fn handle_arrivals(&self, handle: Handle<'_>, most: usize) {
        for _ in 0..most {
            let mut traffic = self.traffic.lock();
            let collected = traffic.collect(self.stream);
            let arrival = traffic.next_arrival();
            drop(traffic);
            if let Err(error) = collected {
                self.break_off(error);
            }
            let Some((arrival, stage_of_answers)) = arrival else {
                return;
            };
            self.run(|| match arrival.relays {
                true => self.relay(&arrival),
                false => handle(
                    &arrival.records,
                    SendBuffers::new(self, stage_of_answers, None),
                ),
            });
            self.traffic.lock().finish(self.stream, arrival);
            self.wake();
            self.stream.engine().progress();
        }
    }

    fn relay(&self, arrival: &ArrivedBatch) -> Result<()> {
        let mut outgoing = SendBuffers::new(self, arrival.stage + 1, None);
        let mut rest = &arrival.records[..];
        while let Some(place) = u16::read(&mut rest) {
            let record = records::take(&mut rest, self.record_size).ok_or_else(damaged)?;
            let unit = self
                .stream
                .team
                .members()
                .topology
                .neighbours
                .get(usize::from(place))
                .ok_or_else(damaged)?;
            outgoing.push(*unit, self.record_size.is_some(), [record])?;
        }
        Ok(())
    }

    /// Runs the program's code. If that fails, so does the phase.
    pub fn run<R>(&self, code: impl FnOnce() -> Result<R>) -> Option<R> {
        // Refuse collectives here. A unit waiting in one would handle no messages, so the others
        // might never join it.
        let inside = InAlgorithm::enter();
        let outcome = catch_unwind(AssertUnwindSafe(code));
        drop(inside);
        let failure = Failure::of_outcome(&outcome);
        match outcome {
            Ok(Ok(value)) => return Some(value),
            Ok(Err(error)) => self.fail(Ok(error), failure?),
            Err(panic) => self.fail(Err(panic), failure?),
        }
        None
    }

    /// An error after the first is taken for its consequence. A panic is never lost.
    #[cold]
    fn fail(&self, outcome: Outcome, failure: Failure) {
        let mut traffic = self.traffic.lock();
        let is_first = traffic.cause.is_none() && !self.stream.has_ended();
        if is_first {
            traffic.announce(
                self.stream,
                self.stream
                    .engine()
                    .failure_in(self.stream.team.members(), failure),
            );
        }
        drop(traffic);
        if is_first {
            self.wake();
        }
        let mut kept = self.failure.lock();
        if (is_first || outcome.is_err()) && !matches!(*kept, Some(Err(_))) {
            *kept = Some(outcome);
        }
    }

    /// The team cannot finish the phase together, as after a death.
    #[cold]
    fn break_off(&self, error: Error) -> Error {
        let error = self.stream.abandon(self.turn, error);
        self.wake();
        error
    }

    /// What arrivals and credit wake.
    pub fn key(&self) -> WakeKey {
        WakeKey {
            group: self.stream.key_hash,
            number: self.turn.seq,
        }
    }

    pub fn wake(&self) {
        self.stream.engine().wake(self.key());
    }
}

impl Drop for MailboxState<'_> {
    fn drop(&mut self) {
        for tag in [tag::CREDIT, tag::BATCH] {
            self.stream
                .engine()
                .discard_data(self.stream.data_key(self.turn, tag));
        }
    }
}

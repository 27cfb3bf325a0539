//! Point-to-point traffic. Receives are posted ahead where that works, and one test covers all that
//! is under way.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;

use super::buffers::Shelf;
use super::comm::{Comm, FRAME_TAG};
use super::direct::DirectTransfers;
use super::faults::Faults;
use super::library;
use super::operations::{Finished, Operations};
use super::sequence::{Sequence, Trailer};
use super::staging::StagingBuffers;
use super::window::MpiWindow;
use crate::base::error::{Error, Result, error};
use crate::memory::span::Span;
use crate::sync::clock::{Clock, Moment};
use crate::transport::Event;
use crate::transport::frames::{Backlog, WireFrame};
use crate::transport::wire::codec::damaged;

const RECEIVES_AHEAD: usize = 3;
/// The most send buffers that one peer may hold, so that a slow one cannot take them all.
const BUFFERS_PER_PEER: usize = 4;
/// The last free send buffers, which go only to peers that hold none.
const BUFFERS_RESERVED: usize = 2;
/// Room for a message's head beside a block.
const HEAD_ROOM: usize = 1024;
/// Every MPI sends a frame of this size at once, with no further help from its sender.
const EAGER_BYTES: usize = 4096;
/// While only receives are under way, a poll tests just the oldest, which usually ends first. All
/// are tested this often, in case its message is long or its sender has stalled.
const TEST_ALL_EVERY: Duration = Duration::from_micros(200);
/// How often to look for dead ranks, and for traffic that stalled peers hold up.
const CHECK_EVERY: Duration = Duration::from_millis(5);
/// Buffers that have not come back for so long are held by stalled peers.
const STALLED_AFTER: Duration = Duration::from_millis(250);
/// With fault tolerance, how long MPI gets to name a dead rank after an error.
const TIME_TO_BLAME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum OperationPurpose {
    Receive,
    Send {
        to: usize,
        is_eager: bool,
    },
    Get {
        from: usize,
        request: u64,
        len: usize,
    },
}

fn is_receive(purpose: &OperationPurpose) -> bool {
    *purpose == OperationPurpose::Receive
}

/// The time that `close` has taken, and may take.
struct ClosingWait {
    clock: Clock,
    patience: Duration,
}

impl ClosingWait {
    fn elapsed(&self) -> Duration {
        self.clock.now() - Moment::default()
    }
}

pub(super) struct Endpoint {
    comm: Comm,
    frame_bytes: usize,
    receives_ahead: bool,
    operations: Operations<OperationPurpose>,
    ended: Vec<(OperationPurpose, Option<Finished>)>,
    direct: DirectTransfers,
    for_sends: Shelf,
    for_receives: Shelf,
    /// When each of the two shelves was first found to hold up traffic.
    starved_since: [Option<Moment>; 2],
    backlogs: BTreeMap<usize, Backlog>,
    sequences: HashMap<usize, Sequence>,
    /// Frames sent less frames received: over all ranks, those still on their way.
    balance: i64,
    /// What the next poll reports.
    events: Vec<Event>,
    errors: Vec<Error>,
    moved: bool,
    checked_at: Moment,
    all_tested_at: Moment,
    pub window: Option<MpiWindow>,
    faults: Option<Faults>,
    /// The first error, while no rank is known to be dead.
    unexplained: Option<(Error, Moment)>,
    dead: Vec<usize>,
}

impl Endpoint {
    pub fn new(comm: Comm, block_bytes: usize, window: Option<MpiWindow>) -> Self {
        let frame_bytes = block_bytes.max(4096) + HEAD_ROOM;
        let shelf = || Shelf::new(frame_bytes + size_of::<Trailer>());
        let faults = Faults::find();
        Endpoint {
            comm,
            frame_bytes,
            // A death marks every posted receive from any source as failed, also one that then
            // takes a live rank's message. That message would be lost.
            receives_ahead: library::can_receive_ahead() && faults.is_none(),
            operations: Operations::new(),
            ended: Vec::new(),
            direct: DirectTransfers::default(),
            for_sends: shelf(),
            for_receives: shelf(),
            starved_since: [None; 2],
            backlogs: BTreeMap::new(),
            sequences: HashMap::default(),
            balance: 0,
            events: Vec::new(),
            errors: Vec::new(),
            moved: false,
            checked_at: Moment::default(),
            all_tested_at: Moment::default(),
            window,
            faults,
            unexplained: None,
            dead: Vec::new(),
        }
    }

    pub fn buffers_used(&self) -> usize {
        self.for_sends.made + self.for_receives.made + self.direct.regions_used()
    }

    fn count(&self, test: impl Fn(&OperationPurpose) -> bool) -> usize {
        self.operations
            .labels()
            .filter(|purpose| test(purpose))
            .count()
    }

    /// Whether anything is under way that needs this unit to poll.
    pub fn is_busy(&self) -> bool {
        let needs_help = |purpose: &OperationPurpose| {
            !matches!(
                purpose,
                OperationPurpose::Receive | OperationPurpose::Send { is_eager: true, .. }
            )
        };
        !self.backlogs.is_empty()
            || !self.direct.is_idle()
            || self.operations.labels().any(needs_help)
    }

    fn has_unsent(&self) -> bool {
        !self.backlogs.is_empty()
            || !self.direct.is_idle()
            || !self.operations.labels().all(is_receive)
    }

    pub fn note(&mut self, outcome: Result<()>) {
        self.errors.extend(outcome.err());
    }

    fn held_by(&self, peer: usize) -> usize {
        self.count(|purpose| matches!(purpose, OperationPurpose::Send { to, .. } if *to == peer))
    }

    fn has_buffer_for(&self, to: usize) -> bool {
        let held = self.held_by(to);
        held < BUFFERS_PER_PEER
            && self.for_sends.len() > if held > 0 { BUFFERS_RESERVED } else { 0 }
    }

    pub fn has_room(&self, to: usize) -> bool {
        self.dead.contains(&to) || !self.backlogs.contains_key(&to) && self.has_buffer_for(to)
    }

    fn emit(&mut self, to: usize, frame: &WireFrame<'_>) -> bool {
        let Some(mut buffer) = self
            .has_buffer_for(to)
            .then(|| self.for_sends.take())
            .flatten()
        else {
            return false;
        };
        frame.copy_to(&mut buffer);
        self.launch(to, buffer, frame.len, frame.more);
        true
    }

    /// Sends the frame that the first `len` bytes of `buffer` hold.
    fn launch(&mut self, to: usize, mut buffer: StagingBuffers, len: usize, more: bool) {
        let trailer = self.sequences.entry(to).or_default().next_trailer(more);
        buffer[len..][..trailer.len()].copy_from_slice(&trailer);
        self.balance += 1;
        // Most sends end at once, and then no poll need look at them.
        match self
            .comm
            .send(buffer, len + trailer.len(), to)
            .and_then(|mut send| Ok((send.test()?, send)))
        {
            Ok((Some(buffer), _)) => self.for_sends.give(buffer),
            Ok((None, send)) => self.operations.add(
                OperationPurpose::Send {
                    to,
                    is_eager: len <= EAGER_BYTES,
                },
                send,
            ),
            Err(error) => {
                self.errors.push(error);
                self.for_sends.replace(1);
            }
        }
    }

    /// A buffer for the caller to fill with a message of `len` bytes, if that could leave now.
    pub fn reserve(&mut self, to: usize, len: usize) -> Option<StagingBuffers> {
        let may_leave = len <= self.frame_bytes && !self.dead.contains(&to) && self.has_room(to);
        may_leave.then(|| self.for_sends.take())?
    }

    pub fn send_reserved(&mut self, to: usize, buffer: StagingBuffers, len: usize) {
        // Meanwhile another thread may have sent the first frames of a message.
        if self.backlogs.contains_key(&to) || self.dead.contains(&to) {
            self.send(to, &[&buffer[..len]], true);
            return self.for_sends.give(buffer);
        }
        self.launch(to, buffer, len, false);
    }

    /// # Safety
    /// As for [`DirectTransfers::receive`].
    pub unsafe fn start_receive(&mut self, from: usize, room: Span, id: u64) -> Option<u32> {
        // After a death MPI may never let go of the memory.
        if self.faults.is_some() {
            return None;
        }
        // SAFETY: the contract is this function's own.
        let outcome = unsafe { self.direct.receive(&self.comm, from, room, id) };
        let tag = outcome.map_err(|error| self.errors.push(error)).ok()??;
        Some(tag.cast_unsigned())
    }

    /// # Safety
    /// As for [`DirectTransfers::send`].
    pub unsafe fn start_send(&mut self, to: usize, tag: u32, bytes: Option<Span>, id: u64) -> bool {
        // SAFETY: the contract is this function's own.
        let outcome = unsafe {
            self.direct
                .send(&self.comm, to, tag.cast_signed(), bytes, id)
        };
        outcome.map_err(|error| self.errors.push(error)) == Ok(true)
    }

    pub fn recall(&mut self, id: u64) -> bool {
        self.direct.recall(id)
    }

    /// With `may_call_mpi` false the message only joins the backlog.
    pub fn send(&mut self, to: usize, parts: &[&[u8]], may_call_mpi: bool) {
        if self.dead.contains(&to) {
            return;
        }
        if may_call_mpi && !self.has_buffer_for(to) {
            self.test(false);
        }
        let mut backlog = self.backlogs.remove(&to).unwrap_or_default();
        self.moved |= !backlog.is_empty();
        backlog.send(parts, self.frame_bytes, |frame| {
            may_call_mpi && self.emit(to, frame)
        });
        if !backlog.is_empty() {
            self.backlogs.insert(to, backlog);
        }
    }

    /// Buffers that the receives ahead will need.
    fn receives_missing(&self) -> usize {
        RECEIVES_AHEAD.saturating_sub(self.count(is_receive))
    }

    pub fn start_get(&mut self, from: usize, address: u64, len: usize, request: u64) -> bool {
        let has_buffer =
            self.for_receives.len() > self.receives_missing() && len < self.frame_bytes;
        let (Some(window), true) = (&self.window, has_buffer) else {
            return false;
        };
        let mut buffer = self.for_receives.take().expect("counted");
        // The leading 0 is the "no error" byte of an answer, so the packet reads like the answer to
        // a request.
        buffer[0] = 0;
        match window.get(buffer, 1, len, from, address) {
            Ok(get) => self.operations.add(
                OperationPurpose::Get {
                    from,
                    request,
                    len: len + 1,
                },
                get,
            ),
            Err(error) => self.errors.push(error),
        }
        true
    }

    /// Returns false if it lacks a buffer, or a message to receive.
    fn post_receive(&mut self) -> bool {
        if self.for_receives.len() == 0 {
            return false;
        }
        let mut buffer = || self.for_receives.take().expect("counted");
        match if self.receives_ahead {
            self.comm.receive(buffer()).map(Some)
        } else {
            self.comm.receive_arrived(buffer)
        } {
            Ok(Some(receive)) => self.operations.add(OperationPurpose::Receive, receive),
            Ok(None) => return false,
            Err(error) => {
                self.errors.push(error);
                self.for_receives.replace(1);
            }
        }
        true
    }

    /// A receive that ends is replaced by the next poll, so that its message is dealt with first.
    fn test(&mut self, oldest_only: bool) {
        let mut ended = std::mem::take(&mut self.ended);
        let outcome = self.operations.test(oldest_only, is_receive, &mut ended);
        self.note(outcome);
        self.moved |= !ended.is_empty();
        for (purpose, finished) in ended.drain(..) {
            self.starved_since[usize::from(!matches!(purpose, OperationPurpose::Send { .. }))] =
                None;
            match (purpose, finished) {
                (OperationPurpose::Send { .. }, Some(finished)) => {
                    self.for_sends.give(finished.buffer)
                }
                (OperationPurpose::Send { .. }, None) => self.for_sends.replace(1),
                (_, None) => self.for_receives.replace(1),
                (OperationPurpose::Receive, Some(finished)) => self.take_in(finished),
                (OperationPurpose::Get { from, request, len }, Some(finished)) => {
                    let packet =
                        self.for_receives
                            .packet(finished.buffer, len, self.receives_missing());
                    self.events.push(Event::Fetched {
                        from,
                        request,
                        packet,
                    });
                }
            }
        }
        self.ended = ended;
    }

    fn take_in(&mut self, Finished { buffer, from, len }: Finished) {
        let Some((frame, &trailer)) = buffer[..len].split_last_chunk() else {
            return self.errors.push(damaged());
        };
        let len = frame.len();
        let frame = self
            .for_receives
            .packet(buffer, len, self.receives_missing());
        self.balance -= 1;
        let deliver = |packet| self.events.push(Event::Message { from, packet });
        self.sequences
            .entry(from)
            .or_default()
            .arrive(trailer, frame, deliver);
    }

    pub fn poll(&mut self, clock: &Clock, events: &mut Vec<Event>) -> bool {
        (0..self.receives_missing()).all(|_| self.post_receive());
        let now = clock.now();
        let oldest_only =
            now - self.all_tested_at < TEST_ALL_EVERY && self.operations.labels().all(is_receive);
        if !oldest_only {
            self.all_tested_at = now;
        }
        self.test(oldest_only);
        if !self.direct.is_idle() {
            match self.direct.test(&mut self.events) {
                Ok(has_ended) => self.moved |= has_ended,
                Err(error) => self.errors.push(error),
            }
        }
        if !self.backlogs.is_empty() {
            let mut backlogs = std::mem::take(&mut self.backlogs);
            backlogs.retain(|&to, backlog| {
                self.moved |= backlog.flush(|frame| self.emit(to, frame));
                !backlog.is_empty()
            });
            self.backlogs = backlogs;
        }
        if now - self.checked_at >= CHECK_EVERY || !self.errors.is_empty() {
            self.checked_at = now;
            self.relieve_starvation(now);
            let drained = self.direct.drain_unwanted(&self.comm);
            self.note(drained);
            self.report_errors(now);
        }
        events.append(&mut self.events);
        std::mem::take(&mut self.moved)
    }

    /// Adds a buffer to a shelf that has held up traffic for `STALLED_AFTER`. A peer that stops in
    /// the middle of a long message would otherwise keep the buffers for ever.
    fn relieve_starvation(&mut self, now: Moment) {
        // A message that a probe can see has found every posted receive taken.
        let is_unmatched = self
            .comm
            .probe(FRAME_TAG)
            .inspect_err(|error| self.errors.push(error.clone()))
            .is_ok_and(|message| message.is_some());
        let is_starved = [
            self.for_sends.len() == 0,
            is_unmatched && !self.post_receive(),
        ];
        let shelves = [&mut self.for_sends, &mut self.for_receives];
        for ((shelf, since), is_starved) in shelves
            .into_iter()
            .zip(&mut self.starved_since)
            .zip(is_starved)
        {
            *since = is_starved.then(|| since.unwrap_or(now));
            if since.is_some_and(|since| now - since >= STALLED_AFTER) {
                shelf.replace(1);
                self.moved = true;
            }
        }
    }

    fn report_errors(&mut self, now: Moment) {
        let errors = std::mem::take(&mut self.errors);
        let Some(faults) = self.faults else {
            return self.events.extend(errors.into_iter().map(Event::Broke));
        };
        // With fault tolerance an error means that a peer has died, and MPI soon says which.
        faults
            .dead_ranks(&self.comm)
            .into_iter()
            .for_each(|rank| self.bury(rank));
        // If nobody has died, a message may be lost, and its receiver would wait for ever.
        let first = self
            .unexplained
            .take()
            .or_else(|| Some((errors.into_iter().next()?, now)));
        match first.filter(|_| self.dead.is_empty()) {
            Some((error, since)) if now - since > TIME_TO_BLAME => {
                self.events.push(Event::Broke(error))
            }
            first => self.unexplained = first,
        }
    }

    fn bury(&mut self, rank: usize) {
        if !self.dead.contains(&rank) {
            self.dead.push(rank);
            self.backlogs.remove(&rank);
            let lost = self.operations.abandon(
                |purpose| matches!(purpose, OperationPurpose::Send { to, .. } if *to == rank),
            );
            self.for_sends.replace(lost);
            self.events.push(Event::Died(rank));
            self.moved = true;
        }
    }

    /// Collective. Receives whatever is still on its way, which MPI demands before a communicator
    /// is freed. It fails if the other ranks have not joined in after `patience`.
    pub fn close(mut self, patience: Duration) -> Result<()> {
        let wait = ClosingWait {
            clock: Clock::default(),
            patience,
        };
        // A rank could die inside a collective here; such a job leaves its last messages to
        // `MPI_Finalize`.
        if self.faults.is_some() {
            while self.has_unsent() && wait.elapsed() < Duration::from_secs(1) {
                self.poll(&wait.clock, &mut Vec::new());
            }
            return Ok(());
        }
        // Once no rank has anything left to send, the balances can only fall to zero.
        self.sum_until_zero(&wait, |endpoint| endpoint.backlogs.len() as i64)?;
        self.sum_until_zero(&wait, |endpoint| {
            endpoint.balance
                + endpoint.direct.balance
                + endpoint.count(|purpose| matches!(purpose, OperationPurpose::Get { .. })) as i64
        })?;
        while self.has_unsent() {
            self.discard_arrivals(&wait)?;
        }
        self.operations.cancel(is_receive);
        while self.count(is_receive) > 0 {
            self.operations.test(false, |_| false, &mut Vec::new())?;
        }
        if let Some(window) = self.window {
            window.free();
        }
        self.comm.free();
        Ok(())
    }

    fn sum_until_zero(&mut self, wait: &ClosingWait, mine: impl Fn(&Self) -> i64) -> Result<()> {
        loop {
            let mut sum = self.comm.start_sum(mine(self))?;
            let total = loop {
                self.discard_arrivals(wait)?;
                if let Some(buffer) = sum.test()? {
                    break bytemuck::pod_read_unaligned::<i64>(&buffer[8..]);
                }
            };
            if total == 0 {
                return Ok(());
            }
        }
    }

    fn discard_arrivals(&mut self, wait: &ClosingWait) -> Result<()> {
        if wait.elapsed() > wait.patience {
            return Err(error!(
                Timeout,
                "the other ranks did not close the network within {:?}.", wait.patience
            ));
        }
        let mut events = Vec::new();
        if !self.poll(&wait.clock, &mut events) {
            std::thread::yield_now();
        }
        events.into_iter().try_for_each(|event| {
            if let Event::Broke(error) = event {
                Err(error)
            } else {
                Ok(())
            }
        })
    }
}

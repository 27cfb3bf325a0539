//! Point-to-point traffic through a fixed set of buffers, so that a network's registration cache stays small.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::time::{Duration, Instant};

use super::comm::{Arrival, Comm, Operation};
use super::faults::Faults;
use super::window::Window;
use crate::base::error::{Error, Result};
use crate::transport::Event;
use crate::transport::frames::{Backlog, Frame};
use crate::wire::packet::{Packet, Shelf};

/// Buffers for each direction.
const BUFFERS: usize = 7;
/// One slow peer may hold only so many of them,
const BUFFERS_PER_PEER: usize = 4;
/// and the last few go only to peers that hold none.
const BUFFERS_RESERVED: usize = 2;
/// A packet of this size keeps its buffer, if others are left; a smaller one is copied out.
const LEND_FROM: usize = 8 << 10;
/// Room for a message's head beside a block.
const HEAD_ROOM: usize = 1024;
/// With fault tolerance, how long MPI gets to name a dead rank after an error.
const TIME_TO_BLAME: Duration = Duration::from_secs(5);
const LAST_FRAME: c_int = 0;
const MORE_FRAMES: c_int = 1;

pub(super) struct Endpoint {
    outgoing: Outgoing,
    backlogs: BTreeMap<usize, Backlog>,
    /// In the order in which they were matched.
    receives: Vec<(Arrival, Operation)>,
    partial: BTreeMap<usize, Vec<u8>>,
    gets: Vec<(Arrival, u64, Operation)>,
    shelf: Shelf,
    pub window: Option<Window>,
    faults: Option<(Faults, Instant)>,
    /// The first error, while no rank is known to be dead.
    unexplained: Option<(Error, Instant)>,
    pub dead: Vec<usize>,
}

struct Outgoing {
    comm: Comm,
    frame_bytes: usize,
    sends: Vec<(usize, Operation)>,
    free: Vec<Vec<u8>>,
    /// Frames sent less frames received: over all ranks, those still on their way.
    balance: i64,
    buffers_used: BTreeSet<usize>,
    errors: Vec<Error>,
}

/// Takes each buffer once, so that the set that MPI sees is complete early and does not depend on timing. From then on
/// takes the one returned last, which is still in cache.
fn take_buffer(free: &mut Vec<Vec<u8>>, used: &mut BTreeSet<usize>) -> Option<Vec<u8>> {
    let buffer = if used.contains(&free.first()?.as_ptr().addr()) { free.pop()? } else { free.remove(0) };
    used.insert(buffer.as_ptr().addr());
    Some(buffer)
}

impl Outgoing {
    fn emit(&mut self, to: usize, frame: &Frame<'_>) -> bool {
        let held = self.sends.iter().filter(|(peer, _)| *peer == to).count();
        if held >= BUFFERS_PER_PEER || (held > 0 && self.free.len() <= BUFFERS_RESERVED) {
            return false;
        }
        let Some(mut buffer) = take_buffer(&mut self.free, &mut self.buffers_used) else { return false };
        frame.copy_to(&mut buffer);
        self.balance += 1;
        match self.comm.send(buffer, frame.len, to, if frame.more { MORE_FRAMES } else { LAST_FRAME }) {
            Ok(send) => self.sends.push((to, send)),
            Err(error) => self.replace_lost_buffer(error),
        }
        true
    }

    fn replace_lost_buffer(&mut self, error: Error) {
        self.errors.push(error);
        self.free.push(vec![0; self.frame_bytes]);
    }

    fn reap(&mut self) -> bool {
        let before = self.sends.len();
        for place in (0..before).rev() {
            let Some(outcome) = self.sends[place].1.test().transpose() else { continue };
            self.sends.swap_remove(place);
            match outcome {
                Ok(buffer) => self.free.push(buffer),
                Err(error) => self.replace_lost_buffer(error),
            }
        }
        self.sends.len() < before
    }
}

impl Endpoint {
    pub fn new(comm: Comm, block_bytes: usize, window: Option<Window>) -> Self {
        let frame_bytes = block_bytes.max(4096) + HEAD_ROOM;
        let buffers = || (0..BUFFERS).map(|_| vec![0; frame_bytes]).collect::<Vec<_>>();
        let (sends, buffers_used, errors) = Default::default();
        Endpoint {
            outgoing: Outgoing { comm, frame_bytes, sends, free: buffers(), balance: 0, buffers_used, errors },
            backlogs: BTreeMap::new(),
            receives: Vec::new(),
            partial: BTreeMap::new(),
            gets: Vec::new(),
            shelf: Shelf::new(buffers().into()),
            window,
            faults: Faults::find().map(|faults| (faults, Instant::now())),
            unexplained: None,
            dead: Vec::new(),
        }
    }

    pub fn buffers_used(&self) -> usize {
        self.outgoing.buffers_used.len()
    }

    pub fn is_busy(&self) -> bool {
        !(self.outgoing.sends.is_empty()
            && self.backlogs.is_empty()
            && self.receives.is_empty()
            && self.gets.is_empty())
    }

    pub fn note(&mut self, outcome: Result<()>) {
        self.outgoing.errors.extend(outcome.err());
    }

    /// With `may_call_mpi` false the message only joins the backlog.
    pub fn send(&mut self, to: usize, parts: &[&[u8]], may_call_mpi: bool) {
        if self.dead.contains(&to) {
            return;
        }
        if may_call_mpi && self.outgoing.sends.len() >= BUFFERS_PER_PEER {
            self.outgoing.reap();
        }
        let mut backlog = self.backlogs.remove(&to).unwrap_or_default();
        backlog.send(parts, self.outgoing.frame_bytes, |frame| may_call_mpi && self.outgoing.emit(to, frame));
        if !backlog.is_empty() {
            self.backlogs.insert(to, backlog);
        }
    }

    pub fn start_get(&mut self, from: usize, address: u64, len: usize, request: u64) -> bool {
        let mut shelf = self.shelf.lock();
        // Gets leave some buffers for messages.
        let (Some(window), true) = (&self.window, shelf.len() > 2 && len < self.outgoing.frame_bytes) else {
            return false;
        };
        let mut buffer = take_buffer(&mut shelf, &mut self.outgoing.buffers_used).expect("counted");
        // The packet reads as an answer without an error.
        buffer[0] = 0;
        match window.get(buffer, 1, len, from, address) {
            Ok(get) => self.gets.push((Arrival { from, tag: LAST_FRAME, len: len + 1 }, request, get)),
            Err(error) => self.outgoing.errors.push(error),
        }
        true
    }

    pub fn poll(&mut self, events: &mut Vec<Event>) -> bool {
        let mut moved = self.outgoing.reap();
        self.backlogs.retain(|&to, backlog| {
            moved |= backlog.flush(|frame| self.outgoing.emit(to, frame));
            !backlog.is_empty()
        });
        match self.receive(events) {
            Ok(received) => moved |= received,
            Err(error) => self.outgoing.errors.push(error),
        }
        let errors = std::mem::take(&mut self.outgoing.errors);
        match &mut self.faults {
            // With fault tolerance an error means that a peer has died, and MPI soon says which.
            Some((faults, asked)) if !errors.is_empty() || asked.elapsed() > Duration::from_millis(10) => {
                *asked = Instant::now();
                faults.dead_ranks(&self.outgoing.comm).into_iter().for_each(|rank| self.bury(rank, events));
                // If nobody has died, a message may be lost, and its receiver would wait for ever.
                let first = self.unexplained.take().or_else(|| Some((errors.into_iter().next()?, Instant::now())));
                match first.filter(|_| self.dead.is_empty()) {
                    Some((error, since)) if since.elapsed() > TIME_TO_BLAME => events.push(Event::Broke(error)),
                    first => self.unexplained = first,
                }
            }
            _ => events.extend(errors.into_iter().map(Event::Broke)),
        }
        moved
    }

    fn bury(&mut self, rank: usize, events: &mut Vec<Event>) {
        if !self.dead.contains(&rank) {
            self.dead.push(rank);
            self.backlogs.remove(&rank);
            let fresh = || vec![0; self.outgoing.frame_bytes];
            self.shelf
                .lock()
                .extend(self.receives.extract_if(.., |(arrival, _)| arrival.from == rank).map(|_| fresh()));
            let replacements: Vec<_> =
                self.outgoing.sends.extract_if(.., |(to, _)| *to == rank).map(|_| fresh()).collect();
            self.outgoing.free.extend(replacements);
            events.push(Event::Died(rank));
        }
    }

    fn receive(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        let mut moved = false;
        if !self.shelf.lock().is_empty()
            && let Some(arrival) = self.outgoing.comm.probe()?
        {
            let buffer = take_buffer(&mut self.shelf.lock(), &mut self.outgoing.buffers_used)
                .expect("only this thread takes buffers");
            let receive = self.outgoing.comm.receive(buffer, &arrival).inspect_err(|_| self.restock())?;
            self.receives.push((arrival, receive));
            moved = true;
        }
        let mut place = 0;
        while place < self.receives.len() {
            let from = self.receives[place].0.from;
            let is_next = self.receives[..place].iter().all(|(earlier, _)| earlier.from != from);
            let Some(outcome) = is_next.then(|| self.receives[place].1.test().transpose()).flatten() else {
                place += 1;
                continue;
            };
            let (arrival, _) = self.receives.remove(place);
            let frame = self.packet(outcome.inspect_err(|_| self.restock())?, arrival.len);
            self.outgoing.balance -= 1;
            moved = true;
            if arrival.tag == MORE_FRAMES {
                self.partial.entry(from).or_default().extend_from_slice(&frame);
            } else if let Some(mut whole) = self.partial.remove(&from) {
                whole.extend_from_slice(&frame);
                events.push(Event::Message { from, packet: whole.into() });
            } else {
                events.push(Event::Message { from, packet: frame });
            }
        }
        for place in (0..self.gets.len()).rev() {
            let Some(outcome) = self.gets[place].2.test().transpose() else { continue };
            let (arrival, request, _) = self.gets.remove(place);
            events.push(Event::Fetched { from: arrival.from, request, packet: self.packet(outcome?, arrival.len) });
            moved = true;
        }
        Ok(moved)
    }

    /// Replaces a receive buffer that was lost to a failed operation.
    fn restock(&self) {
        self.shelf.lock().push(vec![0; self.outgoing.frame_bytes]);
    }

    fn packet(&self, buffer: Vec<u8>, len: usize) -> Packet {
        let mut shelf = self.shelf.lock();
        if len >= LEND_FROM && shelf.len() >= 2 {
            return Packet::lent(buffer, len, self.shelf.clone());
        }
        let copy = buffer[..len].to_vec();
        shelf.push(buffer);
        copy.into()
    }

    /// Collective. Receives whatever is still on its way, which MPI demands before a communicator is freed.
    pub fn close(mut self) -> Result<()> {
        // A rank could die inside a collective here; such a job leaves its last messages to `MPI_Finalize`.
        if self.faults.is_some() {
            let start = Instant::now();
            while self.is_busy() && start.elapsed() < Duration::from_secs(1) {
                self.poll(&mut Vec::new());
            }
            return Ok(());
        }
        // Once no rank has anything left to send, the balances can only fall to zero.
        self.sum_until_zero(|endpoint| endpoint.backlogs.len() as i64)?;
        self.sum_until_zero(|endpoint| endpoint.outgoing.balance + endpoint.gets.len() as i64)?;
        while self.is_busy() {
            self.discard_arrivals()?;
        }
        if let Some(window) = self.window {
            window.free();
        }
        self.outgoing.comm.free();
        Ok(())
    }

    fn sum_until_zero(&mut self, mine: impl Fn(&Self) -> i64) -> Result<()> {
        loop {
            let mut sum = self.outgoing.comm.start_sum(mine(self))?;
            let total = loop {
                self.discard_arrivals()?;
                if let Some(buffer) = sum.test()? {
                    break bytemuck::pod_read_unaligned::<i64>(&buffer[8..]);
                }
            };
            if total == 0 {
                return Ok(());
            }
        }
    }

    fn discard_arrivals(&mut self) -> Result<()> {
        let mut events = Vec::new();
        if !self.poll(&mut events) {
            std::thread::yield_now();
        }
        events.into_iter().try_for_each(|event| if let Event::Broke(error) = event { Err(error) } else { Ok(()) })
    }
}

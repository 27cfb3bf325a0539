//! The long data of one call, after its header exchange. Both sides know its lengths.
//!
//! Between two units it is one run of bytes, cut into blocks. The receiver credits what it has
//! taken in, and the sender keeps within a window, so a fast sender cannot fill a slow receiver's
//! memory.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;

use smallvec::SmallVec;

use super::intake::{Intake, Runs, Sink};
use super::payload::{Parts, RIDE_BYTES};
use super::state::{Stream, Turn};
use super::tag;
use crate::base::error::Result;
use crate::base::wait::will_sleep;
use crate::transport::wire::codec::{damaged, decode};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

const SMALLEST_BLOCK_BYTES: usize = 16 << 10;
const WINDOW_BLOCKS: usize = if cfg!(dash_loom) { 2 } else { 8 };
/// What all senders together may have on their way to one unit, if the smallest blocks allow it.
const INFLOW_BYTES: usize = 8 << 20;
/// The most peers that a unit sends blocks to at a time.
const OUTFLOWS_AT_ONCE: usize = 4;

#[derive(Default)]
struct Peer {
    /// The size of a block to or from this peer in bytes: a whole number of elements.
    block: usize,
    /// Sent, and not yet credited by the peer.
    uncredited: usize,
    /// Taken in, and not yet credited to the peer.
    owed: usize,
    /// Bytes that the current transfer still expects from this peer.
    due: usize,
    /// For each run of bytes that the present transfer awaits: its place in the list, and how much
    /// of it has come.
    inflows: VecDeque<(usize, usize)>,
}

impl Peer {
    fn window(&self) -> usize {
        self.block * WINDOW_BLOCKS
    }
}

pub(crate) struct Channel<'a> {
    stream: &'a Stream,
    turn: Turn,
    element_size: usize,
    fan_in: usize,
    /// By world unit.
    peers: BTreeMap<usize, Peer>,
}

impl<'a> Channel<'a> {
    /// Blocks hold whole elements. At most `fan_in` units send to any one at a time. All units must
    /// pass the same `element_size` and `fan_in`, from which both ends work out the block size.
    pub fn open(stream: &'a Stream, turn: Turn, element_size: usize, fan_in: usize) -> Self {
        Channel {
            stream,
            turn,
            element_size,
            fan_in,
            peers: BTreeMap::new(),
        }
    }

    pub fn is_near(&self, unit: usize) -> bool {
        let unit = self.stream.team.members().world_unit(unit);
        self.stream.engine().site().near.contains_key(&unit)
    }

    fn peer(&mut self, unit: usize) -> (usize, &mut Peer) {
        let site = self.stream.engine().site();
        let unit = self.stream.team.members().world_unit(unit);
        let share = (INFLOW_BYTES / WINDOW_BLOCKS / self.fan_in.max(1)).max(SMALLEST_BLOCK_BYTES);
        let most = site
            .far_block_bytes()
            .min(share)
            .min(if site.near.contains_key(&unit) {
                RIDE_BYTES
            } else {
                share
            });
        let block = (most / self.element_size).max(1) * self.element_size;
        (
            unit,
            self.peers.entry(unit).or_insert_with(|| Peer {
                block,
                ..Peer::default()
            }),
        )
    }

    /// Sends each slice to its unit, and fills each slice from its unit. Those of one unit go in
    /// the order of the list.
    pub async fn copy(
        &mut self,
        sends: &[(usize, &[u8])],
        rooms: &mut [(usize, &mut [u8])],
    ) -> Result<()> {
        let receives = Runs::from_iter(rooms.iter().map(|(unit, room)| (*unit, room.len())));
        self.transfer(sends, receives, Intake::Rooms(rooms)).await
    }

    /// As `copy`, for slices that are all that the call moves between their units. Those may go to
    /// MPI as they lie, which the many stretches of one long slice must not.
    pub async fn copy_whole(
        &mut self,
        sends: &[(usize, &[u8])],
        rooms: &mut [(usize, &mut [u8])],
    ) -> Result<()> {
        let mut receives = Runs::from_iter(rooms.iter().map(|(unit, room)| (*unit, room.len())));
        let direct = self
            .stream
            .move_directly(self.turn, sends, &mut receives, rooms);
        let served = direct
            .await
            .map_err(|error| self.stream.abandon(self.turn, error))?;
        let rest = sends.iter().filter(|(unit, _)| !served.contains(unit));
        let rest = SmallVec::<[_; 4]>::from_iter(rest.copied());
        self.transfer(&rest, receives, Intake::Rooms(rooms)).await
    }

    /// As `copy`, but hands whole elements to `sink`.
    pub async fn feed(
        &mut self,
        sends: &[(usize, &[u8])],
        receives: Runs,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        self.transfer(
            sends,
            receives,
            Intake::Sink {
                sink,
                element_size: self.element_size,
            },
        )
        .await
    }

    /// Neither list may name this unit. An error ends the stream.
    async fn transfer(
        &mut self,
        sends: &[(usize, &[u8])],
        receives: Runs,
        intake: Intake<'_, '_>,
    ) -> Result<()> {
        #[cfg(feature = "tracing")]
        let _span = tracing::debug_span!(
            target: "dash", "transfer", unit = self.stream.team.unit(), id = %self.stream.key.id, op = self.turn.origin.op,
            bytes = sends.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
        )
        .entered();
        self.run(sends, receives, intake)
            .await
            .map_err(|error| self.stream.abandon(self.turn, error))
    }

    async fn run(
        &mut self,
        sends: &[(usize, &[u8])],
        mut receives: Runs,
        mut intake: Intake<'_, '_>,
    ) -> Result<()> {
        let gone = self
            .stream
            .rendezvous(self.turn, sends, &mut receives, &mut intake)
            .await?;
        let mut outflows = BTreeMap::<usize, VecDeque<&[u8]>>::new();
        for &(unit, bytes) in sends
            .iter()
            .filter(|(unit, bytes)| !bytes.is_empty() && !gone.contains(unit))
        {
            outflows
                .entry(self.peer(unit).0)
                .or_default()
                .push_back(bytes);
        }
        // Each unit starts with its next neighbour, so that they do not all crowd unit 0.
        let later = outflows.split_off(&self.stream.engine().site().me);
        let mut outflows: VecDeque<_> = later.into_iter().chain(outflows).collect();
        let mut due = 0;
        for (place, &(unit, len)) in receives.iter().enumerate().filter(|(_, (_, len))| *len > 0) {
            let (_, peer) = self.peer(unit);
            peer.inflows.push_back((place, 0));
            (peer.due, due) = (peer.due + len, due + len);
        }
        if self.peers.is_empty() {
            return Ok(());
        }
        self.stream
            .engine()
            .expect_data(self.stream.data_key(self.turn, tag::CREDIT));
        let mut arrived = Vec::new();
        loop {
            let has_sent = self.send_blocks(&mut outflows);
            if outflows.is_empty() && due == 0 {
                return Ok(());
            }
            if has_sent {
                // Take in arrivals between sends, while they are still in cache.
                self.stream.engine().progress();
                self.collect(&mut arrived)?;
            } else {
                self.wait_for_change(&outflows, &mut arrived).await?;
            }
            for (from, block) in arrived.drain(..) {
                due -= block.len();
                self.take_in(from, &block, &receives, &mut intake);
            }
        }
    }

    fn may_send(&self, to: usize) -> bool {
        self.peers[&to].uncredited < self.peers[&to].window()
            && self.stream.engine().transport().has_room(to)
    }

    /// Sends one block to each of the first `OUTFLOWS_AT_ONCE` peers whose window has room. Returns
    /// whether any went.
    fn send_blocks(&mut self, outflows: &mut VecDeque<(usize, VecDeque<&[u8]>)>) -> bool {
        let mut has_sent = false;
        for place in (0..outflows.len().min(OUTFLOWS_AT_ONCE)).rev() {
            let (to, runs) = &mut outflows[place];
            if !self.may_send(*to) {
                continue;
            }
            let peer = self.peers.get_mut(to).expect("it was added");
            let (mut parts, mut room) = (Parts::new(), peer.block);
            while let Some(run) = runs.front_mut().filter(|_| room > 0) {
                let part = run.split_off(..room.min(run.len())).expect("measured");
                room -= part.len();
                parts.push(part);
                if run.is_empty() {
                    runs.pop_front();
                }
            }
            peer.uncredited += peer.block - room;
            self.stream.send_data(self.turn, tag::BLOCK, *to, &parts);
            has_sent = true;
            if runs.is_empty() {
                outflows.remove(place);
            }
        }
        has_sent
    }

    /// Takes the credits that have come, and the blocks that belong to this transfer.
    fn collect(&mut self, arrived: &mut Vec<(usize, Packet)>) -> Result<()> {
        let key = |tag| self.stream.data_key(self.turn, tag);
        let engine = self.stream.engine();
        for (from, credit) in engine.drain_data(key(tag::CREDIT)) {
            let peer = self.peers.get_mut(&from).ok_or_else(damaged)?;
            peer.uncredited = peer
                .uncredited
                .checked_sub(decode(&credit)?)
                .ok_or_else(damaged)?;
        }
        let mut is_damaged = false;
        let is_due = |from, len| {
            // Later blocks belong to the call's next transfer.
            let Some(peer) = self.peers.get_mut(&from).filter(|peer| peer.due > 0) else {
                return false;
            };
            is_damaged |= len > peer.due;
            peer.due = peer.due.saturating_sub(len);
            true
        };
        engine.take_data_if(key(tag::BLOCK), is_due, arrived);
        if is_damaged { Err(damaged()) } else { Ok(()) }
    }

    async fn wait_for_change<T>(
        &mut self,
        outflows: &VecDeque<(usize, T)>,
        arrived: &mut Vec<(usize, Packet)>,
    ) -> Result<()> {
        let (stream, turn) = (self.stream, self.turn);
        let sender = self
            .peers
            .iter()
            .find(|(_, peer)| peer.due > 0)
            .map(|(&unit, _)| unit);
        let mut watch = stream.watch(turn, sender.unwrap_or_else(|| outflows[0].0));
        poll_fn(|cx| {
            if will_sleep(cx.waker()) && !outflows.is_empty() {
                stream.engine().wake_when_there_is_room(cx.waker());
            }
            let take = || match self.collect(arrived) {
                Ok(())
                    if arrived.is_empty()
                        && !outflows
                            .iter()
                            .take(OUTFLOWS_AT_ONCE)
                            .any(|(to, _)| self.may_send(*to)) =>
                {
                    None
                }
                outcome => Some(outcome),
            };
            watch.poll(cx.waker(), take, |now| stream.data_obstacle(turn, now))
        })
        .await
    }

    fn take_in(
        &mut self,
        from: usize,
        mut block: &[u8],
        receives: &Runs,
        intake: &mut Intake<'_, '_>,
    ) {
        let peer = self.peers.get_mut(&from).expect("it was added");
        peer.owed += block.len();
        while let Some((place, done)) = peer.inflows.front_mut().filter(|_| !block.is_empty()) {
            let bytes = block
                .split_off(..block.len().min(receives[*place].1 - *done))
                .expect("measured");
            intake.put(*place, *done, bytes);
            *done += bytes.len();
            if *done == receives[*place].1 {
                peer.inflows.pop_front();
            }
        }
        if peer.owed >= peer.window() / 2 {
            let credit = Message::Credit {
                key_hash: self.stream.key_hash,
                key: self.stream.data_key(self.turn, tag::CREDIT),
            };
            self.stream.engine().send(
                from,
                &credit,
                &[&std::mem::take(&mut peer.owed).to_ne_bytes()],
            );
        }
    }
}

impl Drop for Channel<'_> {
    fn drop(&mut self) {
        if self.peers.is_empty() {
            return;
        }
        for tag in [tag::CREDIT, tag::BLOCK] {
            self.stream
                .engine()
                .discard_data(self.stream.data_key(self.turn, tag));
        }
    }
}

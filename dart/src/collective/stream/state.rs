//! A *stream* is one use of a name on this unit: a context's collectives, or an allocation's single
//! one. It numbers its collectives. `ending.rs` has how it closes or fails.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use super::digest::SetbackCell;
use super::ending::announce_duplicates;
use super::flags::{EDGE_BYTES, Turns};
use super::near_posts::NearPosts;
use super::pace::Pace;
use super::team::Team;
use super::unwaited::Unwaited;
use crate::base::error::{Error, ErrorExt, Result, error};
use crate::base::id::{AllocId, DataKey, SEQ_STRIDE, Space, StreamKey};
use crate::base::schedule::Edge;
use crate::base::wait::{Origin, Reliance, Standing, Wait};
use crate::base::within::Within;
use crate::engine::failure::state::WaitStatus;
use crate::engine::matching::journal::Journal;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::engine::{Engine, Manner};
use crate::memory::heap::HeapBlock;
use crate::memory::span::Span;
use crate::sync::clock::Moment;
use crate::sync::{Acquire, Mutex, Relaxed, Release};
use crate::thread::pool;
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

/// One collective on a stream.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub origin: Origin,
    /// See [`SEQ_STRIDE`].
    pub seq: u64,
    /// Which of the program's calls on the stream it belongs to.
    pub call: u64,
    /// The call blocks, and no earlier one is under way.
    pub in_order: bool,
    pub standing: Standing,
}

impl Turn {
    /// How many header exchanges the stream had before this one.
    #[inline]
    pub fn count(&self) -> u64 {
        self.seq / SEQ_STRIDE
    }
}

/// The shared-memory fast path of one edge. `flags` stays unset unless the peer shares memory with
/// this unit.
pub(super) struct Link {
    pub flags: OnceLock<Span>,
    /// The flags' offset in this unit's heap, or 0 if this unit does not host them.
    pub offset: u64,
    pub is_upper: bool,
    pub turns: Turns,
}

impl Link {
    /// A link for each edge of the team, and the memory of the flags that this unit hosts. Without
    /// room for those, the steps go as messages.
    fn for_edges(team: &Team, uses_flags: bool) -> (Option<HeapBlock>, Box<[Link]>) {
        let engine = team.engine();
        let edges = &team.members().schedule.edges;
        let is_hosted = |edge: &Edge| {
            uses_flags && !edge.peer_is_lower && engine.site().near.contains_key(&edge.port.peer)
        };
        let block = match edges.iter().filter(|edge| is_hosted(edge)).count() {
            0 => None,
            hosted => engine.heap().allocate_control(hosted * EDGE_BYTES).ok(),
        };
        let mut links = Vec::with_capacity(edges.len());
        let mut start = 0;
        for edge in edges {
            let mut link = Link {
                flags: OnceLock::new(),
                offset: 0,
                is_upper: edge.peer_is_lower,
                turns: Turns::default(),
            };
            if is_hosted(edge)
                && let Some(block) = &block
                && let Some(flags) = block.span.part(start, EDGE_BYTES)
            {
                link.flags = flags.into();
                link.offset = block.offset + start as u64;
                start += EDGE_BYTES;
            }
            links.push(link);
        }
        (block, links.into())
    }
}

/// Keeps a name taken on this unit.
pub(crate) struct Name {
    team: Team,
    key: StreamKey,
}

impl Name {
    /// For an allocation that is this unit's alone, so that reports of what is alive list it.
    pub fn of_local(team: &Team, number: u16) -> Self {
        let id = ("local to unit", team.engine().site().me, number).into();
        let key = team.key(Space::Allocation, id);
        team.engine().hold_name(key.clone());
        Name {
            team: team.clone(),
            key,
        }
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        self.team.engine().release_name(&self.key);
    }
}

pub(crate) struct Stream {
    pub team: Team,
    pub key: StreamKey,
    /// The hash of `key`, under which the stream's waits are woken.
    pub key_hash: u64,
    /// The failure scope in which it was opened, or 0.
    pub(super) opened_in: u64,
    /// This unit's candidate for `token`. That of the team's first unit wins.
    pub proposal: u64,
    /// Identifies the stream on all units, and keys its data messages. It is 0 until the first
    /// header exchange.
    pub token: AtomicU64,
    /// The number after that of the latest collective begun. Only the stream's owner writes it.
    pub calls: AtomicU64,
    /// Asynchronous collectives under way.
    pub pending: AtomicUsize,
    pub unwaited: Unwaited,
    /// `None` for an allocation, and in a team of one.
    pub(super) journal: Option<Arc<Journal>>,
    pub(super) setback: SetbackCell,
    /// The memory of the flags that this unit hosts: those of its edges to higher units of its
    /// node.
    pub(super) flags: Option<Arc<HeapBlock>>,
    pub(super) links: Box<[Link]>,
    pub(super) near_posts: Mutex<NearPosts>,
    /// Exchanges among neighbours that have begun and not ended. The program's code inside one may
    /// begin another. Only the owner uses it.
    pub(super) open_exchanges: AtomicUsize,
    pub pace: Pace,
    /// What calls return once the stream has ended. Set under the gate, so that no step follows the
    /// end marker.
    pub(super) ended: OnceLock<Error>,
    /// Set when the stream ends: some unit never began the collective with this number, so no unit
    /// completes that one or a later one.
    pub(super) never_begun: AtomicU64,
    /// Held while sending a step, while a task reads flags, and while ending the stream.
    pub(super) gate: Mutex<()>,
    /// How many edges, from the first, have already had their end marker with an allocation's step.
    pub(super) edges_ended: AtomicUsize,
    pub(super) closed: AtomicBool,
}

impl Stream {
    /// Takes the name and begins a stream on it, without waiting for other units. Fails if the name
    /// is in use here.
    pub fn open(team: &Team, space: Space, id: AllocId) -> Result<(Stream, Name)> {
        let engine = team.engine();
        let members = team.members();
        let key = team.key(space, id);
        let place = |error: Error| error.at(format_args!("{key} on team {:?}", members.name));
        engine.admit(None).map_err(place)?;
        if team.state.destroyed.load(Relaxed) {
            return Err(place(error!(
                InvalidArgument,
                "the team has been destroyed. Split a new one."
            )));
        }
        let refuse = |count| announce_duplicates(team, &key, count);
        engine
            .open_stream(&key, &members.schedule.edges, refuse)
            .map_err(place)?;

        let is_context = space == Space::Context;
        let key_hash = key.key_hash();
        let journal = (is_context && members.size() > 1).then(Arc::<Journal>::default);
        if is_context {
            engine.open_post_box(key_hash, journal.clone().unwrap_or_default());
        }
        // Loom cannot see mapped memory.
        let (flags, links) = Link::for_edges(team, is_context && !cfg!(dash_loom));
        let stream = Stream {
            team: team.clone(),
            key: key.clone(),
            key_hash,
            opened_in: Within::current().failure_scope,
            proposal: engine.fresh_token(),
            token: 0.into(),
            calls: 0.into(),
            pending: 0.into(),
            links,
            near_posts: Mutex::default(),
            open_exchanges: 0.into(),
            pace: Pace::default(),
            flags: flags.map(Arc::new),
            ended: OnceLock::new(),
            never_begun: u64::MAX.into(),
            unwaited: Unwaited::default(),
            journal,
            setback: SetbackCell::default(),
            gate: Mutex::default(),
            edges_ended: 0.into(),
            closed: false.into(),
        };
        Ok((
            stream,
            Name {
                team: team.clone(),
                key,
            },
        ))
    }

    /// Such as `context "main" of team "world"`.
    pub fn place(&self) -> String {
        format!("{} of team {:?}", self.key, self.team.name())
    }

    #[inline]
    pub fn engine(&self) -> &Engine {
        self.team.engine()
    }

    #[inline]
    pub fn edges(&self) -> &[Edge] {
        &self.team.members().schedule.edges
    }

    /// A wait for any message of this collective from the world unit `from`.
    pub fn watch(&self, turn: Turn, from: usize) -> Watch<'_> {
        Watch::new(
            self.engine(),
            self.wait(turn),
            WakeKey::call(self.key_hash, turn.seq),
            Some(from),
        )
    }

    pub fn wait(&self, turn: Turn) -> Wait<'_> {
        let team = self.team.members();
        let token = self.token.load(Relaxed);
        let Turn {
            origin,
            seq,
            standing,
            ..
        } = turn;
        let owner = self.key.scope;
        Wait {
            team,
            stream: Some(&self.key),
            origin,
            token,
            seq,
            reliance: Reliance::Team,
            standing,
            owner,
        }
    }

    /// The number that the next header exchange will have.
    #[inline(always)]
    pub fn next_header(&self) -> u64 {
        self.calls.load(Relaxed).next_multiple_of(SEQ_STRIDE)
    }

    /// Takes the number for a collective that starts with a header exchange. Only the stream's
    /// owner calls it.
    #[inline(always)]
    pub fn begin(&self, origin: Origin, blocks: bool) -> Result<Turn> {
        self.begin_at(self.next_header(), origin, blocks)
    }

    /// How many numbers have been taken since the last header exchange began, its own included. At
    /// 0 one must come before the next exchange among neighbours: as the stream's first call, which
    /// settles the token, or because the numbers in between are used up.
    #[inline]
    pub fn calls_since_header(&self) -> u64 {
        self.calls.load(Relaxed) % SEQ_STRIDE
    }

    /// As `begin`, for an exchange among neighbours.
    #[inline]
    pub fn begin_among_neighbours(&self, origin: Origin) -> Result<Turn> {
        self.begin_at(self.calls.load(Relaxed), origin, true)
    }

    #[inline(always)]
    fn begin_at(&self, seq: u64, origin: Origin, blocks: bool) -> Result<Turn> {
        let turn = self.admit(seq, origin, blocks)?;
        self.calls.store(seq + 1, Relaxed);
        self.engine().tally(self.proposal).collectives.add(1);
        Ok(turn)
    }

    /// The check with which every collective starts. If it fails, the stream is over.
    #[inline(always)]
    pub(super) fn admit(&self, seq: u64, origin: Origin, blocks: bool) -> Result<Turn> {
        let scheduled = self.engine().step(origin, Some(&self.key.id));
        let within = Within::current();
        let standing = if within.failure_scope == 0 || within.stream == self.proposal {
            Standing::Apart
        } else {
            Standing::Inside(within.failure_scope)
        };
        let in_order = blocks && self.pending.load(Acquire) == 0;
        let turn = Turn {
            origin,
            seq,
            call: self.pace.current_call(),
            in_order,
            standing,
        };
        if let Err(error) = scheduled.and_then(|()| self.check_start()) {
            let seq = self.calls.load(Relaxed);
            return Err(self.abandon(Turn { seq, ..turn }, error));
        }
        Ok(turn)
    }

    #[inline]
    fn check_start(&self) -> Result<()> {
        self.check_not_ended()?;
        if pool::in_algorithm() {
            return Err(error!(
                WrongThread,
                "a collective was called inside an algorithm's closure, a reduction's operation \
                 or a mailbox phase. Call it before or after."
            ));
        }
        self.engine().admit_collective(self.team.members())
    }

    /// Waits for the asynchronous collectives under way. Only the stream's owner calls it.
    #[inline]
    pub fn await_pending(&self) {
        if self.pending.load(Acquire) > 0 {
            let is_over =
                || self.pending.load(Acquire) == 0 || self.engine().check_thread().is_err();
            self.engine().wait_for(Manner::Polling, |_| {
                if is_over() {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            });
        }
    }

    pub fn data_key(&self, turn: Turn, tag: u8) -> DataKey {
        DataKey {
            token: self.token.load(Relaxed),
            seq: turn.seq,
            tag,
        }
    }

    /// Why data that follows a header exchange will not come.
    pub fn data_obstacle(&self, turn: Turn, now: Moment) -> WaitStatus {
        WaitStatus::from(self.ended.get().cloned()).or(|| self.obstacle(turn.seq, None, now))
    }

    /// `to` is a unit of the world.
    pub fn send_data(&self, turn: Turn, tag: u8, to: usize, body: &[&[u8]]) {
        self.engine().send(
            to,
            &Message::Data {
                key_hash: self.key_hash,
                key: self.data_key(turn, tag),
            },
            body,
        );
    }

    pub async fn receive_data(&self, turn: Turn, tag: u8, from: usize) -> Result<Packet> {
        let key = self.data_key(turn, tag);
        let mut watch = self.watch(turn, from);
        let take = || self.engine().take_data(key, Some(from)).map(Ok);
        poll_fn(|cx| watch.poll(cx.waker(), take, |now| self.data_obstacle(turn, now))).await
    }
}

/// Counts an asynchronous collective as under way.
pub(crate) struct UnderWay(pub Arc<Stream>);

impl UnderWay {
    pub fn new(stream: &Arc<Stream>) -> Self {
        stream.pending.fetch_add(1, Relaxed);
        UnderWay(stream.clone())
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.pending.fetch_sub(1, Release);
    }
}

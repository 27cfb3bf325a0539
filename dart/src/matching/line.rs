//! One life of a name on this unit: a context's collectives, or an allocation's single one.
#![allow(unsafe_code)]

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use super::flags::{self, EDGE_BYTES, Step, Turns};
use super::tag;
use crate::engine::mailbox::Mailbox;
use crate::engine::watch::{Origin, Reliance, Wait, Watch};
use crate::engine::{Engine, spins, trouble};
use crate::error::{Error, ErrorKind, Result, error};
use crate::id::{AllocId, DataKey, Space, StreamKey};
use crate::memory::heap::Block;
use crate::memory::span::Span;
use crate::sync::{self, Acquire, Relaxed, Release};
use crate::team::Team;
use crate::wire::codec::{Buffer, Field, damaged};
use crate::wire::message::Message;
use crate::wire::packet::Packet;
use crate::{panics, pool};

/// One collective on a line.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub origin: Origin,
    pub seq: u64,
    /// The call blocks, and no earlier one is under way.
    pub in_order: bool,
}

/// An edge's flags, if the peer shares memory with this unit.
#[derive(Default)]
struct Link {
    mine: Option<(u64, Span)>,
    theirs: OnceLock<Span>,
    turns: Turns,
}

/// Keeps a name taken on this unit.
pub(crate) struct Name {
    team: Team,
    key: StreamKey,
}

impl Drop for Name {
    fn drop(&mut self) {
        self.team.engine().mailbox.lock().streams.release_name(&self.key);
    }
}

pub(crate) struct Line {
    pub team: Team,
    pub key: StreamKey,
    /// This unit's proposal. The first unit's becomes the line's token.
    pub proposal: u64,
    pub token: AtomicU64,
    pub calls: AtomicU64,
    /// Asynchronous collectives under way.
    pub pending: AtomicUsize,
    flags: Option<Arc<Block>>,
    links: Box<[Link]>,
    /// What calls return once the line has ended. Set under the mailbox's lock, so that no step follows the `End`.
    ended: OnceLock<Error>,
    /// So many edges have had their `End`.
    edges_ended: AtomicUsize,
    closed: AtomicBool,
}

/// # Safety
/// `span` is an edge's flags. Their owner frees them only after this line's `End` has reached it.
#[inline]
unsafe fn words<'a>(span: Span) -> &'a [sync::AtomicU64] {
    // SAFETY: the caller's promise; flags are only used as atomic words.
    unsafe { span.as_words() }
}

fn announce_duplicates(team: &Team, key: &StreamKey, count: usize) -> Error {
    let (engine, members) = (team.engine(), team.members());
    let text = "still has this ID in use. Drop the first holder, or choose another ID, such as a tuple with the thread's number.";
    let me = engine.site.me;
    let cause = Error::with_unit(ErrorKind::DuplicateId, Some(me), format!("{} {text}", members.call(me)));
    let close = Message::Close { stream: key.clone(), calls: 0, cause: Some(cause.clone()) };
    (0..count).flat_map(|_| &members.edges).for_each(|edge| engine.send(edge.peer, &close, &[]));
    cause
}

impl Line {
    /// Waits for nobody.
    pub fn open(team: &Team, space: Space, id: AllocId) -> Result<(Line, Name)> {
        let (engine, members) = (team.engine(), team.members());
        let key = StreamKey { team: members.id, space, id };
        let place = |error: Error| error.at(format_args!("{key} on team {:?}", members.name));
        engine.admit(None).map_err(place)?;
        if team.0.destroyed.load(Relaxed) {
            return Err(place(error!(InvalidArgument, "the team has been destroyed. Split a new one.")));
        }
        let mut mailbox = engine.mailbox.lock();
        if let Err(announce_now) = mailbox.streams.open(&key, &members.edges) {
            return Err(place(announce_duplicates(team, &key, announce_now.into())));
        }
        drop(mailbox);
        let is_near = |peer| space == Space::Context && engine.site.near.contains_key(&peer);
        let wants_flags = members.edges.iter().any(|edge| is_near(edge.peer));
        let flags = wants_flags.then(|| engine.heap.allocate(members.edges.len() * EDGE_BYTES).ok()).flatten();
        let link = |(place, edge): (usize, &crate::members::Edge)| {
            let block = flags.as_ref().filter(|_| is_near(edge.peer));
            let start = place * EDGE_BYTES;
            Link {
                mine: block.and_then(|b| Some((b.offset + start as u64, b.span.part(start, EDGE_BYTES)?))),
                ..Link::default()
            }
        };
        let line = Line {
            team: team.clone(),
            key: key.clone(),
            proposal: engine.fresh_token(),
            token: 0.into(),
            calls: 0.into(),
            pending: 0.into(),
            links: members.edges.iter().enumerate().map(link).collect(),
            flags: flags.map(Arc::new),
            ended: OnceLock::new(),
            edges_ended: 0.into(),
            closed: false.into(),
        };
        Ok((line, Name { team: team.clone(), key }))
    }

    #[inline]
    pub fn engine(&self) -> &Engine {
        self.team.engine()
    }

    pub fn wait(&self, turn: Turn) -> Wait<'_> {
        let (team, token) = (self.team.members(), self.token.load(Relaxed));
        Wait { team, stream: Some(&self.key), origin: turn.origin, token, seq: turn.seq, reliance: Reliance::Team }
    }

    /// Takes the next collective's number. Only the line's owner calls it.
    #[inline]
    pub fn begin(&self, origin: Origin, blocks: bool) -> Result<Turn> {
        let turn = Turn { origin, seq: self.calls.load(Relaxed), in_order: blocks && self.pending.load(Acquire) == 0 };
        if let Err(error) = self.check_start() {
            return Err(self.abandon(turn, error));
        }
        self.calls.store(turn.seq + 1, Relaxed);
        self.engine().tallies.shard(self.proposal).collectives.add(1);
        Ok(turn)
    }

    #[inline]
    fn check_start(&self) -> Result<()> {
        if let Some(error) = self.ended.get() {
            return Err(error.clone());
        }
        if pool::in_algorithm() {
            return Err(error!(
                WrongThread,
                "a collective was called inside an algorithm's closure or a reduction's operation. Call it before or after."
            ));
        }
        self.engine().fuse.iter().for_each(|fuse| fuse(self.engine()));
        self.engine().admit(Some(self.team.members()))
    }

    /// Gives up a collective, and with it the line. Returns the error for the caller.
    #[cold]
    pub fn abandon(&self, turn: Turn, error: Error) -> Error {
        self.end(turn.seq, error.clone(), true);
        error.at(self.wait(turn))
    }

    /// The unit's own code failed: `cause` ends the line for all.
    #[cold]
    pub fn fail(&self, from: u64, cause: &Error) {
        self.end(from, trouble::blame(cause, self.team.members()), true);
    }

    #[cold]
    pub fn fail_by_panic(&self, from: u64) {
        let cause = self.engine().own_failure(format!("panic: {}", panics::current()));
        self.engine().mailbox.lock().trouble.first_panic.get_or_insert_with(|| cause.clone());
        self.fail(from, &cause);
    }

    fn end(&self, calls: u64, error: Error, is_failure: bool) {
        let (engine, members, token) = (self.engine(), self.team.members(), self.token.load(Relaxed));
        let mailbox = engine.mailbox.lock();
        let cause = is_failure.then(|| error.clone());
        if self.ended.set(error).is_err() {
            return;
        }
        if let Some(cause) =
            cause.clone().filter(|_| token != 0 && !mailbox.trouble.is_common_knowledge(token, members))
        {
            let poison = Message::Poison { token, from: calls, cause };
            members.others().for_each(|unit| engine.send(unit, &poison, &[]));
        }
        let close = Message::Close { stream: self.key.clone(), calls, cause };
        members.edges[self.edges_ended.load(Relaxed)..].iter().for_each(|edge| engine.send(edge.peer, &close, &[]));
        drop(mailbox);
        if self.pending.load(Acquire) > 0 {
            engine.bell.ring();
        }
    }

    /// Ends the life. Collectives under way are cancelled.
    pub fn close(&self) {
        if self.closed.swap(true, Relaxed) {
            return;
        }
        let is_tidy = self.ended.get().is_none() && self.pending.load(Acquire) == 0;
        if self.edges_ended.load(Relaxed) < self.links.len() {
            let text = "the context was dropped first. Keep it until its calls have completed.";
            self.end(self.calls.load(Relaxed), Error::new(ErrorKind::Cancelled, text), false);
        }
        let mut mailbox = self.engine().mailbox.lock();
        let refused = mailbox.streams.close(&self.key, &self.team.members().edges, self.flags.as_ref());
        if refused > 0 {
            announce_duplicates(&self.team, &self.key, refused);
        }
        if let token @ 1.. = self.token.load(Relaxed)
            && !is_tidy
        {
            mailbox.forget(token);
        }
    }

    /// Why collective `seq` cannot finish, as far as this line's own state and its peers' `End`s tell.
    pub fn obstacle(&self, mailbox: &Mailbox, seq: u64, awaited: Option<usize>) -> Option<Error> {
        let (unit, end) = mailbox.streams.ended(&self.key, seq, awaited)?;
        mailbox.trouble.explain(unit, end, self.team.members())
    }

    /// A unit that has posted under this number sends no step, and may share no edge by which to see this unit's.
    fn stray_post(&self, mailbox: &Mailbox, turn: Turn) -> Option<Error> {
        let (other, members) = (mailbox.sender_of(self.data_key(turn, tag::POST))?, self.team.members());
        let (me, other, Origin { op, at }) = (members.me, members.call(other), turn.origin);
        Some(error!(
            Mismatch,
            "unit {me} called {op} (at {at}), but {other} began an exchange among neighbours. Every unit must make the \
             same calls under one ID."
        ))
    }

    /// Returns whether the step went by flags.
    #[inline]
    pub(super) fn send_step(&self, edge: usize, turn: Turn, step: &Step) -> Result<bool> {
        let link = &self.links[edge];
        // SAFETY: the flags are this line's own.
        if turn.in_order && link.mine.is_some_and(|(_, span)| link.turns.write(unsafe { words(span) }, turn.seq, step))
        {
            let tally = self.engine().tallies.shard(self.proposal);
            tally.messages.add(1);
            tally.bytes.add(24 + step.payload.len() as u64);
            return Ok(true);
        }
        self.mail_step(edge, turn, step).map(|()| false)
    }

    fn mail_step(&self, edge: usize, turn: Turn, step: &Step) -> Result<()> {
        let flags = self.links[edge].mine.map_or(0, |(offset, _)| offset);
        let head = [flags, turn.in_order.into(), step.signature, step.token];
        let last = self.key.space == Space::Allocation;
        let message = Message::Step { stream: self.key.clone(), seq: turn.seq, last };
        let _mailbox = self.engine().mailbox.lock();
        self.ended.get().cloned().map_or(Ok(()), Err)?;
        self.engine().send(self.team.members().edges[edge].peer, &message, &[bytemuck::bytes_of(&head), &step.payload]);
        self.edges_ended.fetch_add(last.into(), Relaxed);
        Ok(())
    }

    /// Returns (flags, in order).
    fn parse_step(mut body: &[u8], step: &mut Step) -> Option<(u64, bool)> {
        let input = &mut body;
        let (flags, in_order) = (u64::read(input)?, u64::read(input)? == 1);
        *step = Step { signature: u64::read(input)?, token: u64::read(input)?, payload: Buffer::from_slice(input) };
        Some((flags, in_order))
    }

    /// For the line's owner with nothing else under way, or under the mailbox's lock.
    #[inline]
    fn read_flags(&self, edge: usize, seq: u64, step: &mut Step) -> bool {
        let theirs = self.links[edge].theirs.get().filter(|_| self.ended.get().is_none());
        // SAFETY: this line's `End` has not been sent, and by the rule above no other thread sends it meanwhile.
        theirs.is_some_and(|&span| flags::read(unsafe { words(span) }, seq, step))
    }

    /// The quick try of a blocking call whose own step went by flags.
    #[inline]
    pub(super) fn spin_for_step(&self, edge: usize, turn: Turn, step: &mut Step) -> bool {
        let found = (0..spins()).any(|_| {
            self.read_flags(edge, turn.seq, step) || {
                std::hint::spin_loop();
                false
            }
        });
        if found {
            self.links[edge].turns.heard_in_order(turn.seq);
        }
        found
    }

    pub(super) async fn receive_step(&self, edge: usize, turn: Turn, step: &mut Step) -> Result<()> {
        let (link, peer) = (&self.links[edge], self.team.members().edges[edge].peer);
        let mut watch = Watch::new(self.engine(), self.wait(turn), Some(peer));
        let look = |_: &mut std::task::Context<'_>| {
            if turn.in_order && self.read_flags(edge, turn.seq, step) {
                return Poll::Ready(Ok(true));
            }
            // Flags ring no bell, and a task may read them only under the lock.
            if !turn.in_order && link.theirs.get().is_some() {
                watch.look_again();
            }
            let has_lasted = watch.has_lasted();
            watch.look(|mailbox| {
                if let Some(error) = self.ended.get() {
                    return Some(Err(error.clone()));
                }
                if self.read_flags(edge, turn.seq, step) {
                    return Some(Ok(true));
                }
                let Some(body) = mailbox.streams.take(&self.key, peer, turn.seq) else {
                    let obstacle = self.obstacle(mailbox, turn.seq, Some(peer));
                    return obstacle.or_else(|| has_lasted.then(|| self.stray_post(mailbox, turn))?).map(Err);
                };
                Some(Self::parse_step(&body, step).ok_or_else(damaged).and_then(|(flags, in_order)| {
                    if flags != 0 && link.theirs.get().is_none() {
                        let _ = link
                            .theirs
                            .set(self.engine().site.near.get(&peer).ok_or_else(damaged)?.span(flags, EDGE_BYTES)?);
                    }
                    Ok(in_order)
                }))
            })
        };
        if poll_fn(look).await? && turn.in_order {
            link.turns.heard_in_order(turn.seq);
        }
        Ok(())
    }

    /// Whether a step of collective `seq` has arrived that satisfies `test`.
    pub fn any_step(&self, mailbox: &Mailbox, seq: u64, test: &mut dyn FnMut(&Step) -> bool) -> bool {
        let mut step = Step::default();
        self.ended.get().is_none()
            && ((0..self.links.len()).any(|edge| self.read_flags(edge, seq, &mut step) && test(&step))
                || mailbox
                    .streams
                    .peek(&self.key, seq)
                    .any(|body| Self::parse_step(body, &mut step).is_some() && test(&step)))
    }

    pub fn data_key(&self, turn: Turn, tag: u8) -> DataKey {
        DataKey { token: self.token.load(Relaxed), seq: turn.seq, tag }
    }

    /// Why data that follows a header exchange will not come.
    pub fn data_obstacle(&self, mailbox: &Mailbox, turn: Turn) -> Option<Error> {
        self.ended.get().cloned().or_else(|| self.obstacle(mailbox, turn.seq, None))
    }

    pub async fn receive_data(&self, turn: Turn, tag: u8, from: usize) -> Result<Packet> {
        let (key, mut watch) = (self.data_key(turn, tag), Watch::new(self.engine(), self.wait(turn), Some(from)));
        poll_fn(|_| {
            watch.look(|mailbox| mailbox.take(key, from).map(Ok).or_else(|| self.data_obstacle(mailbox, turn).map(Err)))
        })
        .await
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.close();
    }
}

/// Counts an asynchronous collective as under way.
pub(crate) struct UnderWay(pub Arc<Line>);

impl UnderWay {
    pub fn new(line: &Arc<Line>) -> Self {
        line.pending.fetch_add(1, Relaxed);
        UnderWay(line.clone())
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.pending.fetch_sub(1, Release);
    }
}

/// Fails the line if the program's code panics in the middle of collective number `.1`, or else before the next.
pub(crate) struct PanicGuard<'a>(pub &'a Line, pub Option<u64>);

impl PanicGuard<'_> {
    #[inline]
    pub fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail_by_panic(self.1.unwrap_or_else(|| self.0.calls.load(Relaxed)));
        }
    }
}

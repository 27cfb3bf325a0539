//! The all-reduce of a header with which every collective starts.

use std::fmt;

use super::flags::Step;
use super::header::{Args, Verdict};
use super::stream::{PanicGuard, Stream, Turn};
use super::tag;
use crate::base::error::{Error, Result};
use crate::machine::pool::Inside;
use crate::sync::Relaxed;
use crate::wire::codec::{Buffer, Field, damaged, decode};
use crate::wire::message::Message;

/// How a header exchange failed.
pub(crate) enum Failure {
    /// All units have this error, and the line goes on.
    Agreed { error: Error, is_same_call: bool },
    /// The line has ended, and other units may have got further.
    Broken(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Agreed { error, .. } | Failure::Broken(error)) = failure;
        error
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Header<'a> {
    pub signature: u64,
    pub args: Args<'a>,
    /// `None` for a collective's first exchange; a further one travels as data with this tag.
    pub tag: Option<u8>,
}

/// Folds another group's payload into this one's. The flag says that the other group's units are the lower ones.
pub(crate) trait Combine: FnMut(&mut Buffer, &[u8], bool) {}
impl<F: FnMut(&mut Buffer, &[u8], bool) + ?Sized> Combine for F {}

struct Place<'a>(&'a Stream);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of team {:?}", self.0.key, self.0.team.name())
    }
}

impl Stream {
    /// Combines the units' payloads in `step`, if all make the same call and none brings an error.
    pub async fn exchange_in_place(
        &self,
        turn: Turn,
        header: Header<'_>,
        valid: Result<()>,
        step: &mut Step,
        combine: &mut (impl Combine + ?Sized),
    ) -> std::result::Result<(), Failure> {
        (step.signature, step.token) = (if valid.is_ok() { header.signature } else { 0 }, self.proposal);
        let guard = PanicGuard(self, Some(turn.seq));
        let outcome = self.run_rounds(turn, header.tag, step, combine).await;
        guard.disarm();
        outcome.map_err(|error| Failure::Broken(self.abandon(turn, error)))?;
        self.token.store(step.token, Relaxed);
        if step.signature == 0 {
            return Err(Box::pin(self.find_out(turn, header, valid.err())).await);
        }
        Ok(())
    }

    /// The same, for a payload that is passed and returned.
    pub async fn exchange(
        &self,
        turn: Turn,
        header: Header<'_>,
        local: Result<Buffer>,
        combine: &mut (impl Combine + ?Sized),
    ) -> Result<Buffer> {
        let mut step = Step::default();
        let valid = local.map(|payload| step.payload = payload);
        self.exchange_in_place(turn, header, valid, &mut step, combine).await?;
        Ok(step.payload)
    }

    async fn run_rounds(
        &self,
        turn: Turn,
        tag: Option<u8>,
        mine: &mut Step,
        combine: &mut (impl Combine + ?Sized),
    ) -> Result<()> {
        let (members, mut theirs) = (self.team.members(), Step::default());
        for round in &members.rounds {
            let mut by_flags = tag.is_none();
            for edge in round.clone() {
                match tag {
                    None => by_flags &= self.send_step(edge, turn, mine)?,
                    Some(tag) => self.engine().send(
                        members.edges[edge].peer,
                        &Message::Data { key: self.data_key(turn, tag) },
                        &[&mine.signature.to_ne_bytes(), &mine.payload],
                    ),
                }
            }
            for (place, edge) in round.clone().map(|place| (place, members.edges[place])) {
                if let Some(tag) = tag {
                    let packet = self.receive_data(turn, tag, edge.peer).await?;
                    let mut body = &packet[..];
                    let signature = u64::read(&mut body).ok_or_else(damaged)?;
                    theirs = Step { signature, token: 0, payload: Buffer::from_slice(body) };
                } else if !(by_flags && self.spin_for_step(place, turn, &mut theirs)) {
                    self.receive_step(place, turn, &mut theirs).await?;
                }
                if !edge.counts {
                    continue;
                }
                if edge.peer_is_lower {
                    mine.token = theirs.token;
                }
                if mine.signature != 0 && mine.signature == theirs.signature {
                    // A collective inside the program's operation would overtake this one.
                    let _inside = Inside::enter();
                    combine(&mut mine.payload, &theirs.payload, edge.peer_is_lower);
                } else {
                    mine.signature = 0;
                }
            }
        }
        if tag.is_some() {
            mine.token = self.token.load(Relaxed);
        }
        Ok(())
    }

    /// All units know that something is wrong. A second exchange, in words, tells them what.
    #[cold]
    async fn find_out(&self, turn: Turn, header: Header<'_>, failure: Option<Error>) -> Failure {
        let (members, me) = (self.team.members(), self.engine().site.me);
        let failure = failure.map(|error| match error.unit() {
            Some(_) => error.at(self.wait(turn)),
            None => error.at(format_args!("{}, {}", self.wait(turn), members.call(me))).on_unit(me),
        });
        let verdict = Verdict::new(members.me, turn.origin, header.signature, header.args, failure);
        let mut step = Step { signature: 1, token: 0, payload: verdict.encoded() };
        let mut merge = |mine: &mut Buffer, theirs: &[u8], is_lower: bool| {
            if let (Ok(a), Ok(b)) = (decode::<Verdict>(mine), decode::<Verdict>(theirs)) {
                *mine = if is_lower { b.merge(a) } else { a.merge(b) }.encoded();
            }
        };
        let outcome = self.run_rounds(turn, Some(tag::VERDICT), &mut step, &mut merge).await;
        match outcome.and_then(|()| decode::<Verdict>(&step.payload)) {
            Ok(verdict) => Failure::Agreed { is_same_call: verdict.is_same_call(), error: verdict.error(&Place(self)) },
            Err(error) => Failure::Broken(self.abandon(turn, error)),
        }
    }
}

/// Joins payloads in unit order.
pub(crate) fn concatenate(mine: &mut Buffer, theirs: &[u8], is_lower: bool) {
    mine.insert_from_slice(if is_lower { 0 } else { mine.len() }, theirs);
}

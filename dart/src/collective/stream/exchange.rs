//! The header exchange: an all-reduce of the signature, for the calls that need all units.

use std::sync::Arc;

use super::digest::Uncompared;
use super::ending::PanicGuard;
use super::header::Header;
use super::payload::{Parts, StepPayload};
use super::reduction::StepReduction;
use super::state::{Stream, Turn};
use super::steps::{Flagged, Stamp};
use super::tag;
use super::verdict::Verdict;
use crate::base::error::{Error, ErrorExt, Result};
use crate::sync::Relaxed;
use crate::thread::pool::InAlgorithm;
use crate::transport::wire::codec::{Buffer, WireField, damaged, decode};
use crate::transport::wire::post::Setback;

/// How a header exchange failed.
pub(crate) enum ExchangeFailure {
    /// All units have this error, and the stream goes on.
    Agreed {
        error: Error,
        is_same_call: bool,
        /// The others were still in an earlier call, which had failed at once on this unit.
        is_ahead: bool,
    },
    /// The stream has ended, and other units may have got further.
    Broken(Error),
}

impl ExchangeFailure {
    pub fn is_ahead(&self) -> bool {
        matches!(self, ExchangeFailure::Agreed { is_ahead: true, .. })
    }
}

impl From<ExchangeFailure> for Error {
    fn from(failure: ExchangeFailure) -> Self {
        let (ExchangeFailure::Agreed { error, .. } | ExchangeFailure::Broken(error)) = failure;
        error
    }
}

impl Stream {
    /// Moves the payload, if all units make the same call and none brings an error.
    #[inline]
    pub async fn exchange(
        &self,
        turn: Turn,
        header: Header<'_>,
        valid: Result<()>,
        payload: &mut (impl StepPayload + ?Sized),
    ) -> std::result::Result<(), ExchangeFailure> {
        let (token, uncompared) = match header.tag {
            None => (self.proposal, self.take_uncompared()),
            Some(_) => (self.token.load(Relaxed), Uncompared::default()),
        };
        let signature = match &valid {
            Ok(()) => uncompared.sign(header.signature),
            Err(error) => {
                let excuse = Setback::beyond_exchanges(error.clone());
                self.engine().set_excuse(self.key_hash, Some(excuse));
                0
            }
        };
        let own = Stamp { signature, token };
        let guard = PanicGuard(self, Some(turn.seq));
        let outcome = self.run_rounds(turn, header.tag, own, payload).await;
        guard.disarm();
        let all = outcome.map_err(|error| ExchangeFailure::Broken(self.abandon(turn, error)))?;
        self.token.store(all.token, Relaxed);
        if valid.is_err() || uncompared.setback.is_some() {
            self.engine().set_excuse(self.key_hash, self.setback.get());
        }
        if all.signature == 0 {
            return Err(Box::pin(self.find_out(turn, header, valid.err(), uncompared)).await);
        }
        self.pace.note_agreement(turn);
        Ok(())
    }

    #[inline]
    async fn run_rounds(
        &self,
        turn: Turn,
        tag: Option<u8>,
        mut known: Stamp,
        payload: &mut (impl StepPayload + ?Sized),
    ) -> Result<Stamp> {
        let schedule = &self.team.members().schedule;
        for round in &schedule.rounds {
            let mut by_flags = tag.is_none();
            let mut flagged = Flagged::default();
            let mut len = 0;
            for (place, edge) in round.clone().zip(&schedule.edges[round.clone()]) {
                let parts = if edge.speaks && known.signature != 0 {
                    payload.load(edge)
                } else {
                    Parts::new()
                };
                len = parts.iter().map(|part| part.len()).sum();
                match tag {
                    None => by_flags &= self.send_step(place, turn, known, &parts, &mut flagged)?,
                    Some(tag) => self.send_tagged_step(place, turn, tag, known, &parts),
                }
            }
            for (place, edge) in round.clone().zip(&schedule.edges[round.clone()]) {
                let has_come = by_flags && self.spin_for_step(place, turn, len);
                if flagged.steps > 0 {
                    self.announce(std::mem::take(&mut flagged), round.clone(), turn);
                }
                if by_flags && !has_come {
                    self.yield_for_step(place, turn);
                }
                let from_flags = by_flags
                    .then(|| self.take_flagged_step(place, turn))
                    .flatten();
                // Boxing the slow paths keeps this future small, which speeds up the path through
                // shared-memory flags.
                let mut step = match (from_flags, tag) {
                    (Some(step), _) => step,
                    (None, Some(tag)) => {
                        Box::pin(self.receive_tagged_step(place, turn, tag)).await?
                    }
                    (None, None) => Box::pin(self.receive_step(place, turn)).await?,
                };
                if !edge.listens {
                    continue;
                }
                if edge.peer_is_lower {
                    known.token = step.stamp.token;
                }
                if known.signature != 0 && known.signature == step.stamp.signature {
                    // `unload` may run the program's operation. Refuse collectives in it: they
                    // would overtake this one.
                    let _inside = InAlgorithm::enter();
                    let is_last = !schedule.edges[place + 1..]
                        .iter()
                        .any(|later| later.listens);
                    payload
                        .unload(edge, &mut step.payload, is_last)
                        .ok_or_else(damaged)?;
                } else {
                    known.signature = 0;
                }
            }
        }
        Ok(known)
    }

    /// Runs once all units know that the header exchange failed. A second exchange carries their
    /// calls and errors as text, so that all return the same error.
    #[cold]
    async fn find_out(
        &self,
        turn: Turn,
        header: Header<'_>,
        failure: Option<Error>,
        uncompared: Uncompared,
    ) -> ExchangeFailure {
        let engine = self.engine();
        let members = self.team.members();
        let me = engine.site().me;
        let failure = failure.map(|error| match error.unit() {
            Some(_) => error.at(self.wait(turn)),
            None => error
                .at(format_args!("{}, {}", self.wait(turn), members.call(me)))
                .on_unit(me),
        });
        let mut history = uncompared.history();
        let mark = self.pace.mark(turn.call, turn.origin);
        history.push(header.signature, Arc::new(header.in_words(turn.origin)));
        let own = Verdict::of_unit(
            members.me,
            (header.signature, mark),
            history,
            failure,
            uncompared.setback,
        );

        let merge = |mine: &mut Buffer, theirs: &[u8], _| {
            if let (Ok(a), Ok(b)) = (decode::<Verdict>(mine), decode::<Verdict>(theirs)) {
                *mine = a.merge(b).encoded();
            }
        };
        let mut verdicts = StepReduction::in_any_order(own.encoded(), merge);
        let token = self.token.load(Relaxed);
        let stamp = Stamp {
            signature: 1,
            token,
        };
        let outcome = self
            .run_rounds(turn, Some(tag::VERDICT), stamp, &mut verdicts)
            .await;
        let verdict = match outcome.and_then(|_| decode::<Verdict>(verdicts.result())) {
            Ok(verdict) => verdict,
            Err(error) => return ExchangeFailure::Broken(self.abandon(turn, error)),
        };
        let is_same_call = verdict.is_same_call();
        let is_ahead = self.pace.is_ahead(turn, verdict.earliest);
        let error = engine.remember(verdict.error(&self.place()));
        engine.lose_exchanges_before(self.key_hash, token, turn.seq, &error);
        ExchangeFailure::Agreed {
            error,
            is_same_call,
            is_ahead,
        }
    }
}

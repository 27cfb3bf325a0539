//! What a failed exchange among neighbours leaves behind.
//!
//! Only the units concerned hear of such a failure at once, and they wait for nobody, as the others
//! may be far ahead. So that no later call pairs up wrongly, they fold the failure into the
//! signatures of all their calls, up to the context's next header exchange. Units that have failed
//! alike thus go on together. Otherwise the cause spreads with each further exchange, and reaches
//! all in that header exchange, after which the context works again.

use std::sync::atomic::AtomicBool;

use super::header::{OF_PHASE, fingerprint};
use super::state::{Stream, Turn};
use crate::base::error::{Error, error};
use crate::base::wait::Origin;
use crate::engine::matching::posts::Refusals;
use crate::sync::{Mutex, Relaxed};
use crate::transport::wire::post::Setback;

/// Holds a stream's setback. Only the stream's owner changes it.
#[derive(Default)]
pub(super) struct SetbackCell {
    /// Spares a healthy context the lock.
    is_set: AtomicBool,
    setback: Mutex<Option<Setback>>,
}

impl SetbackCell {
    #[inline]
    pub fn get(&self) -> Option<Setback> {
        if self.is_set.load(Relaxed) {
            self.setback.lock().clone()
        } else {
            None
        }
    }

    #[inline]
    pub fn take(&self) -> Option<Setback> {
        self.get().inspect(|_| self.set(None))
    }

    #[cold]
    fn set(&self, setback: Option<Setback>) {
        self.is_set.store(setback.is_some(), Relaxed);
        *self.setback.lock() = setback;
    }
}

/// The signature of a call on a unit that may have had a setback.
#[inline]
pub(super) fn after(setback: Option<&Setback>, signature: u64) -> u64 {
    setback.map_or(signature, |it| {
        signature & OF_PHASE | (fingerprint(&(signature, it.digest)) >> 2).max(1)
    })
}

impl Stream {
    /// The signature for the messages of an exchange among neighbours, and the setback that it
    /// includes.
    #[inline]
    pub fn sign_post(&self, signature: u64) -> (u64, Option<Setback>) {
        let setback = self.setback.get();
        (after(setback.as_ref(), signature), setback)
    }

    /// The exchange among neighbours `turn` has failed on this unit.
    #[cold]
    pub fn note_setback(&self, turn: Turn, cause: &Error) {
        let (digest, count) = self
            .setback
            .get()
            .map_or((0, 0), |earlier| (earlier.digest, earlier.count));
        let setback = Setback {
            digest: fingerprint(&(digest, turn.seq)),
            count: count + 1,
            cause: cause.clone(),
        };
        self.setback.set(Some(setback.clone()));
        self.excuse(Some(setback));
    }

    /// Sets what this unit tells neighbours that wait for a message which it will not send.
    #[cold]
    pub(super) fn excuse(&self, excuse: Option<Setback>) {
        if let Some(inbox) = self.engine().posts.lock().inbox(self.digest) {
            inbox.set_excuse(excuse);
        }
    }

    /// For a unit that waits in the header exchange `turn`. A unit that began an exchange among
    /// neighbours instead sends no step, and may have no edge to this one, so only this side can
    /// notice. Returns the error if that is a mistake, and not the result of a failure.
    pub(super) fn refuse_strays(&self, turn: Turn) -> Option<Error> {
        let token = self.token.load(Relaxed);
        let refused = self
            .engine()
            .posts
            .lock()
            .inbox(self.digest)?
            .refuse_before(token, turn.seq);
        let other = refused.map(|refusals| self.send_refusals(refusals)).err()?;
        let members = self.team.members();
        let Origin { op, at } = turn.origin;
        Some(error!(
            Mismatch,
            "unit {} called {op} (at {at}), but {} began an exchange among neighbours. Every unit \
             must make the same calls under one ID.",
            members.me,
            members.call(other)
        ))
    }

    #[inline]
    pub fn send_refusals(&self, refusals: Refusals) {
        for (unit, refusal) in refusals {
            self.engine().outbox.send(unit, &refusal, &[]);
        }
    }
}

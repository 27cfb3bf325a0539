//! What a failed exchange among neighbours leaves behind.
//!
//! Only the units concerned hear of such a failure at once, and they wait for nobody, as the others may be far ahead.
//! So that no later call pairs up wrongly, they fold the failure into the signatures of all their calls, up to the
//! context's next header exchange. Units that have failed alike thus go on together. Otherwise the cause spreads with
//! each further exchange, and reaches all in that header exchange, after which the context works again.

use std::sync::atomic::AtomicU64;

use super::header::{OF_PHASE, fingerprint};
use super::state::{Stream, Turn};
use crate::base::error::{Error, error};
use crate::matching::posts::Refusals;
use crate::sync::{Mutex, Relaxed};
use crate::waiting::wait::Origin;
use crate::wire::codec::record;

#[derive(Clone)]
pub(super) struct Setback {
    /// A hash of the numbers of the exchanges that have failed. It is not 0.
    pub digest: u64,
    /// Of the first of them.
    pub cause: Error,
}
record!(Setback { digest, cause });

/// A stream's setback since its last header exchange. Only the stream's owner changes it.
#[derive(Default)]
pub(super) struct Setbacks {
    /// 0 while there is none, which spares a healthy context the lock.
    digest: AtomicU64,
    cause: Mutex<Option<Error>>,
}

impl Setbacks {
    #[inline]
    pub fn get(&self) -> Option<Setback> {
        let digest = self.digest.load(Relaxed);
        (digest != 0).then(|| Some(Setback { digest, cause: self.cause.lock().clone()? }))?
    }

    #[inline]
    pub fn take(&self) -> Option<Setback> {
        let setback = self.get()?;
        self.digest.store(0, Relaxed);
        *self.cause.lock() = None;
        Some(setback)
    }
}

/// The signature of a call on a unit that may have had a setback.
#[inline]
pub(super) fn after(setback: Option<&Setback>, signature: u64) -> u64 {
    setback.map_or(signature, |it| signature & OF_PHASE | (fingerprint(&(signature, it.digest)) >> 2).max(1))
}

impl Stream {
    /// The signature for the messages of an exchange among neighbours, and the cause of the setback that it includes.
    #[inline]
    pub fn sign_post(&self, signature: u64) -> (u64, Option<Error>) {
        let setback = self.setbacks.get();
        (after(setback.as_ref(), signature), setback.map(|setback| setback.cause))
    }

    /// The exchange among neighbours `turn` has failed on this unit.
    #[cold]
    pub fn note_setback(&self, turn: Turn, cause: &Error) {
        let digest = fingerprint(&(self.setbacks.digest.load(Relaxed), turn.seq));
        self.setbacks.digest.store(digest.max(1), Relaxed);
        let first = self.setbacks.cause.lock().get_or_insert_with(|| cause.clone()).clone();
        self.excuse(Some(first));
    }

    /// Sets what this unit tells neighbours that wait for a message which it will not send.
    #[cold]
    pub(super) fn excuse(&self, cause: Option<Error>) {
        if let Some(inbox) = self.engine().posts.lock().inbox(self.digest) {
            inbox.set_excuse(cause);
        }
    }

    /// For a unit that waits in the header exchange `turn`. A unit that began an exchange among neighbours instead
    /// sends no step, and may have no edge to this one, so only this side can notice. Returns the error if that is a
    /// mistake, and not the result of a failure.
    pub(super) fn refuse_strays(&self, turn: Turn) -> Option<Error> {
        let token = self.token.load(Relaxed);
        let refused = self.engine().posts.lock().inbox(self.digest)?.refuse_before(token, turn.seq);
        let other = refused.map(|refusals| self.send_refusals(refusals)).err()?;
        let members = self.team.members();
        let Origin { op, at } = turn.origin;
        Some(error!(
            Mismatch,
            "unit {} called {op} (at {at}), but {} began an exchange among neighbours. Every unit must make the same \
             calls under one ID.",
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

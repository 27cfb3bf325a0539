//! What a stream's next message must tell of the calls that have not been compared yet.
//!
//! A call that needs nothing from other units goes into the stream's journal, and so does an
//! exchange among neighbours. The journal's digest is part of the next signature that the stream
//! sends. So units that have made different calls never take each other's data.
//!
//! If such a call fails, only the units concerned hear of it at once, and they wait for nobody, as
//! the others may be far ahead. They fold this *setback* into their signatures too, up to the next
//! header exchange. Units that have failed alike thus go on together. Otherwise the cause spreads
//! with each further exchange, and reaches all in that header exchange, after which the context
//! works again.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::header::{Header, extend, fingerprint};
use super::state::{Stream, Turn};
use crate::base::error::{Error, ErrorExt, ErrorKind, Result, error};
use crate::base::wait::Origin;
use crate::engine::failure::state::WaitStatus;
use crate::engine::matching::epilogue::Epilogue;
use crate::engine::matching::history::History;
use crate::engine::matching::journal::{Recorded, Stretch};
use crate::sync::clock::Moment;
use crate::sync::{Mutex, Relaxed};
use crate::transport::wire::post::Setback;
use std::time::Duration;

/// Shorter than the quiet after which a job is tested for a deadlock, which would say less.
const TIME_TO_JOIN: Duration = Duration::from_secs(1);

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
    fn take(&self) -> Option<Setback> {
        self.get().inspect(|_| self.set(None))
    }

    #[cold]
    fn set(&self, setback: Option<Setback>) {
        self.is_set.store(setback.is_some(), Relaxed);
        *self.setback.lock() = setback;
    }
}

/// The signature that is sent for a call, after calls with this `digest` and maybe a setback.
#[inline]
fn sign(signature: u64, digest: u64, setback: Option<&Setback>) -> u64 {
    if digest == 0 && setback.is_none() {
        return signature;
    }
    extend(signature, (digest, setback.map(|setback| setback.digest)))
}

/// What a header exchange compares beside its own call.
#[derive(Default)]
pub(super) struct Uncompared {
    stretch: Option<Arc<Stretch>>,
    pub setback: Option<Setback>,
}

impl Uncompared {
    #[inline]
    pub fn sign(&self, signature: u64) -> u64 {
        let digest = self
            .stretch
            .as_ref()
            .map_or(0, |stretch| stretch.history.digest());
        sign(signature, digest, self.setback.as_ref())
    }

    pub fn history(&self) -> History {
        self.stretch
            .as_ref()
            .map_or_else(History::default, |stretch| stretch.history.clone())
    }
}

/// What the messages of an exchange among neighbours say of it.
pub(crate) struct Seal {
    pub signature: u64,
    /// The signature includes it.
    pub setback: Option<Setback>,
    recorded: Recorded,
}

impl Stream {
    /// For a header exchange that begins.
    #[inline]
    pub(super) fn take_uncompared(&self) -> Uncompared {
        Uncompared {
            stretch: self
                .journal
                .as_ref()
                .and_then(|journal| journal.close_stretch()),
            setback: self.setback.take(),
        }
    }

    /// What the next header exchange will send for a call with this `signature`.
    #[inline]
    pub fn sign_next_header(&self, signature: u64) -> u64 {
        let digest = self.journal.as_ref().map_or(0, |journal| journal.digest());
        sign(signature, digest, self.setback.get().as_ref())
    }

    #[inline]
    fn record(&self, origin: Origin, header: &Header<'_>, exchange: Option<u64>) -> Recorded {
        let Some(journal) = &self.journal else {
            return Recorded::default();
        };
        journal.record(header.signature, origin.at, exchange, &|| {
            header.in_words(origin)
        })
    }

    /// Makes a call that needs nothing from other units, and sends nothing.
    #[inline]
    pub fn defer(&self, origin: Origin, header: &Header<'_>, valid: Result<()>) -> Result<()> {
        let turn = self.admit(self.calls.load(Relaxed), origin, true)?;
        if let Err(error) = valid {
            let position = self.journal.as_ref().map(|journal| journal.len());
            self.pace.note_failure(turn);
            let (cause, error) = self.own_mistake(turn, error);
            self.note_setback((turn.seq, position), cause);
            return Err(error);
        }
        self.record(origin, header, None);
        Ok(())
    }

    /// For the exchange among neighbours `turn`, as it begins.
    #[inline]
    pub fn seal(&self, turn: Turn, header: &Header<'_>) -> Seal {
        let recorded = self.record(turn.origin, header, Some(turn.seq));
        let setback = self.setback.get();
        Seal {
            signature: sign(header.signature, recorded.digest, setback.as_ref()),
            setback,
            recorded,
        }
    }

    /// For a unit that waits in the header exchange `turn`: tells those that have begun an exchange
    /// among neighbours instead to join it. All units then fail with one error, and stay in step. But
    /// a unit that needed nothing in that exchange may never come, so this gives up after a while.
    /// `since` is when the wait first knew.
    pub(super) fn look_for_dissent(
        &self,
        turn: Turn,
        since: &mut Option<Moment>,
        now: Moment,
    ) -> WaitStatus {
        let token = self.token.load(Relaxed);
        let Some(dissenter) = self
            .engine()
            .refuse_exchanges_before(self.key_hash, token, turn.seq)
        else {
            return WaitStatus::Clear;
        };
        if !now.is_past(*since.get_or_insert(now), TIME_TO_JOIN) {
            return WaitStatus::Unsure;
        }
        let members = self.team.members();
        let Origin { op, at } = turn.origin;
        WaitStatus::Lost(error!(
            Mismatch,
            "units make different calls: unit {} called {op} (at {at}), but {} began an exchange \
             among neighbours. Every unit must make the same calls, in the same order, under one ID.",
            members.me,
            members.call(dissenter)
        ))
    }

    /// This unit's calls around the exchange among neighbours `turn`, if they are still known.
    pub fn history_around(&self, turn: Turn) -> Option<History> {
        self.journal.as_ref()?.history_around(turn.seq)
    }

    /// This unit's `error` in a call, as the other units will hear of it and as its caller does.
    #[cold]
    pub fn own_mistake(&self, turn: Turn, error: Error) -> (Error, Error) {
        let me = self.engine().site().me;
        let Origin { op, at } = turn.origin;
        let error = error.on_unit(me);
        let cause = error.at(format_args!(
            "{} in {op} (at {at})",
            self.team.members().call(me)
        ));
        (cause, error.at(self.wait(turn)))
    }

    /// The exchange among neighbours `turn` has failed on this unit.
    #[cold]
    pub fn fail_exchange(&self, turn: Turn, seal: &Seal, cause: Error) {
        if let Some(journal) = &self.journal {
            if cause.kind() == ErrorKind::Mismatch {
                journal.break_stretch();
            } else {
                journal.void(turn.seq, seal.recorded);
            }
        }
        self.note_setback(turn.seq, cause);
    }

    /// Units have failed alike if their calls at the same `place` have.
    #[cold]
    fn note_setback(&self, place: impl Hash, cause: Error) {
        let earlier = self.setback.get();
        let setback = Setback {
            digest: fingerprint(&(earlier.as_ref().map(|earlier| earlier.digest), place)),
            count: earlier.map_or(1, |earlier| earlier.count + 1),
            cause,
        };
        self.setback.set(Some(setback.clone()));
        self.engine().set_excuse(self.key_hash, Some(setback));
    }

    /// What is left to compare when the stream closes. `None` if a failure has made that
    /// meaningless.
    pub(super) fn epilogue(&self) -> Option<Epilogue> {
        let journal = self.journal.as_ref()?;
        if self.has_ended() || self.engine().is_disturbed(self.team.members()) {
            return None;
        }
        Some(Epilogue {
            next_header: self.next_header(),
            setbacks: self.setback.get().map_or(0, |setback| setback.digest),
            history: journal.open_history(),
        })
    }
}

//! The waits that no longer poll. Each leaves a waker under its key, and an arrival wakes that key
//! alone.
//!
//! A wait registers here first and then looks for its message. The delivering thread stores the
//! message first and then wakes the key. The lock on the message's store orders the two, so no
//! wake-up is lost.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use crate::base::id::{SEQ_STRIDE, StreamKey};
use crate::base::members::Members;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::sync::clock::Moment;
use crate::sync::{Acquire, AtomicBool, AtomicU64, Mutex, Relaxed, Release};

/// What a wait is for. Two things that share a key merely cause each other a needless look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WakeKey {
    /// For a collective, the hash of its stream's key.
    pub group: u64,
    pub number: u64,
}

impl WakeKey {
    /// For waits that only news of a failure, or time, can end.
    pub const NONE: WakeKey = WakeKey {
        group: 0,
        number: 0,
    };
    /// Another unit has let go of a segment.
    pub const RELEASE: WakeKey = WakeKey {
        group: 0,
        number: 1,
    };
    /// Another unit has received enough for this one to send more.
    pub const LETTER_CREDIT: WakeKey = WakeKey {
        group: 0,
        number: 2,
    };

    /// Call number `seq` on a stream. An exchange among neighbours shares its key with the next
    /// header exchange, which must look at the messages of those that it has left out.
    #[inline]
    pub fn call(key_hash: u64, seq: u64) -> WakeKey {
        WakeKey {
            group: key_hash,
            number: seq.next_multiple_of(SEQ_STRIDE),
        }
    }

    pub fn answer(request: u64) -> WakeKey {
        WakeKey {
            group: 1,
            number: request,
        }
    }

    /// Whatever is sent under a token that belongs to no stream.
    pub fn token(token: u64, seq: u64) -> WakeKey {
        WakeKey {
            group: token,
            number: seq,
        }
    }
}

/// An owned copy of a registered wait's description, for the watchdog.
#[derive(Clone)]
pub(crate) struct Lasting {
    pub team: Arc<Members>,
    stream: Option<StreamKey>,
    origin: Origin,
    seq: u64,
    pub reliance: Reliance,
    pub from: Option<usize>,
    pub since: Moment,
    pub reported: bool,
}

impl Lasting {
    pub fn new(wait: &Wait<'_>, from: Option<usize>, since: Moment) -> Self {
        let Wait {
            origin,
            seq,
            reliance,
            ..
        } = *wait;
        let team = wait.team.clone();
        let stream = wait.stream.cloned();
        Lasting {
            team,
            stream,
            origin,
            seq,
            reliance,
            from,
            since,
            reported: false,
        }
    }

    pub fn wait(&self) -> Wait<'_> {
        Wait {
            seq: self.seq,
            ..Wait::outside(&self.team, self.stream.as_ref(), self.origin, self.reliance)
        }
    }
}

/// A wait's place in the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WakerTicket(WakeKey, u64);

struct WakerEntry {
    waker: Waker,
    lasting: Lasting,
    /// Its outcome may change with time alone.
    is_timed: bool,
}

#[derive(Default)]
struct WakerTable {
    entries: BTreeMap<WakerTicket, WakerEntry>,
    issued: u64,
    /// Each is woken once, when the transport has moved anything.
    wanting_room: Vec<Waker>,
}

/// What the two kinds of change add to [`Wakers::changes`]. An event is something that a wait may
/// be for. Routine, such as the clock's tick, goes on even in a deadlock, so it stays out of the
/// lower half.
const EVENT: u64 = 1;
const ROUTINE: u64 = 1 << 32;

#[derive(Default)]
pub(crate) struct Wakers {
    table: Mutex<WakerTable>,
    /// These two mirror the table, so that a delivery takes no lock while all waits poll.
    has_entries: AtomicBool,
    wants_room: AtomicBool,
    changes: AtomicU64,
}

impl Wakers {
    /// A counter that rises before every wake-up. A spinning wait need not look for its message
    /// until it changes.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes.load(Acquire)
    }

    /// How many events there have been. It wraps around.
    pub fn events(&self) -> u32 {
        self.changes() as u32
    }

    /// Counts an event that wakes nobody.
    pub fn note_event(&self) {
        self.changes.fetch_add(EVENT, Release);
    }

    pub fn enter(&self, key: WakeKey, waker: Waker, lasting: Lasting) -> WakerTicket {
        // A call may get from one wait to its next through shared memory alone, and leave no other
        // trace.
        if lasting.reliance != Reliance::Service {
            self.note_event();
        }
        let mut table = self.table.lock();
        table.issued += 1;
        let ticket = WakerTicket(key, table.issued);
        table.entries.insert(
            ticket,
            WakerEntry {
                waker,
                lasting,
                is_timed: false,
            },
        );
        self.has_entries.store(true, Relaxed);
        ticket
    }

    pub fn leave(&self, ticket: WakerTicket) {
        let mut table = self.table.lock();
        let entry = table.entries.remove(&ticket);
        self.has_entries.store(!table.entries.is_empty(), Relaxed);
        drop(table);
        // Drop outside the lock: a task's last waker owns the task, whose own drop may take this
        // lock.
        drop(entry);
    }

    pub fn wake_at_each_tick(&self, ticket: WakerTicket) {
        self.table
            .lock()
            .entries
            .entry(ticket)
            .and_modify(|entry| entry.is_timed = true);
    }

    pub fn wake_when_there_is_room(&self, waker: &Waker) {
        let mut table = self.table.lock();
        if !table
            .wanting_room
            .iter()
            .any(|known| known.will_wake(waker))
        {
            table.wanting_room.push(waker.clone());
        }
        self.wants_room.store(true, Relaxed);
    }

    /// The key is only worked out if some wait has left a waker.
    #[inline]
    pub fn wake(&self, key: impl FnOnce() -> WakeKey) {
        self.note_event();
        if self.has_entries.load(Relaxed) {
            let key = key();
            self.wake_among(key..=key, |_| true);
        }
    }

    pub fn wake_group(&self, group: u64) {
        self.note_event();
        self.wake_among(
            WakeKey { group, number: 0 }..=WakeKey {
                group,
                number: u64::MAX,
            },
            |_| true,
        );
    }

    pub fn wake_all(&self) {
        self.note_event();
        self.wake_any(|_| true);
    }

    pub fn tick(&self) {
        self.changes.fetch_add(ROUTINE, Release);
        self.wake_any(|entry| entry.is_timed);
    }

    #[inline]
    pub fn note_room(&self) {
        self.changes.fetch_add(ROUTINE, Release);
        if self.wants_room.load(Relaxed) {
            let mut table = self.table.lock();
            self.wants_room.store(false, Relaxed);
            let wakers = std::mem::take(&mut table.wanting_room);
            drop(table);
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    fn wake_any(&self, test: fn(&WakerEntry) -> bool) {
        self.wake_among(
            WakeKey::NONE..=WakeKey {
                group: u64::MAX,
                number: u64::MAX,
            },
            test,
        );
    }

    fn wake_among(&self, keys: RangeInclusive<WakeKey>, test: fn(&WakerEntry) -> bool) {
        let table = self.table.lock();
        let entries = table
            .entries
            .range(WakerTicket(*keys.start(), 0)..=WakerTicket(*keys.end(), u64::MAX));
        let wakers: SmallVec<[Waker; 2]> = entries
            .filter(|(_, entry)| test(entry))
            .map(|(_, entry)| entry.waker.clone())
            .collect();
        drop(table);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Shows `look` the lasting waits that are neither idle nor queued, under the table's lock.
    pub fn inspect<R>(&self, look: impl FnOnce(&mut dyn Iterator<Item = &mut Lasting>) -> R) -> R {
        let mut table = self.table.lock();
        let waits = table.entries.values_mut().map(|entry| &mut entry.lasting);
        look(&mut waits.filter(|wait| !matches!(wait.reliance, Reliance::Idle | Reliance::Queue)))
    }
}

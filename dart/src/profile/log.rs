//! One thread's readings. Only that thread writes its log until the end of `run`, so the log's lock
//! is never contended.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::base::wait::Origin;

/// The limit on events in a unit's timeline. Later calls still count in the table.
pub(super) const MOST_EVENTS: usize = 200_000;
/// A thread claims room for this many events at once, so that it seldom writes the shared count.
const EVENTS_AT_ONCE: usize = 50;

/// Calls, bytes, time, and nanoseconds of waiting. A log counts time in ticks, and a report in
/// nanoseconds.
pub(super) type Figures = [u64; 4];

#[derive(Default)]
pub(super) struct Totals {
    pub figures: Figures,
    /// Nanoseconds, by the unit of the world that was waited for.
    pub waited_for: HashMap<usize, u64>,
}

pub(super) struct ProfileEvent {
    /// An index into the log's `sites`.
    pub site: usize,
    /// In ticks.
    pub start: u64,
    pub figures: Figures,
}

#[derive(Default)]
pub(super) struct Log {
    /// The name of the first thread that used this log.
    pub thread: String,
    pub sites: Vec<(Origin, Totals)>,
    /// From the addresses of an origin's location and name to its place in `sites`.
    places: HashMap<[usize; 3], usize>,
    /// The entry of `places` that was used last. In a tight loop it saves the search.
    last: ([usize; 3], usize),
    pub events: Vec<ProfileEvent>,
    /// How many events it may hold, and how many all the unit's logs have claimed. `None` without a
    /// timeline.
    room: Option<(usize, Arc<AtomicUsize>)>,
}

impl Log {
    #[inline]
    pub fn site(&mut self, origin: Origin) -> (usize, &mut Totals) {
        let key = [
            std::ptr::from_ref(origin.at).addr(),
            origin.op.as_ptr().addr(),
            origin.op.len(),
        ];
        if self.last.0 != key {
            let place = *self.places.entry(key).or_insert_with(|| {
                self.sites.push((origin, Totals::default()));
                self.sites.len() - 1
            });
            self.last = (key, place);
        }
        (self.last.1, &mut self.sites[self.last.1].1)
    }

    #[inline]
    pub fn add(&mut self, origin: Origin, start: u64, figures: Figures) {
        let (site, totals) = self.site(origin);
        totals
            .figures
            .iter_mut()
            .zip(figures)
            .for_each(|(total, figure)| *total += figure);
        let Some((room, claimed)) = &mut self.room else {
            return;
        };
        if self.events.len() == *room && claimed.load(Relaxed) < MOST_EVENTS {
            claimed.fetch_add(EVENTS_AT_ONCE, Relaxed);
            *room += EVENTS_AT_ONCE;
        }
        // Events are added as they end. So even a full log accepts those that enclose its last one,
        // such as `run`.
        if self.events.len() < *room || self.events.last().is_some_and(|last| start < last.start) {
            self.events.push(ProfileEvent {
                site,
                start,
                figures,
            });
        }
    }
}

type SharedLog = Arc<Mutex<Log>>;

/// A unit's logs. A new thread reuses the log of one that has ended, so short-lived threads cost no
/// memory.
pub(super) struct Logs {
    /// Distinguishes these logs from those of other units and runs in this process.
    number: usize,
    /// A log that no thread refers to is free.
    pub all: Mutex<Vec<SharedLog>>,
    events_claimed: Option<Arc<AtomicUsize>>,
}

thread_local! {
    /// This thread's log for each unit that it has worked for, with the number of that unit's logs.
    static OWN: RefCell<Vec<(usize, SharedLog)>> = const { RefCell::new(Vec::new()) };
}

impl Logs {
    pub fn new(has_timeline: bool) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Logs {
            number: NEXT.fetch_add(1, Relaxed),
            all: Mutex::default(),
            events_claimed: has_timeline.then(Arc::default),
        }
    }

    /// Runs `write` on this thread's log. Does nothing if the thread is exiting and its
    /// thread-local is gone.
    #[inline]
    pub fn with_own(&self, write: impl FnOnce(&mut Log)) {
        let _ = OWN.try_with(|own| {
            let own = &mut *own.borrow_mut();
            let place = own
                .iter()
                .position(|(number, _)| *number == self.number)
                .unwrap_or_else(|| self.lend_one(own));
            write(&mut own[place].1.lock());
        });
    }

    #[cold]
    fn lend_one(&self, own: &mut Vec<(usize, SharedLog)>) -> usize {
        // A log that only this thread still holds belongs to a run that has ended.
        own.retain(|(_, log)| Arc::strong_count(log) > 1);
        let mut all = self.all.lock();
        let place = all
            .iter()
            .position(|log| Arc::strong_count(log) == 1)
            .unwrap_or_else(|| {
                let thread = std::thread::current()
                    .name()
                    .map_or_else(|| format!("thread {}", all.len()), String::from);
                let room = self.events_claimed.clone().map(|claimed| (0, claimed));
                all.push(Arc::new(Mutex::new(Log {
                    thread,
                    room,
                    ..Log::default()
                })));
                all.len() - 1
            });
        own.push((self.number, all[place].clone()));
        own.len() - 1
    }
}

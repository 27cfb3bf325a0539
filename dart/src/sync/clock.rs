//! A unit's one clock. Time in which the process was stopped does not count, so a suspended job
//! does not time out.

use std::ops::{Add, Sub};
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use super::{Acquire, Relaxed, Release};

/// While anything waits, the clock is read ten times a second or more. So a gap between readings
/// counts for this long at most, and the rest as time in which the process was stopped.
const LONGEST_GAP: Duration = Duration::from_millis(500);
/// How often a reading is recorded.
const RECORD_EVERY: Duration = Duration::from_millis(10);

/// A reading of a [`Clock`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

impl Moment {
    /// Whether this is `period` or more after `start`. A model has no time: there every period has
    /// passed.
    pub fn is_past(self, start: Moment, period: Duration) -> bool {
        cfg!(dash_loom) || self - start >= period
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Moment) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    fn add(self, period: Duration) -> Moment {
        Moment(
            self.0
                .saturating_add(period.as_nanos().try_into().unwrap_or(u64::MAX)),
        )
    }
}

/// A moment that threads share without a lock. It orders nothing else.
#[derive(Default)]
pub(crate) struct SharedMoment(AtomicU64);

impl SharedMoment {
    pub fn get(&self) -> Moment {
        Moment(self.0.load(Relaxed))
    }

    pub fn set(&self, moment: Moment) {
        self.0.store(moment.0, Relaxed);
    }

    /// True for one caller in each `period`.
    #[inline]
    pub fn claim_every(&self, period: Duration, now: Moment) -> bool {
        let last = self.get();
        now - last >= period
            && self
                .0
                .compare_exchange(last.0, now.0, Relaxed, Relaxed)
                .is_ok()
    }
}

pub(crate) struct Clock {
    /// The time since some start, stops included.
    source: Box<dyn Fn() -> Duration + Send + Sync>,
    longest_gap: Duration,
    /// A recent reading of the source, and the time left out before it, in nanoseconds. The lock
    /// guards their change.
    recorded: AtomicU64,
    stopped: AtomicU64,
    recording: parking_lot::Mutex<()>,
}

impl Default for Clock {
    fn default() -> Self {
        let start = Instant::now();
        Clock::new(move || {
            if cfg!(dash_loom) {
                Duration::ZERO
            } else {
                start.elapsed()
            }
        })
    }
}

impl Clock {
    pub fn new(source: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Clock {
            source: Box::new(source),
            longest_gap: LONGEST_GAP,
            recorded: AtomicU64::new(0),
            stopped: AtomicU64::new(0),
            recording: parking_lot::Mutex::new(()),
        }
    }

    /// For a unit whose threads nap `crowding` times as long as usual.
    pub fn read_seldom(crowding: u32) -> Self {
        Clock {
            longest_gap: LONGEST_GAP * crowding,
            ..Clock::default()
        }
    }

    /// For virtual time, whose jumps are no stops.
    pub fn without_stops(source: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Clock {
            longest_gap: Duration::MAX,
            ..Clock::new(source)
        }
    }

    #[inline]
    pub fn now(&self) -> Moment {
        // In this order, a stop between any two of the reads shows as a gap.
        let recorded = self.recorded.load(Acquire);
        let stopped = self.stopped.load(Relaxed);
        let raw = (self.source)().as_nanos() as u64;
        if Moment(raw) - Moment(recorded) < RECORD_EVERY {
            Moment(raw - stopped)
        } else {
            self.record()
        }
    }

    #[cold]
    fn record(&self) -> Moment {
        let _recording = self.recording.lock();
        let raw = (self.source)().as_nanos() as u64;
        let excess = (Moment(raw) - Moment(self.recorded.load(Relaxed)))
            .saturating_sub(self.longest_gap)
            .as_nanos() as u64;
        let stopped = self.stopped.fetch_add(excess, Relaxed) + excess;
        self.recorded.store(raw, Release);
        Moment(raw - stopped)
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn a_stop_counts_as_a_short_gap() {
    let millis = std::sync::Arc::new(AtomicU64::new(0));
    let source = millis.clone();
    let clock = Clock::new(move || Duration::from_millis(source.load(Relaxed)));
    let mut before = clock.now();
    for (gap, counted) in [
        (1, 1),
        (99, 99),
        (400, 400),
        (3_600_000, 500),
        (7, 7),
        (100, 100),
    ] {
        millis.fetch_add(gap, Relaxed);
        let now = clock.now();
        assert_eq!(
            now - std::mem::replace(&mut before, now),
            Duration::from_millis(counted)
        );
    }
}

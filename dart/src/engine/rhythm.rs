//! How long the service thread naps between polls. Messages from other nodes wake nobody, so it
//! must guess.
//!
//! Each wake-up takes time from the thread that computes, from 3 us on bare metal to 30 us in a
//! virtual machine. Each nap keeps an asker waiting for half its length. With requests `gap` apart,
//! the sum of the two is least for naps of sqrt(2 * cost * gap). And the part of a gap in which no
//! recent request has come is slept through in one piece.

use std::time::Duration;

use crate::sync::clock::Moment;

const SHORTEST_NAP: Duration = Duration::from_micros(40);
/// A request to a unit that has long been left alone waits up to this long.
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// Caps the part of a gap that is slept through in one piece.
const LONGEST_QUIET: Duration = Duration::from_millis(4);
const FIRST_COST: Duration = Duration::from_micros(5);
/// Caps the estimated cost of a wake-up. A thread that wakes later than this was waiting for its
/// core.
const HIGHEST_COST: Duration = Duration::from_micros(50);

pub(super) struct Rhythm {
    /// The estimated cost of one wake-up: a moving average of how much longer naps last than was
    /// asked.
    cost: Duration,
    /// A moving average of the time from one piece of work to the next.
    gap: Duration,
    /// For how long the last few gaps were known to be free of work. The newest is first.
    quiet: [Duration; 4],
    worked_at: Moment,
    /// When the thread last polled and found nothing.
    looked_at: Moment,
}

impl Default for Rhythm {
    fn default() -> Self {
        Rhythm {
            cost: FIRST_COST,
            gap: SHORTEST_NAP,
            quiet: [Duration::ZERO; 4],
            worked_at: Moment::default(),
            looked_at: Moment::default(),
        }
    }
}

impl Rhythm {
    /// The nap straight after work: the shortest recent quiet time, less a margin. The more the
    /// recent ones differ, the likelier the next is to be shorter than all of them, so the margin
    /// grows with their spread.
    fn first_nap(&self) -> Duration {
        let [shortest, longest] =
            [Ord::min, Ord::max].map(|pick| self.quiet.into_iter().fold(self.quiet[0], pick));
        shortest.saturating_sub((longest - shortest) / 4)
    }

    pub fn note_nap(&mut self, asked: Duration, lasted: Duration) {
        if let Some(excess) = lasted.checked_sub(asked) {
            self.cost = (7 * self.cost
                + excess
                    .min(2 * self.cost)
                    .clamp(FIRST_COST / 4, HIGHEST_COST))
                / 8;
        }
    }

    pub fn note_work(&mut self, now: Moment) {
        let gap = now - std::mem::replace(&mut self.worked_at, now);
        // Without a nap in between it is the same piece of work.
        if gap < SHORTEST_NAP {
            return;
        }
        // The gap is known to be quiet only up to the last empty poll. If the first poll found
        // work, that tells nothing, so shorten the first nap by a quarter at most.
        let quiet = gap
            .saturating_sub(now - self.looked_at + self.cost)
            .max(self.first_nap() * 3 / 4);
        self.quiet.rotate_right(1);
        self.quiet[0] = quiet.min(LONGEST_QUIET);
        self.gap = (3 * self.gap + gap.min(3 * self.gap)) / 4;
    }

    pub fn note_no_work(&mut self, now: Moment) {
        self.looked_at = now;
    }

    pub fn next_nap(&self, now: Moment) -> Duration {
        let idle = now - self.worked_at;
        let first = self.first_nap();
        let uncertain = self.gap.max(idle).saturating_sub(first);
        let balanced = Duration::from_secs_f64(
            (2.0 * self.cost.as_secs_f64() * uncertain.as_secs_f64()).sqrt(),
        );
        balanced
            .max(first.saturating_sub(idle))
            .max(idle / 32)
            .clamp(SHORTEST_NAP, LONGEST_NAP)
    }
}

#[cfg(all(test, not(dash_loom)))]
mod tests {
    use super::*;

    /// The owner's loss as a share of the time, and an asker's mean wait in microseconds.
    fn serve(cost: u64, mut pause: impl FnMut() -> u64) -> (f64, f64) {
        let mut rhythm = Rhythm::default();
        let mut now = Moment::default();
        let cost = Duration::from_micros(cost);
        let (mut wake_ups, mut waited) = (0, Duration::ZERO);
        for _ in 0..1000 {
            let due = now + Duration::from_micros(pause());
            while now < due {
                rhythm.note_no_work(now);
                let nap = rhythm.next_nap(now);
                rhythm.note_nap(nap, nap + cost);
                (now, wake_ups) = (now + nap + cost, wake_ups + 1);
            }
            waited += now - due;
            rhythm.note_work(now);
        }
        (
            (cost * wake_ups).div_duration_f64(now - Moment::default()),
            waited.as_secs_f64() * 1e3,
        )
    }

    #[test]
    fn neither_the_owner_nor_the_asker_loses_a_tenth() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (loss, wait) in [
            serve(30, || 1000),
            serve(3, || 1000),
            serve(3, || rng.u64(..2000)),
        ] {
            assert!(loss < 0.1 && wait < 100.0, "{loss} {wait}");
        }
    }

    #[test]
    fn quick_requests_after_slow_ones_are_soon_served_quickly() {
        let mut pauses = std::iter::repeat_n(3000, 20).chain(std::iter::repeat(10));
        let (_, wait) = serve(3, || pauses.next().unwrap());
        assert!(wait < 80.0, "{wait}");
    }
}

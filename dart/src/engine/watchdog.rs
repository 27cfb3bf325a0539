//! The watchdog for long waits. After the stall time it reports who waits for what, and after the
//! timeout it fails the unit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Engine;
use crate::base::error::{ErrorKind, error};
use crate::base::id::StreamKey;
use crate::base::notice::notice;
use crate::engine::failure::stalls::{MOST_LINES, Probe, describe};
use crate::engine::waiting::wakers::Lasting;
use crate::sync::Mutex;
use crate::sync::clock::{Moment, SharedMoment};
use crate::transport::wire::message::{Message, ProbeAnswer, Waiting};

pub(super) const TICK: Duration = Duration::from_millis(100);
const TIME_TO_ANSWER: Duration = Duration::from_millis(700);
/// Shorter waits are left out of a report.
const REPORT_FROM: Duration = Duration::from_millis(50);
/// Bounds the probes in a large job, and the waits in an answer.
const MOST_UNITS: usize = 256;
const MOST_WAITS: usize = 1000;

#[derive(Default)]
pub(super) struct Watchdog {
    ticked_at: SharedMoment,
    probe: Mutex<Option<Probe>>,
}

impl Watchdog {
    pub fn hear(&self, from: usize, status: ProbeAnswer) {
        if let Some(probe) = &mut *self.probe.lock() {
            probe
                .answers
                .entry(from)
                .and_modify(|answer| *answer = Some(status));
        }
    }
}

impl Engine {
    /// What this unit is waiting for, the oldest first.
    pub(super) fn status(&self) -> ProbeAnswer {
        let now = self.clock.now();
        let waits = self.wakers.inspect(|waits| {
            let mut waits: Vec<_> = waits
                .filter(|wait| now - wait.since >= REPORT_FROM)
                .collect();
            waits.sort_by_key(|wait| wait.since);
            waits
                .iter()
                .take(MOST_WAITS)
                .map(|wait| describe(wait, now))
                .collect()
        });
        let unmatched: BTreeSet<_> = self
            .unmatched_arrivals(MOST_WAITS)
            .into_iter()
            .map(|(key, from)| format!("{key} from unit {from}"))
            .collect();
        ProbeAnswer {
            waits,
            unmatched: unmatched.into_iter().take(MOST_LINES).collect(),
        }
    }

    /// The names and senders of some steps and letters that no call has taken.
    pub(super) fn unmatched_arrivals(&self, most: usize) -> Vec<(StreamKey, usize)> {
        let mut all = Vec::from_iter(
            self.names
                .lock()
                .unmatched()
                .take(most)
                .map(|(key, from)| (key.clone(), from)),
        );
        all.extend(self.unasked_letters());
        all.truncate(most);
        all
    }

    /// Ten times a second, wakes the waits whose outcome depends on time. The caller drives the
    /// engine next.
    #[inline]
    pub fn tick(&self, now: Moment) {
        if self.watchdog.ticked_at.claim_every(TICK, now) && !self.is_in_model() {
            self.watch_for_deadlock(now);
            self.wakers.tick();
            self.watch_for_stalls(now);
            self.retire_fastboxes([]);
        }
    }

    fn watch_for_stalls(&self, now: Moment) {
        let settings = &self.site.settings;
        if let Some((error, since)) = self
            .failures
            .any_news()
            .and_then(|known| known.breakdown.clone())
        {
            // The program has not left `run` long after its timeout, so it may never do so. End the
            // job from here.
            if now - since > settings.grace().saturating_mul(2)
                && error.kind() == ErrorKind::Timeout
            {
                self.transport().abort(&error);
            }
            return;
        }
        let mut slot = self.watchdog.probe.lock();
        if slot.is_none() {
            *slot = self.start_probe(now);
            return;
        }
        let is_over = |probe: &mut Probe| {
            probe.answers.values().all(Option::is_some) || now - probe.since >= TIME_TO_ANSWER
        };
        let Some(probe) = slot.take_if(is_over) else {
            return;
        };
        drop(slot);
        let report = probe.report(self.site.me, &self.failures.known().deserters());
        if probe.is_fatal {
            return self.break_down(&error!(Timeout, "DASH_TIMEOUT ran out: {report}"));
        }
        // One report serves the job: leave it to a lower unit that has stalled too.
        let has_stalled =
            |wait: &Waiting| Duration::from_millis(wait.millis) >= settings.stall_report() / 2;
        let mut lower = probe
            .answers
            .range(..self.site.me)
            .filter_map(|(_, answer)| answer.as_ref());
        if !lower.any(|status| status.waits.iter().any(has_stalled)) {
            notice(format_args!(
                "{report} The job goes on; set DASH_TIMEOUT to end such waits."
            ));
        }
    }

    fn start_probe(&self, now: Moment) -> Option<Probe> {
        let settings = &self.site.settings;
        let is_fatal = |wait: &Lasting| {
            settings
                .timeout
                .is_some_and(|timeout| now - wait.since >= timeout)
        };
        let is_due = |wait: &Lasting| {
            is_fatal(wait) || !wait.reported && now - wait.since >= settings.stall_report()
        };
        let lasting = self.wakers.inspect(|waits| {
            waits
                .filter(|wait| is_due(wait))
                .min_by_key(|wait| wait.since)
                .cloned()
        })?;
        self.wakers.inspect(|waits| {
            waits.for_each(|wait| wait.reported |= now - wait.since >= settings.stall_report() / 2)
        });
        let mut answers: BTreeMap<_, _> = lasting
            .team
            .others()
            .take(MOST_UNITS)
            .chain(lasting.from)
            .map(|unit| (unit, None))
            .collect();
        answers
            .keys()
            .for_each(|&unit| self.outbox.send(unit, &Message::Probe {}, &[]));
        answers.insert(self.site.me, Some(self.status()));
        Some(Probe {
            wait: describe(&lasting, now),
            is_fatal: is_fatal(&lasting),
            lasting,
            since: now,
            answers,
        })
    }
}

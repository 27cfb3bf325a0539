//! Waits that last: after the stall time a report of who waits for what, and after the timeout an error.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use super::Engine;
use super::mailbox::Mailbox;
use super::stalls::{Listed, Probe};
use crate::base::error::error;
use crate::base::notice::notice;
use crate::sync::Relaxed;
use crate::wire::message::{Message, Waiting};

const TICK_MILLIS: u64 = 100;
const TIME_TO_ANSWER: Duration = Duration::from_millis(700);
/// Bounds the probes in a large job.
const MOST_UNITS: usize = 256;

pub(super) struct Clock {
    start: Instant,
    next_tick: AtomicU64,
}

impl Clock {
    pub fn new() -> Self {
        Clock { start: Instant::now(), next_tick: TICK_MILLIS.into() }
    }
}

impl Engine {
    pub(super) fn answer_probe(&self, from: usize) {
        let status = self.mailbox.lock().status();
        self.send(from, &Message::Status { status }, &[]);
    }

    /// Ten times a second, makes every wait look again, for the rules that depend on time.
    pub fn tick(&self, now: Instant) {
        let (millis, due) = ((now - self.clock.start).as_millis() as u64, self.clock.next_tick.load(Relaxed));
        if millis >= due && self.clock.next_tick.compare_exchange(due, millis + TICK_MILLIS, Relaxed, Relaxed).is_ok() {
            self.bell.ring();
            self.watch_for_stalls(now);
        }
    }

    fn watch_for_stalls(&self, now: Instant) {
        let (settings, mut mailbox) = (&self.site.settings, self.mailbox.lock());
        if let Some((error, since)) = &mailbox.trouble.breakdown {
            // The program has not even come to leave `run`, which would have ended the job sooner.
            if now - *since > settings.grace().saturating_mul(2) && error.kind() == crate::ErrorKind::Timeout {
                self.transport.abort(error);
            }
            return;
        }
        let Some(probe) = &mailbox.stalls.probe else { return self.start_probe(&mut mailbox, now) };
        if probe.answers.values().any(Option::is_none) && now - probe.since < TIME_TO_ANSWER {
            return;
        }
        let probe = mailbox.stalls.probe.take().expect("seen above");
        drop(mailbox);
        let report = probe.report(self.site.me);
        if probe.is_fatal {
            return self.break_down(&error!(Timeout, "DASH_TIMEOUT ran out: {report}"));
        }
        // One report serves the job: leave it to a lower unit that has stalled too.
        let has_stalled = |wait: &Waiting| Duration::from_millis(wait.millis) >= settings.stall_report() / 2;
        let mut lower = probe.answers.range(..self.site.me).filter_map(|(_, answer)| answer.as_ref());
        if !lower.any(|status| status.waits.iter().any(has_stalled)) {
            notice(format_args!("{report} The job goes on; set DASH_TIMEOUT to end such waits."));
        }
    }

    fn start_probe(&self, mailbox: &mut Mailbox, now: Instant) {
        let settings = &self.site.settings;
        let is_fatal = |wait: &Listed| settings.timeout.is_some_and(|timeout| now - wait.since >= timeout);
        let is_due = |wait: &&Listed| is_fatal(wait) || !wait.reported && now - wait.since >= settings.stall_report();
        let Some(wait) = mailbox.stalls.waits.values().filter(is_due).min_by_key(|wait| wait.since).cloned() else {
            return;
        };
        for other in mailbox.stalls.waits.values_mut() {
            other.reported |= now - other.since >= settings.stall_report() / 2;
        }
        let mut answers: BTreeMap<_, _> =
            wait.team.others().take(MOST_UNITS).chain(wait.from).map(|unit| (unit, None)).collect();
        answers.keys().for_each(|&unit| self.send(unit, &Message::Probe {}, &[]));
        answers.insert(self.site.me, Some(mailbox.status()));
        mailbox.stalls.probe = Some(Probe { is_fatal: is_fatal(&wait), wait, since: now, answers });
    }
}

//! Waits that last: after the stall time a report of who waits for what, and after the timeout an error.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use super::Engine;
use super::mailbox::Mailbox;
use super::watch::{Reliance, Wait};
use crate::error::error;
use crate::members::Members;
use crate::notice::notice;
use crate::sync::Relaxed;
use crate::wire::message::{Message, Status, Waiting};

const TICK_MILLIS: u64 = 100;
const TIME_TO_ANSWER: Duration = Duration::from_millis(700);
/// Bounds the probes and the report in a large job.
const MOST_UNITS: usize = 256;
const MOST_LINES: usize = 12;

pub(super) struct Clock {
    start: Instant,
    next_tick: AtomicU64,
}

impl Clock {
    pub fn new() -> Self {
        Clock { start: Instant::now(), next_tick: TICK_MILLIS.into() }
    }
}

#[derive(Clone)]
struct Listed {
    /// 0 unless all units must make the call.
    call: u64,
    what: String,
    team: Arc<Members>,
    from: Option<usize>,
    since: Instant,
    reported: bool,
}

struct Probe {
    wait: Listed,
    is_fatal: bool,
    since: Instant,
    answers: BTreeMap<usize, Option<Status>>,
}

#[derive(Default)]
pub(super) struct Watchdog {
    waits: BTreeMap<u64, Listed>,
    next: u64,
    probe: Option<Probe>,
}

impl Watchdog {
    pub fn list(&mut self, wait: &Wait<'_>, from: Option<usize>, since: Instant) -> u64 {
        let is_collective = wait.reliance != Reliance::Service && from.is_some();
        let call = foldhash::quality::FixedState::default().hash_one((wait.team.id, wait.stream, wait.seq));
        let awaited = from.map_or(String::new(), |unit| format!(" for {}", wait.team.call(unit)));
        let what = format!("in {wait}{awaited}, at {}", wait.origin.at);
        self.next += 1;
        let call = if is_collective { call } else { 0 };
        self.waits.insert(self.next, Listed { call, what, team: wait.team.clone(), from, since, reported: false });
        self.next
    }

    pub fn unlist(&mut self, key: u64) {
        self.waits.remove(&key);
    }

    pub fn hear(&mut self, from: usize, status: Status) {
        if let Some(answer) = self.probe.as_mut().and_then(|probe| probe.answers.get_mut(&from)) {
            *answer = Some(status);
        }
    }
}

fn status(mailbox: &Mailbox) -> Status {
    let waiting = |wait: &Listed| Waiting {
        call: wait.call,
        what: wait.what.clone(),
        millis: wait.since.elapsed().as_millis() as u64,
    };
    let unmatched = mailbox.streams.unmatched().map(|(key, from)| format!("{key} from unit {from}"));
    Status {
        waits: mailbox.watchdog.waits.values().take(1000).map(waiting).collect(),
        unmatched: unmatched.take(MOST_LINES).collect(),
    }
}

impl Probe {
    fn report(&self, me: usize) -> String {
        let (wait, seconds) = (&self.wait, self.since.duration_since(self.wait.since).as_secs_f64());
        let mut text = format!("unit {me} has waited {seconds:.1} s {}.", wait.what);
        let mut name = |label: &str, test: &dyn Fn(&Option<Status>) -> bool| {
            let units = self.answers.iter().filter(|(_, answer)| test(answer)).map(|(unit, _)| wait.team.call(*unit));
            let units: Vec<_> = units.take(MOST_LINES).collect();
            if !units.is_empty() {
                let _ = write!(text, "\n  {label}: {}", units.join(", "));
            }
        };
        name("silent (stopped, dead or cut off)", &Option::is_none);
        let is_absent = |status: &Status| wait.call != 0 && status.waits.iter().all(|theirs| theirs.call != wait.call);
        name("missing from this call", &|answer| answer.as_ref().is_some_and(is_absent));
        for (unit, status) in
            self.answers.iter().filter_map(|(unit, answer)| Some((unit, answer.as_ref()?))).take(MOST_LINES)
        {
            if status.waits.is_empty() {
                let _ = write!(text, "\n  unit {unit} waits in no DASH call");
            }
            for wait in status.waits.iter().take(MOST_LINES) {
                let _ = write!(text, "\n  unit {unit} waits {} ({:.1} s)", wait.what, wait.millis as f64 / 1e3);
            }
            if !status.unmatched.is_empty() {
                let _ = write!(text, "\n  unit {unit} has unmatched arrivals: {}", status.unmatched.join("; "));
            }
        }
        text + "\n  If no unit is just slow, look for a mistyped ID, calls in opposite orders on one thread, or more \
                blocked rayon tasks than workers."
    }
}

impl Engine {
    pub(super) fn answer_probe(&self, from: usize) {
        let status = status(&self.mailbox.lock());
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
        let Some(probe) = &mailbox.watchdog.probe else { return self.start_probe(&mut mailbox, now) };
        if probe.answers.values().any(Option::is_none) && now - probe.since < TIME_TO_ANSWER {
            return;
        }
        let probe = mailbox.watchdog.probe.take().expect("seen above");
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
        let Some(wait) = mailbox.watchdog.waits.values().filter(is_due).min_by_key(|wait| wait.since).cloned() else {
            return;
        };
        for other in mailbox.watchdog.waits.values_mut() {
            other.reported |= now - other.since >= settings.stall_report() / 2;
        }
        let mut answers: BTreeMap<_, _> =
            wait.team.others().take(MOST_UNITS).chain(wait.from).map(|unit| (unit, None)).collect();
        answers.keys().for_each(|&unit| self.send(unit, &Message::Probe {}, &[]));
        answers.insert(self.site.me, Some(status(mailbox)));
        mailbox.watchdog.probe = Some(Probe { is_fatal: is_fatal(&wait), wait, since: now, answers });
    }
}

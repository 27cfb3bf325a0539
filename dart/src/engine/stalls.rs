//! The waits that have lasted, and the report of who waits for what.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use super::streams::Streams;
use super::wait::{Reliance, Wait};
use crate::base::members::Members;
use crate::wire::message::{Status, Waiting};

/// Bounds the report in a large job.
const MOST_LINES: usize = 12;

#[derive(Clone)]
pub(super) struct Listed {
    /// 0 unless all units must make the call.
    call: u64,
    what: String,
    pub team: Arc<Members>,
    pub from: Option<usize>,
    pub since: Instant,
    pub reported: bool,
}

pub(super) struct Probe {
    pub wait: Listed,
    pub is_fatal: bool,
    pub since: Instant,
    pub answers: BTreeMap<usize, Option<Status>>,
}

#[derive(Default)]
pub(super) struct Stalls {
    pub waits: BTreeMap<u64, Listed>,
    next: u64,
    pub probe: Option<Probe>,
}

impl Stalls {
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

    /// This unit's answer to a probe.
    pub fn status(&self, streams: &Streams) -> Status {
        let waiting = |wait: &Listed| Waiting {
            call: wait.call,
            what: wait.what.clone(),
            millis: wait.since.elapsed().as_millis() as u64,
        };
        let unmatched = streams.unmatched().map(|(key, from)| format!("{key} from unit {from}"));
        Status {
            waits: self.waits.values().take(1000).map(waiting).collect(),
            unmatched: unmatched.take(MOST_LINES).collect(),
        }
    }

    pub fn hear(&mut self, from: usize, status: Status) {
        if let Some(answer) = self.probe.as_mut().and_then(|probe| probe.answers.get_mut(&from)) {
            *answer = Some(status);
        }
    }
}

impl Probe {
    pub fn report(&self, me: usize) -> String {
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

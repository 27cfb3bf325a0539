//! The report of who waits for what, which one unit puts together from the others' answers.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hash::BuildHasher;

use crate::base::error::Error;
use crate::base::wait::Reliance;
use crate::engine::waiting::wakers::Lasting;
use crate::sync::clock::Moment;
use crate::transport::wire::message::{ProbeAnswer, Waiting};

/// Bounds the report in a large job.
pub(crate) const MOST_LINES: usize = 12;

/// A survey in progress: the units of a stalled wait's team have been asked what they are waiting
/// for.
pub(crate) struct Probe {
    pub wait: Waiting,
    pub lasting: Lasting,
    /// The wait has passed the timeout, so the report becomes an error.
    pub is_fatal: bool,
    pub since: Moment,
    /// By world unit; `None` until that unit answers.
    pub answers: BTreeMap<usize, Option<ProbeAnswer>>,
}

pub(crate) fn describe(lasting: &Lasting, now: Moment) -> Waiting {
    let wait = lasting.wait();
    let is_collective = wait.reliance != Reliance::Service && lasting.from.is_some();
    let call =
        foldhash::quality::FixedState::default().hash_one((wait.team.id, wait.stream, wait.seq));
    let awaited = lasting.from.map_or(String::new(), |unit| {
        format!(" for {}", wait.team.call(unit))
    });
    Waiting {
        call: if is_collective { call } else { 0 },
        what: format!("in {wait}{awaited}, at {}", wait.origin.at),
        millis: (now - lasting.since).as_millis() as u64,
    }
}

impl Probe {
    pub fn report(&self, me: usize, deserters: &[(usize, Error)]) -> String {
        let wait = &self.wait;
        let seconds = self.wait.millis as f64 / 1e3;
        let mut text = format!("unit {me} has waited {seconds:.1} s {}.", wait.what);
        let mut name = |label: &str, test: &dyn Fn(&Option<ProbeAnswer>) -> bool| {
            let units = self
                .answers
                .iter()
                .filter(|(_, answer)| test(answer))
                .map(|(unit, _)| self.lasting.team.call(*unit));
            let units: Vec<_> = units.take(MOST_LINES).collect();
            if !units.is_empty() {
                let _ = write!(text, "\n  {label}: {}", units.join(", "));
            }
        };
        name("silent (stopped, dead or cut off)", &Option::is_none);
        let is_absent = |status: &ProbeAnswer| {
            wait.call != 0 && status.waits.iter().all(|theirs| theirs.call != wait.call)
        };
        name("missing from this call", &|answer| {
            answer.as_ref().is_some_and(is_absent)
        });
        for (unit, status) in self
            .answers
            .iter()
            .filter_map(|(unit, answer)| Some((unit, answer.as_ref()?)))
            .take(MOST_LINES)
        {
            if status.waits.is_empty() {
                let _ = write!(text, "\n  unit {unit} waits in no DASH call");
            }
            for wait in status.waits.iter().take(MOST_LINES) {
                let _ = write!(
                    text,
                    "\n  unit {unit} waits {} ({:.1} s)",
                    wait.what,
                    wait.millis as f64 / 1e3
                );
            }
            if !status.unmatched.is_empty() {
                let _ = write!(
                    text,
                    "\n  unit {unit} has unmatched arrivals: {}",
                    status.unmatched.join("; ")
                );
            }
        }
        for (unit, cause) in deserters.iter().take(MOST_LINES) {
            let _ = write!(
                text,
                "\n  unit {unit} has failed in a phase or a work item, and waits at its end: \
                 {cause}"
            );
        }
        text + "\n  If no unit is just slow, look for a mistyped ID, calls in opposite orders on \
                one thread, or more blocked rayon tasks than workers, which `par_map` avoids."
    }
}

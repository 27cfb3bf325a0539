//! This unit's part in the search for a deadlock: finding that it stands still, and acting on the
//! verdict. `failure/waves.rs` has the proof.

use std::fmt::Write;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use super::Engine;
use crate::base::error::{Error, error};
use crate::base::notice::notice;
use crate::engine::failure::stalls::describe;
use crate::engine::failure::waves::{Actions, Standstill, Waves};
use crate::sync::clock::Moment;
use crate::sys::census::{self, Presence};
use crate::transport::wire::message::Message;
use crate::transport::wire::wave::{Finding, WaveNote};

/// A unit joins a wave only after so long without an event. Every timer that can end a wait is
/// shorter, apart from those that end the job.
const QUIET: Duration = Duration::from_millis(1500);
/// A unit tells of so many of its waits, and of as many unmatched arrivals.
const MOST_OF_A_UNIT: usize = 4;

pub(super) struct Detector {
    state: Mutex<DetectorState>,
    routine_requests_begun: AtomicU32,
    routine_requests_done: AtomicU32,
}

struct DetectorState {
    waves: Waves,
    /// The latest `Engine::activity`, and when it was first seen.
    activity: u64,
    quiet_since: Moment,
    /// The waiting threads must have looked since this one.
    roll_call: u64,
    has_had_verdict: bool,
    has_stopped: bool,
}

impl Detector {
    pub fn new(me: usize, units: usize) -> Self {
        let waves = Waves::new(me, units);
        let state = DetectorState {
            waves,
            activity: 0,
            quiet_since: Moment::default(),
            roll_call: 0,
            has_had_verdict: false,
            has_stopped: false,
        };
        Detector {
            state: Mutex::new(state),
            routine_requests_begun: 0.into(),
            routine_requests_done: 0.into(),
        }
    }
}

impl Engine {
    /// A scheduler and a model see every thread, and find deadlocks by themselves.
    pub(super) fn proves_deadlocks(&self) -> bool {
        !self.is_scheduled()
    }

    /// Runs `ask`, which makes one request that a wait repeats for as long as it lasts. Its answer
    /// is no sign of life.
    pub fn as_routine_request<R>(&self, ask: impl FnOnce() -> R) -> R {
        self.detector.routine_requests_begun.fetch_add(1, SeqCst);
        let answer = ask();
        self.detector.routine_requests_done.fetch_add(1, SeqCst);
        answer
    }

    /// A number that changes whenever something happens on this unit. `None` while something is
    /// happening.
    fn activity(&self) -> Option<u64> {
        let answers = self.detector.routine_requests_done.load(SeqCst);
        let all_tasks_wait = self.tasks.all_wait();
        let events = self.wakers.events();
        let is_at_rest =
            all_tasks_wait && self.detector.routine_requests_begun.load(SeqCst) == answers;
        is_at_rest.then(|| events.wrapping_sub(answers).into())
    }

    /// This thread has looked at all that it waits for, in vain.
    #[inline]
    pub(super) fn note_fruitless_look(&self, presence: &mut Option<Presence>) {
        if let Some(presence) = presence
            && let Some(activity) = self.activity()
        {
            presence.found_nothing(activity);
        }
    }

    /// Joins the wave that is due, if this unit stands still.
    pub(super) fn watch_for_deadlock(&self, now: Moment) {
        let Some(activity) = self.activity().filter(|_| self.proves_deadlocks()) else {
            return;
        };
        let Some(mut state) = self.detector.state.try_lock() else {
            return;
        };
        if std::mem::replace(&mut state.activity, activity) != activity {
            state.quiet_since = now;
        }
        if state.has_stopped || now - state.quiet_since < QUIET {
            return;
        }
        let dead = self.dead_units();
        state.waves.leave_out(&dead);
        if !state.waves.is_due() {
            return;
        }
        let Some(standstill) = self.standstill(&state, &dead) else {
            return;
        };
        state.roll_call = census::call_roll();
        let actions = state.waves.join(standstill, |findings| {
            self.failures.known().rank_last(report(findings))
        });
        self.act(&mut state, actions);
    }

    /// For when all units have left `run`. What they still do has long timers of its own.
    pub fn stop_watching_for_deadlock(&self) {
        self.detector.state.lock().has_stopped = true;
    }

    pub(super) fn hear_of_wave(&self, from: usize, note: WaveNote) {
        let mut state = self.detector.state.lock();
        let actions = state.waves.hear(from, note);
        self.act(&mut state, actions);
    }

    fn standstill(&self, state: &DetectorState, dead: &[usize]) -> Option<Standstill> {
        let threads = census::take(state.roll_call)?;
        // Within a delivery a request may have been taken in and not yet answered, which would hide
        // another message.
        let driver = self.driver.try_lock()?;
        let balance = self.outbox.ledger.balance(dead);
        let is_still = !self.transport().is_busy() && self.activity() == Some(state.activity);
        drop(driver);
        is_still.then(|| Standstill {
            fingerprint: hash((threads, state.activity)),
            balance,
            findings: self.findings(),
        })
    }

    fn act(&self, state: &mut DetectorState, actions: Actions) {
        // This unit first, so that its calls fail with the report and not with what other units
        // make of it.
        if let Some(verdict) = actions.verdict {
            self.obey(state, verdict);
        }
        for (to, note) in actions.sends {
            self.outbox.send_uncounted(to, &Message::Wave { note });
        }
    }

    fn obey(&self, state: &mut DetectorState, verdict: Error) {
        if !std::mem::replace(&mut state.has_had_verdict, true) {
            return self.break_down(&verdict);
        }
        // The first verdict has failed every DASH call, so what still waits is beyond our reach.
        if state.waves.is_root() {
            let first = self
                .failures
                .known()
                .breakdown
                .clone()
                .map_or(verdict, |(first, _)| first);
            self.transport().abort(&first);
            notice(format_args!(
                "{first}\nA thread cannot be ended, so the process is."
            ));
            std::process::exit(101);
        }
    }

    /// What this unit has to say in the report.
    fn findings(&self) -> Vec<Finding> {
        let now = self.clock.now();
        let me = self.site.me;
        let finding = |kind, what: String| Finding {
            kind,
            lines: vec![format!("unit {me} {what}")],
            lines_left_out: 0,
        };
        let mut waits: Vec<_> = self
            .wakers
            .inspect(|waits| waits.map(|wait| wait.clone()).collect());
        waits.sort_by_key(|wait| wait.since);
        let mut findings = Vec::new();
        for lasting in waits.iter().take(MOST_OF_A_UNIT) {
            let wait = lasting.wait();
            let kind = hash((wait.to_string(), wait.origin.at));
            findings.push(finding(
                kind,
                format!("waits {}", describe(lasting, now).what),
            ));
        }
        if waits.is_empty() {
            findings.push(finding(
                0,
                "waits in no DASH call, but for a lock, a channel or a thread".into(),
            ));
        }
        for (key, from) in self.unmatched_arrivals(MOST_OF_A_UNIT) {
            findings.push(finding(
                hash(&key),
                format!("has an unmatched arrival: {key} from unit {from}"),
            ));
        }
        for (unit, cause) in self
            .failures
            .known()
            .deserters()
            .into_iter()
            .take(MOST_OF_A_UNIT)
        {
            let line = format!(
                "unit {unit} has failed in a phase or a work item, and waits at its end: {cause}"
            );
            findings.push(Finding {
                kind: hash(&line),
                lines: vec![line],
                lines_left_out: 0,
            });
        }
        findings
    }
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

fn report(findings: &[Finding]) -> Error {
    let mut lines = String::new();
    for finding in findings {
        for line in &finding.lines {
            let _ = write!(lines, "\n  {line}");
        }
        if finding.lines_left_out > 0 {
            let _ = write!(lines, ", and {} more alike", finding.lines_left_out);
        }
    }
    error!(
        Timeout,
        "deadlock: every thread of the job waits, and no message is on its way.{lines}\nLook for \
         a mistyped ID, a call that only some units make, calls or locks in opposite orders, or a \
         write that nobody makes."
    )
}
